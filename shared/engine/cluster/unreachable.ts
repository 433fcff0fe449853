// The reconcile of a cluster that does not answer. It goes by the records alone.

import type { Condition } from "../../model/reasons.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { ActiveTask, NodeTask } from "../../model/records/node-task.ts";
import { plansDigest } from "../../model/records/rollout.ts";
import { HOUR, MINUTE, SECOND } from "../../time/clock.ts";
import * as state from "../cluster-state.ts";
import { lostDuringUpgrade, silentThoughHeld } from "../conditions/cluster.ts";
import type { Decision, ReconcileRecords } from "../context.ts";
import { installedBy } from "../node/context.ts";
import { toSucceededTask } from "../node/verify.ts";
import { specOf, stagesOf, verifyTimeoutMs } from "../strategy.ts";
import { backOff, backOffBlocked, earliest } from "../timing.ts";
import { clusterGate, idleAtGate } from "./gate.ts";
import { decideSilentHold } from "./hold.ts";
import { awaitDeletion } from "./lease.ts";
import { findFailure, pendingSoakMs } from "./next-step.ts";

type Context = Omit<ReconcileRecords, "revisions" | "holder" | "leaseMs" | "next">;

/** Stands in for the deadline of a Job that has none. */
const DEFAULT_DEADLINE_MS = 15 * MINUTE;
/** Usually only the agent's connection is down. The cluster keeps its slot meanwhile, so a bad release cannot spread. */
const AGENT_OUTAGE_MS = 2 * HOUR;

/** A cluster with nodes in progress keeps its slot until they count as lost. Any other gives it up. */
export function reconcileUnreachable(loaded: Context, why: Condition): Decision {
  const { now, upgrade, rollout, cluster, active } = loaded;
  const waiting = awaitDeletion(loaded.clusterRollout, now);
  if (waiting) return waiting;

  const since = loaded.clusterRollout.unreachableSince ?? now;
  const context = { ...loaded, clusterRollout: { ...loaded.clusterRollout, unreachableSince: since } };
  const first = active.find(({ run }) => run.step !== "check") ?? active[0];
  if (!first) return { clusterRollout: decideBetweenNodes(context, why), changes: [], batches: [] };

  // One failed call is no reason to leave marked nodes behind. Until its Lease runs out, they would seem to be in use.
  const ofRelease = rollout.rollback !== undefined && !active.some(({ run }) => run.rollback);
  const leaveAt = ofRelease ? Math.max(since + MINUTE, context.clusterRollout.lease?.validUntil ?? 0) : undefined;
  if (leaveAt !== undefined && now >= leaveAt) return leaveRelease(context, why);

  const abandoned = (context.clusterRollout.dropped ?? cluster.deletedAt ?? upgrade.deletedAt) !== undefined;
  const deadline = Math.max(
    since + (cluster.agent && !abandoned ? AGENT_OUTAGE_MS : 0),
    ...active.map((task) => lostAt(task, since, verifyTimeoutMs(upgrade.resource.spec, installedBy(task)))),
  );
  // A refused credential can be renewed, but nobody will do that for a cluster or a rollout that they have given up.
  const mayBeLost = why.reason === "Unreachable" || abandoned || rollout.number < upgrade.newest;
  if (mayBeLost && now >= deadline) return giveUpNodes(context, first, why, now - since);
  const requeueAt = earliest(backOff(now, since, SECOND, 15 * SECOND), mayBeLost ? deadline : undefined, leaveAt);
  return { clusterRollout: state.blockNodes(context.clusterRollout, why, now, requeueAt), changes: [], batches: [] };
}

/** The release's own damage must not keep a slot from its rollback. The nodes' marks still tell what was left undone. */
function leaveRelease(context: Context, why: Condition): Decision {
  const { clusterRollout, active, now } = context;
  const idle = state.toUnreachable(why, backOffBlocked(context));
  const record = state.becomeIdle(state.requestReplan(withoutSlot(clusterRollout)), idle, now);
  return { clusterRollout: record, changes: active.map((before) => ({ before })), batches: [] };
}

