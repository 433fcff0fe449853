import type { Action } from "../../model/actions.ts";
import { baselineMarkOf } from "../../model/marks.ts";
import type { PodView, WorkloadView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ActiveTask } from "../../model/records/node-task.ts";
import { isNodeBound, isServing, podsByWorkload, workloadName } from "../../model/workload.ts";
import { MINUTE, SECOND } from "../../time/clock.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import * as conditions from "../conditions/health.ts";
import { extendBaseline, findUnverifiedBaseline } from "../health/baseline.ts";
import {
  compareWithBaseline,
  type Expectation,
  type Shortfall,
  staysAbsent,
  toExpectations,
  updateWaits,
} from "../health/shortfall.ts";
import {
  drainHealthSettings,
  findEntry,
  isFailing,
  isLive,
  isUnschedulable,
  movesByRestart,
  readWorkloads,
  wasCreatedSince,
} from "../health/workloads.ts";
import { type HealthSettings, healthOf } from "../strategy.ts";
import { type NodeContext, withRun, withWarning } from "./context.ts";
import { backToPending, type StepResult, waiting } from "./results.ts";
import { awaitShortfalls } from "./workloads.ts";

// Which of a draining node's pods may be evicted now. Each workload gives up one Ready pod at a time.

/** A pod that fleetroll did not displace counts as starting for this long, and after that as already broken. */
const STARTING_MS = MINUTE;

export interface Evictions {
  task: ActiveTask;
  evict: PodView[];
  restarts: Action[];
  /** Why the other pods stay for now, or why the drain ends here. */
  result?: StepResult;
}

/** A replicated workload that still has a Ready pod on the node. */
interface Workload {
  expectation: Expectation;
  view: WorkloadView;
  /** Its pods that have not left the node yet, and the first Ready one. */
  pods: PodView[];
  next: PodView;
}

type Choice =
  | { kind: "evict"; pod: PodView }
  | { kind: "restart"; action: Action }
  /** Wait for the workload to recover. A `paused` wait does not time out. */
  | { kind: "recover"; shortfall: Shortfall; paused?: boolean }
  | { kind: "wait"; condition: Condition }
  | { kind: "backToPending"; condition: Condition };

/** `left` are the pods that the drain is still waiting for. */
export async function chooseEvictions(start: NodeContext, left: PodView[]): Promise<Evictions> {
  const { reader, node, upgrade, now } = start;
  const evictable = left.filter(({ deletionAt }) => deletionAt === undefined);
  const settings = drainHealthSettings(upgrade.resource.spec);
  if (!settings || evictable.length === 0) return { task: start.task, evict: evictable, restarts: [] };

  // Pods may have arrived between the node's start and its cordon.
  const baseline = await extendBaseline(start, settings, start.task.run.baseline ?? { at: now, workloads: [] });
  const context = { ...start, task: withRun(noteRefusedRestart(start.task), { baseline }) };
  // With health checks off, only a rolling restart keeps a pod back.
  const paced = healthOf(upgrade.resource.spec) !== undefined;
  const choices: Choice[] = [];
  const managed = new Set<PodView>();
  for (const workload of await readRemaining(reader, toExpectations(baseline, node.name), left)) {
    const choice =
      chooseRestart(context, workload) ?? (paced ? await chooseEviction(context, settings, workload) : undefined);
    if (!choice) continue;
    choices.push(choice);
    for (const pod of workload.pods.filter(isServing)) managed.add(pod);
  }

  const recovering = choices.filter((choice) => choice.kind === "recover");
  const shortfalls = recovering.map(({ shortfall }) => shortfall);
  const paused = recovering.filter((choice) => choice.paused).map(({ shortfall }) => shortfall);
  const workloadWaits = updateWaits(context.task.run.workloadWaits, shortfalls, now, (each) => paused.includes(each));
  const logs = shortfalls.length > 0 ? context.task.logs : undefined;
  const task = withRun({ ...context.task, logs }, { workloadWaits });
  const conflict = choices.find((choice) => choice.kind === "backToPending");
  if (conflict) return { task, evict: [], restarts: [], result: backToPending(task, conflict.condition) };

  const chosen = choices.flatMap((choice) => (choice.kind === "evict" ? choice.pod : []));
  const restarts = choices.flatMap((choice) => (choice.kind === "restart" ? choice.action : []));
  const pause = choices.find((choice) => choice.kind === "wait");
  const result =
    (await awaitShortfalls({ ...context, task }, settings, shortfalls, "Draining")) ??
    (pause && waiting(task, pause.condition, { requeueAt: now + SECOND }));
  return { task, evict: [...evictable.filter((pod) => !managed.has(pod)), ...chosen], restarts, result };
}

