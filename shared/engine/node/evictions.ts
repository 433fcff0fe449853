import type { Action } from "../../model/actions.ts";
import type { PodView, WorkloadView } from "../../model/observations.ts";
import type { ActiveTask } from "../../model/records/node-task.ts";
import { isServing, podsByWorkload, workloadName } from "../../model/workload.ts";
import { excerpt } from "../../text/wording.ts";
import { MINUTE, SECOND } from "../../time/clock.ts";
import { extendBaseline } from "../health/baseline.ts";
import {
  type Expectation,
  expectationsOf,
  type Shortfall,
  shortfallOf,
  staysAbsent,
  waitsAfter,
} from "../health/shortfall.ts";
import { drainSettingsOf, movesByRestart } from "../health/singletons.ts";
import { isFailing, isLive, isNodeBound, isUnschedulable, readWorkloads } from "../health/workloads.ts";
import { type HealthSettings, healthOf } from "../strategy.ts";
import { doing, giveBack, type NodeContext, type StepResult, withRun, withWarning } from "./step-result.ts";
import { waitForWorkloads } from "./workloads.ts";

// Which of a draining node's pods may go now. Each workload gives up one Ready pod at a time.

/** A pod that fleetroll did not displace counts as on its way for this long, and after that as broken before. */
const STARTING_MS = MINUTE;

export interface Evictions {
  task: ActiveTask;
  evict: PodView[];
  restarts: Action[];
  /** Why the others stay for now, or why the drain ends here. */
  instead?: StepResult;
}

/** A workload with Ready pods left on the node. */
interface Remaining {
  expectation: Expectation;
  view: WorkloadView;
  next: PodView;
  /** One of its pods on this node is terminating. */
  leaving: boolean;
  shortfall?: Shortfall;
}

type Decision =
  | { kind: "evict"; pod: PodView }
  | { kind: "restart"; action: Action }
  | { kind: "short"; shortfall: Shortfall; paused?: boolean }
  | { kind: "wait" | "giveBack"; message: string };

function isStarting(pod: PodView, now: number): boolean {
  const untroubled = pod.restartedAt === undefined && !isFailing(pod) && !isUnschedulable(pod);
  return (
    isLive(pod) && !pod.ready && untroubled && now - (pod.startedAt ?? pod.scheduledAt ?? pod.createdAt) < STARTING_MS
  );
}

/** A pod that was in trouble lately is not counted on, but the last Ready one waits to see its successor start. */
function beforeEvicting(expectation: Expectation, view: WorkloadView): Expectation {
  const { entry } = expectation;
  const ready = Math.min(entry.ready + (entry.troubled ?? 0), entry.desired, 2);
  return view.ready <= 1 && ready > entry.ready ? { ...expectation, entry: { ...entry, ready } } : expectation;
}

/** Nodes that drain side by side decide on the same view, so of those that hold all its Ready pods only one may evict. */
function hasTurn({ work, node }: NodeContext, { pods, complete }: WorkloadView): boolean {
  const draining = new Set([
    node.name,
    ...work.active.flatMap((other) => (other.run.step === "drain" ? other.node : [])),
  ]);
  const holders = pods.filter(isServing).map((pod) => pod.node);
  return !complete || holders.some((name) => !draining.has(name)) || holders.every((name) => name >= node.name);
}

/** Nothing, where the pod is to be evicted after all. */
function byRestart({ task, work }: NodeContext, { expectation, view, next }: Remaining): Decision | undefined {
  const { owner, pods } = view;
  const movable = movesByRestart(work.upgrade.resource.spec, next, view) && !task.run.restartRefused;
  if (!movable || typeof owner !== "object") return undefined;
  const { namespace, name } = expectation.entry;
  if (owner.restartedBy !== task.run.id) {
    return {
      kind: "restart",
      action: { kind: "restartDeployment", namespace, name, uid: owner.uid, run: task.run.id },
    };
  }
  if (pods.some(isUnschedulable)) return undefined;
  const pod = pods.find((each) => isLive(each) && each.uid !== next.uid);
  const facts = { ready: 0, pod, unschedulable: false, absent: false, maybeScaledDown: false };
  return { kind: "short", shortfall: { ...expectation, ...facts, oldPodStays: true } };
}

/**
 * The workload's last Ready pod has nowhere to go. Another node in progress may bring room back, so that one finishes
 * first. If it is waiting for room itself, one of the two has to give way.
 */
function whileOthersAreOut({ work, node }: NodeContext, shortfall: Shortfall): Decision | undefined {
  const others = work.active.filter((other) => other.node !== node.name);
  const goesFirst = others.find(
    ({ node: name, run }) =>
      Object.values(run.workloadWaits ?? {}).some(({ paused }) => paused) && (run.step !== "drain" || name < node.name),
  );
  if (goesFirst) {
    const message = `Node ${node.name} has the last Ready pod of ${workloadName(shortfall.entry)}, so node ${goesFirst.node} finishes first.`;
    return { kind: "giveBack", message };
  }
  return others.length > 0 ? { kind: "short", shortfall, paused: true } : undefined;
}

