// What a cluster does next, apart from its nodes in progress: be planned, start a node, wait, or finish.

import type { Verdict } from "../../model/records/cluster-rollout.ts";
import { stageRecordOf } from "../../model/records/rollout.ts";
import { MINUTE, SECOND } from "../../time/clock.ts";
import { durationMs } from "../../time/duration.ts";
import { failingCheck } from "../checks.ts";
import { unlessForbidden } from "../cluster-reader.ts";
import * as state from "../cluster-state.ts";
import { clusterBusy } from "../conditions/cluster.ts";
import type { ClusterContext, ReconcileContext } from "../context.ts";
import type { Closed, Gate } from "../gate.ts";
import { checkAllNodes, findUnstableNode } from "../health/cluster-health.ts";
import { checkEnded, isStageUnstarted } from "../rollout/stage-gate.ts";
import { specOf, stagesOf } from "../strategy.ts";
import { backOff, backOffBlocked } from "../timing.ts";
import { idleAtGate } from "./gate.ts";
import { decideHold, gateWithoutHold } from "./hold.ts";
import {
  awaitAfterHook,
  awaitHookInProgress,
  blockForFailedHook,
  failForFailedHook,
  nextAfterHook,
} from "./hook-steps.ts";
import { findOtherHolder } from "./lease.ts";
import { idleForWorkload, type NextStep, startNodes } from "./start-nodes.ts";
import { hasUpgradedServerLeft } from "./upgraded-servers.ts";

const CHECKS_PER_SOAK = 20;

export async function decideNextStep(context: ReconcileContext, gate: Gate): Promise<NextStep> {
  const { clusterRollout, rollout, active, next, now } = context;
  const { planned, standing } = clusterRollout;
  const waitForGate: NextStep = { kind: "wait", requeueAt: now + SECOND };

  const hookJob = active.length === 0 ? awaitHookInProgress(context) : undefined;
  if (hookJob) return hookJob;

  // The cluster was dropped, or its rollout is over. In the second case a result that it has reached stands.
  if (gate.kind === "closed" && gate.state === "skipped") {
    if (clusterRollout.dropped || standing === "held") return idleAtGate(context, gate);
    if (state.isFinal(standing)) return state.toSameState(clusterRollout, clusterRollout.why);
    return (planned && findFailure(context)) ?? idleAtGate(context, gate);
  }

  const hold = decideHold(context);
  if (hold) return (hold.state === "held" && planned && findFailure(context)) || hold;

  // A plan that ends before it has made any task leaves an earlier rollout's tasks, and so would the next plan.
  const outdated = !planned?.verdict && next.some(({ rolloutId }) => rolloutId !== rollout.id);
  if (clusterRollout.replan || !planned || outdated) {
    if (gate.kind === "undecided") return waitForGate;
    // A cluster is not read before its stage opens, except for a survey or to recheck a failure.
    const unread = !planned && !clusterRollout.survey && standing !== "rechecking";
    // A failure that it has inherited stands, although it has had no plan here.
    if (gate.kind === "closed" && gate.state === "waiting" && unread)
      return standing === "failed" ? state.toSameState(clusterRollout, clusterRollout.why) : idleAtGate(context, gate);
    return { kind: "plan" };
  }

  const failure = findFailure(context);
  if (failure) return failure;

  const [first] = next;
  if (planned.verdict || !first) {
    if (active.length > 0) return { kind: "wait" };
    // After the last node, one more plan finds nodes that have joined or come back, and gives the verdict.
    return planned.verdict ? await followVerdict(context, gate, planned.verdict) : { kind: "plan" };
  }

  if (gate.kind === "undecided") return waitForGate;
  if (gate.kind === "closed") return await idleOrHold(context, gate);
  if (active.some(({ run }) => run.ending?.phase === "Failed")) return { kind: "wait" };
  const failedHook = blockForFailedHook(context);
  if (failedHook) return failedHook;
  if (mustReturnSlot(context)) return state.toReady();
  return await unlessTaken(context, () => startNodes(context, first));
}

