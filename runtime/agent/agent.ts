import { compress } from "../../shared/agent/compression.ts";
import type { Signals } from "../../shared/agent/signals.ts";
import { subjectOf } from "../../shared/engine/refusals.ts";
import { type AccessReason, ClusterError, messageOf } from "../../shared/errors.ts";
import { digestOfNodes } from "../../shared/kube/node-digest.ts";
import {
  type DeliveredCall,
  LEVEL,
  MAX_CALLS,
  MAX_COMPRESSED_BYTES,
  MAX_POLL_INTERVAL_MS,
  type Poll,
  type PollResponse,
  PROTOCOL,
  type Reply,
  type RequestResult,
} from "../../shared/model/agent/protocol.ts";
import { parseRequest } from "../../shared/model/agent/requests.ts";
import type { ClusterClient } from "../../shared/model/cluster-client.ts";
import { formatLimit } from "../../shared/model/limits.ts";
import { VERSION } from "../../shared/product.ts";
import { excerpt } from "../../shared/text/wording.ts";
import { backoffMs } from "../../shared/time/backoff.ts";
import { type Clock, MINUTE, SECOND } from "../../shared/time/clock.ts";
import type { Log } from "../process.ts";

/** Replies that are ready by then go with the next request. A slower one gets a request of its own. */
const GATHER_MS = SECOND / 2;
/** Makes one event of a burst of changes. */
const SETTLE_MS = 2 * SECOND;
/** Near a doze, so that agents which fail are little more load on a pipeline than agents which do not. */
const LONGEST_RETRY_MS = 80 * SECOND;

export interface AgentDependencies {
  /** It keeps no cache, since another agent may have acted a moment ago. */
  cluster: OwnCluster;
  watched: ClusterClient;
  /** Throws when the pipeline refuses this agent for good. */
  poll(poll: Poll): Promise<PollResponse | { problem: string }>;
  /** That of `cluster`. It must never go back. */
  clock: Clock;
  /** Its own. */
  signals: Signals;
  random(): number;
  log: Log;
}

/** Asks the pipeline for calls and carries them out. It decides nothing and stores nothing, so it may die at any time. */
export class Agent {
  readonly #parts: AgentDependencies;
  #replies: (Reply & { until: number })[] = [];
  #identity: Pick<Poll, "uid" | "problem"> = {};
  /** A node may have joined while no agent ran. */
  #changed = true;
  #digest: string | undefined;
  #stirred = false;
  #listening = false;
  #problem: string | undefined = "";
  #stopped = false;
  #refuse: ((error: unknown) => void) | undefined;

  constructor(parts: AgentDependencies) {
    this.#parts = parts;
  }

