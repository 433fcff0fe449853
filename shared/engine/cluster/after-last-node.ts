import { MINUTE, SECOND } from "../../time/clock.ts";
import { durationMs } from "../../time/duration.ts";
import { failingCheck } from "../checks.ts";
import { type Idle, toFailed, toSameState, toSucceeded, toWaiting } from "../cluster-state.ts";
import type { ClusterContext, ReconcileContext } from "../context.ts";
import { clusterUnhealthy } from "../health/cluster-health.ts";
import { damageSoFar } from "../health/flapping.ts";
import { checkEnded } from "../rollout/stage-gate.ts";
import { stagesOf } from "../strategy.ts";
import { lookAgain } from "../timing.ts";
import { blocked, idleWhileUnhealthy, unwell } from "./next.ts";

const LOOKS_PER_SOAK = 20;

/** The length of its stage's soak, while that has yet to end. */
export function soakMs({
  upgrade,
  rollout,
  clusterRollout,
}: Pick<ClusterContext, "upgrade" | "rollout" | "clusterRollout">): number {
  const passed = rollout.stages.some(({ name, passedAt }) => name === clusterRollout.stage && passedAt !== undefined);
  if (passed || clusterRollout.dropped || checkEnded(upgrade, rollout)) return 0;
  return durationMs(stagesOf(upgrade.resource.spec).find(({ name }) => name === clusterRollout.stage)?.soak);
}

async function unlessChecksPass(work: ReconcileContext): Promise<Idle | undefined> {
  const { clusterRollout, now } = work;
  const failing = await failingCheck(
    work.reader,
    work.upgrade.resource.spec,
    now - (clusterRollout.checkFailingSince ?? now),
  );
  if (!failing) return undefined;
  const { why, timedOut, saidNo } = failing;
  if (timedOut) return { ...toFailed(why), failure: why };
  const checkFailingSince = clusterRollout.checkFailingSince ?? (saidNo ? now : undefined);
  return { ...(saidNo ? unwell : blocked)(work, why), requeueAt: soonAgain(work), checkFailingSince };
}

function soonAgain({ clusterRollout, now }: ReconcileContext): number {
  return lookAgain(now, clusterRollout.blockedSince ?? now, SECOND, MINUTE);
}

async function unlessNodesAreWell(work: ReconcileContext): Promise<Idle | undefined> {
  const why = await damageSoFar(work);
  return why && { ...unwell(work, why), requeueAt: soonAgain(work) };
}

/**
 * Once all has been seen back, a workload counts only if it stays short for the whole timeout. Until then the cluster
 * stays Succeeded, which keeps its soak going, and a look that would end the soak stays open.
 */
async function unlessWorkloadsAreBack(work: ReconcileContext): Promise<Idle | undefined> {
  const { health, standing } = work.clusterRollout;
  // What breaks after the whole rollout has succeeded is no longer its doing.
  if (health?.verified && work.rollout.succeededOnce) return undefined;
  const unhealthy = await clusterUnhealthy(work);
  const rest = unhealthy && idleWhileUnhealthy(unhealthy);
  if (rest?.state !== "ailing" || !health?.verified) return rest;
  if (standing === "succeeded") return { ...rest, ...toSucceeded(rest.requeueAt), why: undefined };
  return standing === "looking" ? { ...rest, ...toSameState(work.clusterRollout, rest.why, rest.requeueAt) } : rest;
}

/** A cluster that had nothing to upgrade is still what a later stage goes by. */
function guardsLaterStage({ upgrade, rollout, clusterRollout }: ReconcileContext): boolean {
  return !rollout.succeededOnce && stagesOf(upgrade.resource.spec).at(-1)?.name !== clusterRollout.stage;
}

/**
 * A cluster whose nodes are done has succeeded once the checks pass, its upgraded nodes are Ready and steady, and its
 * workloads are back. Until its stage has soaked, all that is asked again and again.
 */
export async function afterLastNode(work: ReconcileContext): Promise<Idle> {
  const { clusterRollout, now } = work;
  const { spec } = work.upgrade.resource;
  const soak = soakMs(work);
  if (soak === 0 && clusterRollout.standing === "succeeded") return toSucceeded();

  const checked = soak > 0 || clusterRollout.begun || guardsLaterStage(work);
  const failing = checked ? await unlessChecksPass(work) : undefined;
  if (failing) return failing;
  const harm = (await unlessNodesAreWell(work)) ?? (await unlessWorkloadsAreBack(work));
  // Nothing waits for a cluster whose rollout has ended. A retry has it looked at again.
  if (harm && harm.state !== "failed" && checkEnded(work.upgrade, work.rollout)) {
    return toWaiting(clusterRollout);
  }
  if (harm) return harm;
  // The soak begins with the stage's last cluster, which may be held up for days.
  const soaking = work.rollout.stages.some(({ name, doneAt }) => name === clusterRollout.stage && doneAt !== undefined);
  const waitingSince = soaking || clusterRollout.standing !== "succeeded" ? now : clusterRollout.since;
  const mostMs = spec.checks?.length ? MINUTE : 5 * MINUTE;
  const requeueAt = lookAgain(now, waitingSince, Math.max(SECOND, soak / LOOKS_PER_SOAK), mostMs);
  return { ...toSucceeded(soak > 0 ? requeueAt : undefined), verified: true };
}
