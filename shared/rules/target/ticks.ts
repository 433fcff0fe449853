import { isoTime } from "../../model/clock.ts";
import { digestOf } from "../../model/digest.ts";
import type { Why } from "../../model/reasons.ts";
import type { Resolution, UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { lastTick, nextTick } from "../schedule.ts";

export interface Ticks {
  /** To store while `open` stays unanswered. */
  answered: NonNullable<Resolution["ticks"]>;
  /** The newest tick that has not been answered. However many were missed, they are this one. */
  open?: number;
  next?: number;
}

/** Ticks count from the moment at which their schedule was applied. */
export function ticksOf(upgrade: UpgradeRecord, resolution: Resolution | undefined, now: number): Ticks | undefined {
  const { schedule } = upgrade.resource.spec;
  if (!schedule) return undefined;
  const digest = digestOf({ ...schedule, repeat: undefined });
  const answered =
    resolution?.ticks?.schedule === digest ? resolution.ticks : { schedule: digest, through: upgrade.appliedAt };
  return { answered, open: lastTick(schedule, answered.through, now), next: nextTick(schedule, now) };
}

export function notScheduled(what: string, { next }: Ticks): Why {
  const when =
    next === undefined
      ? "but its schedule has no tick to come. Apply it with a later one"
      : `and starts on its schedule's next tick, at ${isoTime(next)}`;
  return { reason: "NotScheduled", message: `The Upgrade has the target ${what}, ${when}.` };
}
