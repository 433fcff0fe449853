import { ensure, exists } from "./namespaced.ts";
import { isFinished, type Node, type Pod, wholeSeconds } from "./objects.ts";
import type { PodSetup } from "./setup.ts";
import type { World } from "./world.ts";

// The users' own pods, the controllers that replace them, and the scheduler that places the replacements.

const API_VERSIONS: Record<string, string> = { Job: "batch/v1", Node: "v1" };

export function addPod(world: World, setup: PodSetup): Pod {
  const { name, node, namespace = "default", controller = "ReplicaSet" } = setup;
  if (world.pods.get({ namespace, name })) throw new Error(`${world.name} already has a pod ${namespace}/${name}.`);
  const owner = controller === "Node" ? node : name;
  const pod: Pod = {
    namespace,
    name,
    uid: world.newUid(),
    node,
    bound: true,
    labels: { ...setup.labels },
    phase: setup.phase ?? "Running",
    controller:
      controller === "none"
        ? undefined
        : { apiVersion: API_VERSIONS[controller] ?? "apps/v1", kind: controller, name: owner },
    hasEmptyDir: setup.emptyDir ?? false,
    createdAt: wholeSeconds(world.timeline.now()),
    stuck: setup.stuck,
  };
  world.pods.add(pod);
  if (controller === "DaemonSet" && !setup.orphaned) ensure(world, "daemonSet", { namespace, name: owner });
  else ensure(world, "namespace", { namespace, name: namespace });
  return pod;
}

/** Does what the pod's controller does at that point of its deletion. */
export function replace(world: World, old: Pod, moment: "terminating" | "gone"): void {
  if (old.controller === undefined || isFinished(old)) return;
  const { kind, name: owner } = old.controller;
  const newName = (): string => `${owner}-${world.nextSerial().toString(36).padStart(5, "0")}`;

  if (moment === "terminating") {
    if (kind === "ReplicaSet") schedule(world, successorOf(world, old, newName()));
  } else if (kind === "StatefulSet") {
    schedule(world, successorOf(world, old, old.name));
  } else if (world.nodes.has(old.node)) {
    if (kind === "Node") bind(world, successorOf(world, old, old.name), old.node);
    if (kind === "DaemonSet" && exists(world, "daemonSet", { namespace: old.namespace, name: owner })) {
      bind(world, successorOf(world, old, newName()), old.node);
    }
  }
}

function successorOf(world: World, old: Pod, name: string): Pod {
  const { namespace, node, labels, controller, hasEmptyDir } = old;
  const createdAt = wholeSeconds(world.timeline.now());
  const fresh = { name, uid: world.newUid(), bound: false, phase: "Pending", createdAt } as const;
  const pod: Pod = { namespace, node, labels, controller, hasEmptyDir, ...fresh };
  world.pods.add(pod);
  return pod;
}

function takesPods(node: Node | undefined): node is Node {
  return node?.ready === true && node.cordonedBy === undefined;
}

/** Takes the nodes in turn, and the pod's former node only if no other will do. */
function nextNode(world: World, former: string): string | undefined {
  // One more than there are nodes, for the step at which the iterator ends.
  for (let step = 0; step <= world.nodes.size; step++) {
    world.placement ??= world.nodes.values();
    const node = world.placement.next().value;
    if (node === undefined) world.placement = undefined;
    if (takesPods(node) && node.name !== former) return node.name;
  }
  return takesPods(world.nodes.get(former)) ? former : undefined;
}

function schedule(world: World, pod: Pod): void {
  let node: string | undefined;
  world.when(
    () => {
      node = pod.gone ? undefined : nextNode(world, pod.node);
      return pod.gone === true || node !== undefined;
    },
    () => node !== undefined && bind(world, pod, node),
  );
}

function bind(world: World, pod: Pod, node: string): void {
  world.pods.remove(pod);
  pod.node = node;
  pod.bound = true;
  world.pods.add(pod);
  world.timeline.after(world.timings.podStartMs, () =>
    world.when(
      () => pod.deletionAt !== undefined || world.kubeletRuns(node),
      () => {
        if (pod.deletionAt === undefined) pod.phase = "Running";
      },
    ),
  );
}