function evictInTurn(turn: NodeContext, { expectation, view, next }: Remaining): Decision {
  if (hasTurn(turn, view)) return { kind: "evict", pod: next };
  return { kind: "wait", message: `Another node moves its pod of ${workloadName(expectation.entry)} first.` };
}

function decide(turn: NodeContext, settings: HealthSettings, remaining: Remaining): Decision {
  const { task, now } = turn;
  const { expectation, view, next, leaving, shortfall } = remaining;
  const name = workloadName(expectation.entry);
  const restart = byRestart(turn, remaining);
  if (restart) return restart;

  const last = view.ready <= 1;
  if (shortfall) {
    const cannotMove = shortfall.unschedulable || staysAbsent(settings, task.run.workloadWaits ?? {}, shortfall, now);
    if (!cannotMove) return { kind: "short", shortfall };
    return (last ? whileOthersAreOut(turn, shortfall) : undefined) ?? evictInTurn(turn, remaining);
  }
  const starting = last ? view.pods.find((pod) => isStarting(pod, now)) : undefined;
  if (starting) {
    const message = `Pod ${next.name} is the last Ready one of ${name}, and stays until ${starting.name} has started.`;
    return { kind: "wait", message };
  }
  // A large workload's status follows its pods with a delay, and a StatefulSet makes no successor yet.
  if (leaving && (last || !view.complete)) return { kind: "wait", message: `The pods of ${name} leave one at a time.` };
  return evictInTurn(turn, remaining);
}

/** A restart that is refused is no obstacle: the pod is evicted, as it would be without the setting. */
function heedingRefusedRestart(task: ActiveTask): ActiveTask {
  const { refusal } = task.run;
  if (refusal?.action !== "restartDeployment") return task;
  const warning = `Cannot ${refusal.subject}: ${excerpt(refusal.message)}. Its pod is evicted instead. For strategy.restartSingletons, grant the permission to patch deployments.apps.`;
  return withWarning(withRun(task, { restartRefused: true, refusal: undefined }), warning);
}

/** `left` are the pods that the drain has yet to see gone. */
export async function chooseEvictions(start: NodeContext, left: PodView[]): Promise<Evictions> {
  const { node, work, now } = start;
  const staying = left.filter(({ deletionAt }) => deletionAt === undefined);
  const settings = drainSettingsOf(work.upgrade.resource.spec);
  if (!settings || staying.length === 0) return { task: start.task, evict: staying, restarts: [] };

  // Pods may have come between the node's start and its cordon.
  const baseline = await extendBaseline(
    start.reader,
    { settings, node, now },
    start.task.run.baseline ?? { at: now, workloads: [] },
  );
  const turn = { ...start, task: withRun(heedingRefusedRestart(start.task), { baseline }) };
  const byWorkload = podsByWorkload(left);
  const podsOf = ({ entry }: Expectation): PodView[] => byWorkload.get(workloadName(entry)) ?? [];
  const paced = expectationsOf(baseline, node.name).filter(
    (each) => !isNodeBound(each.entry) && podsOf(each).some(isServing),
  );
  const views = await readWorkloads(
    start.reader,
    paced.map(({ entry }) => entry),
  );
  const decisions = paced.flatMap((expectation): Decision[] => {
    const [view, next] = [views.get(workloadName(expectation.entry)), podsOf(expectation).find(isServing)];
    if (!view || !next) return [];
    if (!healthOf(work.upgrade.resource.spec)) {
      const restart = byRestart(turn, { expectation, view, next, leaving: false });
      return restart
        ? [restart]
        : podsOf(expectation)
            .filter(isServing)
            .map((pod) => ({ kind: "evict", pod }));
    }
    const leaving = podsOf(expectation).some(({ deletionAt }) => deletionAt !== undefined);
    const shortfall = shortfallOf(settings, now, beforeEvicting(expectation, view), view);
    return [decide(turn, settings, { expectation, view, next, leaving, shortfall })];
  });

  const shortfalls = decisions.flatMap((each) => (each.kind === "short" ? each.shortfall : []));
  const workloadWaits = waitsAfter(turn.task.run.workloadWaits, shortfalls, now, (shortfall) =>
    decisions.some((each) => each.kind === "short" && each.shortfall === shortfall && each.paused),
  );
  const task = withRun({ ...turn.task, logs: shortfalls.length > 0 ? turn.task.logs : undefined }, { workloadWaits });
  const held = new Set(paced.flatMap(podsOf).filter(isServing));
  const evict = [
    ...staying.filter((pod) => !held.has(pod)),
    ...decisions.flatMap((each) => (each.kind === "evict" ? each.pod : [])),
  ];
  const restarts = decisions.flatMap((each) => (each.kind === "restart" ? each.action : []));
  const messagesOf = (kind: "wait" | "giveBack"): string[] =>
    decisions.flatMap((each) => (each.kind === kind ? each.message : []));
  const [[conflict], [pause]] = [messagesOf("giveBack"), messagesOf("wait")];
  const instead = conflict
    ? giveBack(task, { reason: "Queued", message: conflict }, now)
    : ((await waitForWorkloads(start.reader, { ...turn, task }, settings, shortfalls, "Draining")) ??
      (pause ? doing(task, { reason: "Draining", message: pause }, { requeueAt: now + SECOND }) : undefined));
  return { task, evict, restarts, instead };
}
