import type { PodView, WorkloadView } from "../../model/observations.ts";
import type { Baseline, BaselineEntry, WorkloadWaits } from "../../model/records/baseline.ts";
import { hasFinished, isServing, workloadName, workloadOf } from "../../model/workload.ts";
import { SECOND } from "../../time/clock.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import type { HealthSettings } from "../strategy.ts";
import { isFailing, isIgnored, isLive, isNodeBound, isUnschedulable, readWorkloads, revisionsIn } from "./workloads.ts";

// Compares workloads with their baselines.

/** A crash-looping pod is Ready between its crashes, so one that has crashed must stay up for this long. */
const AFTER_CRASH_MS = 30 * SECOND;
/** How long a controller gets to make a missing pod, before it is taken to want none. */
const ABSENT_MS = 30 * SECOND;

/** A baseline's entry, with the node that it was noted for. */
export interface Expectation {
  entry: BaselineEntry;
  node: string;
  notedAt: number;
  /** The node has left the cluster. Its pods show Ready until they are collected. */
  nodeGone?: boolean;
}

export interface Shortfall extends Expectation {
  ready: number;
  /** The pod that best shows why. */
  pod?: PodView;
  /** All that it lacks are pods for which the scheduler finds no node. */
  unschedulable: boolean;
  /** It has no pod on its way, and no replica count to say that it should. An operator may be waiting for the uncordon. */
  absent: boolean;
  /** The missing pods may have been scaled down: its owner does not tell. */
  maybeScaledDown: boolean;
  /** A pod has been made for it since the node started. */
  replaced?: boolean;
  /** It is being moved by a rolling restart, so it still has its old pod. */
  oldPodStays?: boolean;
}

export function expectationsOf({ at, workloads }: Baseline, node: string): Expectation[] {
  return workloads.map((entry) => ({ entry, node, notedAt: at }));
}

export function keyOf({ entry, node }: Expectation): string {
  return isNodeBound(entry) ? `${workloadName(entry)} on ${node}` : workloadName(entry);
}

function wasRedeployed({ kind, namespace, revisions }: BaselineEntry, view: WorkloadView): boolean {
  // A release of k3s, RKE2 or kubeadm redeploys the CNI, DNS and kube-proxy there, which is what has to be watched.
  if (namespace === "kube-system" && (kind === "Deployment" || kind === "DaemonSet")) return false;
  const current = revisionsIn(kind === "DaemonSet" ? { ...view, owner: "unreadable" } : view);
  return revisions !== undefined && current?.some((revision) => !revisions.includes(revision)) === true;
}

/** Whether the owner's own state shows that it still wants its pods. */
function ownerTells({ kind, mayFinish }: BaselineEntry, { owner }: WorkloadView): boolean {
  if (typeof owner !== "object") return false;
  if (kind === "DaemonSet") return Boolean(owner.uncreated);
  return kind === "Pod" || owner.desired !== undefined || (owner.revision !== undefined && !mayFinish);
}

export function shortfallOf(
  settings: HealthSettings,
  now: number,
  expectation: Expectation,
  view: WorkloadView,
): Shortfall | undefined {
  const { entry, node, notedAt, nodeGone } = expectation;
  const { owner, pods } = view;
  const finished = entry.mayFinish && pods.some(({ phase }) => phase === "Succeeded");
  const ignored = [{ namespace: entry.namespace }, ...pods].some((each) => isIgnored(settings, each));
  if (owner === "deleted" || finished || ignored || wasRedeployed(entry, view)) return undefined;

  const crashedLately = ({ crashedRunAt = 0, readySince = 0, startedAt = 0 }: PodView): boolean =>
    crashedRunAt >= notedAt - SECOND &&
    now - Math.max(readySince, startedAt) < Math.min(AFTER_CRASH_MS, settings.stableForMs, settings.timeoutMs / 2);
  const doubtful = (pod: PodView): boolean => crashedLately(pod) || (nodeGone === true && pod.node === node);
  const ready = view.ready - pods.filter((pod) => isServing(pod) && doubtful(pod)).length;
  const desired = owner === "unreadable" ? undefined : owner.desired;
  const expected = entry.ready - Math.max(0, entry.desired - (desired ?? entry.desired));
  if (ready >= expected) return undefined;

  const lagging = pods.filter((pod) => isLive(pod) && (!pod.ready || doubtful(pod)));
  const noRoom = lagging.filter(isUnschedulable).length - (entry.unscheduled ?? 0);
  const brokenBefore = entry.desired - entry.ready - (entry.unscheduled ?? 0);
  const isNew = (pod: PodView): boolean => pod.createdAt >= notedAt - SECOND;
  const telling = (pod: PodView): number => Number(isNew(pod)) * 2 + Number(isFailing(pod));
  return {
    ...expectation,
    ready,
    pod: lagging.toSorted((a, b) => telling(b) - telling(a))[0],
    unschedulable: noRoom > 0 && lagging.filter((pod) => !isUnschedulable(pod)).length <= brokenBefore,
    absent: desired === undefined && !isNodeBound(entry) && ready + entry.desired - view.existing >= expected,
    maybeScaledDown: !ownerTells(entry, view) && ready + entry.desired - view.existing >= expected,
    replaced: lagging.some(isNew) || pods.some(({ createdAt }) => createdAt > notedAt),
  };
}

