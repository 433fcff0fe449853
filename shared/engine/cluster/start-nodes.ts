// Starts the next nodes of a cluster, as far as the Plan's concurrency, the quorum and the cluster's health allow.

import { digestOf } from "../../data/digest.ts";
import { JOB_STEPS, type JobManifest } from "../../model/job-manifest.ts";
import { planLabel } from "../../model/labels.ts";
import { doneMarkOf, failureMarksOf, isUnfinished } from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import type { Plan } from "../../model/plan.ts";
import { isKubernetesUpgrade } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import { isControlPlanePart, isKubeletPart, isPreparatoryPart } from "../../model/recipe.ts";
import type { ClusterCondition } from "../../model/records/cluster-rollout.ts";
import type { ActiveTask, NodeTask, Run, TaskChange } from "../../model/records/node-task.ts";
import { compareToTarget } from "../../model/version.ts";
import { MINUTE, SECOND } from "../../time/clock.ts";
import { refusedBuild } from "../build-dates.ts";
import { failingCheck } from "../checks.ts";
import { type Idle, observedOnCluster, toAiling, toBlocked, toFailed, toUnhealthy } from "../cluster-state.ts";
import { concurrencyZero, nodeStarting, waitingForPlan } from "../conditions/cluster.ts";
import { type PlannedAction, type ReconcileContext, revisionOf } from "../context.ts";
import { apiServerVersion, readComponents } from "../control-plane.ts";
import { blocksOtherNodes, takeBaselines } from "../health/baseline.ts";
import { checkRecentNodes, findUnstableNode, type Unhealthy } from "../health/cluster-health.ts";
import { runDeadlineMs, toRunSettings } from "../node/context.ts";
import { findHazard, toVersionChange } from "../node/hazards.ts";
import { buildStepJob, chooseInspection } from "../node/launch-job.ts";
import { startRelease } from "../node/release.ts";
import { failed } from "../node/results.ts";
import { listSteps, phaseAt } from "../node/steps.ts";
import { listStaticPods } from "../node/verify.ts";
import { findBusyNodes } from "../other-tools.ts";
import { whyRefused } from "../refusals.ts";
import { remainingWork } from "../remaining-work.ts";
import { isServer, mayBeDownTogether } from "../roles.ts";
import { nodeConcurrencyOf, nodesAtOnce, retriesOf, revertOf, specOf } from "../strategy.ts";
import { backOffBlocked } from "../timing.ts";
import { chooseRevert, listChanges, originOf } from "../way-back.ts";
import { calendarGate } from "./calendar-gate.ts";
import { idleAtGate } from "./gate.ts";
import { awaitBeforeHooks, awaitSilences, type HookStep } from "./hook-steps.ts";
import { checkAdmission, checkSecrets, type UnmetPrerequisite } from "./prerequisites.ts";
import { hasUpgradedServerLeft } from "./upgraded-servers.ts";

export type NextStep =
  | Idle
  | HookStep
  | { kind: "plan" }
  /** Nothing, until a node in progress ends or `requeueAt` comes. */
  | { kind: "wait"; requeueAt?: number }
  /** A node could start, if the cluster had a slot. */
  | { kind: "need-slot" }
  | { kind: "act"; actions: PlannedAction[] }
  | { kind: "change"; changes: TaskChange[] };

interface Startable {
  task: NodeTask;
  node: NodeView;
  /** It has the version already, from a run that did not finish. */
  onlyVerify: boolean;
  staticPods?: string[];
  /** For a step that upgrades only the control plane: the version of the node's API server. */
  apiServer?: string;
  wayBack?: Pick<Run, "target" | "origin" | "saves" | "saved" | "revert">;
}

type NodeCheck =
  | ({ kind: "startable" } & Startable)
  /** The node is not as it was when it was planned. */
  | { kind: "changed" }
  /** The nodes after it go first. */
  | { kind: "set-aside"; task: NodeTask; why: Condition }
  /** The nodes after it wait too. */
  | { kind: "blocked"; why: ClusterCondition };

