import { sameData } from "../../data/digest.ts";
import { ETCD_LABEL, planLabel } from "../../model/labels.ts";
import { cordonIsOurs, doneMarkOf, failureMarkOf, failureMarksOf, stepMarkOf } from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import { OS_PLANS } from "../../model/os.ts";
import { isKubernetesUpgrade } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import { isPreparatoryPart } from "../../model/recipe.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import { bucketOf, isOpen, type NodeTask, type TaskChange, taskId } from "../../model/records/node-task.ts";
import { isTrackedServer } from "../cluster/upgraded-servers.ts";
import { type BusyNode, nodeFailed, nodeGone, nodeLost, nodeNotReady, otherToolBusy } from "../conditions/node.ts";
import { nodeSkipped, queuedBehind } from "../conditions/planning.ts";
import type { ClusterContext, PlanningContext } from "../context.ts";
import { isIgnored } from "../preflight/preflight.ts";
import type { RemainingWork } from "../remaining-work.ts";
import { isServer, runsApiServer } from "../roles.ts";
import { findRunSinceBackup } from "./stale-backup.ts";
import type { PathPlan, Wave } from "./upgrade-path.ts";

// Turns an upgrade path into one task for each node and Plan, keeping what earlier planning has recorded.

export interface WaveNodes {
  of: PathPlan;
  nodes: NodeView[];
}

interface TaskInput {
  node: NodeView;
  work: RemainingWork;
  /** The task as if nothing had ever happened on the node. */
  fresh: NodeTask;
  /** The recorded task, unless that was for another node of the same name. */
  old: NodeTask | undefined;
  earlierBaseline: NodeTask["earlierBaseline"];
}

/** The tasks are in the order in which they start. Those in progress are kept as they are. */
export function buildTasks(context: PlanningContext, waves: Wave[]): { tasks: NodeTask[]; changing: WaveNodes[] } {
  const { clusterRollout, rollout, nodes, existing, now } = context;
  const { upgrade, cluster } = clusterRollout;
  // A failure by the preflight is forgotten once `ignore` names its reason.
  const recorded = furthestById(existing.filter(({ foreseen, why }) => !(foreseen && isIgnored(context, why?.reason))));
  const prerequisites = new Map<string, NodeTask["after"]>();
  // What a released node's drain displaced must come back in its next run, whichever rollout or Plan that belongs to.
  const released = existing.filter(({ earlierBaseline }) => earlierBaseline).sort((a, b) => a.since - b.since);
  const earlierBaselines = new Map(released.map(({ uid, earlierBaseline }) => [uid, earlierBaseline]));
  const tasks = new Map<string, NodeTask>();
  const changing = waves.map(({ of, servers }, wave): WaveNodes => {
    const { version, hash, concurrency } = of;
    const [plan, revision, part] = [of.plan.metadata.name, of.revision.digest, of.plan.recipe?.part];
    const shared = { upgrade, cluster, rolloutId: rollout.id, plan, revision, version, hash, part, concurrency };
    const inWave: NodeTask[] = [];
    const toChange: NodeView[] = [];
    for (const node of nodes.filter((each) => isServer(each) === servers)) {
      const old = recorded.get(taskId({ node: node.name, plan }));
      const after = prerequisites.get(node.name) ?? [];
      const own = { node: node.name, uid: node.uid, server: servers, from: node.kubeletVersion, after };
      const fresh: NodeTask = { ...shared, ...own, rank: rankOf(wave, node), phase: "Pending", since: now };
      const earlierBaseline = isPreparatoryPart(part) ? undefined : earlierBaselines.get(node.uid);
      const work = of.workOn(node);
      const input = { node, work, fresh, old: old?.uid === node.uid ? old : undefined, earlierBaseline };
      const task = old?.run ? old : (keepFinished(context, of, input) ?? buildTask(clusterRollout, input));
      if (!task) continue;
      inWave.push(reuseIfSame(old, task));
      if (task.earlierBaseline) earlierBaselines.delete(node.uid);
      if (!isOpen(task)) continue;
      // A built-in Plan removes the labels of those before it, so the next one can wait only for it.
      prerequisites.set(node.name, [...(part ? [] : after), { plan, hash }]);
      if (work.kind === "upgrade") toChange.push(node);
    }
    for (const task of inWave.sort((a, b) => a.rank.localeCompare(b.rank))) tasks.set(taskId(task), task);
    return { of, nodes: toChange };
  });

  const present = new Map(nodes.map(({ name, uid }) => [name, uid]));
  for (const [id, old] of recorded) {
    const onPath = old.rolloutId === rollout.id && waves.some(({ of }) => of.plan.metadata.name === old.plan);
    // A node of the same name that has joined since is another node, and does not make up for the loss.
    const left = present.get(old.node) !== old.uid;
    const sameRelease = old.rolloutId === rollout.id || waves.some(({ of }) => of.version === old.version);
    const lost = left && sameRelease ? failIfLost(context, old) : undefined;
    if (old.run) tasks.set(id, old);
    else if (lost) tasks.set(id, lost);
    else if (onPath && !present.has(old.node)) tasks.set(id, skipAsGone(old, now));
  }
  return { tasks: [...tasks.values()], changing };
}

