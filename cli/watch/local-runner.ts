import type { Home } from "../../runtime/embedded/home/home.ts";
import { type Outside, startRunner } from "../../runtime/embedded/pipeline.ts";
import { HomeFault } from "../../shared/adapters/sqlite/faults.ts";
import { messageOf, UserError } from "../../shared/errors.ts";
import type { Message } from "../../shared/model/messages.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { sendLastNotifications } from "./last-notifications.ts";
import { UntoldEnds } from "./untold-ends.ts";
import type { RolloutWatcher, WatchResult } from "./watcher.ts";

/** How long to wait for the last notifications to be sent. */
const FINISH_MS = 5 * SECOND;

export interface LocalRunner {
  end(outcome: WatchResult["outcome"] | undefined): Promise<void>;
}

/** Runs the handlers in this process, and reports their progress to a watcher. The caller holds the home's lock. */
export function startLocalRunner(
  home: Home,
  outside: Outside,
  watcher: RolloutWatcher,
  wants: (message: Message) => boolean,
): LocalRunner {
  const { display } = watcher;
  const untold = new UntoldEnds();
  let shown = true;
  const runner = startRunner(home, outside, {
    wants,
    onProgress(progress): void {
      untold.note(progress.clusterRollout);
      if (shown) display.progress(progress);
    },
    onHandled: ({ type }) => (type === "advance-rollout" || type === "resolve-channel") && watcher.pollNow(),
    onError(error, message): void {
      // Such as a full disk, or a record of a newer fleetroll: trying again would not help.
      if (error instanceof HomeFault || (error instanceof UserError && message)) watcher.fail(error);
      else display.note(`warning: ${message?.type ?? "The pipeline"} failed, and is tried again: ${messageOf(error)}`);
    },
  });
  return {
    async end(outcome): Promise<void> {
      shown = false;
      if (outcome === "ended") {
        await runner.finish(FINISH_MS);
        await untold.wait(home);
      }
      await runner.stop(0);
      if (outcome === "ended")
        await sendLastNotifications(home, outside, (upgrade) => wants({ type: "notify", upgrade }));
      untold.warn();
    },
  };
}