/** A stage goes on without a held cluster, so one that the release has made unhealthy must not become one. */
async function idleOrHold(context: ReconcileContext, gate: Closed): Promise<state.Idle> {
  const mayBeHarmed = gate.state === "held" && context.clusterRollout.begun && context.active.length === 0;
  if (!mayBeHarmed) return idleAtGate(context, gate);
  const unhealthy =
    (await awaitClusterChecks(context)) ?? (await awaitStableNodes(context)) ?? (await checkWorkloads(context));
  return unhealthy ?? idleAtGate(context, gate);
}

/** That of the first failed node, or else the cluster's own. */
export function findFailure(context: Pick<ReconcileContext, "failed" | "clusterRollout">): state.Idle | undefined {
  const [task] = context.failed;
  const why = task?.why ?? context.clusterRollout.failure;
  return why && state.toFailed({ reason: why.reason, message: why.message, node: task?.node });
}

/** The slot is another stage's, or was carried over into a stage that has not opened yet. */
function mustReturnSlot({ upgrade, rollout, clusterRollout }: ReconcileContext): boolean {
  const { slot, stage, begun, expedited } = clusterRollout;
  return (
    slot !== undefined && (slot.stage !== stage || (!begun && !expedited && isStageUnstarted(upgrade, rollout, stage)))
  );
}

/** A slot would be wasted on a cluster whose lock another Upgrade holds, or whose Lease another pipeline does. */
async function unlessTaken(context: ReconcileContext, decide: () => Promise<NextStep>): Promise<NextStep> {
  if (context.busyWith !== undefined) {
    return state.toBlocked(state.observedOnCluster(clusterBusy(context.busyWith)), backOffBlocked(context));
  }
  const unlessLeased = async (next: NextStep): Promise<NextStep> => {
    const why = next.kind === "need-slot" ? await findOtherHolder(context) : undefined;
    return why ? state.toBlocked(why, backOffBlocked(context, SECOND, 10 * SECOND)) : next;
  };
  return await unlessForbidden(decide().then(unlessLeased), (why) => state.toBlocked(why, backOffBlocked(context)));
}

/** For a plan that leaves no node to start. */
async function followVerdict(context: ReconcileContext, gate: Gate, verdict: Verdict): Promise<NextStep> {
  const { clusterRollout, now } = context;
  if (verdict.standing === "succeeded") {
    if (await hasUpgradedServerLeft(context)) return { kind: "plan" };
    const verified = await verifyCluster(context);
    return (verified.state === "succeeded" && (await runAfterHooks(context))) || verified;
  }
  if (verdict.standing !== "blocked") return state.toVerdict(verdict);
  if (gate.kind === "closed" && (gate.forGood || gate.state === "held")) return await idleOrHold(context, gate);
  // Only a new plan can tell whether the obstacle has cleared.
  const plannedAt = clusterRollout.planned?.at ?? now;
  const replanAt = backOff(plannedAt, clusterRollout.blockedSince ?? plannedAt, 2 * SECOND);
  // On a slow connection planning outlasts the first wait. Store the verdict first, or nobody would ever see it.
  return now >= replanAt && clusterRollout.standing === "blocked"
    ? { kind: "plan" }
    : state.toVerdict(verdict, replanAt);
}

/** For a cluster that is upgraded and healthy. Its hooks run under a slot, as its nodes did. */
async function runAfterHooks(context: ReconcileContext): Promise<NextStep | undefined> {
  const hook = nextAfterHook(context);
  const failure = failForFailedHook(context);
  if (!hook || failure) return failure;
  const { slot } = context.clusterRollout;
  const gate = gateWithoutHold(context);
  // No Job begins after a pause or an abort.
  if (slot && (gate.kind === "open" || !hook.job)) return awaitAfterHook(context, hook);
  if (gate.kind === "undecided") return { kind: "wait", requeueAt: context.now + SECOND };
  return gate.kind === "closed"
    ? idleAtGate(context, gate)
    : await unlessTaken(context, async () => ({ kind: "need-slot" }));
}

/**
 * A cluster whose nodes are done succeeds once the checks pass, its upgraded nodes are Ready and steady, and its
 * workloads are healthy. All three are checked again and again until its stage has soaked.
 */
