import type { SecretContent } from "../shared/model/actions.ts";
import type { ClusterClient } from "../shared/model/cluster-client.ts";
import type { JobStep } from "../shared/model/job-manifest.ts";
import { RANCHER_NAMESPACE } from "../shared/model/labels.ts";
import type {
  BudgetView,
  ClusterObject,
  DeprecatedApi,
  JobPodView,
  JobView,
  LeaseView,
  NamespacedName,
  NodeView,
  PodView,
  RivalPlan,
} from "../shared/model/observations.ts";
import type { Forbiddable } from "./access.ts";
import { webhookObjects } from "./admission.ts";
import { budgetView } from "./budgets.ts";
import { clientFor } from "./client.ts";
import { deleteJob } from "./job-controller.ts";
import { ensure, storeSecret } from "./namespaced.ts";
import { addNode, editNode, leaseRenewTime, reboot, removeNode, setReady, setVersion } from "./nodes.ts";
import { type HistoryEntry, isJobPod, keyOf, type Node, releaseAll } from "./objects.ts";
import { addOperator } from "./operator.ts";
import { applyFaults, collectOrphans, terminate } from "./pods.ts";
import type {
  AdmissionSetup,
  BudgetSetup,
  ClusterSetup,
  NodeSetup,
  ObjectSetup,
  OperatorSetup,
  Outage,
  PodFault,
  PodSetup,
  Reboot,
  Releasable,
  Script,
  VolumeSetup,
  WebhookSetup,
  WorkloadControls,
  WorkloadSetup,
} from "./setup.ts";
import {
  byName,
  byPlace,
  jobPodView,
  jobView,
  leaseView,
  nodeView,
  podView,
  type Replicas,
  replicasOf,
} from "./views.ts";
import { addVolume } from "./volumes.ts";
import { addPod, addWorkload } from "./workloads.ts";
import { type Access, World } from "./world.ts";

export type { ClusterSetup, NodeSetup, PodSetup, Releasable, Script } from "./setup.ts";
export type { HistoryEntry };

type Obstacle = "admission" | "forbidden" | "rivals" | "failingChecks" | "deprecatedApis";

/**
 * A simulated cluster. fleetroll reaches it through `client`. The other methods are what people and failures do to it,
 * and work whether or not the API answers. It is a class so that ten thousand of them share their methods.
 */
export class SandboxCluster {
  readonly name: string;
  readonly #world: World;

  constructor(setup: ClusterSetup) {
    this.name = setup.name;
    this.#world = new World(setup);
    for (const node of setup.nodes) this.addNode(node);
  }

