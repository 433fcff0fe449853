import type { Action, Outcome } from "../shared/model/actions.ts";
import { HOSTNAME_LABEL, type Labels, nodeLabelValue, SERVER_LABELS } from "../shared/model/labels.ts";
import { isoTime } from "../shared/time/clock.ts";
import { webhookRefusal } from "./admission.ts";
import { replaceStaticPods } from "./distributions.ts";
import { type Actor, DONE, isJobPod, type Node, refused, STALE } from "./objects.ts";
import { applyFaults } from "./pods.ts";
import type { NodeSetup, Reboot, Script } from "./setup.ts";
import { invalid, metadataError } from "./validation.ts";
import type { World } from "./world.ts";

export type NodeEdit = Omit<Extract<Action, { kind: "patchNode" }>, "kind" | "name" | "resourceVersion">;

export function addNode(world: World, setup: NodeSetup): void {
  const { name, roles = [], roleValue = "true", ready = true } = setup;
  if (world.nodes.has(name)) throw new Error(`The cluster ${world.name} already has a node ${name}.`);
  const labels: Labels = { [HOSTNAME_LABEL]: nodeLabelValue(name), "kubernetes.io/os": "linux" };
  for (const role of roles) labels[`node-role.kubernetes.io/${role}`] = roleValue;
  const now = world.timeline.now();
  const node: Node = {
    name,
    uid: world.newUid(),
    revision: 0,
    labels: Object.assign(labels, setup.labels),
    annotations: {},
    cordonedBy: setup.cordoned ? "other" : undefined,
    ready,
    readySince: world.timestamp(),
    boots: 1,
    version: setup.version,
    controlPlane: setup.controlPlane ?? setup.version,
    etcd: setup.etcd,
    componentDown: setup.componentDown,
    lost: setup.componentLost && { name: setup.componentLost, unlessAt: setup.version },
    shows: setup.shows,
    hasLease: setup.lease ?? false,
    upSince: now,
    downSince: ready ? undefined : now,
  };
  world.nodes.set(name, node);
  save(world, node);
}

export function removeNode(world: World, node: Node): void {
  node.cancelReboot?.();
  world.nodes.delete(node.name);
  world.servers.delete(node);
  world.notReady.delete(node);
  world.changed();
}

function save(world: World, node: Node): void {
  node.revision = world.nextSerial();
  if (SERVER_LABELS.some((key) => key in node.labels)) world.servers.add(node);
  else world.servers.delete(node);
  if (node.ready) world.notReady.delete(node);
  else world.notReady.add(node);
  world.changed();
  world.recheck();
}

/** Returns `current` itself when the patch changes nothing. */
function merged(current: Labels, patch: Record<string, string | null> = {}): Labels {
  if (Object.entries(patch).every(([key, value]) => (current[key] ?? null) === value)) return current;
  const result: Labels = {};
  for (const [key, value] of Object.entries({ ...current, ...patch })) if (value !== null) result[key] = value;
  return result;
}

export function patchNode(world: World, action: Extract<Action, { kind: "patchNode" }>): Outcome {
  const node = world.nodes.get(action.name);
  if (node === undefined || String(node.revision) !== action.resourceVersion) return STALE;
  const marks = {
    labels: merged(node.labels, action.labels),
    annotations: merged(node.annotations, action.annotations),
  };
  const problem = metadataError("metadata", marks);
  if (problem !== undefined) return refused(invalid("Node", node.name, problem));
  const refusal = webhookRefusal(world, "nodes");
  if (refusal) return refused(refusal);
  editNode(world, node, action, "fleetroll");
  return DONE;
}

/** As with managed fields, a cordon belongs to whoever changed the value, not to whoever repeated it. */
export function editNode(world: World, node: Node, edit: NodeEdit, by: Actor): void {
  const labels = merged(node.labels, edit.labels);
  const annotations = merged(node.annotations, edit.annotations);
  const flips = edit.unschedulable !== undefined && edit.unschedulable !== (node.cordonedBy !== undefined);
  if (!flips && labels === node.labels && annotations === node.annotations) return;
  node.labels = labels;
  node.annotations = annotations;
  if (flips) {
    node.cordonedBy = edit.unschedulable ? by : undefined;
    world.record({ type: edit.unschedulable ? "cordon" : "uncordon", node: node.name, by });
  }
  save(world, node);
}

export function setVersion(world: World, node: Node, version: string): void {
  if (node.version === version) return;
  node.version = version;
  replaceStaticPods(world, node);
  applyFaults(world, world.pods.on(node.name));
  world.record({ type: "versionChanged", node: node.name, version });
  save(world, node);
}

function showReady(world: World, node: Node, ready: boolean): void {
  if (node.ready === ready) return;
  node.ready = ready;
  node.readySince = world.timestamp();
  world.record({ type: ready ? "nodeReady" : "nodeNotReady", node: node.name });
  save(world, node);
}

function setKubelet(world: World, node: Node, runs: boolean): void {
  node.cancelReboot?.();
  node.crashing = false;
  if (runs === (node.downSince === undefined)) return;
  node.downSince = runs ? undefined : world.timeline.now();
  if (runs) node.upSince = world.timeline.now();
}

/** While a node is not Ready its kubelet is silent: its Lease stops, and its pods neither start nor end. */
export function setReady(world: World, node: Node, ready: boolean): void {
  setKubelet(world, node, ready);
  showReady(world, node, ready);
  world.recheck();
}

export function reboot(world: World, node: Node, { forMs, noticedAfterMs = 0 }: Reboot): void {
  // A service that keeps exiting does so after a reboot too, and its timer survives.
  if (node.crashing) return;
  setKubelet(world, node, false);
  for (const pod of world.pods.on(node.name)) if (isJobPod(pod) && pod.phase === "Running") pod.run.killed = true;
  const cancels: (() => void)[] = [];
  if (noticedAfterMs === 0) showReady(world, node, false);
  else cancels.push(world.timeline.after(noticedAfterMs, () => showReady(world, node, false)));
  const comeBack = (): void => {
    node.boots++;
    setReady(world, node, true);
    save(world, node);
  };
  if (forMs !== undefined) cancels.push(world.timeline.after(forMs, comeBack));
  node.cancelReboot = (): void => {
    for (const cancel of cancels) cancel();
  };
}

/** The node's new version keeps exiting. Its timer, if it has one, puts back the version that it last reported. */
export function crash(
  world: World,
  node: Node,
  { logs = [], noticedAfterMs = 0, withApi }: NonNullable<Script["crashes"]>,
): void {
  const { timer } = node;
  setKubelet(world, node, false);
  node.crashing = true;
  world.record({ type: "crashed", node: node.name });
  if (withApi) world.setAccess("unreachable", timer?.afterMs);
  // What would mark a lone server NotReady is down too.
  const cancels = withApi && timer ? [] : [world.timeline.after(noticedAfterMs, () => showReady(world, node, false))];
  const revert = (): void => {
    node.timer = undefined;
    node.reverted = { run: timer?.run, logs };
    world.record({ type: "reverted", node: node.name, version: node.version });
    setReady(world, node, true);
  };
  if (timer) cancels.push(world.timeline.after(timer.afterMs, revert));
  node.cancelReboot = (): void => {
    for (const cancel of cancels) cancel();
  };
}

export function leaseRenewTime(world: World, node: Node): string {
  const until = node.downSince ?? world.timeline.now();
  return isoTime(until - ((until - node.upSince) % world.timings.leaseRenewMs)).replace("Z", "000Z");
}