/** A run that was taken over from another pipeline has a second task, from the planning before. */
function furthestById(tasks: NodeTask[]): Map<string, NodeTask> {
  const progress = (task: NodeTask): number => ["aside", "todo", "done", "failed", "active"].indexOf(bucketOf(task));
  return new Map(tasks.toSorted((a, b) => progress(a) - progress(b)).map((task) => [taskId(task), task]));
}

/** Within a wave: a node that is already out of service, then etcd members, then the rest; each by name. */
function rankOf(wave: number, node: NodeView): string {
  const unfinished = stepMarkOf(node) ?? failureMarksOf(node)[0];
  const place = unfinished ? 0 : !(ETCD_LABEL in node.labels) ? 3 : runsApiServer(node) ? 2 : 1;
  return `${String(wave).padStart(4, "0")}.${place}`;
}

/** An unchanged task keeps its `since`, and is not written again. */
function reuseIfSame(old: NodeTask | undefined, task: NodeTask): NodeTask {
  return old && sameData({ ...old, since: task.since }, task) ? old : task;
}

function isRetried({ retry }: ClusterRollout, node: string): boolean {
  return retry === "all" || (retry?.includes(node) ?? false);
}

function isSkipped({ skippedNodes }: ClusterRollout, node: string): boolean {
  return skippedNodes?.includes(node) ?? false;
}

function buildTask(clusterRollout: ClusterRollout, input: TaskInput): NodeTask | undefined {
  const { node, work, fresh, old, earlierBaseline } = input;
  const inThisRollout = old?.rolloutId === fresh.rolloutId ? old : undefined;
  const finished = inThisRollout?.phase === "Succeeded" ? inThisRollout : undefined;
  if (work.kind === "unselected") return finished;
  if (work.kind === "done") return finished ?? { ...fresh, phase: "Succeeded", os: doneMarkOf(node, fresh.plan)?.os };

  const [retried, skipped] = [isRetried(clusterRollout, node.name), isSkipped(clusterRollout, node.name)];
  const forgiven = retried || skipped ? failureMarkOf(node, fresh.plan)?.run : old?.forgiven;
  if (work.kind === "skip") {
    // A node that our own Job took past the target has failed, and blocks the others until a user retries or skips it.
    const overshot = work.why.reason === "AlreadyNewer" && !retried && !skipped ? keepFailure(input) : undefined;
    if (overshot?.why?.reason === "VersionMismatch") return overshot;
    return finished ?? { ...fresh, phase: "Skipped", why: work.why, ...(forgiven && { forgiven }) };
  }
  // The next tick tries a skipped node's OS updates again.
  const nextTick = OS_PLANS.includes(fresh.plan) && forgiven ? { forgiven } : {};
  if (skipped) return { ...fresh, phase: "Skipped", why: nodeSkipped(node.name), ...nextTick };
  if (work.kind === "blocked") return { ...fresh, earlierBaseline, why: work.why, blocked: true };
  const failed = retried ? undefined : keepFailure(input);
  if (failed) return failed;

  const { warnings, interruptions, os } = inThisRollout ?? {};
  const pending: NodeTask = { ...fresh, forgiven, warnings, earlierBaseline, interruptions, os };
  if (node.ready || fresh.server) return pending;
  const { reason, message } = nodeNotReady(node.name, false);
  return { ...pending, why: { reason, message }, blocked: true };
}

