import type { Action } from "../../model/actions.ts";
import { CONTROLLER_LABEL } from "../../model/labels.ts";
import { CORDON_MARK, cordonIsOurs } from "../../model/marks.ts";
import type { ClaimView, NamespacedName, PodView } from "../../model/observations.ts";
import { type Drain, skipsSingleNodeDrain } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ActiveTask, Run } from "../../model/records/node-task.ts";
import { hasFinished } from "../../model/workload.ts";
import { MINUTE, SECOND } from "../../time/clock.ts";
import { durationMs } from "../../time/duration.ts";
import { type ClusterReader, unlessForbidden } from "../cluster-reader.ts";
import * as conditions from "../conditions/node.ts";
import { type DrainObstacle, fullName } from "../conditions/node.ts";
import { whyRefused } from "../refusals.ts";
import { matches } from "../selectors.ts";
import { backOff, earliest } from "../timing.ts";
import { type NodeContext, wasEdited, withGrace, withRun, withWarning } from "./context.ts";
import { chooseEvictions } from "./evictions.ts";
import { checkCanContinue, checkCanDisrupt } from "./hazards.ts";
import { markStep } from "./patches.ts";
import { again, backToPending, blocked, checkGate, done, failed, type StepResult, waiting } from "./results.ts";

// The drain step: cordon the node, evict its pods, and wait for their volumes to detach.

/** How long past its grace period a pod may take before it counts as stuck. */
const STUCK_MS = 30 * SECOND;
/** With no `drain.timeout`: how long a budget may keep a node cordoned, and how long the node then stays in service. */
const BUDGET_WAIT_MS = 30 * MINUTE;
/** A refusal whose retry is this overdue says nothing about the budget as it is now. */
const STALE_REFUSAL_MS = 15 * SECOND;
const DETACH_WAIT_MS = 2 * MINUTE;
/** Keeps the record small. A node seldom has more volumes. */
const MAX_CLAIMS = 64;

/** Cordons the node, and records which pods must leave. A drain that could never finish fails before the cordon. */
export async function cordonNode(context: NodeContext): Promise<StepResult> {
  const { reader, task, node, gate, now } = context;
  const { pods: chosen, attempt, stepAt } = task.run;
  const drain = context.plan?.spec.drain;
  if (gate.kind === "closed") return backToPending(task, gate.why);
  if (!drain) return again(task, "upgrade");
  if (chosen) {
    // If somebody has uncordoned the node, even to set their own cordon, other pods may have arrived.
    const lifted = !node.unschedulable || (CORDON_MARK in node.annotations && !cordonIsOurs(node));
    if (lifted) return again(withRun(task, { pods: undefined, attempt: attempt + 1 }));
    return checkGate(context) ?? done(task);
  }

  const [stop, found] = await Promise.all([
    checkCanDisrupt(context),
    skipsDrain(context).then((spared) => (spared ? undefined : podsToDrain(reader, node.name, drain, now))),
  ]);
  if (stop) return stop;
  if (found?.obstacle) return failed(task, found.obstacle);
  const actions = markStep(node, task, true);
  if (actions.length > 0) return waiting(task, conditions.cordoning(node.name), { actions });
  const pods = found?.pods ?? [];
  const volumes = await recordVolumes(context, pods);
  // The timeout counts from the first cordon, however often that is lifted.
  return again(withRun(task, { pods: pods.map(({ uid }) => uid), stepAt: attempt === 1 ? now : stepAt, volumes }));
}

async function skipsDrain({ reader, plan, node }: NodeContext): Promise<boolean> {
  if (!plan || !skipsSingleNodeDrain(plan)) return false;
  // The shorter list nearly always answers it.
  const servers = await reader.read({ kind: "nodes", which: "servers" });
  if (servers.some(({ name }) => name !== node.name)) return false;
  return (await reader.read({ kind: "nodes", which: "all" })).length === 1;
}

/** The pods that a drain would remove, or why it must not start. */
export async function podsToDrain(
  reader: ClusterReader,
  node: string,
  drain: Drain,
  now: number,
): Promise<{ pods: PodView[]; obstacle?: Condition }> {
  const all = await reader.read({ kind: "pods", node });
  const results = await Promise.all(all.map((pod) => filterPod(reader, pod, drain, now)));
  const obstacle = results.find((result) => result !== "stay" && result !== "remove");
  const pods = all.filter((_pod, index) => results[index] === (obstacle ?? "remove"));
  return obstacle ? { pods: [], obstacle: conditions.cannotDrain(node, obstacle, pods, drain) } : { pods };
}

