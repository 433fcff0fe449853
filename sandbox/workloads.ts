import type { Action, Outcome } from "../shared/model/actions.ts";
import { hasFinished, workloadName } from "../shared/model/workload.ts";
import { ensure, exists } from "./namespaced.ts";
import { DONE, isSchedulable, keyOf, type Pod, STALE, type Workload } from "./objects.ts";
import { bind, deletePod, schedule } from "./pods.ts";
import type { PodSetup, WorkloadControls, WorkloadSetup } from "./setup.ts";
import type { World } from "./world.ts";

// The users' own pods, and the controllers that keep them running.

const API_VERSIONS: Record<string, string> = { Job: "batch/v1", Node: "v1", Operator: "example.com/v1" };

function apiVersionOf(kind: string): string {
  return API_VERSIONS[kind] ?? "apps/v1";
}

function register(world: World, setup: Omit<WorkloadSetup, "nodes">, desired: number): Workload {
  const { name, kind = "Deployment", namespace = "default" } = setup;
  const uid = world.newUid();
  const workload: Workload = { ...setup, kind, namespace, uid, desired, revision: 1, hash: 1, pods: [] };
  world.workloads.set(workloadName(workload), workload);
  if (kind === "DaemonSet") ensure(world, "daemonSet", { namespace, name });
  else ensure(world, "namespace", { namespace, name: namespace });
  return workload;
}

function store(world: World, pod: Pod): Pod {
  if (world.pods.get(pod)) throw new Error(`${world.name} already has a pod ${keyOf(pod)}.`);
  world.pods.add(pod);
  pod.workload?.pods.push(pod);
  return pod;
}

/** A pod whose controller, if it has one, has no other. */
export function addPod(world: World, setup: PodSetup): Pod {
  const { name, node, namespace = "default", controller = "ReplicaSet", labels = {}, emptyDir, phase } = setup;
  const owned = controller !== "none" && controller !== "Node" && controller !== "Job" && !setup.orphaned;
  ensure(world, "namespace", { namespace, name: namespace });
  const desired = Number(phase !== "Succeeded" && phase !== "Failed");
  return store(world, {
    ...{ namespace, name, uid: world.newUid(), node, bound: true, labels: { ...labels }, phase: phase ?? "Running" },
    controller:
      controller === "none"
        ? undefined
        : { apiVersion: apiVersionOf(controller), kind: controller, name: controller === "Node" ? node : name },
    workload: owned ? register(world, { name, namespace, kind: controller, labels, emptyDir }, desired) : undefined,
    hasEmptyDir: emptyDir ?? false,
    createdAt: world.timestamp(),
    stuck: setup.stuck,
  });
}

function newPod(world: World, workload: Workload, node: string, name?: string): Pod {
  const { kind, namespace, hash } = workload;
  const owner = kind === "Deployment" ? { kind: "ReplicaSet", name: `${workload.name}-h${hash}` } : workload;
  const hashLabel = kind === "Deployment" ? "pod-template-hash" : "controller-revision-hash";
  return store(world, {
    ...{ namespace, name: name ?? `${owner.name}-${world.nextSerial().toString(36).padStart(5, "0")}` },
    ...{ uid: world.newUid(), node, bound: false, phase: "Pending", workload },
    labels: { ...workload.labels, ...(kind !== "ReplicaSet" && kind !== "Operator" && { [hashLabel]: `h${hash}` }) },
    controller: { apiVersion: apiVersionOf(kind), kind: owner.kind, name: owner.name },
    hasEmptyDir: workload.emptyDir ?? false,
    createdAt: world.timestamp(),
  });
}

function livePods({ pods }: Workload): Pod[] {
  return pods.filter((pod) => pod.deletionAt === undefined && !hasFinished(pod));
}

function freeOrdinal(world: World, { kind, namespace, name }: Workload): string | undefined {
  if (kind !== "StatefulSet") return undefined;
  let ordinal = 0;
  while (world.pods.get({ namespace, name: `${name}-${ordinal}` })) ordinal++;
  return `${name}-${ordinal}`;
}