/** `first` is the next task in order. Without a slot this only reads, to find out whether to ask for one. */
export async function startNodes(context: ReconcileContext, first: NodeTask): Promise<NextStep> {
  const { active, clusterRollout, reader } = context;
  const revision = revisionOf(context, first.revision);
  const { plan } = revision;

  if (plan.spec.concurrency === 0) return toBlocked(observedOnCluster(concurrencyZero(first.plan)));
  const planned = first.concurrency ?? plan.spec.concurrency;
  if (active.length >= planned || active.some((task) => !inSameWave(task, first))) return { kind: "wait" };

  const calendar = calendarGate(context, plan, first);
  if (calendar.kind === "closed") return idleAtGate(context, calendar);
  if (isPlanOld(context)) return { kind: "plan" };

  const nodeDown = await waitForUnstableNode(context);
  if (nodeDown) return nodeDown;
  if (active.some(blocksOtherNodes)) return { kind: "wait" };
  const free = (await concurrencyNow(context, first, planned)) - active.length;
  if (free <= 0) return { kind: "wait" };

  const wave = context.next.filter((task) => inSameWave(task, first) && !active.some(({ node }) => node === task.node));
  // A freeze of minors binds only some nodes of a wave, if their versions differ.
  const candidates = wave
    .slice(0, clusterRollout.slot ? free : 1)
    .filter((task) => task.from === first.from || calendarGate(context, plan, task).kind === "open");
  const chosen = await chooseNodes(context, plan, candidates);
  if (!Array.isArray(chosen)) return chosen;

  // While the next node has to wait for one in progress, every reconcile gets this far. So stop before more is read.
  const leading = chosen.slice(0, 1).map((each) => ({ after: startTask(context, plan, each), node: each.node }));
  if (active.length > 0 && (await takeBaselines(context, leading)).length === 0) return { kind: "wait" };

  const unhealthy = await checkHealth(context);
  if (unhealthy) return unhealthy;
  const unmet = await checkSecrets(reader, revision, first.version, first.hash);
  return unmet ? meetPrerequisite(context, unmet) : await startIfAdmitted(context, plan, chosen);
}

/** A percentage was worked out when the plan was made, and nodes may have left since. */
async function concurrencyNow({ reader, upgrade }: ReconcileContext, task: NodeTask, planned: number): Promise<number> {
  const { spec } = upgrade.resource;
  if (task.concurrency === undefined || planned === 1 || typeof nodeConcurrencyOf(spec, task.server) === "number")
    return planned;
  return Math.min(planned, nodesAtOnce(spec, task.server, await reader.read({ kind: "nodes", which: "all" })));
}

/** Only tasks of one wave are in progress together. */
function inSameWave(a: NodeTask, b: NodeTask): boolean {
  return a.plan === b.plan && a.server === b.server && a.rolloutId === b.rolloutId && a.hash === b.hash;
}

/** Only planning notices a relabelled node or another controller's Plan. It is costly, so a large cluster does it less often. */
function isPlanOld({ clusterRollout: { planned }, now }: ReconcileContext): boolean {
  return planned !== undefined && now - planned.at > Math.max(2 * MINUTE, planned.total * SECOND);
}

/** At most once a second, or a plan that keeps coming out the same would loop. */
function replanSoon({ clusterRollout, now }: ReconcileContext): NextStep {
  const requeueAt = (clusterRollout.planned?.at ?? 0) + SECOND;
  return now >= requeueAt ? { kind: "plan" } : { kind: "wait", requeueAt };
}

/** No node starts while one is down since its upgrade. */
async function waitForUnstableNode(context: ReconcileContext): Promise<NextStep | undefined> {
  const { clusterRollout } = context;
  const why = await findUnstableNode(context);
  if (!why) return undefined;
  // The pipeline that held the Lease may have left a failure mark, which only planning reads.
  const waitedForLease = clusterRollout.why?.reason === "HeldByOther";
  if (waitedForLease && (clusterRollout.planned?.at ?? 0) <= clusterRollout.since) return replanSoon(context);
  if (!clusterRollout.slot) return toUnhealthy(clusterRollout, why, backOffBlocked(context));
  return { ...toBlocked(why, backOffBlocked(context)), keepSlot: clusterRollout.begun };
}

/** The leading candidates that can start, as many as may be down together. */
async function chooseNodes(
  context: ReconcileContext,
  plan: Plan,
  candidates: NodeTask[],
): Promise<Startable[] | NextStep> {
  const { reader, active } = context;
  const checks = await Promise.all(candidates.map((task) => checkCanStart(context, plan, task)));
  const changes = checks
    .filter((check) => check.kind === "set-aside")
    .map(({ task, why }) => ({ before: task, after: { ...task, why, blocked: true } }));
  if (changes.length > 0) return { kind: "change", changes };

  const servers = candidates[0]?.server ? await reader.read({ kind: "nodes", which: "servers", fresh: true }) : [];
  const down = new Set([...active, ...(await findBusyNodes(reader, servers))].map(({ node }) => node));
  const chosen: Startable[] = [];
  for (const check of checks) {
    if (check.kind !== "startable" || !mayBeDownTogether(down.add(check.node.name), servers)) break;
    chosen.push(check);
  }
  if (chosen.length > 0) return chosen;
  const [first] = checks;
  if (first?.kind === "blocked") return toBlocked(first.why, backOffBlocked(context));
  return first?.kind === "changed" ? replanSoon(context) : { kind: "wait" };
}