/** A failure stands until a user retries or skips the node, or changes the Plan. */
function keepFailure({ node, fresh, old }: TaskInput): NodeTask | undefined {
  const samePlan = (other: { revision: string; hash: string }): boolean =>
    other.revision === fresh.revision && other.hash === fresh.hash;
  const mark = failureMarkOf(node, fresh.plan);
  const current = mark && samePlan(mark) && mark.run !== old?.forgiven ? mark : undefined;
  const fromMark = current && { why: nodeFailed(fresh, current, node), cordoned: cordonIsOurs(node) || undefined };
  // A mirror that was down last week, or a drain that was refused, is no reason to leave a node unpatched.
  const lapsed = OS_PLANS.includes(fresh.plan) && old?.rolloutId !== fresh.rolloutId && !old?.touched && !old?.cordoned;
  if (old?.phase === "Failed" && samePlan(old) && !lapsed) {
    const kept = { ...old, rolloutId: fresh.rolloutId, rank: fresh.rank, after: fresh.after };
    // The message is made again from the node's record of this failure, since somebody may have uncordoned it.
    return current?.reason === old.why?.reason && !old.foreseen ? { ...kept, ...fromMark } : kept;
  }
  // A failure that this pipeline never saw counts only if the release has run on the node.
  return current?.touched || current?.reason === "Reverted" ? { ...fresh, phase: "Failed", ...fromMark } : undefined;
}

/** The hash that fleetroll is installing under this Plan's name, or has failed to install, or installed last. */
function latestHash(node: NodeView, plan: string): string | undefined {
  const [step, done] = [stepMarkOf(node), doneMarkOf(node, plan)];
  if (step?.plan === plan) return step.hash;
  return failureMarkOf(node, plan)?.hash ?? (node.labels[planLabel(plan)] === done?.hash ? done?.hash : undefined);
}

/**
 * A node that this rollout has finished stays finished when a `run`, or another home, gives it another version of the
 * same Plan. Otherwise the two would keep undoing each other's work. Only a `run` that is repeated installs it again.
 */
function keepFinished(context: ClusterContext, of: PathPlan, input: TaskInput): NodeTask | undefined {
  const { upgrade, clusterRollout } = context;
  const { node, work, fresh, old } = input;
  if (old?.phase !== "Succeeded" || old.rolloutId !== fresh.rolloutId || old.hash !== fresh.hash) return undefined;
  // A Kubernetes version is compared with the node's own, so a node that needs that upgrade really is behind.
  if (of.plan.recipe || work.kind !== (isKubernetesUpgrade(of.plan) ? "verify" : "upgrade")) return undefined;
  if (upgrade.run && (clusterRollout.planned?.at ?? 0) <= upgrade.appliedAt) return undefined;
  if ((latestHash(node, fresh.plan) ?? fresh.hash) === fresh.hash) return undefined;
  // What happened between a backup and its restore is for a user to judge.
  if (findRunSinceBackup(context, of, node)) return undefined;
  const warning = `Node ${node.name} has since been given another version of Plan ${fresh.plan}, which this rollout does not undo.`;
  return { ...old, warnings: [...new Set([...(old.warnings ?? []), warning])] };
}

