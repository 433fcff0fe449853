import { Sleeper } from "../../runtime/embedded/sleeper.ts";
import { backOff } from "../../shared/engine/timing.ts";
import { UserError } from "../../shared/errors.ts";
import type { Api } from "../../shared/model/api/operations.ts";
import type { Status } from "../../shared/model/api/views.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { DeadlinePassed, withDeadline } from "../../shared/time/deadline.ts";
import { EXIT, TimedOut } from "../exit.ts";
import { type Display, openDisplay } from "./display.ts";

/** However short `--timeout` is, a pipeline gets this long for its first answer. */
export const FIRST_ANSWER_MS = 2 * SECOND;

interface TimeoutOptions {
  /** Epoch milliseconds. */
  deadline?: number;
  /** The call gets at least this long, even past the deadline. */
  minMs: number;
  /** For the error, if the time runs out. */
  message: string;
  /** Rejects with this signal's reason. */
  stop?: AbortSignal;
}

/** Stops waiting for a call at the deadline. The call itself ends with the process. */
export async function callWithTimeout<T>(call: () => Promise<T>, options: TimeoutOptions): Promise<T> {
  const { deadline = Infinity, minMs, message, stop } = options;
  try {
    return await withDeadline(Math.max(deadline - Date.now(), minMs), stop, call);
  } catch (error) {
    throw error instanceof DeadlinePassed ? new TimedOut(message, "unavailable") : error;
  }
}

const POLL_MS = SECOND / 4;
/** For the poll that is made as the time runs out, or after Ctrl-C. */
const LAST_ANSWER_MS = SECOND / 2;
const NO_ANSWER = "The pipeline has not answered in time, so the rollout's current status is unknown.";

/** The minimum time between two polls. Where each is billed, it grows with the length of the wait. */
export function pollGapMs(metered: boolean, watchedMs: number): number {
  return metered ? backOff(watchedMs, 0, 2 * SECOND, 30 * SECOND) - watchedMs : POLL_MS;
}

export interface WatchResult {
  outcome: "ended" | "timed-out" | "interrupted";
  statuses: Status[];
}

export interface WatchOptions {
  upgrades: string[];
  /** With one Upgrade: this rollout of it, even once there is a newer one. */
  rollout?: string;
  /** Epoch milliseconds. */
  deadline?: number;
  /** Each poll is billed. */
  metered?: boolean;
  until?(status: Status): boolean;
  /** Returns true if the display gets every change from a local runner, so that summaries are enough. */
  beforePoll?(): boolean;
}

/** Shows rollouts until they end, the time runs out or Ctrl-C is pressed. It never changes one. */
export class RolloutWatcher {
  readonly display: Display = openDisplay();
  readonly #sleeper = new Sleeper();
  #fault: unknown;
  #interrupted = false;
  /** Aborts a poll that is still open shortly after Ctrl-C. */
  readonly #interruption = new AbortController();

  pollNow(): void {
    this.#sleeper.wake();
  }

  /** Makes `watch` reject with this error. */
  fail(error: unknown): void {
    this.#fault ??= error;
    this.pollNow();
  }

  async watch(api: Api, options: WatchOptions): Promise<WatchResult> {
    const interrupt = (): void => {
      this.#interrupted = true;
      setTimeout(() => this.#interruption.abort(new TimedOut(NO_ANSWER, "unavailable")), LAST_ANSWER_MS).unref();
      this.pollNow();
    };
    process.once("SIGINT", interrupt).once("SIGTERM", interrupt);
    try {
      return await this.#loop(api, options);
    } finally {
      process.off("SIGINT", interrupt).off("SIGTERM", interrupt);
      this.display.end();
    }
  }

  async #loop(
    api: Api,
    { upgrades, rollout, deadline = Infinity, metered = false, until = ({ ended }) => ended, beforePoll }: WatchOptions,
  ): Promise<WatchResult> {
    const readStatuses = (summary: boolean): Promise<Status[]> =>
      Promise.all(upgrades.map((upgrade) => api.status({ upgrade, rollout, summary })));
    const start = Date.now();
    const stop = this.#interruption.signal;
    let statuses: Status[] | undefined;
    for (;;) {
      if (this.#fault !== undefined) throw this.#fault;
      const hasProgressFeed = beforePoll?.() ?? false;
      // The first status is a full one, to show the nodes that an earlier command left in progress.
      const summary = hasProgressFeed && !this.display.live && statuses !== undefined;
      const began = Date.now();
      const timeout = { deadline, minMs: statuses ? LAST_ANSWER_MS : FIRST_ANSWER_MS, message: NO_ANSWER, stop };
      const poll = callWithTimeout(() => readStatuses(summary), timeout);
      const seen = await poll.catch((error: unknown) => this.#tolerateOutage(error, statuses));
      statuses = seen ?? statuses ?? [];
      this.display.show(statuses, hasProgressFeed);
      const outcome = seen?.every(until) ? "ended" : this.#reasonToStop(deadline);
      if (outcome) return { outcome, statuses: summary ? await readStatuses(false) : statuses };
      // Polling a large fleet must not take much time from upgrading it.
      const gap = Math.max(pollGapMs(metered, Date.now() - start), 5 * (Date.now() - began));
      await this.#sleeper.sleep(Math.min(gap, deadline - Date.now()));
    }
  }

  #reasonToStop(deadline: number): WatchResult["outcome"] | undefined {
    if (this.#interrupted) return "interrupted";
    return Date.now() >= deadline ? "timed-out" : undefined;
  }

  /** A remote pipeline may restart while it is being watched. */
  #tolerateOutage(error: unknown, earlier: Status[] | undefined): undefined {
    if (!(error instanceof UserError) || error.code !== "unavailable") throw error;
    if (!earlier && !(error instanceof TimedOut)) throw error;
    this.display.note(`warning: ${error.message}`);
    return undefined;
  }
}

export function exitCodeFor({ outcome, statuses }: WatchResult): number {
  if (outcome === "interrupted") return EXIT.interrupted;
  if (statuses.some(({ phase }) => ["Failed", "Aborted", "Superseded"].includes(phase))) return EXIT.failed;
  return outcome === "timed-out" ? EXIT.timedOut : EXIT.done;
}
