import type { Action } from "../../model/actions.ts";
import { SECOND } from "../../model/clock.ts";
import { durationMs, formatDuration } from "../../model/duration.ts";
import type { PodView } from "../../model/observations.ts";
import type { Drain } from "../../model/plan.ts";
import type { Why } from "../../model/reasons.ts";
import type { ActiveTask } from "../../model/records/task.ts";
import { count, excerpt } from "../../model/wording.ts";
import { look, type Observing } from "../observing.ts";
import { earliest, lookAgain } from "../timing.ts";
import { insteadOfDisturbing } from "./clearance.ts";
import { isPassedOver, podNames, podsToDrain } from "./drain-filters.ts";
import { markStep } from "./patches.ts";
import { blockedBy, doing, fail, giveBack, holdOn, type Move, type Turn, toStep, withRun } from "./turn.ts";

/** How long past its grace period a pod may take before it counts as stuck. */
const STUCK_MS = 30 * SECOND;

function removal({ namespace, name, uid }: PodView, drain: Drain): Action {
  const gracePeriodSeconds = drain.gracePeriod !== undefined && drain.gracePeriod >= 0 ? drain.gracePeriod : undefined;
  return { kind: "removePod", namespace, name, uid, evict: !drain.disableEviction, gracePeriodSeconds };
}

function timedOut({ node, run }: ActiveTask, left: PodView[], timeoutMs: number): Why {
  const cause = run.refusal ? ` Cannot ${run.refusal.subject}: ${excerpt(run.refusal.message)}.` : "";
  const terminating = left.every(({ deletionAt }) => deletionAt !== undefined);
  const cure = terminating
    ? "See what holds it up, or set drain.skipWaitForDeleteTimeout."
    : "Raise drain.timeout, or make room for it.";
  return {
    reason: "DrainTimeout",
    message: `Node ${node} was not drained within ${formatDuration(timeoutMs)}: it still has ${podNames(left)}${terminating ? ", Terminating" : ""}.${cause} ${cure}`,
  };
}

/** Pods are judged before the cordon, so that a drain that cannot finish costs none, and again after it. */
function* begin(turn: Turn, drain: Drain): Observing<Move> {
  const { task, node, now } = turn;
  const instead = yield* insteadOfDisturbing(turn);
  if (instead) return instead;
  const { pods, obstacle } = yield* podsToDrain(node.name, drain, now);
  if (obstacle) return fail(task, obstacle, now);
  const intents = markStep(node, task, true);
  if (intents.length === 0)
    return { task: withRun(task, { pods: pods.map(({ uid }) => uid), stepAt: now }), onward: true };
  const why: Why = { reason: "Draining", message: `Cordoning node ${node.name}.` };
  return doing(withRun(task, { pods: undefined }), why, { intents });
}

export function* drainNode(turn: Turn): Observing<Move> {
  const { task, node, gate, now } = turn;
  const drain = turn.plan?.spec.drain;
  if (gate.kind === "closed") return giveBack(task, gate.why, now);
  if (!drain) return toStep(task, "upgrade", now);
  // If somebody has lifted the cordon, other pods may have come.
  if (!task.run.pods || !node.unschedulable) return yield* begin(turn, drain);
  if (gate.kind === "hold") return holdOn(task, now);

  const chosen = new Set(task.run.pods);
  const pods = yield* look({ kind: "pods", node: node.name });
  const left = pods.filter((pod) => chosen.has(pod.uid) && !isPassedOver(pod, drain, now));
  if (left.length === 0) return toStep(task, "upgrade", now);

  const timeoutMs = durationMs(drain.timeout);
  const deadline = timeoutMs > 0 ? task.run.stepAt + timeoutMs : undefined;
  if (deadline !== undefined && now >= deadline) return fail(task, timedOut(task, left, timeoutMs), now);

  const intents = left.filter(({ deletionAt }) => deletionAt === undefined).map((pod) => removal(pod, drain));
  const checkAt = earliest(lookAgain(now, task.run.stepAt, SECOND / 4, 5 * SECOND), deadline, gate.until);
  const stuck = left.filter(({ deletionAt }) => deletionAt !== undefined && now - deletionAt > STUCK_MS);
  if (stuck.length === left.length) {
    const message = `Node ${node.name} still has ${podNames(stuck)}, Terminating past its grace period. See what holds it up, such as a finalizer, or set drain.skipWaitForDeleteTimeout.`;
    return blockedBy(task, { reason: "Draining", message }, { checkAt });
  }
  const message = `Waiting for ${count(left.length, "pod")} to leave node ${node.name}: ${podNames(left)}.`;
  return doing(task, { reason: "Draining", message }, { intents, atOnce: true, checkAt });
}
