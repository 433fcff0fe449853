import type { Condition } from "../../model/reasons.ts";
import { targetOf } from "../../text/wording.ts";
import { MINUTE } from "../../time/clock.ts";
import { formatDuration } from "../../time/duration.ts";
import { giveBack, type NodeContext, type StepResult } from "./step-result.ts";

const MAX_INTERRUPTIONS = 5;
const POSTPONED_MS = 30 * MINUTE;

/** Gives the node back. A node that flaps, whatever the cause, must not have it drained anew in each good moment. */
export function interrupt({ task, now }: NodeContext, why: Condition): StepResult {
  if (why.reason !== "NodeNotReady") return giveBack(task, why, now);
  const interruptions = (task.interruptions ?? 0) + 1;
  if (interruptions < MAX_INTERRUPTIONS) return giveBack({ ...task, interruptions }, why, now);
  const flapping: Condition = {
    reason: "NodeFlapping",
    message: `Node ${task.node} has been given back ${interruptions} times because a node went down, and is tried again in ${formatDuration(POSTPONED_MS)}. The last time: ${why.message} To try at once: fleetroll retry ${targetOf(task)}`,
  };
  const postponed = { ...flapping, until: now + POSTPONED_MS };
  return giveBack({ ...task, interruptions: undefined, postponed }, flapping, now);
}