async function readRemaining(reader: ClusterReader, all: Expectation[], left: PodView[]): Promise<Workload[]> {
  const byWorkload = podsByWorkload(left);
  const remaining = all.flatMap((expectation) => {
    const pods = byWorkload.get(workloadName(expectation.entry)) ?? [];
    const next = pods.find(isServing);
    return next && !isNodeBound(expectation.entry) ? { expectation, pods, next } : [];
  });
  const refs = remaining.map(({ expectation }) => expectation.entry);
  const views = await readWorkloads(reader, refs);
  return remaining.flatMap((each) => {
    const view = views.get(workloadName(each.expectation.entry));
    return view ? { ...each, view } : [];
  });
}

/** A refused restart does not block the drain: the pod is evicted, as it would be without `restartSingletons`. */
function noteRefusedRestart(task: ActiveTask): ActiveTask {
  const { refusal } = task.run;
  if (refusal?.action !== "restartDeployment") return task;
  const evicting = withRun(task, { restartRefused: true, refusal: undefined });
  return withWarning(evicting, conditions.restartRefusedWarning(refusal));
}

/** Moves a single replica by a rolling restart. Undefined if its pod has to be evicted instead. */
function chooseRestart(context: NodeContext, { expectation, view, next }: Workload): Choice | undefined {
  const { task, active, upgrade, now } = context;
  const { run } = task;
  const { owner, pods } = view;
  if (!movesByRestart(upgrade.resource.spec, next, view) || run.restartRefused || typeof owner !== "object")
    return undefined;
  const { namespace, name } = expectation.entry;
  // During an update two draining nodes may each have a Ready pod. They share one restart, or they would take turns.
  const restarter = active.find((other) => other.run.id === owner.restartedBy && other.run.step === "drain");
  const shared = pods.some((each) => each.node === restarter?.node && isServing(each));
  if (owner.restartedBy !== run.id && !shared)
    return { kind: "restart", action: { kind: "restartDeployment", namespace, name, uid: owner.uid, run: run.id } };
  if (pods.some(isUnschedulable)) return undefined;
  const pod = pods.find((each) => isLive(each) && each.uid !== next.uid);
  // The restart is over, and its new pod came to this node too, because somebody had lifted the cordon.
  const { scheduledAt = 0 } = next;
  if (!pod && scheduledAt > run.stepAt && now - scheduledAt >= STARTING_MS) return undefined;
  const facts = { ready: 0, pod, unschedulable: false, absent: false, maybeScaledDown: false, oldPodStays: true };
  return { kind: "recover", shortfall: { ...expectation, ...facts } };
}

async function chooseEviction(context: NodeContext, settings: HealthSettings, workload: Workload): Promise<Choice> {
  const { task, now } = context;
  const { expectation, view, pods, next } = workload;
  const { entry } = expectation;
  const isLast = view.ready <= 1;
  const ready = isLast ? Math.max(entry.ready, await countBeforeLast(context, workload)) : entry.ready;
  const shortfall = compareWithBaseline(settings, now, { ...expectation, entry: { ...entry, ready } }, view);
  if (shortfall) {
    const cannotRecover =
      shortfall.unschedulable || staysAbsent(settings, task.run.workloadWaits ?? {}, shortfall, now);
    if (!cannotRecover) return { kind: "recover", shortfall };
    return (isLast ? deferToOtherNodes(context, shortfall) : undefined) ?? evictInTurn(context, workload);
  }
  const starting = isLast ? view.pods.find((pod) => isStarting(pod, now)) : undefined;
  if (starting) return { kind: "wait", condition: conditions.lastReadyPodStays(entry, next.name, starting.name) };
  // A large workload's status lags behind its pods, and a StatefulSet replaces a pod only once it has gone.
  if ((isLast || !view.complete) && pods.some(({ deletionAt }) => deletionAt !== undefined))
    return { kind: "wait", condition: conditions.evictingOneByOne(entry) };
  return evictInTurn(context, workload);
}

