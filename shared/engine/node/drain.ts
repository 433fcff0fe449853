import type { Action } from "../../model/actions.ts";
import { CORDON_MARK, cordonIsOurs } from "../../model/marks.ts";
import type { PodView } from "../../model/observations.ts";
import type { Drain } from "../../model/plan.ts";
import { sparesLoneNode } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import { isActive } from "../../model/records/node-task.ts";
import { count, excerpt, targetOf } from "../../text/wording.ts";
import { MINUTE, SECOND } from "../../time/clock.ts";
import { durationMs, formatDuration } from "../../time/duration.ts";
import { whyRefused } from "../refusals.ts";
import { backOff, earliest } from "../timing.ts";
import { insteadOfDisturbing, insteadOfGoingOn } from "./clearance.ts";
import { afterPacing, drainDeadline, isResisted, whilePacing } from "./drain-deadline.ts";
import { isPassedOver, podNames, podsToDrain } from "./drain-filters.ts";
import { wasEdited } from "./edits.ts";
import { chooseEvictions } from "./evictions.ts";
import { markStep } from "./patches.ts";
import {
  blockedBy,
  doing,
  fail,
  fairDeadline,
  giveBack,
  holdOn,
  type NodeContext,
  type StepResult,
  toStep,
  withRun,
} from "./step-result.ts";
import { awaitVolumes, volumesOf } from "./volumes.ts";

/** How long past its grace period a pod may take before it counts as stuck. */
const STUCK_MS = 30 * SECOND;
/** How long a budget may keep a node cordoned when its drain has no timeout, and how long it is then left in service. */
const BUDGET_WAIT_MS = 30 * MINUTE;

function removal({ namespace, name, uid }: PodView, drain: Drain): Action {
  const gracePeriodSeconds = drain.gracePeriod !== undefined && drain.gracePeriod >= 0 ? drain.gracePeriod : undefined;
  return { kind: "removePod", namespace, name, uid, evict: !drain.disableEviction, gracePeriodSeconds };
}

function remedyForStuck({ skipWaitForDeleteTimeout = 0 }: Drain): string {
  const verb = skipWaitForDeleteTimeout > 0 ? "lower" : "set";
  return `See what holds it up, such as a finalizer, or ${verb} drain.skipWaitForDeleteTimeout.`;
}

function timedOut({ task, now }: NodeContext, drain: Drain, left: PodView[]): Condition {
  const { node, run } = task;
  const cause = run.refusal ? ` Cannot ${run.refusal.subject}: ${excerpt(run.refusal.message)}.` : "";
  const terminating = left.every(({ deletionAt }) => deletionAt !== undefined);
  const overdue = left.every(({ deletionAt }) => deletionAt !== undefined && deletionAt <= now);
  const remedy = overdue
    ? remedyForStuck(drain)
    : `Raise drain.timeout, or ${terminating ? "lower drain.gracePeriod" : "make room for it"}.`;
  return {
    reason: "DrainTimeout",
    message: `Node ${node} was not drained within ${formatDuration(durationMs(drain.timeout))}: it still has ${podNames(left)}${terminating ? ", Terminating" : ""}.${cause} ${remedy}`,
  };
}

/** A budget that nothing lifts must not keep a node out of service for ever. */
function insteadOfAwaitingBudget(turn: NodeContext): StepResult | undefined {
  const { task, now } = turn;
  const { refusal, stepAt } = task.run;
  if (!refusal || whyRefused(refusal).reason !== "DisruptionBudget") return undefined;
  if (now < fairDeadline(turn, stepAt + BUDGET_WAIT_MS)) return undefined;
  const wait = formatDuration(BUDGET_WAIT_MS);
  const why: Condition = {
    reason: "DisruptionBudget",
    message: `The drain of node ${task.node} was given up after ${wait}, and is tried again ${wait} later. Cannot ${refusal.subject}: ${excerpt(refusal.message)}. Add a healthy replica, or change the budget. To try at once: fleetroll retry ${targetOf(task)}`,
  };
  return giveBack({ ...task, postponed: { ...why, until: now + BUDGET_WAIT_MS } }, why, now);
}

async function isSpared({ reader, plan, node }: NodeContext): Promise<boolean> {
  if (!plan || !sparesLoneNode(plan)) return false;
  // The shorter list nearly always settles it.
  const servers = await reader.read({ kind: "nodes", which: "servers" });
  if (servers.some(({ name }) => name !== node.name)) return false;
  return (await reader.read({ kind: "nodes", which: "all" })).length === 1;
}

