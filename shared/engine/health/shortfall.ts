import type { PodView, WorkloadView } from "../../model/observations.ts";
import type { Baseline, BaselineEntry, WorkloadWaits } from "../../model/records/baseline.ts";
import { hasFinished, isNodeBound, isServing, workloadName, workloadOf } from "../../model/workload.ts";
import { SECOND } from "../../time/clock.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import type { ShortWorkload } from "../conditions/health.ts";
import type { HealthSettings } from "../strategy.ts";
import {
  isFailing,
  isIgnored,
  isLive,
  isUnschedulable,
  listRevisions,
  readWorkloads,
  wasCreatedSince,
} from "./workloads.ts";

// Compares workloads with their baselines. A workload with fewer Ready pods than before has a shortfall.

/** A crash-looping pod is Ready between its crashes, so one that has crashed must stay up for this long. */
const AFTER_CRASH_MS = 30 * SECOND;
/** How long a controller gets to create a missing pod, before fleetroll assumes that it wants none. */
const ABSENT_MS = 30 * SECOND;

export interface Expectation {
  entry: BaselineEntry;
  node: string;
  baselineAt: number;
  /** The Node has been deleted. Its pods show Ready until they are garbage-collected. */
  nodeGone?: boolean;
  /** A Ready Node has registered under the same name since, so its kubelet reports those pods again. */
  nodeReplaced?: boolean;
}

export interface Shortfall extends Expectation, ShortWorkload {
  /** All its missing pods are ones for which the scheduler finds no node. */
  unschedulable: boolean;
  /** It has no pod on its way, and no replica count that says it should. An operator may be waiting for the uncordon. */
  absent: boolean;
  /** A pod has been created for it since the node started. */
  replaced?: boolean;
}

export function toExpectations({ at, workloads }: Baseline, node: string): Expectation[] {
  return workloads.map((entry) => ({ entry, node, baselineAt: at }));
}

export function mayNeedUncordon({ unschedulable, absent }: Shortfall): boolean {
  return unschedulable || absent;
}

/** One for each workload that is short, the node-bound ones first. */
export async function findShortfalls(
  reader: ClusterReader,
  settings: HealthSettings,
  now: number,
  all: Expectation[],
): Promise<Shortfall[]> {
  const counted = all.filter(({ entry }) => entry.ready > 0);
  const nodeBound = counted.filter(({ entry, nodeGone }) => isNodeBound(entry) && !nodeGone);
  const replicated = counted.filter(({ entry }) => !isNodeBound(entry));
  const refs = replicated.map(({ entry }) => entry);
  const [onNodes, byName] = await Promise.all([
    Promise.all(nodeBound.map((each) => readNodeBound(reader, each))),
    readWorkloads(reader, refs),
  ]);
  const found = [...nodeBound, ...replicated].flatMap((each, index) => {
    const view = onNodes[index] ?? byName.get(workloadName(each.entry));
    return (view && compareWithBaseline(settings, now, each, view)) ?? [];
  });
  return [...new Map(found.map((each) => [waitKey(each), each])).values()];
}

/** A node-bound workload, as its pods on that node show it. A DaemonSet itself is read only when its pod is missing. */
async function readNodeBound(reader: ClusterReader, { entry, node }: Expectation): Promise<WorkloadView> {
  const name = workloadName(entry);
  const pods = (await reader.read({ kind: "pods", node })).filter((pod) => workloadName(workloadOf(pod)) === name);
  const counts = { ready: pods.filter(isServing).length, existing: pods.filter((pod) => !hasFinished(pod)).length };
  const view: WorkloadView = { owner: { uid: "" }, pods, complete: true, ...counts };
  if (entry.static || pods.some(isLive)) return view;
  // Nothing brings back a pod that has no controller.
  if (entry.kind === "Pod") return { ...view, owner: "deleted" };
  return { ...view, owner: (await readWorkloads(reader, [entry])).get(name)?.owner ?? "unreadable" };
}

