import type * as z from "zod";
import { agentCannot } from "../engine/presence.ts";
import { ClusterError } from "../errors.ts";
import type { HandlerContext } from "../handler-context.ts";
import type { BorrowedClient } from "../kube/client-pool.ts";
import { type Action, type Outcome, outcomeSchema } from "../model/actions.ts";
import { type RequestResult, resultSchema } from "../model/agent/protocol.ts";
import { list } from "../model/bounded.ts";
import { type Answer, MAX_OBJECTS_BYTES, READS, type Read, type ReadKind } from "../model/observations.ts";
import type { Precondition } from "../model/records/agent.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import { VERSION } from "../product.ts";
import { maskUrls } from "../secrets/mask.ts";
import { keys } from "../state/keys.ts";
import { PRESENCE } from "../state/record-types.ts";
import { MINUTE, SECOND } from "../time/clock.ts";
import { microtasksDone } from "../time/microtasks.ts";
import { type CallContent, callAgent } from "./calls.ts";
import { decompress } from "./compression.ts";
import { LEGACY_ACTIONS, LegacyAgentReader } from "./legacy-agent.ts";

/** Further requests go into another call. */
const MAX_BATCH_BYTES = 100_000;
const NORMAL_LIMITS = { timeoutMs: 20 * SECOND, bytes: 8 * 1024 * 1024 };
const LARGE_LIMITS = { timeoutMs: MINUTE, bytes: 1.5 * MAX_OBJECTS_BYTES };
/** An action normally expires later than this after the first read behind it, unless a window closes. */
const SLOW_MS = 9 * SECOND;
const EXPIRED: RequestResult = { answer: { result: "expired" } };

interface RequestBatch {
  requests: string[];
  bytes: number;
  large: boolean;
  secret: boolean;
  results: Promise<RequestResult[]>;
}

const resultsSchema = list(resultSchema);

type AgentRequest = { kind: ReadKind | Action["kind"]; which?: string };

function hasLargeAnswer({ kind, which }: AgentRequest): boolean {
  return ["allPods", "objects", "budgets", "workloads"].includes(kind) || which === "all";
}

/** Reaches a cluster through its agent. Every call goes through the table, so any process can serve the agent. */
export class AgentClient implements BorrowedClient {
  readonly #context: HandlerContext;
  readonly #cluster: ClusterRecord;
  /** Batches that have not been sent yet, by their expiry and preconditions. */
  readonly #unsent = new Map<string, RequestBatch>();
  #waitedMs = 0;
  #isLegacy: Promise<boolean> | undefined;
  /** Its lists are cached until the next action. */
  #legacyReader: LegacyAgentReader | undefined;

  constructor(context: HandlerContext, cluster: ClusterRecord) {
    this.#context = context;
    this.#cluster = cluster;
  }

  readonly read = async <K extends ReadKind>(read: Read<K>): Promise<Answer<K>> => {
    const kind: K = read.kind;
    if (!(await this.#hasLegacyAgent())) return this.#parse(await this.#request(read, {}), READS[kind].answer, kind);
    this.#legacyReader ??= new LegacyAgentReader(this.#cluster, async (known, schema, alone) =>
      this.#parse(await this.#request(known, {}, alone), schema, known.kind),
    );
    return this.#legacyReader.read(read);
  };

  readonly act = async (action: Action, expiresAt: number, precondition?: Precondition): Promise<Outcome> => {
    const { clock } = this.#context;
    if (!LEGACY_ACTIONS.includes(action.kind) && (await this.#hasLegacyAgent())) {
      return { result: "refused", status: 403, message: agentCannot("do that") };
    }
    this.#legacyReader = undefined;
    const result = clock.now() < expiresAt ? await this.#request(action, { expiresAt, basis: precondition }) : EXPIRED;
    const outcome = this.#parse(result, outcomeSchema, action.kind);
    const tooSlow = clock.now() < expiresAt ? result !== EXPIRED : this.#waitedMs >= SLOW_MS;
    if (outcome.result !== "expired" || !tooSlow) return outcome;
    // Otherwise a connection that is always too slow would be retried for ever, with no message.
    throw new ClusterError(
      "Unreachable",
      "An action expired before the cluster's agent could execute it. Its connection is too slow.",
    );
  };

  #hasLegacyAgent(): Promise<boolean> {
    const { table } = this.#context.liveState ?? this.#context;
    this.#isLegacy ??= table
      .get(PRESENCE, keys.presence(this.#cluster.name))
      .then((presence) => presence !== undefined && presence.level === undefined);
    return this.#isLegacy;
  }

  async #request(request: AgentRequest, conditions: CallContent, alone = false): Promise<RequestResult | undefined> {
    const text = JSON.stringify(request);
    const key = alone ? text : JSON.stringify(conditions);
    const open = this.#unsent.get(key);
    const bytes = Buffer.byteLength(text);
    const batch = open && open.bytes + bytes < MAX_BATCH_BYTES ? open : this.#startBatch(key, conditions);
    batch.bytes += bytes;
    batch.large ||= hasLargeAnswer(request);
    batch.secret ||= request.kind === "putSecret" || maskUrls(text) !== text;
    const index = batch.requests.push(text) - 1;
    return (await batch.results)[index];
  }

  /** The batch waits until every branch of the decision has made its request, since a round trip is slow. */
  #startBatch(key: string, conditions: CallContent): RequestBatch {
    const send = (): Promise<RequestResult[]> => {
      if (this.#unsent.get(key) === batch) this.#unsent.delete(key);
      return this.#send(batch, conditions);
    };
    const batch: RequestBatch = {
      requests: [],
      bytes: 0,
      large: false,
      secret: false,
      results: Promise.resolve().then(microtasksDone).then(send),
    };
    this.#unsent.set(key, batch);
    return batch;
  }

  async #send({ requests, large, secret }: RequestBatch, conditions: CallContent): Promise<RequestResult[]> {
    const [json, { timeoutMs, bytes }] = [`[${requests.join(",")}]`, large ? LARGE_LIMITS : NORMAL_LIMITS];
    const sealed = secret && (await this.#context.vault.seal(json, { kind: "call", name: this.#cluster.name }));
    const content = { ...conditions, asks: sealed || json, sealed: secret || undefined };
    const sentAt = this.#context.clock.now();
    const packed = await callAgent(this.#context, this.#cluster, content, timeoutMs);
    this.#waitedMs += this.#context.clock.now() - sentAt;
    return packed === undefined
      ? requests.map(() => EXPIRED)
      : (resultsSchema.safeParse(decompress(packed, bytes)).data ?? []);
  }

  #parse<T>(result: RequestResult | undefined, schema: z.ZodType<T>, kind: string): T {
    if (result && "error" in result) throw new ClusterError(result.error.reason, result.error.message);
    try {
      return schema.parse(result?.answer);
    } catch {
      // This includes a stack overflow, from an answer that is nested too deeply.
      throw new ClusterError(
        "Unreachable",
        `The cluster's agent gave an answer (${kind}) that is too large, or that this pipeline cannot read. Give it this version, ${VERSION}.`,
      );
    }
  }
}