/** The filters of `kubectl drain`, in its order. */
async function filterPod(
  reader: ClusterReader,
  pod: PodView,
  drain: Drain,
  now: number,
): Promise<"stay" | "remove" | DrainObstacle> {
  if (CONTROLLER_LABEL in pod.labels || !matches(drain.podSelector ?? {}, pod.labels)) return "stay";
  if (isPastDeleteTimeout(pod, drain, now)) return "stay";
  if (pod.controller?.kind === "DaemonSet" && !hasFinished(pod)) {
    const { namespace } = pod;
    if (await reader.read({ kind: "exists", resource: "daemonSet", namespace, name: pod.controller.name })) {
      return drain.ignoreDaemonSets === false ? "DaemonSetPod" : "stay";
    }
    if (!drain.force) return "UnmanagedPod";
  }
  if (pod.mirror) return "stay";
  if (hasFinished(pod)) return "remove";
  if (pod.hasEmptyDir && (drain.deleteEmptydirData ?? drain.deleteLocalData) === false) return "LocalData";
  return pod.controller || drain.force ? "remove" : "UnmanagedPod";
}

function isPastDeleteTimeout({ deletionAt }: PodView, drain: Drain, now: number): boolean {
  const seconds = drain.skipWaitForDeleteTimeout ?? 0;
  return seconds > 0 && deletionAt !== undefined && now - deletionAt > seconds * SECOND;
}

/** Evicts the recorded pods, at the pace that `chooseEvictions` allows. Done when all have left. */
export async function evictPods(context: NodeContext): Promise<StepResult> {
  const { reader, task, node, now } = context;
  const { stepAt, drainTimedFrom = stepAt, refusal } = task.run;
  const drain = context.plan?.spec.drain ?? {};
  const chosen = new Set(task.run.pods);
  const pods = await reader.read({ kind: "pods", node: node.name });
  const left = pods.filter((pod) => chosen.has(pod.uid) && !isPastDeleteTimeout(pod, drain, now));
  if (left.length === 0) return done(task);
  const lighter = leaveBrokenPods(context, left);
  if (lighter) return lighter;
  const [stop, next] = await Promise.all([checkCanContinue(context), chooseEvictions(context, left)]);
  if (stop) return stop;
  // A stuck drain is fixed by editing the Plan, so the node starts again with the new one.
  if (task.blocked && task.why && wasEdited(context, (spec) => [spec.drain])) return backToPending(task, task.why);

  const terminating = left.some(({ deletionAt }) => deletionAt !== undefined);
  const timeoutMs = durationMs(drain.timeout);
  const deadline = timeoutMs > 0 ? withGrace(context, Math.max(stepAt, drainTimedFrom) + timeoutMs) : undefined;
  if (deadline !== undefined && now >= deadline) {
    // The timeout is for pods that will not leave. If none has been asked to, it starts again.
    const resisted = terminating || (refusal !== undefined && now < refusal.retryAt + STALE_REFUSAL_MS);
    return resisted
      ? failed(task, conditions.drainTimedOut(task, drain, left, now))
      : again(withRun(task, { drainTimedFrom: now }));
  }
  const postponed = deadline === undefined ? postponeForBudget(context) : undefined;
  if (postponed) return postponed;
  if (next.result && next.result.kind !== "waiting") return next.result;

  const actions = [...next.evict.map((pod) => toRemoval(pod, drain)), ...next.restarts];
  const pollAt = backOff(now, stepAt, SECOND / 4, 5 * SECOND);
  const requeueAt = earliest(pollAt, deadline, windowEnd(context), next.result?.requeueAt);
  if (next.result) {
    const paced = deadline === undefined ? next.result.task : pauseTimeout(next.result.task, terminating, now);
    return { ...next.result, task: paced, actions, atOnce: true, requeueAt };
  }
  if (left.every(({ deletionAt }) => deletionAt !== undefined && now - deletionAt > STUCK_MS))
    return blocked(task, conditions.podsStuckTerminating(node.name, left, drain), { requeueAt });
  // After a pause, the next pod gets the whole timeout.
  const wasPaused = task.run.drainTimedFrom !== undefined && (awaitsWorkload(task) || (!refusal && !terminating));
  const timed = wasPaused ? withRun(next.task, { drainTimedFrom: now }) : next.task;
  return waiting(timed, conditions.waitingForPods(node.name, left), { actions, atOnce: true, requeueAt });
}

/** A budget that the release has broken keeps even the pods that serve nothing, and only the rollback can mend it. */
function leaveBrokenPods({ task, plan, node }: NodeContext, left: PodView[]): StepResult | undefined {
  const { refusal } = task.run;
  if (!plan?.recipe?.rollback || !refusal || whyRefused(refusal).reason !== "DisruptionBudget") return undefined;
  const broken = left.filter(({ ready, deletionAt }) => !ready && deletionAt === undefined);
  if (broken.length === 0) return undefined;
  const pods = left.filter((pod) => !broken.includes(pod)).map(({ uid }) => uid);
  const warning = conditions.brokenPodsStayWarning(node.name, broken);
  return again(withWarning(withRun(task, { pods, refusal: undefined }), warning));
}

function toRemoval({ namespace, name, uid }: PodView, drain: Drain): Action {
  const gracePeriodSeconds = drain.gracePeriod !== undefined && drain.gracePeriod >= 0 ? drain.gracePeriod : undefined;
  return { kind: "removePod", namespace, name, uid, evict: !drain.disableEviction, gracePeriodSeconds };
}

