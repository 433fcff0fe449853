import { EXIT } from "../exit.ts";
import { say } from "../output/messages.ts";
import { type Format, printStatuses } from "../output/statuses.ts";
import { isIdle, NOTHING_RUNS, type Whereabouts, warnIfIdle, withSession } from "../session.ts";
import { exitCodeOf, type Followed, Follower } from "../watch/follow.ts";
import { deadlineOf } from "./deadline.ts";

export interface StatusOptions extends Whereabouts {
  watch?: boolean;
  timeout?: string;
  output?: Format;
}

async function follow(upgrade: string, options: StatusOptions): Promise<Followed> {
  const deadline = deadlineOf(options.timeout);
  const followed = await withSession(options, "existing", (session) => {
    const follower = new Follower();
    let wasIdle = false;
    const beforeLook = (): boolean => {
      // Only once a look has shown that the last process left the rollout unfinished.
      if (wasIdle) follower.display.note(`warning: ${NOTHING_RUNS}`);
      wasIdle = isIdle(session);
      return false;
    };
    return follower.follow(session.api, { upgrades: [upgrade], deadline, metered: session.metered, beforeLook });
  });
  await printStatuses(followed.statuses, options.output);
  const stopped = followed.how === "interrupted" ? "Stopped watching." : "The timeout has run out.";
  if (followed.how !== "ended") say(`${stopped} The rollout is not affected.`);
  return followed;
}

export async function wait(upgrade: string, options: StatusOptions): Promise<number> {
  return exitCodeOf(await follow(upgrade, options));
}

export async function status(upgrade: string, options: StatusOptions): Promise<number> {
  if (options.watch) return wait(upgrade, options);
  return withSession(options, "existing", async (session) => {
    const found = await session.api.status({ upgrade });
    await printStatuses([found], options.output);
    if (!found.ended) warnIfIdle(session);
    return EXIT.done;
  });
}