/**
 * How many pods must be Ready before the last one is evicted. The node's baseline leaves out two kinds that still count
 * here: a recently unstable pod that a drain of this rollout took, and one that a failed upgrade never brought back.
 */
async function countBeforeLast(context: NodeContext, { expectation, view, next }: Workload): Promise<number> {
  const { reader, node, task, active, clusterRollout, now } = context;
  const { entry } = expectation;
  const wanted = Math.min(entry.desired, 2);
  const own = Math.min(entry.ready + (entry.troubled ?? 0), wanted);
  if (own === wanted) return own;

  const { health, skippedNodes = [] } = clusterRollout;
  const nodes = await reader.read({ kind: "nodes", which: "all" });
  const others = nodes.filter(({ name }) => name !== node.name && !skippedNodes.includes(name));
  const workload = workloadName(entry);
  const unrestored = others.flatMap((other) => findUnverifiedBaseline(other, task.hash, now) ?? []);
  if (unrestored.some((baseline) => (findEntry(baseline, workload)?.ready ?? 0) >= wanted)) return wanted;

  const marks = others.flatMap((other) => baselineMarkOf(other) ?? []);
  const finished = marks.filter(({ at }) => health && at >= health.since);
  const inProgress = active.flatMap((other) => (other.node !== node.name && other.run.baseline) || []);
  const takenElsewhere = [...finished, ...inProgress].some((baseline) => {
    const isNew = (pod: PodView): boolean => wasCreatedSince(pod, baseline.at);
    // If the last Ready pod is itself the replacement, the workload has lost nothing.
    return findEntry(baseline, workload)?.troubled && !isNew(next) && view.pods.some(isNew);
  });
  return takenElsewhere ? wanted : own;
}

function isStarting(pod: PodView, now: number): boolean {
  const healthy = pod.restartedAt === undefined && !isFailing(pod) && !isUnschedulable(pod);
  return (
    isLive(pod) && !pod.ready && healthy && now - (pod.startedAt ?? pod.scheduledAt ?? pod.createdAt) < STARTING_MS
  );
}

/**
 * The workload's last Ready pod has nowhere to go. Another node in progress may bring capacity back, so it finishes
 * first. If that node is waiting for capacity too, one of the two goes back to Pending.
 */
function deferToOtherNodes({ active, node }: NodeContext, shortfall: Shortfall): Choice | undefined {
  const others = active.filter((other) => other.node !== node.name);
  const first = others.find(
    ({ node: name, run }) =>
      Object.values(run.workloadWaits ?? {}).some(({ paused }) => paused) && (run.step !== "drain" || name < node.name),
  );
  const condition = first && conditions.otherNodeFinishesFirst(node.name, shortfall.entry, first.node);
  if (condition) return { kind: "backToPending", condition };
  return others.length > 0 ? { kind: "recover", shortfall, paused: true } : undefined;
}

/** Nodes that drain together decide on the same reads. If they have all the Ready pods, the first by name evicts. */
function evictInTurn({ active, node }: NodeContext, { expectation, view, next }: Workload): Choice {
  const draining = new Set([node.name, ...active.flatMap((other) => (other.run.step === "drain" ? other.node : []))]);
  const hosts = view.pods.filter(isServing).map((pod) => pod.node);
  const mayEvict =
    !view.complete || hosts.some((name) => !draining.has(name)) || hosts.every((name) => name >= node.name);
  return mayEvict
    ? { kind: "evict", pod: next }
    : { kind: "wait", condition: conditions.otherNodeEvictsFirst(expectation.entry) };
}