function windowEnd({ gate }: NodeContext): number | undefined {
  return gate.kind === "open" ? gate.until : undefined;
}

function awaitsWorkload({ run }: ActiveTask): boolean {
  return Object.keys(run.workloadWaits ?? {}).length > 0;
}

/** `drain.timeout` does not count time in which fleetroll itself keeps pods back. A workload has its own timeout. */
function pauseTimeout(task: ActiveTask, terminating: boolean, now: number): ActiveTask {
  // The field is set even while the clock keeps running, because it also records that pods were kept back.
  const { stepAt, drainTimedFrom = stepAt } = task.run;
  return withRun(task, { drainTimedFrom: awaitsWorkload(task) || !terminating ? now : drainTimedFrom });
}

/** A disruption budget that never allows the eviction must not keep a node cordoned for ever. */
function postponeForBudget(context: NodeContext): StepResult | undefined {
  const { task, now } = context;
  const { refusal, stepAt } = task.run;
  if (!refusal || whyRefused(refusal).reason !== "DisruptionBudget") return undefined;
  if (now < withGrace(context, stepAt + BUDGET_WAIT_MS)) return undefined;
  const condition = conditions.drainPostponed(task, refusal, BUDGET_WAIT_MS);
  return backToPending({ ...task, postponed: { ...condition, until: now + BUDGET_WAIT_MS } }, condition);
}

/** A volume detaches some time after its pod has gone. A restart before then keeps it from the new pod for minutes. */
export async function awaitVolumes(context: NodeContext): Promise<StepResult> {
  const { task, node, now } = context;
  const { volumes } = task.run;
  const attached = volumes ? await findAttachedClaims(context, volumes) : [];
  const drained = withRun(task, { volumes: undefined });
  if (!volumes || attached.length === 0) return done(drained);

  const since = volumes.since ?? now;
  if (now >= since + DETACH_WAIT_MS)
    return done(withWarning(drained, conditions.volumesStillAttachedWarning(node.name, attached, DETACH_WAIT_MS)));
  const requeueAt = earliest(backOff(now, since, SECOND / 2, 5 * SECOND), since + DETACH_WAIT_MS, windowEnd(context));
  const condition = conditions.waitingForVolumes(node.name, attached, DETACH_WAIT_MS);
  return waiting(withRun(task, { volumes: { ...volumes, since } }), condition, { requeueAt });
}

function listClaims(pods: PodView[]): Map<string, NamespacedName> {
  const claims = pods.flatMap(({ namespace, claims = [] }) => claims.map((name) => ({ namespace, name })));
  return new Map(claims.map((claim) => [fullName(claim), claim]));
}

/** Read before the evictions, since a pod's ephemeral claim is deleted with the pod. */
async function recordVolumes({ reader, task, node }: NodeContext, leaving: PodView[]): Promise<Run["volumes"]> {
  const earlier = task.run.volumes;
  const wanted = listClaims(leaving);
  for (const claim of earlier?.claims ?? []) wanted.delete(fullName(claim));
  if (wanted.size === 0) return earlier && { ...earlier, since: undefined };
  const claims = [...wanted.values()].slice(0, MAX_CLAIMS);
  const found = await unlessForbidden<ClaimView[]>(reader.read({ kind: "claims", claims }), () => claims);
  return {
    claims: [...(earlier?.claims ?? []), ...found].slice(-MAX_CLAIMS),
    attached: Math.max(earlier?.attached ?? 0, node.volumesAttached?.length ?? 0),
  };
}

/** The evicted pods' claims whose volumes are still attached, and which no remaining pod uses. */
async function findAttachedClaims(context: NodeContext, volumes: NonNullable<Run["volumes"]>): Promise<ClaimView[]> {
  const { reader, node } = context;
  const inUse = listClaims((await reader.read({ kind: "pods", node: node.name })).filter((pod) => !hasFinished(pod)));
  const claims = volumes.claims.filter((claim) => !inUse.has(fullName(claim)));
  // A volume leaves the Node's status when its detachment starts, and loses its VolumeAttachment when that ends.
  const inStatus = node.volumesAttached ?? [];
  const known = claims.flatMap(({ volume, csi }) => (volume === undefined ? [] : { volume, csi }));
  const attachments =
    known.length > 0
      ? await unlessForbidden(reader.read({ kind: "attachments", node: node.name, volumes: known }), () => [])
      : [];
  const found = claims.filter(
    ({ volume, csi }) =>
      attachments.some((name) => name === volume) ||
      inStatus.includes(`kubernetes.io/csi/${csi?.driver}^${csi?.handle}`),
  );
  if (found.length > 0) return found;

  // For volumes that cannot be identified, wait until the count falls by as many, or to what the other pods use.
  const detached = volumes.attached - inStatus.length;
  return inStatus.length > inUse.size && detached < claims.length ? claims.filter(({ csi }) => !csi) : [];
}
