import type { Rollout } from "../../model/records/rollout.ts";
import { durationMs } from "../../time/duration.ts";
import { nextScheduledTime } from "../calendar/schedule.ts";
import { chooseTarget, type TargetContext } from "./choose-target.ts";
import { applyChoice } from "./resolution.ts";

/** The rollout that a scheduled time or `minReleaseAge` will start, if every channel keeps its answer until then. */
export function findNextRollout(context: TargetContext): Rollout | undefined {
  const { schedule, minReleaseAge } = context.upgrade.resource.spec;
  const oldEnough = context.sources.flatMap(({ channel }) =>
    channel?.answer ? channel.answer.since + durationMs(minReleaseAge) : [],
  );
  const times = [context.now, ...oldEnough.filter((time) => time > context.now)];
  const ticks = times.flatMap((time) => (schedule && nextScheduledTime(schedule, time)) ?? []);
  for (const now of [...times, ...ticks].sort((a, b) => a - b)) {
    const sources = context.sources.map(({ channel, ...source }) => ({
      ...source,
      channel: channel && { ...channel, readAt: now },
    }));
    const later = { ...context, now, sources };
    const { started } = applyChoice(later, chooseTarget(later), "");
    if (started) return started;
  }
  return undefined;
}