function lostAt({ run }: ActiveTask, unreachableSince: number, timeoutMs: number): number {
  const stepEndsAt = (run.job?.at ?? run.stepAt) + Math.max(run.deadlineMs ?? DEFAULT_DEADLINE_MS, run.settleMs);
  // fleetroll itself may have been down, and then one failed call proves too little.
  return Math.max(stepEndsAt + timeoutMs + (run.revert?.afterMs ?? 0), unreachableSince + Math.min(timeoutMs, MINUTE));
}

function giveUpNodes(context: Context, first: ActiveTask, { message: cause }: Condition, silentMs: number): Decision {
  const { clusterRollout, rollout, cluster, active, now } = context;
  const { dropped } = clusterRollout;
  const loss = (task: ActiveTask): Condition => lostDuringUpgrade(cluster, task, cause, silentMs);
  // A node that only waited for the checks is done and uncordoned. Its cluster fails all the same.
  const end = (task: ActiveTask): NodeTask =>
    task.run.step === "check"
      ? toSucceededTask(task)
      : { ...task, phase: "Failed", why: loss(task), since: now, cordoned: true, run: undefined, blocked: undefined };
  const record: ClusterRollout = {
    ...state.cancelRetry(stopChecking(clusterRollout)),
    lostTo: { plan: first.plan, version: first.version },
    failure: first.run.step === "check" ? { ...loss(first), plans: plansDigest(rollout) } : clusterRollout.failure,
  };
  const skip = dropped?.reason === "SkippedByUser";
  const idle = skip ? state.toSkipped(dropped) : state.toFailed({ ...loss(first), node: first.node });
  const changes = active.map((before) => ({ before, after: end(before) }));
  return { clusterRollout: state.becomeIdle(record, idle, now), changes, batches: [] };
}

function decideBetweenNodes(context: Context, why: Condition): ClusterRollout {
  const { clusterRollout, now } = context;
  const { standing, begun, slot, dropped } = clusterRollout;
  const retrying = clusterRollout.retry !== undefined;

  const hold = decideSilentHold(context);
  if (hold) return state.becomeIdle(withoutSlot(clusterRollout), hold, now);

  // A finished cluster keeps its result, except that one in its soak has to answer.
  const soaking = standing === "succeeded" && pendingSoakMs(context) > 0;
  if (state.isFinal(standing) && !soaking && !retrying) return stopChecking(clusterRollout);
  // Silence does not show that a failure has cleared. A retry waits for an answer, unless silence was the failure.
  if (standing === "rechecking" && (!retrying || clusterRollout.lostTo))
    return state.restoreFailure(stopChecking(clusterRollout));
  const failure = begun && slot && !retrying && !dropped ? findFailure(context) : undefined;
  if (failure) return state.becomeIdle(stopChecking(clusterRollout), failure, now);

  const record = withoutSlot(clusterRollout);
  const gate = clusterGate(context);
  if (gate.kind === "closed" && gate.forGood) return state.becomeIdle(record, idleAtGate(context, gate), now);
  const toSilent = isReleaseSuspect(context) ? state.toAiling : state.toUnreachable;
  const silence = gate.kind === "closed" && gate.state === "held" ? silentThoughHeld(why, clusterRollout) : why;
  return state.becomeIdle(record, toSilent(silence, backOffBlocked(context)), now);
}

/** The cluster went silent in its soak or while unhealthy, and its stage does not allow for unreachable clusters. */
function isReleaseSuspect(context: Context): boolean {
  const { stage, planned, begun, standing } = context.clusterRollout;
  const allowed = stagesOf(specOf(context)).some(({ name, maxUnreachable }) => name === stage && maxUnreachable);
  const soaking = planned?.verdict?.standing === "succeeded" && pendingSoakMs(context) > 0;
  return begun === true && !allowed && (soaking || standing === "ailing");
}

function withoutSlot(clusterRollout: ClusterRollout): ClusterRollout {
  return { ...clusterRollout, slot: undefined, lease: undefined };
}

/** The cluster is not read again until something asks for it. */
function stopChecking(clusterRollout: ClusterRollout): ClusterRollout {
  return { ...state.cancelReplan(withoutSlot(clusterRollout)), unreachableSince: undefined, due: undefined };
}