/** A node that may have left because of its upgrade stays failed until a user retries or skips it. */
function failIfLost(context: ClusterContext, old: NodeTask): NodeTask | undefined {
  const { clusterRollout, rollout, now } = context;
  if (isRetried(clusterRollout, old.node) || isSkipped(clusterRollout, old.node) || isPreparatoryPart(old.part))
    return undefined;
  const kept = { ...old, rolloutId: rollout.id };
  if (old.phase === "Failed" && old.why?.reason === "NodeLost") return old.rolloutId === rollout.id ? old : kept;
  const failed = old.phase === "Failed" && (old.touched ?? old.cordoned);
  if (!failed && !isTrackedServer(context, old)) return undefined;
  const when = failed ? `after its upgrade had failed (${old.why?.reason})` : "after its upgrade";
  const why = nodeFailed(old, nodeLost(old, when), null);
  return { ...kept, phase: "Failed", why, blocked: undefined, cordoned: undefined, since: now };
}

function skipAsGone(old: NodeTask, now: number): NodeTask {
  if (old.why?.reason === "NodeGone") return old;
  return { ...old, phase: "Skipped", why: nodeGone(old.node), blocked: undefined, cordoned: undefined, since: now };
}

/** A retry, or an edit of the Plan, ends a postponement early. */
function stillPostponed(context: ClusterContext, task: NodeTask, old: NodeTask | undefined): NodeTask["postponed"] {
  if (!old?.postponed || context.now >= old.postponed.until || isRetried(context.clusterRollout, task.node))
    return undefined;
  const same = old.uid === task.uid && old.rolloutId === task.rolloutId && old.revision === task.revision;
  return same ? old.postponed : undefined;
}

/**
 * Blocks the tasks of nodes whose drain is postponed, or that another tool is `busy` with. Other workers go first.
 * Nothing overtakes a server, and no server overtakes a worker, which could leave that worker too many minors behind.
 */
export function deferTasks(context: PlanningContext, tasks: NodeTask[], busy: BusyNode[]): NodeTask[] {
  const recorded = new Map(context.existing.map((task) => [taskId(task), task]));
  const deferred = new Map<string, Condition>(busy.map((each) => [each.node, otherToolBusy(each)]));
  let firstDeferred: NodeTask | undefined;
  let barrier: NodeTask | undefined;
  return tasks.map((task) => {
    if (task.phase !== "Pending" || task.run) return task;
    const old = recorded.get(taskId(task));
    const postponed = stillPostponed(context, task, old);
    if (postponed) deferred.set(task.node, { reason: postponed.reason, message: postponed.message });
    const own = deferred.get(task.node);
    if (own && !isPreparatoryPart(task.part)) firstDeferred ??= task;
    if (task.server) barrier ??= own ? task : firstDeferred;
    const why = own ?? (barrier && queuedBehind(task.node, barrier.node));
    return why ? reuseIfSame(old, { ...task, why, blocked: true, postponed }) : task;
  });
}

/** Compares by identity: a task that has not changed is the same object in both lists. */
export function diffTasks(existing: NodeTask[], tasks: NodeTask[]): TaskChange[] {
  const [before, after] = [new Set(existing), new Set(tasks)];
  const added = new Map(tasks.filter((task) => !before.has(task)).map((task) => [taskId(task), task]));
  const updates: TaskChange[] = [];
  const removals: TaskChange[] = [];
  for (const old of existing.filter((task) => !after.has(task))) {
    const successor = added.get(taskId(old));
    added.delete(taskId(old));
    (successor ? updates : removals).push({ before: old, after: successor });
  }
  // Removals go first, since a removed task may be stored under the key that another is about to take.
  return [...removals, ...updates, ...[...added.values()].map((task) => ({ after: task }))];
}
