import type { Condition, Reason } from "../../model/reasons.ts";
import { type Counts, countClusters } from "./assess-stage.ts";

/** These are the work itself, or a place in its queue. */
const UNDER_WAY: Reason[] = ["Resolving", "Planning", "Queued", "WaitingForSlot", "WaitingForStage", "InProgress"];

/**
 * Whether nothing moves among these clusters until `why` has cleared. One that has a slot is still at work, even if it
 * is blocked, unless all of them are known to wait for the calendar or a pause.
 */
export function isWaiting({ reason }: Condition, counts: Counts[] = [], slots = 0, allIntended = false): boolean {
  const atWork = counts.some((each) => countClusters(each, ["running", "looking", "rechecking"]) > 0);
  return !atWork && !UNDER_WAY.includes(reason) && (slots === 0 || allIntended);
}