async function checkCanStart(context: ReconcileContext, plan: Plan, task: NodeTask): Promise<NodeCheck> {
  const { reader, upgrade, rollout, clusterRollout, now } = context;
  const cached = await reader.read({ kind: "node", name: task.node });
  // A run that is only verified sends no early patch, whose conflict would show that another pipeline has finished it.
  const resumed = cached && isUnfinished(cached, task.plan);
  const node = resumed ? await reader.read({ kind: "node", name: task.node, fresh: true }) : cached;
  if (node?.uid !== task.uid || isServer(node) !== task.server) return { kind: "changed" };
  if (clusterRollout.skippedNodes?.includes(task.node) || (await hasUpgradedServerLeft(context)))
    return { kind: "changed" };
  const work = remainingWork(node, { plan, version: task.version, hash: task.hash, tick: rollout.tick, now });
  if (work.kind !== "upgrade" && work.kind !== "verify") return { kind: "changed" };

  const hazard = await findHazard(reader, node, toVersionChange(toRunSettings(plan), task.version));
  // A rollback's planning passes over a node that is down.
  if (plan.recipe?.rollback && !node.ready) return { kind: "changed" };
  if (hazard?.reason === "NodeNotReady" && !task.server) {
    return { kind: "set-aside", task, why: { reason: hazard.reason, message: hazard.message } };
  }
  // Planning sets aside a worker that another controller is busy with.
  if (hazard?.reason === "RivalController" && !task.server) return { kind: "changed" };
  const obstacle = hazard ?? refusedBuild(upgrade.resource.spec, plan, node, task.version);
  if (obstacle) return { kind: "blocked", why: obstacle };

  const unfinished = task.after.find((earlier) => node.labels[planLabel(earlier.plan)] !== earlier.hash);
  // Nothing may overtake a recipe's server: it may be the one that takes the snapshot.
  if (unfinished && task.part && task.server) return { kind: "changed" };
  if (unfinished) return { kind: "set-aside", task, why: waitingForPlan(task, unfinished.plan) };
  const staticPods = await listStaticPods(reader, node, toRunSettings(plan));
  const onlyVerify = work.kind === "verify";
  const wayBack = await findWayBack(context, plan, task, node);
  const apiServer = isControlPlanePart(task.part)
    ? apiServerVersion(node, await readComponents(reader, [node]))
    : undefined;
  return { kind: "startable", task, node, onlyVerify, staticPods, apiServer, wayBack };
}

/** What a recipe's run must know for its node to revert, or to be rolled back later. */
async function findWayBack(
  { reader, upgrade, rollout }: ReconcileContext,
  { recipe }: Plan,
  { version }: NodeTask,
  node: NodeView,
): Promise<Startable["wayBack"]> {
  const target = rollout.plans.find(({ distribution }) => distribution === recipe?.distribution)?.version;
  if (!recipe || target === undefined || isPreparatoryPart(recipe.part)) return undefined;
  const changes = listChanges(node, target, recipe.part);
  if (recipe.rollback) {
    // After a failure the copy may be what is wrong.
    const failed = failureMarksOf(node).some(({ rollback }) => rollback);
    const saved = !failed && changes.some((each) => each.saved && !each.rollback && each.from === version);
    return { target, origin: version, saved };
  }
  const { spec } = upgrade.resource;
  const ofKubelet = isKubeletPart(recipe.part);
  const current = ofKubelet ? node.kubeletVersion : apiServerVersion(node, await readComponents(reader, [node]));
  const origin = originOf(changes.filter(({ rollback }) => !rollback)) ?? current;
  const servers = isServer(node) ? await reader.read({ kind: "nodes", which: "servers", fresh: true }) : [];
  const arms = ofKubelet && compareToTarget(current, version) === "older";
  const { revert } = arms ? chooseRevert(spec, node, version, servers) : {};
  return { target, origin, saves: revertOf(spec) !== undefined, revert };
}

/** The workloads of the nodes upgraded so far, and then the Upgrade's own checks. */
async function checkHealth(context: ReconcileContext): Promise<Idle | undefined> {
  const { reader, clusterRollout } = context;
  const unhealthy = await checkRecentNodes(context, "all");
  if (unhealthy?.kind === "waiting" && clusterRollout.slot) {
    const { condition, requeueAt, workloadWaits } = unhealthy;
    return { ...toBlocked(condition, requeueAt), workloadWaits, keepSlot: true };
  }
  if (unhealthy) return idleForWorkload(unhealthy);
  const failing = await failingCheck(reader, specOf(context));
  if (!failing) return undefined;
  const requeueAt = backOffBlocked(context);
  return failing.evaluated ? toUnhealthy(clusterRollout, failing.why, requeueAt) : toBlocked(failing.why, requeueAt);
}