  client(): ClusterClient {
    return clientFor(this.#world);
  }

  /** Oldest first. */
  get history(): readonly HistoryEntry[] {
    if (this.#world.history === undefined) throw new Error(`The history of ${this.name} is switched off.`);
    return this.#world.history;
  }

  /** The calls that were sent to the cluster, answered or not. */
  counts(): Pick<World, "reads" | "actions"> {
    return { reads: { ...this.#world.reads }, actions: { ...this.#world.actions } };
  }

  nodes(): NodeView[] {
    return byName(this.#world.nodes.values()).map(nodeView);
  }

  node(name: string): NodeView {
    return nodeView(this.#node(name));
  }

  /** When the node last renewed its Lease, if it has one. */
  heartbeat(name: string): number | undefined {
    const node = this.#node(name);
    return node.hasLease ? Date.parse(leaseRenewTime(this.#world, node)) : undefined;
  }

  /** The version of the API server on that node: under kubeadm its static pod's, and otherwise its kubelet's. */
  apiServerVersion(name: string): string {
    const node = this.#node(name);
    return this.#world.kubeadm ? node.controlPlane : node.version;
  }

  /** Everything that was set up in it to block an upgrade. */
  obstacles(): Readonly<Pick<World, Obstacle>> & { budgets: BudgetView[] } {
    const { admission, forbidden, rivals, failingChecks, deprecatedApis } = this.#world;
    const budgets = this.#world.budgets.map((budget) => budgetView(this.#world, budget));
    return structuredClone({ admission, forbidden, rivals, failingChecks, deprecatedApis, budgets });
  }

  get access(): Access {
    return this.#world.access;
  }

  /** Oldest first. */
  jobs(): (JobView & { node: string; plan: string; step: JobStep | "hook"; pods: JobPodView[] })[] {
    return this.#world.jobs.all().map((job) => ({
      ...jobView(job),
      node: job.node,
      plan: job.template.plan,
      step: job.template.step,
      pods: job.pods.flatMap((pod) => (isJobPod(pod) && !pod.gone ? [jobPodView(pod)] : [])),
    }));
  }

  /** Including the pods of Jobs. An unscheduled pod has no node. */
  pods(): (Omit<PodView, "node"> & { node: string | undefined })[] {
    return byPlace(this.#world.pods.all()).map((pod) => ({
      ...podView(this.#world, pod),
      node: pod.bound ? pod.node : undefined,
    }));
  }

  workloads(): Replicas[] {
    return [...this.#world.workloads.values()].map((workload) => replicasOf(this.#world, workload));
  }

  lease(): LeaseView | null {
    return leaseView(this.#world);
  }

  secret(place: NamespacedName): SecretContent | undefined {
    return structuredClone(this.#world.secrets.get(keyOf(place))?.content);
  }

  /** For pods made from now on; where several match, the newest wins. Releasing ends its `hold` and `imagePull`. */
  script(script: Script): Releasable & { remove(): void } {
    const active = { ...script, uses: 0, released: false };
    const remove = this.#world.keep(this.#world.scripts, active);
    return { remove, ...this.#releasable(() => (active.released = true)) };
  }

  setAccess(access: Access): void {
    this.#world.setAccess(access);
  }

  takeApiAway({ forMs }: Outage = {}): void {
    this.#world.setAccess("unreachable", forMs);
  }

  /** RBAC denies that kind of read or action. */
  forbid(kind: Forbiddable): Releasable {
    return { release: this.#world.keep(this.#world.forbidden, { kind }) };
  }

  refusePods(rule: AdmissionSetup): Releasable {
    return { release: this.#world.keep(this.#world.admission, { ...rule }) };
  }

  /** That check of `/readyz` fails. */
  failCheck(name: string): Releasable {
    return { release: this.#world.keep(this.#world.failingChecks, { name }) };
  }

  /** Records a call to a deprecated API. Releasing it stands for a restart of the API server. */
  useDeprecatedApi(api: DeprecatedApi): Releasable {
    return { release: this.#world.keep(this.#world.deprecatedApis, { ...api }) };
  }

  /** Replaces the extra fields of the node's view. */
  show(node: string, shows: NodeSetup["shows"]): void {
    this.#node(node).shows = structuredClone(shows);
    this.#world.changed();
  }

  addNode(setup: NodeSetup): void {
    addNode(this.#world, setup);
  }

  removeNode(name: string): void {
    removeNode(this.#world, this.#node(name));
    collectOrphans(this.#world, name);
  }

  /** Null removes a key. */
  label(node: string, labels: Record<string, string | null>): void {
    editNode(this.#world, this.#node(node), { labels }, "other");
  }

  annotate(node: string, annotations: Record<string, string | null>): void {
    editNode(this.#world, this.#node(node), { annotations }, "other");
  }

  cordon(node: string): void {
    editNode(this.#world, this.#node(node), { unschedulable: true }, "other");
  }

  uncordon(node: string): void {
    editNode(this.#world, this.#node(node), { unschedulable: false }, "other");
  }

  /** While a node is not Ready, its Lease stops and its pods neither start nor end. */
  setReady(node: string, ready: boolean): void {
    setReady(this.#world, this.#node(node), ready);
  }

  setVersion(node: string, version: string): void {
    setVersion(this.#world, this.#node(node), version);
  }

  /** Kills the Jobs' pods that run there, which shows once the node is back. */
  reboot(node: string, how: Reboot = {}): void {
    reboot(this.#world, this.#node(node), how);
  }

  /** Releasing lets a `stuck` pod go. */
  addPod(setup: PodSetup): Releasable {
    const pod = addPod(this.#world, setup);
    if (setup.deletionAt !== undefined) terminate(this.#world, pod, setup.deletionAt, false);
    return this.#releasable(() => (pod.stuck = false));
  }

  addWorkload(setup: WorkloadSetup): WorkloadControls {
    return addWorkload(this.#world, setup);
  }

  /** Releasing fixes the pods. */
  breakPods(fault: PodFault): Releasable {
    const world = this.#world;
    const remove = world.keep(world.podFaults, { ...fault });
    applyFaults(world, world.pods.all());
    return this.#releasable(() => {
      remove();
      applyFaults(world, world.pods.all());
    });
  }

  /** Releasing deletes it. */
  addBudget(budget: BudgetSetup): Releasable {
    return { release: this.#world.keep(this.#world.budgets, { ...budget }) };
  }

  labelPod(place: NamespacedName, labels: Record<string, string>): void {
    const pod = this.#world.pods.get(place);
    if (pod === undefined) throw new Error(`The cluster ${this.name} has no pod ${keyOf(place)}.`);
    pod.labels = { ...pod.labels, ...labels };
  }

  /** Releasing deletes its budgets, and leaves its pods. */
  addOperator(setup: OperatorSetup): Releasable {
    return addOperator(this.#world, setup);
  }

  /** Releasing deletes it. */
  addWebhook(setup: WebhookSetup): Releasable {
    const objects = webhookObjects(setup).map((object) => this.putObject(object));
    const remove = this.#world.keep(this.#world.webhooks, structuredClone(setup));
    return releaseAll([...objects, { release: remove }]);
  }

  addVolume(setup: VolumeSetup): void {
    addVolume(this.#world, setup);
  }

  addRivalPlan(plan: RivalPlan & { image?: string }): Releasable {
    return { release: this.#world.keep(this.#world.rivals, { ...plan }) };
  }

  importIntoRancher(settings: { managesVersion: boolean }): void {
    this.#world.rancher = settings;
    this.addNamespace(RANCHER_NAMESPACE);
  }

  /** Adds or replaces it. Releasing deletes it, and its kind stays known. Only such objects can be listed. */
  putObject(object: ObjectSetup): Releasable {
    const { namespace, name } = object.metadata;
    const key = namespace === undefined ? name : `${namespace}/${name}`;
    const kind = `${object.apiVersion} ${object.kind}`;
    this.#world.objects ??= new Map();
    const ofKind = this.#world.objects.get(kind) ?? new Map<string, ClusterObject>();
    this.#world.objects.set(kind, ofKind.set(key, { key, content: structuredClone(object) }));
    return { release: (): void => void ofKind.delete(key) };
  }

  addNamespace(name: string): void {
    ensure(this.#world, "namespace", { namespace: name, name });
  }

  addServiceAccount(place: NamespacedName): void {
    ensure(this.#world, "serviceAccount", place);
  }

  /** Writes it as somebody other than fleetroll. */
  putSecret(place: NamespacedName, content: SecretContent): void {
    storeSecret(this.#world, place, content, false);
  }

  deleteSecret(place: NamespacedName): void {
    this.#world.secrets.delete(keyOf(place));
  }

  deleteJob(place: NamespacedName): void {
    const job = this.#world.jobs.get(place);
    if (job === undefined) throw new Error(`The cluster ${this.name} has no Job ${keyOf(place)}.`);
    deleteJob(this.#world, job, "other");
  }

  /** After `undo`, whatever waited for it continues. */
  #releasable(undo: () => void): Releasable {
    const release = (): void => {
      undo();
      this.#world.recheck();
    };
    return { release };
  }

  #node(name: string): Node {
    const node = this.#world.nodes.get(name);
    if (node === undefined) throw new Error(`The cluster ${this.name} has no node ${name}.`);
    return node;
  }
}
