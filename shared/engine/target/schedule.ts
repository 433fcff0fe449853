import { digestOf } from "../../data/digest.ts";
import type { Condition } from "../../model/reasons.ts";
import type { Resolution, UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { isoTime } from "../../time/clock.ts";
import { lastScheduledTime, nextScheduledTime } from "../calendar/schedule.ts";

export interface Ticks {
  /** To store while `open` stays unanswered. */
  answered: NonNullable<Resolution["ticks"]>;
  /** The newest tick that has not been answered. However many were missed, they are this one. */
  open?: number;
  next?: number;
}

/** Ticks count from the moment at which their schedule was applied. */
export function scheduleStateOf(
  upgrade: UpgradeRecord,
  resolution: Resolution | undefined,
  now: number,
): Ticks | undefined {
  const { schedule } = upgrade.resource.spec;
  if (!schedule) return undefined;
  const digest = digestOf({ ...schedule, repeat: undefined });
  const answered =
    resolution?.ticks?.schedule === digest ? resolution.ticks : { schedule: digest, through: upgrade.appliedAt };
  return { answered, open: lastScheduledTime(schedule, answered.through, now), next: nextScheduledTime(schedule, now) };
}

/** Every tick so far has been answered, and none is kept. */
export function allAnswered({ answered: { schedule, through }, open }: Ticks): Ticks["answered"] {
  return { schedule, through: open ?? through };
}

/** What became of a source's offer. */
export interface Outcome {
  name: string;
  obstacle?: Condition;
  /** It has a target that the running rollout lacks. */
  isNew: boolean;
}

/** The tick on which a new target may start: the open one, or one that was kept for a release that is now old enough. */
export function usableTick({ open, answered: { kept } }: Ticks, outcomes: Outcome[]): number | undefined {
  return open ?? (outcomes.some(({ name, isNew }) => isNew && kept?.names.includes(name)) ? kept?.at : undefined);
}

/** A tick is kept for each release that was too new at it, until that starts or its channel takes it back. */
export function answering(ticks: Ticks, outcomes: Outcome[]): Ticks["answered"] {
  const { open, answered } = ticks;
  const names = outcomes.flatMap(({ name, obstacle }) => {
    const wasKept = answered.kept?.names.includes(name) ?? false;
    if (obstacle?.reason === "ReleaseTooNew") return wasKept || open !== undefined ? name : [];
    return wasKept && obstacle?.reason === "ChannelUnavailable" ? name : [];
  });
  const at = open ?? answered.kept?.at;
  return { ...allAnswered(ticks), kept: at !== undefined && names.length > 0 ? { at, names } : undefined };
}

export function notScheduled(what: string, { next }: Ticks): Condition {
  const when =
    next === undefined
      ? "but its schedule has no tick to come. Apply it with a later one"
      : `and starts on its schedule's next tick, at ${isoTime(next)}`;
  return { reason: "NotScheduled", message: `The Upgrade has the target ${what}, ${when}.` };
}
