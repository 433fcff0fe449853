import { Sleeper } from "../../runtime/embedded/sleeper.ts";
import { backOff } from "../../shared/engine/timing.ts";
import { UserError } from "../../shared/errors.ts";
import type { Api } from "../../shared/model/api/operations.ts";
import type { Status } from "../../shared/model/api/views.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { EXIT, TimedOut } from "../exit.ts";
import { type Display, openDisplay } from "./display.ts";
import { FIRST_ANSWER_MS, inTime } from "./in-time.ts";

const POLL_MS = SECOND / 4;
/** For the look that is taken as the time runs out, or after Ctrl-C. */
const LAST_ANSWER_MS = SECOND / 2;
const SILENT = "The pipeline has not answered in time, so how the rollout stands now is not known.";

/** The least time between two looks. Where each is billed, they grow rarer as the wait grows longer. */
export function pollGapMs(metered: boolean, followedMs: number): number {
  return metered ? backOff(followedMs, 0, 2 * SECOND, 30 * SECOND) - followedMs : POLL_MS;
}

export interface Followed {
  how: "ended" | "timed-out" | "interrupted";
  statuses: Status[];
}

export interface Following {
  upgrades: string[];
  /** Epoch milliseconds. */
  deadline?: number;
  /** Each look is billed. */
  metered?: boolean;
  until?(status: Status): boolean;
  /** Called before each look. True if the display is told of every change, so that summaries are enough. */
  beforeLook?(): boolean;
}

/** Shows rollouts until they end, the time runs out or Ctrl-C is pressed. It never changes one. */
export class Follower {
  readonly display: Display = openDisplay();
  readonly #sleeper = new Sleeper();
  #fault: unknown;
  #interrupted = false;
  /** Gives up a look that outlasts Ctrl-C. */
  readonly #interruption = new AbortController();

  /** Looks now, and not at the next poll. */
  poke(): void {
    this.#sleeper.wake();
  }

  /** Ends the following with this error. */
  fail(error: unknown): void {
    this.#fault ??= error;
    this.poke();
  }

  async follow(api: Api, following: Following): Promise<Followed> {
    const interrupt = (): void => {
      this.#interrupted = true;
      setTimeout(() => this.#interruption.abort(new TimedOut(SILENT, "unavailable")), LAST_ANSWER_MS).unref();
      this.poke();
    };
    process.once("SIGINT", interrupt).once("SIGTERM", interrupt);
    try {
      return await this.#loop(api, following);
    } finally {
      process.off("SIGINT", interrupt).off("SIGTERM", interrupt);
      this.display.end();
    }
  }

  async #loop(
    api: Api,
    { upgrades, deadline = Infinity, metered = false, until = ({ ended }) => ended, beforeLook }: Following,
  ): Promise<Followed> {
    const look = (summary: boolean): Promise<Status[]> =>
      Promise.all(upgrades.map((upgrade) => api.status({ upgrade, summary })));
    const start = Date.now();
    const stop = this.#interruption.signal;
    let statuses: Status[] | undefined;
    for (;;) {
      if (this.#fault !== undefined) throw this.#fault;
      const told = beforeLook?.() ?? false;
      // The first look is whole, to show the nodes that an earlier command left under way.
      const summary = told && !this.display.live && statuses !== undefined;
      const began = Date.now();
      const leastMs = statuses ? LAST_ANSWER_MS : FIRST_ANSWER_MS;
      const seen = await inTime(() => look(summary), { deadline, leastMs, ifLate: SILENT, stop }).catch(
        (error: unknown) => this.#outlast(error, statuses),
      );
      statuses = seen ?? statuses ?? [];
      this.display.show(statuses, told);
      const how = seen?.every(until)
        ? "ended"
        : this.#interrupted
          ? "interrupted"
          : Date.now() >= deadline
            ? "timed-out"
            : undefined;
      if (how) return { how, statuses: summary ? await look(false) : statuses };
      // Looking at a large fleet must not crowd out the work on it.
      const gap = Math.max(pollGapMs(metered, Date.now() - start), 5 * (Date.now() - began));
      await this.#sleeper.sleep(Math.min(gap, deadline - Date.now()));
    }
  }

  /** A remote pipeline may restart while it is being followed. */
  #outlast(error: unknown, earlier: Status[] | undefined): undefined {
    if (!(error instanceof UserError) || error.code !== "unavailable") throw error;
    if (!earlier && !(error instanceof TimedOut)) throw error;
    this.display.note(`warning: ${error.message}`);
    return undefined;
  }
}

export function exitCodeOf({ how, statuses }: Followed): number {
  if (how === "interrupted") return EXIT.interrupted;
  if (statuses.some(({ phase }) => ["Failed", "Aborted", "Superseded"].includes(phase))) return EXIT.failed;
  return how === "timed-out" ? EXIT.timedOut : EXIT.done;
}
