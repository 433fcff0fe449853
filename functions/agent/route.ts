import type { Hono } from "hono";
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
import { Allowances } from "./allowance.ts";
import type { Desk, Hosting } from "./desk.ts";
import { exchange } from "./exchange.ts";
import { clusterOf, NotAdmitted } from "./login.ts";

export interface Reception {
  /** Runs one request's exchange. `isOver` tells whether the home wants the request ended. */
  host<T>(cluster: string, work: (hosting: Hosting, isOver: () => boolean) => Promise<T>): Promise<T>;
  /** How long the home keeps an idle connection, if it pays for one. */
  keepAliveMs?: number;
  onRefusal(cluster: string | undefined, message: string): void;
  onError(error: unknown): void;
}

function visitIn(body: string): Poll {
  const data = parseJson(body);
  const greeting = versionsSchema.safeParse(data).data;
  if (greeting && greeting.protocol !== PROTOCOL) return greeting;
  const { data: visit, error } = pollSchema.safeParse(data);
  if (visit) return visit;
  throw new UserError(`The body is not what an agent sends (${String(error.issues[0]?.path[0] ?? "no JSON object")}).`);
}

/** The one route that an agent's token opens. */
export function serveAgents(app: Hono<HttpEnv>, desk: Desk, reception: Reception): void {
  const allowances = new Allowances(desk.clock);

  async function receive(http: Exchange, name: string): Promise<PollResponse | "too-often"> {
    const token = bearerOf(http) ?? "";
    const admitted = (): ReturnType<typeof clusterOf> => clusterOf(desk, name, token);
    await admitted();
    if (!allowances.spend(name)) return "too-often";
    const visit = visitIn(await readBody(http.req.raw));
    const { signal } = http.req.raw;
    // A slow body must not carry a token past its revocation.
    const cluster = await admitted();
    const { mail, useful } = await reception.host(name, (hosting, isOver) =>
      exchange(desk, hosting, { cluster, admitted, visit, hasLeft: () => signal.aborted || isOver() }),
    );
    if (useful) allowances.refund(name);
    return mail;
  }

  app.post(EXCHANGE_PATH, async (http) => {
    const name = http.req.param("cluster");
    try {
      const mail = await receive(http, name);
      if (mail === "too-often")
        return refuse(http, { code: mail, message: "This cluster's agents call more often than once a second." });
      const comesTooLate = (mail.againInMs ?? 0) >= (reception.keepAliveMs ?? Number.POSITIVE_INFINITY);
      if (comesTooLate) http.header("Connection", "close");
      return http.json(mail);
    } catch (error) {
      const stranger = error instanceof NotAdmitted;
      if (!stranger && !(error instanceof UserError && error.code !== "unavailable")) {
        reception.onError(error);
        return refuse(http, { code: "internal", message: "The server has failed. Its log says why." });
      }
      // A stranger's path is not logged, since it may hold anything.
      reception.onRefusal(stranger ? undefined : name, error.message);
      return refuse(http, { code: error instanceof UserError ? error.code : "unauthorized", message: error.message });
    }
  });
}