function scale(world: World, workload: Workload, replicas: number): void {
  workload.desired = replicas;
  const live = livePods(workload).toSorted((a, b) => Number(b.phase === "Running") - Number(a.phase === "Running"));
  for (const pod of live.slice(replicas)) deletePod(world, pod);
  const present = workload.kind === "Deployment" ? live : workload.pods;
  for (let count = present.length; count < replicas; count++) {
    schedule(world, newPod(world, workload, "", freeOrdinal(world, workload)));
  }
}

/** A Deployment's old pod goes once its successor runs. Other kinds replace their pods in place. */
function roll(world: World, workload: Workload): void {
  workload.hash++;
  for (const old of livePods(workload)) {
    if (workload.kind !== "Deployment") {
      deletePod(world, old);
      continue;
    }
    const successor = newPod(world, workload, old.node);
    schedule(world, successor);
    world.when(
      () => successor.gone === true || (successor.phase === "Running" && !successor.crashing),
      () => deletePod(world, old),
    );
  }
}

export function addWorkload(world: World, { nodes, ...setup }: WorkloadSetup): WorkloadControls {
  const places = nodes ?? [...world.nodes.keys()];
  const workload = register(world, { ...setup, labels: { app: setup.name, ...setup.labels } }, places.length);
  for (const node of places) {
    const pod = newPod(world, workload, node, freeOrdinal(world, workload));
    Object.assign(pod, { bound: true, phase: "Running" });
  }
  return {
    scale(replicas): void {
      workload.revision += Number(workload.kind === "Operator");
      scale(world, workload, replicas);
    },
    redeploy(): void {
      workload.revision++;
      roll(world, workload);
    },
    stall(): void {
      workload.stalled = true;
    },
    remove(): void {
      world.workloads.delete(workloadName(workload));
      world.names.delete(`daemonSet/${keyOf(workload)}`);
      workload.desired = 0;
      for (const pod of livePods(workload)) deletePod(world, pod);
    },
  };
}

export function restartDeployment(world: World, action: Extract<Action, { kind: "restartDeployment" }>): Outcome {
  const workload = world.workloads.get(workloadName({ ...action, kind: "Deployment" }));
  if (workload?.uid !== action.uid) return STALE;
  if (workload.restartedBy === action.run) return DONE;
  workload.restartedBy = action.run;
  const { namespace, name } = action;
  world.record({ type: "restart", node: livePods(workload)[0]?.node ?? "", namespace, pod: name });
  roll(world, workload);
  return DONE;
}

/** Does what the pod's controller does at that point of its deletion. */
export function replace(world: World, old: Pod, moment: "terminating" | "gone"): void {
  const { workload } = old;
  if (workload && moment === "gone") workload.pods = workload.pods.filter((pod) => pod !== old);
  if (hasFinished(old)) return;
  if (old.controller?.kind === "Node" && moment === "gone" && world.nodes.has(old.node)) {
    const fresh = { uid: world.newUid(), phase: "Pending", deletionAt: undefined, gone: false, stuck: false } as const;
    bind(world, store(world, { ...old, ...fresh }), old.node);
  }
  if (!workload || workload.stalled) return;
  const { kind } = workload;
  const wanted = (): boolean => livePods(workload).length < workload.desired;
  if (moment !== (kind === "Deployment" || kind === "ReplicaSet" ? "terminating" : "gone") || !wanted()) return;
  if (kind === "DaemonSet") {
    const stillThere = world.nodes.has(old.node) && exists(world, "daemonSet", workload);
    if (stillThere) bind(world, newPod(world, workload, old.node), old.node);
  } else if (kind === "Operator" && workload.pinned) {
    world.when(
      () => !wanted() || isSchedulable(world.nodes.get(old.node)),
      () => wanted() && bind(world, newPod(world, workload, old.node), old.node),
    );
  } else {
    schedule(world, newPod(world, workload, old.node, kind === "StatefulSet" ? old.name : undefined));
  }
}
