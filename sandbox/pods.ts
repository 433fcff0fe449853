import type { Action, Outcome } from "../shared/model/actions.ts";
import { hasFinished } from "../shared/model/workload.ts";
import { MINUTE, SECOND } from "../shared/time/clock.ts";
import { webhookRefusal } from "./admission.ts";
import { budgetRefusal } from "./budgets.ts";
import { endPod } from "./job-pods.ts";
import { DONE, isJobPod, isSchedulable, type Node, type Pod, refused, STALE } from "./objects.ts";
import type { PodFault } from "./setup.ts";
import { replace } from "./workloads.ts";
import type { World } from "./world.ts";

// The scheduler and the kubelet, for the users' own pods.

function fits(pod: Pod, node: Node | undefined): node is Node {
  if (!isSchedulable(node)) return false;
  const { pinned, onePerNode, pods = [] } = pod.workload ?? {};
  if (pinned && pod.node !== "" && node.name !== pod.node) return false;
  return !onePerNode || !pods.some((other) => other.bound && other.node === node.name && !other.gone);
}

/** Round robin over the nodes. The pod's former node is chosen only if no other fits. */
function nextNode(world: World, pod: Pod): string | undefined {
  // One more than there are nodes, for the step at which the iterator ends.
  for (let step = 0; step <= world.nodes.size; step++) {
    world.placement ??= world.nodes.values();
    const node = world.placement.next().value;
    if (node === undefined) world.placement = undefined;
    if (fits(pod, node) && node.name !== pod.node) return node.name;
  }
  return fits(pod, world.nodes.get(pod.node)) ? pod.node : undefined;
}

export function schedule(world: World, pod: Pod): void {
  let node: string | undefined;
  world.when(
    () => {
      node = pod.gone ? undefined : nextNode(world, pod);
      return pod.gone === true || node !== undefined;
    },
    () => node !== undefined && bind(world, pod, node),
  );
}

export function bind(world: World, pod: Pod, node: string): void {
  world.pods.remove(pod);
  pod.node = node;
  pod.bound = true;
  pod.scheduledAt = world.timestamp();
  world.pods.add(pod);
  const deleted = (): boolean => pod.deletionAt !== undefined;
  const kubeletRuns = (): boolean => world.kubeletRuns(node);
  const start = (): void => {
    pod.phase = "Running";
    pod.startedAt = world.timestamp();
    applyFaults(world, [pod]);
    world.recheck();
  };
  const startMs = pod.workload?.startMs ?? world.timings.podStartMs;
  world.timeline.after(startMs, () => world.whenUnless(deleted, kubeletRuns, start));
}

function hits(world: World, { workload, node, onVersion, onlyNew }: PodFault, pod: Pod): boolean {
  return (
    (workload === undefined || workload === (pod.workload?.name ?? pod.name)) &&
    (node === undefined || node === pod.node) &&
    (onVersion === undefined || onVersion === world.nodes.get(pod.node)?.version) &&
    !(onlyNew && pod.startedAt === undefined)
  );
}

/** Call this when the faults, or a node's version, have changed. */
export function applyFaults(world: World, pods: readonly Pod[]): void {
  for (const pod of pods) {
    if (pod.run || pod.phase !== "Running") continue;
    const crashing = world.podFaults.find((fault) => hits(world, fault, pod));
    if (crashing === pod.crashing) continue;
    pod.crashing = crashing;
    pod.restartedAt = world.timestamp();
  }
}

const DEFAULT_GRACE_SECONDS = 30;
const EXIT_AFTER_SIGTERM = 143;
/** About how long the pod garbage collector waits before it believes that a node is gone. */
const ORPHAN_MS = MINUTE;

export function removePod(world: World, action: Extract<Action, { kind: "removePod" }>): Outcome {
  const pod = world.pods.get(action);
  if (pod === undefined || pod.uid !== action.uid) return STALE;
  const about = { node: pod.node, namespace: pod.namespace, pod: pod.name };
  const refusal = action.evict
    ? (webhookRefusal(world, "pods/eviction", pod.namespace) ?? budgetRefusal(world, pod))
    : undefined;
  if (refusal) {
    world.record({ type: "evictionRefused", ...about });
    return refused(refusal);
  }
  world.record({ type: action.evict ? "eviction" : "podDeleted", ...about });
  const { gracePeriodSeconds = -1 } = action;
  deletePod(world, pod, gracePeriodSeconds < 0 ? DEFAULT_GRACE_SECONDS : gracePeriodSeconds);
  return DONE;
}

export function deletePod(world: World, pod: Pod, graceSeconds = DEFAULT_GRACE_SECONDS): void {
  // No kubelet has to confirm the end of these.
  const atOnce = graceSeconds === 0 || hasFinished(pod) || !pod.bound;
  if (pod.deletionAt === undefined) {
    terminate(world, pod, world.timestamp() + (atOnce ? 0 : graceSeconds * SECOND), atOnce);
  } else if (atOnce && !pod.stuck) {
    finishDeletion(world, pod);
  }
}

export function terminate(world: World, pod: Pod, deletionAt: number, atOnce: boolean): void {
  pod.deletionAt = deletionAt;
  replace(world, pod, "terminating");
  const finish = (): void =>
    world.when(
      () => pod.gone === true || (!pod.stuck && (atOnce || world.kubeletRuns(pod.node))),
      () => finishDeletion(world, pod),
    );
  if (atOnce) finish();
  else world.timeline.after(world.timings.podStopMs, finish);
  world.recheck();
}

function finishDeletion(world: World, pod: Pod): void {
  if (pod.gone) return;
  pod.gone = true;
  world.pods.remove(pod);
  if (isJobPod(pod)) {
    endPod(world, pod, EXIT_AFTER_SIGTERM);
    world.changed();
  } else {
    replace(world, pod, "gone");
    world.recheck();
  }
}

export function collectOrphans(world: World, node: string): void {
  const orphans = world.pods.on(node).filter((pod) => pod.bound);
  if (orphans.length === 0) return;
  world.timeline.after(ORPHAN_MS, () => {
    if (!world.nodes.has(node)) for (const pod of orphans) deletePod(world, pod, 0);
  });
}
