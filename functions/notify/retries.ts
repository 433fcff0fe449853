import type { EventDelivery, NewEvent } from "../../shared/model/records/event.ts";
import type { Notification } from "../../shared/model/upgrade.ts";
import { describeTarget } from "../../shared/notifiers/notifiers.ts";
import type { PostProblem } from "../../shared/notifiers/post.ts";
import { count } from "../../shared/text/wording.ts";
import { HOUR, MINUTE, SECOND } from "../../shared/time/clock.ts";

/** About a day in all. Attempts are counted, not the event's age, so downtime of the pipeline uses none up. */
const RETRY_DELAYS_MS = [
  ...[1, 2, 4, 8, 15, 30].map((seconds) => seconds * SECOND),
  ...[2, 5, 15, 30].map((minutes) => minutes * MINUTE),
  ...[1, 2, 4, 7, 9].map((hours) => hours * HOUR),
];

export interface Failure extends PostProblem {
  target: Notification;
}

/** The wait after a failed attempt. Undefined if it was the last. */
export function retryDelayMs({ attempts }: EventDelivery, failures: Failure[]): number | undefined {
  const delayMs = RETRY_DELAYS_MS[attempts];
  return delayMs && Math.max(delayMs, ...failures.map(({ retryAfterMs = 0 }) => retryAfterMs));
}

/** A warning for the first failed attempt and for the last. `others` more events were in the same message. */
export function failureEvents(delivery: EventDelivery, failure: Failure, others = 0): NewEvent[] {
  const { upgrade, event, attempts } = delivery;
  const last = retryDelayMs(delivery, []) === undefined;
  if (attempts > 0 && !last) return [];
  const { id, type, rollout, cluster } = event;
  const also = others > 0 ? ` and ${count(others, "other")}` : "";
  const subject = `${describeTarget(failure.target)} of the ${type} event ${id}${also}`;
  const message = last
    ? `Gave up telling ${subject} after ${attempts + 1} attempts: ${failure.problem}.`
    : `Could not tell ${subject}: ${failure.problem}. It is tried again for about a day.`;
  return [{ type: "Warning", message, upgrade, rollout, cluster }];
}