async function verifyCluster(context: ReconcileContext): Promise<state.Idle> {
  const { upgrade, rollout, clusterRollout } = context;
  const soakMs = pendingSoakMs(context);
  if (soakMs === 0 && clusterRollout.standing === "succeeded") return state.toSucceeded();

  // Even a cluster that had nothing to upgrade is evidence for the stages after it.
  const isEvidence = !rollout.succeededOnce && stagesOf(upgrade.resource.spec).at(-1)?.name !== clusterRollout.stage;
  const failing = soakMs > 0 || clusterRollout.begun || isEvidence ? await awaitClusterChecks(context) : undefined;
  if (failing) return failing;

  const unhealthy = (await awaitStableNodes(context)) ?? (await checkWorkloads(context));
  // Nothing waits for a cluster whose rollout has ended. A retry has it checked again.
  if (unhealthy && unhealthy.state !== "failed" && checkEnded(upgrade, rollout)) return state.toWaiting(clusterRollout);
  return (
    unhealthy ?? { ...state.toSucceeded(soakMs > 0 ? nextSoakCheckAt(context, soakMs) : undefined), verified: true }
  );
}

async function awaitClusterChecks(context: ReconcileContext): Promise<state.Idle | undefined> {
  const { reader, clusterRollout, now } = context;
  const { checkFailingSince } = clusterRollout;
  const failing = await failingCheck(reader, specOf(context), now - (checkFailingSince ?? now));
  if (!failing) return undefined;
  const { why, timedOut, evaluated } = failing;
  if (timedOut) return { ...state.toFailed(why), failure: why };
  const requeueAt = backOffBlocked(context, SECOND, MINUTE);
  if (!evaluated) return { ...state.toBlocked(why, requeueAt), checkFailingSince };
  return { ...state.toUnhealthy(clusterRollout, why, requeueAt), checkFailingSince: checkFailingSince ?? now };
}

async function awaitStableNodes(context: ReconcileContext): Promise<state.Idle | undefined> {
  const why = await findUnstableNode(context);
  return why && state.toUnhealthy(context.clusterRollout, why, backOffBlocked(context, SECOND, MINUTE));
}

async function checkWorkloads(context: ReconcileContext): Promise<state.Idle | undefined> {
  const { clusterRollout, rollout } = context;
  const verified = clusterRollout.health?.verified;
  // What breaks after the whole rollout has succeeded is not blamed on it.
  if (verified && rollout.succeededOnce) return undefined;
  const unhealthy = await checkAllNodes(context);
  // Once all were seen healthy, a workload counts only if it stays unhealthy for the whole timeout. Until then a soak
  // keeps running, and the recheck that would end a soak stays undecided.
  if (verified && unhealthy?.kind === "waiting") {
    const { condition: why, requeueAt, workloadWaits } = unhealthy;
    if (clusterRollout.standing === "succeeded") return { ...state.toSucceeded(requeueAt), workloadWaits };
    if (clusterRollout.standing === "looking")
      return { ...state.toSameState(clusterRollout, why, requeueAt), workloadWaits };
  }
  return unhealthy && idleForWorkload(unhealthy);
}

/** The length of the soak of the cluster's stage, or 0 if no soak is still to end. */
export function pendingSoakMs({ upgrade, rollout, clusterRollout }: Omit<ClusterContext, "revisions">): number {
  const passed = stageRecordOf(rollout, clusterRollout.stage)?.passedAt !== undefined;
  if (passed || clusterRollout.dropped || checkEnded(upgrade, rollout)) return 0;
  return durationMs(stagesOf(specOf({ upgrade, rollout })).find(({ name }) => name === clusterRollout.stage)?.soak);
}

/** A soak may wait long for another cluster, both to begin and to end. Meanwhile the checks back off. */
function nextSoakCheckAt({ upgrade, rollout, clusterRollout, now }: ReconcileContext, soakMs: number): number {
  const doneAt = stageRecordOf(rollout, clusterRollout.stage)?.doneAt;
  const waitingSince = doneAt === undefined ? clusterRollout.since : Math.min(now, doneAt + soakMs);
  const since = clusterRollout.standing === "succeeded" ? waitingSince : now;
  const maxMs = upgrade.resource.spec.checks?.length ? MINUTE : 5 * MINUTE;
  return backOff(now, since, Math.max(SECOND, soakMs / CHECKS_PER_SOAK), maxMs);
}