export function idleForWorkload(unhealthy: Unhealthy): Idle {
  if (unhealthy.kind === "timedOut") return { ...toFailed(unhealthy.condition), failure: unhealthy.condition };
  return { ...toAiling(unhealthy.condition, unhealthy.requeueAt), workloadWaits: unhealthy.workloadWaits };
}

function meetPrerequisite(
  context: ReconcileContext,
  unmet: Exclude<UnmetPrerequisite, { kind: "rejected" }>,
): NextStep {
  if (unmet.kind === "changed") return replanSoon(context);
  if (unmet.kind === "blocked") return toBlocked(unmet.why, backOffBlocked(context));
  const { refusal, slot } = context.clusterRollout;
  if (refusal && context.now < refusal.retryAt && unmet.actions.some(({ kind }) => kind === refusal.action)) {
    return toBlocked(whyRefused(refusal), refusal.retryAt);
  }
  return slot ? { kind: "act", actions: unmet.actions } : { kind: "need-slot" };
}

/** Starts the nodes if the API server would admit their pods, each with its health baseline. */
async function startIfAdmitted(context: ReconcileContext, plan: Plan, chosen: Startable[]): Promise<NextStep> {
  const { reader, clusterRollout, now } = context;
  const starts = chosen.map((each) => ({ before: each.task, after: startTask(context, plan, each), node: each.node }));
  const trials = starts.map(({ after, node }) => ({ node: node.name, jobs: dryRunJobs(context, plan, after, node) }));
  const [admissions, started] = await Promise.all([
    Promise.all(trials.map(({ node, jobs }) => checkAdmission(reader, plan, node, jobs))),
    takeBaselines(context, clusterRollout.slot ? starts : []),
  ]);
  const refused = admissions.findIndex((each) => each);
  const [unmet, start] = [admissions[refused], starts[refused]];
  if (unmet && unmet.kind !== "rejected") return meetPrerequisite(context, unmet);
  if (!clusterRollout.slot) return { kind: "need-slot" };
  // A hook that was added meanwhile waits for the nodes in progress. Their silence is there already.
  const hook = awaitBeforeHooks(context) ?? (context.active.length === 0 ? awaitSilences(context) : undefined);
  if (hook) return hook;
  // The node starts and fails at once, so that it gets a failure mark like any other.
  const rejected = unmet && start && { before: start.before, after: startRelease(failed(start.after, unmet.why), now) };
  if (rejected) return { kind: "change", changes: [rejected] };
  const changes = started.map((after, index) => ({ before: starts[index]?.before, after }));
  return changes.length > 0 ? { kind: "change", changes } : { kind: "wait" };
}

export function startTask(
  { now, rollout, upgrade }: Pick<ReconcileContext, "now" | "rollout" | "upgrade">,
  plan: Plan,
  { task, node, onlyVerify, staticPods, apiServer, wayBack }: Startable,
): ActiveTask {
  const toInspect = chooseInspection(plan, node, task.version) !== undefined;
  const step = onlyVerify ? "verify" : (listSteps(plan, upgrade.resource.spec, toInspect)[0] ?? "upgrade");
  return {
    ...task,
    phase: phaseAt(step),
    from: node.kubeletVersion,
    why: nodeStarting(node.name),
    run: {
      ...toRunSettings(plan),
      deadlineMs: runDeadlineMs(plan, upgrade.resource.spec),
      // The time tells a retry from the run before it, so that no Job's name is used twice.
      id: digestOf([rollout.id, task.cluster, task.node, task.plan, now], 12),
      revision: task.revision,
      rollout: rollout.number,
      replaces:
        apiServer ??
        (plan.os ? node.kernel : isKubernetesUpgrade(plan) ? undefined : doneMarkOf(node, task.plan)?.version),
      tick: rollout.tick,
      restore: upgrade.restored?.at,
      staticPods,
      ...wayBack,
      ...{ step, stepAt: now, attempt: 1, spent: 0, touched: onlyVerify },
    },
  };
}

/** The Jobs that a node would get. One is left out if a later one's pod needs at least as much. */
export function dryRunJobs(
  { upgrade }: Pick<ReconcileContext, "upgrade">,
  plan: Plan,
  task: ActiveTask,
  node: NodeView,
): JobManifest[] {
  const { spec } = upgrade.resource;
  const steps = task.run.step === "verify" ? [] : listSteps(plan, spec);
  const jobs = steps.flatMap((step) => JOB_STEPS.filter((each) => each === step));
  const tried = plan.recipe || plan.os ? jobs.slice(-1) : jobs.filter((step) => step !== "pull");
  return tried.map((step) => buildStepJob(task, plan, node, step, retriesOf(spec)));
}
