import type { Hono } from "hono";
import { LRUCache } from "lru-cache";
import { UserError } from "../../shared/errors.ts";
import { parseJson } from "../../shared/http/body.ts";
import { bearerOf, type Exchange, type HttpEnv, readBody, refuse } from "../../shared/http/server.ts";
import {
  EXCHANGE_PATH,
  type Poll,
  type PollResponse,
  PROTOCOL,
  pollSchema,
  versionsSchema,
} from "../../shared/model/agent/protocol.ts";
import { isShortName } from "../../shared/model/names.ts";
import type { ClusterRecord } from "../../shared/model/records/cluster-record.ts";
import { AGENT_TOKEN_PREFIX, hasHash } from "../../shared/secrets/tokens.ts";
import { keys } from "../../shared/state/keys.ts";
import { CLUSTER } from "../../shared/state/record-types.ts";
import type { State } from "../../shared/state/transaction.ts";
import { type Clock, SECOND } from "../../shared/time/clock.ts";
import { type AgentContext, exchange, type PollPolicy } from "./exchange.ts";

export class AgentUnauthorized extends Error {
  constructor() {
    // The same for a cluster that does not exist, so that callers cannot learn which do.
    super("The token is not that of this cluster's agent, or was rotated or revoked.");
  }
}

export async function authenticateAgent({ table, clock }: State, name: string, token: string): Promise<ClusterRecord> {
  const cluster =
    token.startsWith(AGENT_TOKEN_PREFIX) && isShortName(name)
      ? await table.get(CLUSTER, keys.cluster(name))
      : undefined;
  const { hash, previous } = cluster?.agent ?? {};
  const hashes = [hash, previous && clock.now() < previous.until ? previous.hash : undefined];
  if (cluster && hashes.some((each) => each !== undefined && hasHash(token, each))) return cluster;
  throw new AgentUnauthorized();
}

const BURST = 30;
const REFILL_MS = SECOND;
const MAX_CLUSTERS = 10_000;

/** A token bucket for each cluster, within one process. A request that carries or collects a call is refunded. */
export class RateLimiter {
  readonly #clock: Clock;
  /** When each cluster's bucket is full again. */
  readonly #fullAt = new LRUCache<string, number>({ max: MAX_CLUSTERS });

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  spend(cluster: string): boolean {
    const now = this.#clock.now();
    const fullAt = Math.max(now, this.#fullAt.get(cluster) ?? 0) + REFILL_MS;
    if (fullAt - now > BURST * REFILL_MS) return false;
    this.#fullAt.set(cluster, fullAt);
    return true;
  }

  refund(cluster: string): void {
    this.#fullAt.set(cluster, (this.#fullAt.get(cluster) ?? 0) - REFILL_MS);
  }
}

export interface AgentRouteOptions {
  /** Runs one request. `isOver` tells it to stop waiting for calls. */
  host<T>(cluster: string, work: (policy: PollPolicy, isOver: () => boolean) => Promise<T>): Promise<T>;
  /** How long the server keeps an idle connection open, where that costs it memory. */
  keepAliveMs?: number;
  onRefusal(cluster: string | undefined, message: string): void;
  onError(error: unknown): void;
}

function parseRequest(body: string): Poll {
  const data = parseJson(body);
  const greeting = versionsSchema.safeParse(data).data;
  if (greeting && greeting.protocol !== PROTOCOL) return greeting;
  const { data: poll, error } = pollSchema.safeParse(data);
  if (poll) return poll;
  throw new UserError(`The body is not what an agent sends (${String(error.issues[0]?.path[0] ?? "no JSON object")}).`);
}

export function serveAgents(app: Hono<HttpEnv>, context: AgentContext, options: AgentRouteOptions): void {
  const limiter = new RateLimiter(context.clock);

  async function receive(http: Exchange, name: string): Promise<PollResponse | "too-often"> {
    const token = bearerOf(http) ?? "";
    const authenticate = (): ReturnType<typeof authenticateAgent> => authenticateAgent(context, name, token);
    await authenticate();
    if (!limiter.spend(name)) return "too-often";
    const { signal } = http.req.raw;
    const poll = parseRequest(await readBody(http));
    // The token may have been revoked while the body arrived.
    const cluster = await authenticate();
    const { response, useful } = await options.host(name, (policy, isOver) =>
      exchange(context, policy, { cluster, authenticate, poll, isDisconnected: () => signal.aborted || isOver() }),
    );
    if (useful) limiter.refund(name);
    return response;
  }

  app.post(EXCHANGE_PATH, async (http) => {
    const name = http.req.param("cluster");
    try {
      const response = await receive(http, name);
      if (response === "too-often")
        return refuse(http, { code: response, message: "This cluster's agents call more often than once a second." });
      const outlastsKeepAlive = (response.againInMs ?? 0) >= (options.keepAliveMs ?? Number.POSITIVE_INFINITY);
      if (outlastsKeepAlive) http.header("Connection", "close");
      return http.json(response);
    } catch (error) {
      const unauthenticated = error instanceof AgentUnauthorized;
      if (!unauthenticated && !(error instanceof UserError && error.code !== "unavailable")) {
        options.onError(error);
        return refuse(http, { code: "internal", message: "The server has failed. Its log says why." });
      }
      // An unauthenticated caller's path is not logged, since it may hold anything.
      options.onRefusal(unauthenticated ? undefined : name, error.message);
      return refuse(http, { code: error instanceof UserError ? error.code : "unauthorized", message: error.message });
    }
  });
}
