import { type Node, type Pod, wholeSeconds } from "./objects.ts";
import type { PodFault } from "./setup.ts";
import type { World } from "./world.ts";

// The scheduler and the kubelet, for the users' own pods.

function fits(pod: Pod, node: Node | undefined): node is Node {
  if (node?.ready !== true || node.cordonedBy !== undefined) return false;
  const { pinned, onePerNode, pods = [] } = pod.workload ?? {};
  if (pinned && pod.node !== "" && node.name !== pod.node) return false;
  return !onePerNode || !pods.some((other) => other.bound && other.node === node.name && !other.gone);
}

/** Takes the nodes in turn, and the pod's former node only if no other will do. */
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
  pod.scheduledAt = wholeSeconds(world.timeline.now());
  world.pods.add(pod);
  world.timeline.after(pod.workload?.startMs ?? world.timings.podStartMs, () =>
    world.when(
      () => pod.deletionAt !== undefined || world.kubeletRuns(node),
      () => {
        if (pod.deletionAt !== undefined) return;
        pod.phase = "Running";
        pod.startedAt = wholeSeconds(world.timeline.now());
        applyFaults(world, [pod]);
        world.recheck();
      },
    ),
  );
}

function hits(world: World, { workload, node, onVersion, onlyNew }: PodFault, pod: Pod): boolean {
  return (
    (workload === undefined || workload === (pod.workload?.name ?? pod.name)) &&
    (node === undefined || node === pod.node) &&
    (onVersion === undefined || onVersion === world.nodes.get(pod.node)?.version) &&
    !(onlyNew && pod.startedAt === undefined)
  );
}

/** For when the faults, or a node's version, have changed. */
export function applyFaults(world: World, pods: readonly Pod[]): void {
  for (const pod of pods) {
    if (pod.run || pod.phase !== "Running") continue;
    const crashing = world.podFaults.find((fault) => hits(world, fault, pod));
    if (crashing === pod.crashing) continue;
    pod.crashing = crashing;
    pod.restartedAt = wholeSeconds(world.timeline.now());
  }
}
