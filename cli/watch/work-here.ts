import type { Home } from "../../runtime/embedded/home/home.ts";
import type { Outside } from "../../runtime/embedded/pipeline.ts";
import { startRunner } from "../../runtime/embedded/pipeline.ts";
import { HomeFault } from "../../shared/adapters/sqlite/faults.ts";
import { messageOf, UserError } from "../../shared/errors.ts";
import type { Message } from "../../shared/model/messages.ts";
import { SECOND } from "../../shared/time/clock.ts";
import type { Followed, Follower } from "./follow.ts";

/** For the last notifications. */
const FINISH_MS = 5 * SECOND;

export interface Work {
  end(how: Followed["how"] | undefined): Promise<void>;
}

/** Runs the handlers in this process, in front of a follower. The caller holds the home's lock. */
export function workHere(home: Home, outside: Outside, follower: Follower, wants: (message: Message) => boolean): Work {
  const { display } = follower;
  let shown = true;
  const runner = startRunner(home, outside, {
    wants,
    onProgress: (progress) => shown && display.progress(progress),
    onHandled: ({ type }) => (type === "advance-rollout" || type === "resolve-channel") && follower.poke(),
    onError(error, message): void {
      // Such as a full disk, or a record of a newer fleetroll: trying again would not help.
      if (error instanceof HomeFault || (error instanceof UserError && message)) follower.fail(error);
      else display.note(`warning: ${message?.type ?? "The pipeline"} failed, and is tried again: ${messageOf(error)}`);
    },
  });
  return {
    async end(how): Promise<void> {
      shown = false;
      if (how === "ended") await runner.finish(FINISH_MS);
      await runner.stop(0);
    },
  };
}