/** A node-bound workload, as its pods on that node show it. A DaemonSet itself is read only when its pod is missing. */
async function viewOnNode(reader: ClusterReader, { entry, node }: Expectation): Promise<WorkloadView> {
  const name = workloadName(entry);
  const pods = (await reader.read({ kind: "pods", node })).filter((pod) => workloadName(workloadOf(pod)) === name);
  const counts = { ready: pods.filter(isServing).length, existing: pods.filter((pod) => !hasFinished(pod)).length };
  const view: WorkloadView = { owner: { uid: "" }, pods, complete: true, ...counts };
  if (entry.static || pods.some(isLive)) return view;
  // Nothing brings a pod with no controller back.
  if (entry.kind === "Pod") return { ...view, owner: "deleted" };
  return { ...view, owner: (await readWorkloads(reader, [entry])).get(name)?.owner ?? "unreadable" };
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
  async function ofReplicated(): Promise<(Shortfall | undefined)[]> {
    const views = await readWorkloads(
      reader,
      replicated.map(({ entry }) => entry),
    );
    return replicated.map((each) => {
      const view = views.get(workloadName(each.entry));
      return view && shortfallOf(settings, now, each, view);
    });
  }
  async function ofNodeBound(each: Expectation): Promise<(Shortfall | undefined)[]> {
    return [shortfallOf(settings, now, each, await viewOnNode(reader, each))];
  }
  const found = (await Promise.all([...nodeBound.map(ofNodeBound), ofReplicated()])).flat();
  return [...new Map(found.flatMap((each) => (each ? [[keyOf(each), each] as const] : []))).values()];
}

/** The waits after a look that found these shortfalls. One that is no longer short is forgotten. */
export function waitsAfter(
  waits: WorkloadWaits | undefined,
  shortfalls: Shortfall[],
  now: number,
  isPaused: (shortfall: Shortfall) => boolean = () => false,
): WorkloadWaits {
  return Object.fromEntries(
    shortfalls.map((shortfall) => {
      const { since = now, absentSince = now, paused: wasPaused, replaced } = waits?.[keyOf(shortfall)] ?? {};
      const absent = shortfall.absent || shortfall.maybeScaledDown;
      const paused = isPaused(shortfall) || undefined;
      const wait = {
        since: wasPaused && !paused ? now : since,
        absentSince: absent ? absentSince : undefined,
        unschedulable: shortfall.unschedulable || undefined,
        replaced: replaced || shortfall.replaced || undefined,
        paused,
      };
      return [keyOf(shortfall), wait];
    }),
  );
}

/** Its controller has had time enough to make the pods that it lacks. */
export function staysAbsent(
  { timeoutMs }: HealthSettings,
  waits: WorkloadWaits,
  shortfall: Shortfall,
  now: number,
): boolean {
  return now - (waits[keyOf(shortfall)]?.absentSince ?? now) >= Math.min(ABSENT_MS, timeoutMs / 2);
}

/**
 * An operator has kept its other pods, and has made none for those that a drain took. It is more likely down than
 * scaled down by just those, and each further drain would take another.
 */
export function lacksEvictedPods(waits: WorkloadWaits, shortfall: Shortfall): boolean {
  const { entry, ready, nodeGone } = shortfall;
  const ofOperator = entry.apiVersion !== "apps/v1" && entry.apiVersion !== "v1";
  return ofOperator && ready > 0 && !entry.mayFinish && !nodeGone && !waits[keyOf(shortfall)]?.replaced;
}

/** The one whose time runs out first. */
export function longestWait(
  waits: WorkloadWaits,
  shortfalls: Shortfall[],
): (Shortfall & { since: number; paused?: boolean }) | undefined {
  const dated = shortfalls.flatMap((each) => {
    const wait = waits[keyOf(each)];
    return wait ? { ...each, since: wait.since, paused: wait.paused } : [];
  });
  return dated.toSorted((a, b) => Number(a.paused ?? false) - Number(b.paused ?? false) || a.since - b.since)[0];
}
