import type { Condition } from "../../model/reasons.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { ActiveTask, NodeTask } from "../../model/records/node-task.ts";
import { plansDigest } from "../../model/records/rollout.ts";
import { targetOf } from "../../text/wording.ts";
import { HOUR, MINUTE, SECOND } from "../../time/clock.ts";
import { formatDuration } from "../../time/duration.ts";
import {
  becomeIdle,
  blockNodes,
  isFinal,
  restoreFailure,
  toAiling,
  toFailed,
  toSkipped,
  toUnreachable,
} from "../cluster-state.ts";
import type { Decision, ReconcileRecords } from "../context.ts";
import { installedBy } from "../node/steps.ts";
import { succeeded } from "../node/verify.ts";
import { stagesOf, verifyTimeoutMs } from "../strategy.ts";
import { earliest, lookAgain } from "../timing.ts";
import { soakMs } from "./after-last-node.ts";
import { gateOf } from "./gate.ts";
import { failureOf, restAt } from "./next.ts";

type Silence = Omit<ReconcileRecords, "revisions" | "holder" | "leaseMs" | "next">;

const NO_DEADLINE_MS = 15 * MINUTE;
/** Most often only the link is down. The cluster keeps its slot meanwhile, so a deadly release gets no further. */
const AGENT_OUTAGE_MS = 2 * HOUR;

function lostAt({ run }: ActiveTask, unreachableSince: number, timeoutMs: number): number {
  const stepEnds = (run.job?.at ?? run.stepAt) + Math.max(run.deadlineMs ?? NO_DEADLINE_MS, run.settleMs);
  // After fleetroll's own downtime, one failed call proves too little.
  return Math.max(stepEnds + timeoutMs, unreachableSince + Math.min(timeoutMs, MINUTE));
}

function whyLost(task: ActiveTask, why: Condition, awayMs: number, deleted: boolean): Condition {
  const away = formatDuration(Math.round(awayMs / SECOND) * SECOND);
  const cordon = task.run.step === "check" ? "" : " The node may still be cordoned.";
  const remedy = deleted
    ? `It was deleted, so once it is back: import it again, or kubectl uncordon ${task.node}`
    : `Once the cluster is back: fleetroll retry ${targetOf(task)}. To go on without it: fleetroll skip ${targetOf({ ...task, node: undefined })}`;
  return {
    reason: "LostDuringUpgrade",
    message: `The cluster went away while node ${task.node} was ${task.phase}, and has not answered for ${away}. ${why.message}${cordon} ${remedy}`,
  };
}

/** A node that only waited for the checks is done and uncordoned, though its cluster fails. */
function lost(task: ActiveTask, why: Condition, now: number): NodeTask {
  if (task.run.step === "check") return succeeded(task);
  return { ...task, phase: "Failed", why, since: now, cordoned: true, run: undefined, blocked: undefined };
}

function withoutSlot(clusterRollout: ClusterRollout): ClusterRollout {
  return { ...clusterRollout, slot: undefined, lease: undefined };
}

/** Nothing looks at it again until somebody asks. */
function leftAlone(clusterRollout: ClusterRollout): ClusterRollout {
  return { ...withoutSlot(clusterRollout), replan: false, unreachableSince: undefined, due: undefined };
}

/** Unless its stage allows for silent clusters, one that falls silent in its soak may have been killed by the release. */
function diedAfterUpgrade(situation: Silence): boolean {
  const { clusterRollout, upgrade } = situation;
  const excused = stagesOf(upgrade.resource.spec).some(
    ({ name, maxUnreachable }) => name === clusterRollout.stage && maxUnreachable,
  );
  const soaking = clusterRollout.planned?.verdict?.standing === "succeeded" && soakMs(situation) > 0;
  return clusterRollout.begun === true && !excused && (soaking || clusterRollout.standing === "ailing");
}

function betweenNodes(situation: Silence, clusterRollout: ClusterRollout, why: Condition): ClusterRollout {
  const { now } = situation;
  // A look for late nodes that finds nobody changes no result, but a cluster that is soaking has to answer.
  const soaking = clusterRollout.standing === "succeeded" && soakMs(situation) > 0;
  if (isFinal(clusterRollout.standing) && !soaking && clusterRollout.retry === undefined)
    return leftAlone(clusterRollout);
  // Silence is no sign that a failure has cleared. A retry waits for an answer, unless silence was the failure.
  if (clusterRollout.standing === "rechecking" && (clusterRollout.retry === undefined || clusterRollout.lostTo)) {
    return restoreFailure(leftAlone(clusterRollout));
  }
  const failure =
    clusterRollout.begun && clusterRollout.retry === undefined && !clusterRollout.dropped
      ? failureOf(situation)
      : undefined;
  if (failure && clusterRollout.slot) return becomeIdle(leftAlone(clusterRollout), failure, now);
  const gate = gateOf(situation);
  if (gate.kind === "closed" && gate.forGood)
    return becomeIdle(withoutSlot(clusterRollout), restAt(situation, gate), now);
  const requeueAt = lookAgain(now, clusterRollout.blockedSince ?? now);
  return becomeIdle(
    withoutSlot(clusterRollout),
    (diedAfterUpgrade(situation) ? toAiling : toUnreachable)(why, requeueAt),
    now,
  );
}

/** A cluster that gives no answer keeps its slot only for nodes in progress, and only until they count as lost. */
export function whenUnreachable(situation: Silence, why: Condition): Decision {
  const { now, upgrade, rollout, cluster, active } = situation;
  const unreachableSince = situation.clusterRollout.unreachableSince ?? now;
  const clusterRollout: ClusterRollout = { ...situation.clusterRollout, unreachableSince };
  const first = active.find(({ run }) => run.step !== "check") ?? active[0];
  if (!first) return { clusterRollout: betweenNodes(situation, clusterRollout, why), changes: [], orders: [] };

  const abandoned = (clusterRollout.dropped ?? cluster.deletedAt ?? upgrade.deletedAt) !== undefined;
  const deadline = Math.max(
    unreachableSince + (cluster.agent && !abandoned ? AGENT_OUTAGE_MS : 0),
    ...active.map((task) => lostAt(task, unreachableSince, verifyTimeoutMs(upgrade.resource.spec, installedBy(task)))),
  );
  // A credential that is refused can be renewed, but nobody will do that for what they have given up.
  const givenUp = abandoned || rollout.number < upgrade.newest;
  const mayBeLost = why.reason === "Unreachable" || givenUp;
  if (!mayBeLost || now < deadline) {
    const requeueAt = earliest(lookAgain(now, unreachableSince, SECOND, 15 * SECOND), mayBeLost ? deadline : undefined);
    return {
      clusterRollout: blockNodes(clusterRollout, why, now, requeueAt),
      changes: [],
      orders: [],
    };
  }
  const loss = (task: ActiveTask): Condition =>
    whyLost(task, why, now - unreachableSince, cluster.deletedAt !== undefined);
  const changes = active.map((before) => ({ before, after: lost(before, loss(before), now) }));
  const after: ClusterRollout = {
    ...leftAlone(clusterRollout),
    // A retry from before the loss does not cover it.
    retry: undefined,
    lostTo: { plan: first.plan, version: first.version },
    failure: first.run.step === "check" ? { ...loss(first), plans: plansDigest(rollout) } : clusterRollout.failure,
  };
  const end =
    clusterRollout.dropped?.reason === "SkippedByUser"
      ? toSkipped(clusterRollout.dropped)
      : toFailed({ ...loss(first), node: first.node });
  return { clusterRollout: becomeIdle(after, end, now), changes, orders: [] };
}