export function compareWithBaseline(
  settings: HealthSettings,
  now: number,
  expectation: Expectation,
  view: WorkloadView,
): Shortfall | undefined {
  const { entry, node, baselineAt, nodeGone, nodeReplaced } = expectation;
  const { owner, pods } = view;
  const finished = entry.mayFinish && pods.some(({ phase }) => phase === "Succeeded");
  const ignored = [{ namespace: entry.namespace }, ...pods].some((each) => isIgnored(settings, each));
  if (owner === "deleted" || finished || ignored || wasRedeployed(entry, view)) return undefined;

  const crashedLately = ({ crashedRunAt = 0, readySince = 0, startedAt = 0 }: PodView): boolean =>
    crashedRunAt >= baselineAt - SECOND &&
    now - Math.max(readySince, startedAt) < Math.min(AFTER_CRASH_MS, settings.stableForMs, settings.timeoutMs / 2);
  const isDoubtful = (pod: PodView): boolean =>
    crashedLately(pod) || (nodeGone === true && !nodeReplaced && pod.node === node);
  const ready = view.ready - pods.filter((pod) => isServing(pod) && isDoubtful(pod)).length;
  const desired = owner === "unreadable" ? undefined : owner.desired;
  const expected = entry.ready - Math.max(0, entry.desired - (desired ?? entry.desired));
  if (ready >= expected) return undefined;

  const unready = pods.filter((pod) => isLive(pod) && (!pod.ready || isDoubtful(pod)));
  const newlyUnschedulable = unready.filter(isUnschedulable).length - (entry.unscheduled ?? 0);
  const brokenBefore = entry.desired - entry.ready - (entry.unscheduled ?? 0);
  const onlyUncreatedPods = ready + entry.desired - view.existing >= expected;
  const isNew = (pod: PodView): boolean => wasCreatedSince(pod, baselineAt);
  const relevance = (pod: PodView): number => Number(isNew(pod)) * 2 + Number(isFailing(pod));
  return {
    ...expectation,
    ready,
    pod: unready.toSorted((a, b) => relevance(b) - relevance(a))[0],
    unschedulable: newlyUnschedulable > 0 && unready.filter((pod) => !isUnschedulable(pod)).length <= brokenBefore,
    absent: onlyUncreatedPods && desired === undefined && !isNodeBound(entry),
    maybeScaledDown: onlyUncreatedPods && !ownerWantsPods(entry, view),
    replaced: unready.some(isNew) || pods.some(({ createdAt }) => createdAt > baselineAt),
  };
}

function wasRedeployed({ kind, namespace, revisions }: BaselineEntry, view: WorkloadView): boolean {
  // The upgrade itself redeploys the CNI, DNS and kube-proxy in kube-system, so there a redeployment is no excuse.
  if (namespace === "kube-system" && (kind === "Deployment" || kind === "DaemonSet")) return false;
  const current = listRevisions(kind === "DaemonSet" ? { ...view, owner: "unreadable" } : view);
  return revisions !== undefined && current?.some((revision) => !revisions.includes(revision)) === true;
}

/** Whether the owner's own state shows that it still wants its pods. */
function ownerWantsPods({ kind, mayFinish }: BaselineEntry, { owner }: WorkloadView): boolean {
  if (typeof owner !== "object") return false;
  if (kind === "DaemonSet") return Boolean(owner.uncreated);
  return kind === "Pod" || owner.desired !== undefined || (owner.revision !== undefined && !mayFinish);
}

// How long each workload has been short

export function waitKey({ entry, node }: Expectation): string {
  return isNodeBound(entry) ? `${workloadName(entry)} on ${node}` : workloadName(entry);
}

/** Starts a wait for each new shortfall, and drops the waits of workloads that have recovered. */
export function updateWaits(
  waits: WorkloadWaits | undefined,
  shortfalls: Shortfall[],
  now: number,
  isPaused: (shortfall: Shortfall) => boolean = () => false,
): WorkloadWaits {
  return Object.fromEntries(
    shortfalls.map((shortfall) => {
      const { since = now, absentSince = now, paused: wasPaused, replaced } = waits?.[waitKey(shortfall)] ?? {};
      const paused = isPaused(shortfall) || undefined;
      const wait = {
        since: wasPaused && !paused ? now : since,
        absentSince: shortfall.absent || shortfall.maybeScaledDown ? absentSince : undefined,
        unschedulable: shortfall.unschedulable || undefined,
        replaced: replaced || shortfall.replaced || undefined,
        paused,
      };
      return [waitKey(shortfall), wait];
    }),
  );
}

/** Its controller has had enough time to create the missing pods. */
export function staysAbsent(
  settings: HealthSettings,
  waits: WorkloadWaits,
  shortfall: Shortfall,
  now: number,
): boolean {
  return now - (waits[waitKey(shortfall)]?.absentSince ?? now) >= Math.min(ABSENT_MS, settings.timeoutMs / 2);
}

/**
 * An operator has kept its other pods, but has not replaced those that a drain evicted. It is more likely down than
 * scaled down by exactly those, and each further drain would cost it another pod.
 */
export function lacksEvictedPods(waits: WorkloadWaits, shortfall: Shortfall): boolean {
  const { entry, ready, nodeGone } = shortfall;
  const ofOperator = entry.apiVersion !== "apps/v1" && entry.apiVersion !== "v1";
  return ofOperator && ready > 0 && !entry.mayFinish && !nodeGone && !waits[waitKey(shortfall)]?.replaced;
}

/** The shortfall that times out first. */
export function findLongestWait(
  waits: WorkloadWaits,
  shortfalls: Shortfall[],
): (Shortfall & { since: number; paused?: boolean }) | undefined {
  const dated = shortfalls.flatMap((each) => {
    const wait = waits[waitKey(each)];
    return wait ? { ...each, since: wait.since, paused: wait.paused } : [];
  });
  return dated.toSorted((a, b) => Number(a.paused ?? false) - Number(b.paused ?? false) || a.since - b.since)[0];
}
