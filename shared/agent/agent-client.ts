import type * as z from "zod";
import { agentCannot } from "../engine/presence.ts";
import { ClusterError } from "../errors.ts";
import type { HandlerContext } from "../handler-context.ts";
import type { BorrowedClient } from "../kube/client-pool.ts";
import type { Action, Outcome } from "../model/actions.ts";
import { ANSWERS, outcomeSchema } from "../model/agent/answers.ts";
import { list } from "../model/agent/bounded.ts";
import { type RequestResult, resultSchema } from "../model/agent/protocol.ts";
import { type Answer, MAX_OBJECTS_BYTES, type Read, type ReadKind } from "../model/observations.ts";
import type { Precondition } from "../model/records/agent.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import { VERSION } from "../product.ts";
import { maskUrls } from "../secrets/mask.ts";
import { keys } from "../state/keys.ts";
import { PRESENCE } from "../state/record-types.ts";
import { MINUTE, SECOND } from "../time/clock.ts";
import { type Content, callAgent } from "./calls.ts";
import { decompress } from "./compression.ts";
import { LEGACY_ACTIONS, LegacyAgentReader } from "./legacy-agent.ts";

/** Further asks make another call. */
const FULL_BYTES = 100_000;
const USUAL = { answerMs: 20 * SECOND, bytes: 8 * 1024 * 1024 };
const BULKY = { answerMs: MINUTE, bytes: 1.5 * MAX_OBJECTS_BYTES };
/** Unless a window closes, an action has longer than this from the first read that it rests on. */
const SLOW_MS = 9 * SECOND;
const EXPIRED: RequestResult = { answer: { result: "expired" } };

/** Asks that travel together. */
interface Bundle {
  asks: string[];
  bytes: number;
  bulky: boolean;
  secret: boolean;
  results: Promise<RequestResult[]>;
}

const resultsSchema = list(resultSchema);

type Ask = { kind: ReadKind | Action["kind"]; which?: string };

function isBulky({ kind, which }: Ask): boolean {
  return ["allPods", "objects", "budgets", "workloads"].includes(kind) || which === "all";
}

/** A cluster as its agent shows it. Each read and action goes by way of the table, so any process can serve the agent. */
export class AgentClient implements BorrowedClient {
  readonly #context: HandlerContext;
  readonly #cluster: ClusterRecord;
  /** Those that have yet to leave, by their terms. */
  readonly #filling = new Map<string, Bundle>();
  /** How long its calls have taken, all told. */
  #waitedMs = 0;
  #isOlder: Promise<boolean> | undefined;
  /** What it has listed holds until the next action. */
  #older: LegacyAgentReader | undefined;

  constructor(context: HandlerContext, cluster: ClusterRecord) {
    this.#context = context;
    this.#cluster = cluster;
  }

  readonly read = async <K extends ReadKind>(read: Read<K>): Promise<Answer<K>> => {
    const kind: K = read.kind;
    if (!(await this.#hasOlderAgent())) return this.#parsed(await this.#ask(read, {}), ANSWERS[kind], kind);
    this.#older ??= new LegacyAgentReader(this.#cluster, async (known, schema, alone) =>
      this.#parsed(await this.#ask(known, {}, alone), schema, known.kind),
    );
    return this.#older.read(read);
  };

  readonly act = async (action: Action, expiresAt: number, basis?: Precondition): Promise<Outcome> => {
    const { clock } = this.#context;
    if (!LEGACY_ACTIONS.includes(action.kind) && (await this.#hasOlderAgent())) {
      return { result: "refused", status: 403, message: agentCannot(this.#cluster.name, "do that") };
    }
    this.#older = undefined;
    const result = clock.now() < expiresAt ? await this.#ask(action, { expiresAt, basis }) : EXPIRED;
    const outcome = this.#parsed(result, outcomeSchema, action.kind);
    const tooSlow = clock.now() < expiresAt ? result !== EXPIRED : this.#waitedMs >= SLOW_MS;
    if (outcome.result !== "expired" || !tooSlow) return outcome;
    // Otherwise a link that is always too slow would be tried again for ever, without a word.
    throw new ClusterError(
      "Unreachable",
      `An action was too late for the agent of cluster ${this.#cluster.name}, and was not carried out. Its link is too slow.`,
    );
  };

  #hasOlderAgent(): Promise<boolean> {
    const { table } = this.#context.mailbox ?? this.#context;
    this.#isOlder ??= table
      .get(PRESENCE, keys.presence(this.#cluster.name))
      .then((presence) => presence !== undefined && presence.level === undefined);
    return this.#isOlder;
  }

  async #ask(ask: Ask, terms: Content, alone = false): Promise<RequestResult | undefined> {
    const text = JSON.stringify(ask);
    const key = alone ? text : JSON.stringify(terms);
    const open = this.#filling.get(key);
    const bytes = Buffer.byteLength(text);
    const bundle = open && open.bytes + bytes < FULL_BYTES ? open : this.#begin(key, terms);
    bundle.bytes += bytes;
    bundle.bulky ||= isBulky(ask);
    bundle.secret ||= ask.kind === "putSecret" || maskUrls(text) !== text;
    const index = bundle.asks.push(text) - 1;
    return (await bundle.results)[index];
  }

  /** It leaves once the questions that were asked together have joined it. */
  #begin(key: string, terms: Content): Bundle {
    const leave = (): Promise<RequestResult[]> => {
      if (this.#filling.get(key) === bundle) this.#filling.delete(key);
      return this.#send(bundle, terms);
    };
    const bundle: Bundle = { asks: [], bytes: 0, bulky: false, secret: false, results: Promise.resolve().then(leave) };
    this.#filling.set(key, bundle);
    return bundle;
  }

  async #send({ asks, bulky, secret }: Bundle, terms: Content): Promise<RequestResult[]> {
    const [json, { answerMs, bytes }] = [`[${asks.join(",")}]`, bulky ? BULKY : USUAL];
    const sealed = secret && (await this.#context.vault.seal(json, { kind: "call", name: this.#cluster.name }));
    const content = { ...terms, asks: sealed || json, sealed: secret || undefined };
    const placedAt = this.#context.clock.now();
    const packed = await callAgent(this.#context, this.#cluster, content, answerMs);
    this.#waitedMs += this.#context.clock.now() - placedAt;
    return packed === undefined
      ? asks.map(() => EXPIRED)
      : (resultsSchema.safeParse(decompress(packed, bytes)).data ?? []);
  }

  #parsed<T>(result: RequestResult | undefined, schema: z.ZodType<T>, kind: string): T {
    if (result && "error" in result) throw new ClusterError(result.error.reason, result.error.message);
    try {
      return schema.parse(result?.answer);
    } catch {
      // Also one that is nested too deeply for the stack.
      throw new ClusterError(
        "Unreachable",
        `The agent of cluster ${this.#cluster.name} gave an answer (${kind}) that is too large, or that this pipeline cannot read. Give it this version, ${VERSION}.`,
      );
    }
  }
}