  /** Until `stop`, or until the pipeline refuses it. */
  run(): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#refuse = reject;
      this.#visitAgainAndAgain().then(resolve, reject);
    });
  }

  async #visitAgainAndAgain(): Promise<void> {
    const { watched, signals, random } = this.#parts;
    const leave = watched.watch(() => this.#stir());
    try {
      for (let failures = 0; !this.#stopped; ) {
        if (this.#identity.uid === undefined) await this.#identify();
        this.#listening = true;
        const mail = await this.#poll(false);
        this.#listening = false;
        failures = mail ? 0 : failures + 1;
        if (!mail)
          await signals.wait(
            "retry",
            backoffMs(failures, { firstMs: SECOND / 2, maxMs: LONGEST_RETRY_MS, jitter: 0.5 }, random),
          );
        else if (mail.againInMs && !(this.#hasNews() && this.#identity.uid))
          await signals.wait("news", Math.min(mail.againInMs, 10 * MAX_POLL_INTERVAL_MS));
        else if (mail.working) await Promise.race([mail.working, signals.wait("gathering", GATHER_MS)]);
      }
    } finally {
      leave();
    }
  }

  stop(): void {
    this.#stopped = true;
    for (const name of ["retry", "news"]) this.#parts.signals.notify(name);
  }

  #hasNews(): boolean {
    return this.#changed || this.#replies.length > 0;
  }

  /** As many as fit into one request. */
  #takeReplies(): (Reply & { until: number })[] {
    this.#replies = this.#replies.filter(({ until }) => this.#parts.clock.now() < until);
    let bytes = 0;
    const fitting = this.#replies.slice(0, MAX_CALLS).filter(({ packed }) => {
      bytes += packed.length;
      return bytes <= MAX_COMPRESSED_BYTES;
    });
    return this.#replies.splice(0, fitting.length);
  }

  /** Nothing, if the pipeline did not answer. What was to be delivered is then kept. */
  async #poll(brief: boolean): Promise<(PollResponse & { working?: Promise<unknown> }) | undefined> {
    const { clock, cluster, log, poll } = this.#parts;
    const [taken, changed] = [this.#takeReplies(), this.#changed && this.#identity.uid !== undefined];
    this.#changed &&= !changed;
    const replies = taken.length > 0 ? taken.map(({ id, packed }) => ({ id, packed })) : undefined;
    const sentAt = clock.now();
    const answering = poll({
      protocol: PROTOCOL,
      version: VERSION,
      level: LEVEL,
      ...this.#identity,
      changed: changed || undefined,
      brief: brief || undefined,
      replies,
    });
    if (this.#replies.length > 0) this.#deliver();
    const mail = await answering;
    this.#note("problem" in mail ? mail.problem : undefined);
    if ("problem" in mail) {
      this.#replies.push(...taken);
      this.#changed ||= changed;
      return undefined;
    }
    if (!mail.calls?.length || this.#stopped) return mail;
    const working = mail.calls.map(async (call) => {
      const reply = await executeCall(cluster, call, sentAt, log);
      this.#replies.push({ ...reply, until: clock.now() + MINUTE });
      this.#deliver();
    });
    return { working: Promise.all(working) };
  }

  /** Beside the request that is being held, or else with the next. */
  #deliver(): void {
    if (this.#stopped) return;
    if (this.#listening) this.#poll(true).catch(this.#refuse);
    else this.#parts.signals.notify("news");
  }

  /** Logs only what is new. */
  #note(problem: string | undefined): void {
    if (problem === this.#problem || this.#stopped) return;
    this.#problem = problem;
    if (problem === undefined) this.#parts.log("info", "The pipeline answers");
    else this.#parts.log("warn", `The pipeline cannot be reached, and is tried again: ${problem}`);
  }

  /** The UID is kept while the API server is away, so that the pipeline's calls can say so. */
  async #identify(): Promise<void> {
    try {
      this.#identity = { uid: (await this.#parts.cluster.read({ kind: "identity" })).uid };
    } catch (error) {
      const problem = excerpt(messageOf(error));
      if (this.#identity.uid !== undefined || this.#identity.problem === problem) return;
      this.#identity = { problem };
      this.#parts.log("warn", `The cluster cannot be read, and is tried again: ${problem}`);
    }
  }

  #stir(): void {
    if (this.#stirred) return;
    this.#stirred = true;
    this.#lookForNews().catch((error: unknown) => this.#parts.log("error", `A watch has failed: ${messageOf(error)}`));
  }

  async #lookForNews(): Promise<void> {
    await this.#parts.signals.wait("settling", SETTLE_MS);
    this.#stirred = false;
    if (this.#stopped) return;
    const digest = await digestOfNodes(this.#parts.watched);
    if (digest === this.#digest) return;
    this.#digest = digest;
    await this.#identify();
    this.#changed = true;
    this.#deliver();
  }
}

export type OwnCluster = Pick<ClusterClient, "read" | "act">;

function failure(message: string, reason: AccessReason = "Unreachable"): RequestResult {
  return { error: { reason, message: message.slice(0, 2000) } };
}

async function resultOf(cluster: OwnCluster, data: unknown, expiresAt: number, log: Log): Promise<RequestResult> {
  const { kind, read, action } = parseRequest(data);
  try {
    if (read) return { answer: await cluster.read(read) };
    if (!action)
      return failure(
        `The agent (${VERSION}) does not know what it was asked (${excerpt(kind, 40)}), and did nothing. Give it the pipeline's version.`,
      );
    const outcome = await cluster.act(action, expiresAt);
    log("info", `Asked to ${subjectOf(action)}: ${outcome.result}`);
    return { answer: outcome };
  } catch (error) {
    return error instanceof ClusterError
      ? failure(error.message, error.reason)
      : failure(`The agent has failed: ${messageOf(error)}`);
  }
}

/** `sentAt` is when the request left that this call came back with. */
export async function executeCall(
  cluster: OwnCluster,
  { id, asks, withinMs }: DeliveredCall,
  sentAt: number,
  log: Log,
): Promise<Reply> {
  const packed = compress(await Promise.all(asks.map((ask) => resultOf(cluster, ask, sentAt + withinMs, log))));
  if (packed.length <= MAX_COMPRESSED_BYTES) return { id, packed };
  const tooLarge = failure(
    `The agent's answer is past the limit of ${formatLimit(MAX_COMPRESSED_BYTES)}, compressed. Reach this cluster directly.`,
  );
  return { id, packed: compress(asks.map(() => tooLarge)) };
}