async function podsToRemove(turn: NodeContext, drain: Drain): ReturnType<typeof podsToDrain> {
  return (await isSpared(turn)) ? { pods: [] } : podsToDrain(turn.reader, turn.node.name, drain, turn.now);
}

/** Pods are judged before the cordon, so that a drain that cannot finish costs none, and again after it. */
async function begin(turn: NodeContext, drain: Drain): Promise<StepResult> {
  const { task, node, now } = turn;
  const [instead, { pods, obstacle }] = await Promise.all([insteadOfDisturbing(turn), podsToRemove(turn, drain)]);
  if (instead) return instead;
  if (obstacle) return fail(task, obstacle, now);
  const intents = markStep(node, task, true);
  const { attempt, stepAt } = task.run;
  if (intents.length === 0) {
    // The timeout counts from the first cordon, however often that is lifted.
    const begun = withRun(task, { pods: pods.map(({ uid }) => uid), stepAt: attempt === 1 ? now : stepAt });
    return { task: withRun(begun, { volumes: await volumesOf(turn, pods) }), onward: true };
  }
  const why: Condition = { reason: "Draining", message: `Cordoning node ${node.name}.` };
  return doing(task, why, { intents });
}

/** Somebody has lifted the cordon, and maybe set their own since, so other pods may have come. */
function cordonWasLifted({ node }: NodeContext): boolean {
  return !node.unschedulable || (CORDON_MARK in node.annotations && !cordonIsOurs(node));
}

export async function drainNode(turn: NodeContext): Promise<StepResult> {
  const { task, node, gate, now } = turn;
  const drain = turn.plan?.spec.drain;
  if (gate.kind === "closed") return giveBack(task, gate.why, now);
  if (!drain) return toStep(task, "upgrade", now);
  if (!task.run.pods) return await begin(turn, drain);
  if (cordonWasLifted(turn)) {
    return { task: withRun(task, { pods: undefined, attempt: task.run.attempt + 1 }), onward: true };
  }
  if (gate.kind === "hold") return holdOn(task, now);

  const chosen = new Set(task.run.pods);
  const pods = await turn.reader.read({ kind: "pods", node: node.name });
  const left = pods.filter((pod) => chosen.has(pod.uid) && !isPassedOver(pod, drain, now));
  if (left.length === 0) return await awaitVolumes(turn, pods);
  const [instead, next] = await Promise.all([insteadOfGoingOn(turn), chooseEvictions(turn, left)]);
  if (instead) return instead;
  // An edit is the cure for a drain that is stuck, so such a node begins again.
  if (task.blocked && task.why && wasEdited(turn, ({ spec }) => spec.drain)) return giveBack(task, task.why, now);

  const deadline = drainDeadline(turn, drain);
  if (deadline !== undefined && now >= deadline) {
    if (isResisted(turn, left)) return fail(task, timedOut(turn, drain, left), now);
    return { task: withRun(task, { drainTimedFrom: now }), onward: true };
  }
  const postponed = deadline === undefined ? insteadOfAwaitingBudget(turn) : undefined;
  if (postponed) return postponed;

  if (next.instead?.onward) return next.instead;
  const intents = [...next.evict.map((pod) => removal(pod, drain)), ...next.restarts];
  const requeueAt = earliest(backOff(now, task.run.stepAt, SECOND / 4, 5 * SECOND), deadline, gate.until);
  if (next.instead) {
    const { task: waiting, requeueAt: waitsUntil } = next.instead;
    const paced = deadline !== undefined && isActive(waiting) ? whilePacing(waiting, left, now) : waiting;
    return { ...next.instead, task: paced, intents, atOnce: true, requeueAt: earliest(requeueAt, waitsUntil) };
  }
  const stuck = left.filter(({ deletionAt }) => deletionAt !== undefined && now - deletionAt > STUCK_MS);
  if (stuck.length === left.length) {
    const message = `Node ${node.name} still has ${podNames(stuck)}, Terminating past its grace period. ${remedyForStuck(drain)}`;
    return blockedBy(task, { reason: "Draining", message }, { requeueAt });
  }
  const message = `Waiting for ${count(left.length, "pod")} to leave node ${node.name}: ${podNames(left)}.`;
  return doing(
    afterPacing(turn, next.task, left),
    { reason: "Draining", message },
    { intents, atOnce: true, requeueAt },
  );
}
