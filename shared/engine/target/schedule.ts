import { digestOf } from "../../data/digest.ts";
import type { Condition } from "../../model/reasons.ts";
import type { Resolution, UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { lastScheduledTime, nextScheduledTime } from "../calendar/schedule.ts";

// With a schedule, a rollout starts only at a scheduled time. Records call such a time a `tick`.

export interface ScheduleState {
  /** How far the schedule has been handled, as the Resolution stores it. */
  handled: NonNullable<Resolution["ticks"]>;
  /** The latest scheduled time that has passed and was not handled. Several missed times count as this one. */
  due?: number;
  next?: number;
}

/** Scheduled times count from the moment that their schedule was applied. */
export function scheduleStateOf(
  upgrade: UpgradeRecord,
  resolution: Resolution | undefined,
  now: number,
): ScheduleState | undefined {
  const { schedule } = upgrade.resource.spec;
  if (!schedule) return undefined;
  const digest = digestOf({ ...schedule, repeat: undefined });
  const handled =
    resolution?.ticks?.schedule === digest ? resolution.ticks : { schedule: digest, through: upgrade.appliedAt };
  return { handled, due: lastScheduledTime(schedule, handled.through, now), next: nextScheduledTime(schedule, now) };
}

export interface CandidateSummary {
  name: string;
  obstacle?: Condition;
  /** It has a target that the running rollout lacks. */
  isNew: boolean;
}

/** The time on which a new target may start: the one that is due, or one saved for a release that is now old enough. */
export function usableTime(
  { due, handled: { kept } }: ScheduleState,
  summaries: CandidateSummary[],
): number | undefined {
  return due ?? (summaries.some(({ name, isNew }) => isNew && kept?.names.includes(name)) ? kept?.at : undefined);
}

/** Marks the due time as handled. It is saved for each release that was too new, until that starts or is withdrawn. */
export function markHandled({ due, handled }: ScheduleState, summaries: CandidateSummary[]): ScheduleState["handled"] {
  const names = summaries.flatMap(({ name, obstacle }) => {
    const wasKept = handled.kept?.names.includes(name) ?? false;
    if (obstacle?.reason === "ReleaseTooNew") return wasKept || due !== undefined ? name : [];
    return wasKept && obstacle?.reason === "ChannelUnavailable" ? name : [];
  });
  const at = due ?? handled.kept?.at;
  const kept = at !== undefined && names.length > 0 ? { at, names } : undefined;
  return { schedule: handled.schedule, through: due ?? handled.through, kept };
}
