import type { JobManifest } from "./job-manifest.ts";
import type { Labels } from "./labels.ts";
import type { Permission } from "./permissions.ts";
import type { Placement } from "./placement.ts";
import type { Selector } from "./selector.ts";
import type { WorkloadRef } from "./workload.ts";

/** Every kind of read from a cluster. Parameters and results are plain JSON, trimmed to what the engine uses. */
interface Reads {
  /** The UID of `kube-system`, and the `gitVersion` of the API server that answered. */
  identity: { ask: object; answer: { uid: string; version: string; olderAgent?: true } };
  /** Sorted by name. */
  nodes: { ask: NodeFilter & Freshness; answer: NodeView[] };
  node: { ask: { name: string } & Freshness; answer: NodeView | null };
  /** The control plane's static pods, by their label `component` in `kube-system`. Sorted by pod. */
  components: { ask: object; answer: ComponentView[] };
  /** Null without the ConfigMap `kube-system/kubeadm-config`. */
  kubeadmConfig: { ask: object; answer: KubeadmView | null };
  /** What `kubeadm upgrade` would undo. */
  kubeadmEdits: { ask: object; answer: KubeadmEdits | Unread };
  /** Whether the API server has that group. */
  apiGroup: { ask: { name: string }; answer: boolean };
  /** The node's heartbeat in `kube-node-lease`. */
  nodeLease: { ask: { node: string }; answer: { renewTime: string } | null };
  clusterLease: { ask: object; answer: LeaseView | null };
  /** fleetroll's own Jobs for a node and their pods, in every namespace. A pod may outlive its Job. */
  jobs: { ask: { node: string } & Freshness; answer: { jobs: JobView[]; pods: JobPodView[] } };
  /** Every pod that is bound to the node. */
  pods: { ask: { node: string }; answer: PodView[] };
  /** Every pod that is bound to any node, sorted by namespace and name. */
  allPods: { ask: object; answer: PodView[] };
  /** For each, in the same order. */
  workloads: { ask: { wanted: WantedWorkload[] }; answer: WorkloadView[] };
  /** Every disruption budget, in the same order. */
  budgets: { ask: object; answer: BudgetView[] };
  /** For each, in the same order, the volume that it is bound to. */
  claims: { ask: { claims: NamespacedName[] }; answer: ClaimView[] };
  /** The names of those of these PersistentVolumes that have a VolumeAttachment on the node. */
  attachments: { ask: { node: string; volumes: { volume: string; csi?: CsiVolume }[] }; answer: string[] };
  /** The result of `/readyz`, with the lines of the checks that fail. */
  readiness: { ask: object; answer: { ready: boolean; failing: string[] } | Unread };
  /** The deprecated APIs that this API server instance has served since it started. */
  deprecatedApis: { ask: object; answer: { apis: DeprecatedApi[] } | Unread };
  exists: { ask: { resource: "namespace" | "serviceAccount" | "daemonSet" } & NamespacedName; answer: boolean };
  secret: { ask: NamespacedName; answer: SecretView | null };
  /** Creates the Job, and its pod, as dry runs. Null when both would be admitted; else the pod's refusal first. */
  dryRun: { ask: { job: JobManifest }; answer: Refusal | null };
  /** The newest Warning event about that object; null too when events cannot be read. */
  warning: { ask: { namespace: string; uid: string }; answer: { reason: string; message: string } | null };
  /**
   * The pod's last lines, or else its termination message, or else nothing. The values of the Secrets named in `mask`
   * are blanked.
   */
  logs: { ask: { namespace: string; pod: string; mask: string[] }; answer: string[] };
  /** system-upgrade-controller's Plans with one of these names. Empty without its CRD, whatever shape that has. */
  rivalPlans: { ask: { names: string[]; orUpgradeImage?: boolean }; answer: RivalPlan[] };
  /** The unfinished pods of that controller's Jobs. */
  rivalPods: { ask: object; answer: RivalPod[] };
  /** Rancher's agent is deployed, and has not been told that version management is off. */
  rancherManagesVersion: { ask: object; answer: boolean };
  /** For each, whether this credential has it. */
  permissions: { ask: { wanted: Permission[] }; answer: boolean[] };
  /** Every object of any kind, in all namespaces, sorted by key. */
  objects: { ask: { apiVersion: string; objectKind: string }; answer: { objects: ClusterObject[] } | Unlisted };
}

export type ReadKind = keyof Reads;
export type Read<K extends ReadKind = ReadKind> = { [P in K]: { kind: P } & Reads[P]["ask"] }[K];
export type Answer<K extends ReadKind> = Reads[K]["answer"];

interface NodeFilter {
  /** `unsteady` nodes are not Ready, or have become so at `since` or later. */
  which: "all" | "servers" | "not-ready" | "unsteady";
  since?: number;
}

interface Freshness {
  /** Ask the API server, even where a watch keeps a cache. */
  fresh?: boolean;
}

/** For a namespace, both are its name. */
export interface NamespacedName {
  namespace: string;
  name: string;
}

export interface NodeView {
  name: string;
  uid: string;
  resourceVersion: string;
  labels: Labels;
  /** Only fleetroll's own. */
  annotations: Labels;
  unschedulable: boolean;
  /** The node is cordoned, and its managed fields credit that to somebody other than fleetroll. */
  cordonedByOther: boolean;
  ready: boolean;
  /** When its Ready condition last changed. */
  readySince?: number;
  /** Changes with each reboot. */
  bootId?: string;
  taints?: Taint[];
  /** From its status, as `kubernetes.io/csi/DRIVER^HANDLE`. */
  volumesAttached?: string[];
  /** kured's annotation of a coming reboot, or else `cordon` if the managed fields credit that to kured. */
  kuredMark?: string;
  /** Those of `SCALE_DOWN_ANNOTATIONS` that it has. Absent where that is not known. */
  scaleDown?: Labels;
  kubeletVersion: string;
  osImage?: string;
  /** Those of `OWNER_ANNOTATIONS` that it has. */
  ownerMarks?: string[];
  /** k3s or RKE2 was started on it with a datastore endpoint. */
  externalDatastore?: true;
  /** Those of `PRESSURES` that are true. */
  pressures?: string[];
  /** As `containerd://2.1.4`. */
  runtime?: string;
  kernel?: string;
  /** The names of the flags that k3s or RKE2 passes to the kubelet and to etcd. */
  kubeletFlags?: string[];
  etcdFlags?: string[];
  /** The same for its other programs, by their names. */
  componentFlags?: Partial<Record<FlaggedComponent, string[]>>;
  /** Those that RKE2 is told to deploy. Absent if it is left to choose. */
  ingressControllers?: string[];
}

export const FLAGGED_COMPONENTS = ["kube-apiserver", "kube-controller-manager", "kube-proxy"] as const;
export type FlaggedComponent = (typeof FLAGGED_COMPONENTS)[number];

export interface Taint {
  key: string;
  value: string;
  effect: string;
}

/** The conditions that are false on a healthy node. */
export const PRESSURES = ["DiskPressure", "MemoryPressure", "PIDPressure", "NetworkUnavailable"];

/** What other tools write on the nodes that they own. */
export const OWNER_ANNOTATIONS = ["rke.cattle.io/internal-ip", "rke.cattle.io/external-ip", "cluster.x-k8s.io/machine"];

/** With the value `true`, these keep cluster-autoscaler and Karpenter from removing a node. */
export const SCALE_DOWN_ANNOTATIONS = [
  "cluster-autoscaler.kubernetes.io/scale-down-disabled",
  "karpenter.sh/do-not-disrupt",
];

export function pickScaleDownAnnotations(annotations: Labels): Labels {
  return Object.fromEntries(Object.entries(annotations).filter(([key]) => SCALE_DOWN_ANNOTATIONS.includes(key)));
}

export const COMPONENTS = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"] as const;

export interface ComponentView {
  pod: string;
  node: string;
  name: (typeof COMPONENTS)[number];
  /** Of its image. Empty if that has none. */
  tag: string;
  /** Its Ready condition is there, and is not true. */
  down: boolean;
}

/** From kubeadm's ClusterConfiguration. */
export interface KubeadmView {
  /** The one that was last applied. Empty if it cannot be read. */
  version: string;
  externalEtcd: boolean;
  /** `etcd.local.imageTag`, which kubeadm installs instead of its own etcd. */
  pinnedEtcd?: string;
}

/** By name, what a static pod has that neither kubeadm nor its configuration gives it. */
export interface ManifestEdits {
  node: string;
  component: ComponentView["name"];
  flags: string[];
  volumes: string[];
  variables: string[];
  /** The reader knows which flags this minor's kubeadm sets by itself. */
  knownMinor: boolean;
}

export interface KubeadmEdits {
  /** One for each static pod, edited or not. Sorted by pod. */
  manifests: ManifestEdits[];
  /** The fields of CoreDNS's pods that were set with kubectl. Absent if Deployments may not be listed. */
  coreDns?: string[];
}

export interface LeaseView {
  uid: string;
  resourceVersion: string;
  /** Empty when nobody holds it. */
  holder: string;
  transitions: number;
  /** By the API server's clock, so that two pipelines agree whatever their own clocks say. Negative once lapsed. */
  remainingMs: number;
}

export interface JobView extends NamespacedName {
  uid: string;
  deleting: boolean;
  hasTtl: boolean;
  failedPods: number;
  /** From the conditions `Complete` and `Failed`. */
  verdict?: { succeeded: boolean; reason: string; message: string };
}

export type PodPhase = "Pending" | "Running" | "Succeeded" | "Failed" | "Unknown";

export interface JobPodView extends NamespacedName {
  uid: string;
  /** The name of the Job that made it. */
  job: string;
  createdAt: number;
  phase: PodPhase;
  /** Its container runs, or has run. */
  started: boolean;
  /** Why it does not run yet: the container's waiting state, or why it cannot be scheduled. */
  waiting?: { reason: string; message: string };
  exitCode?: number;
  /** When its container succeeded, to the second and by the node's clock. */
  succeededAt?: number;
  /** The kubelet's message, if it rejected the pod without starting it. */
  rejected?: string;
}

export interface PodView extends NamespacedName {
  uid: string;
  labels: Labels;
  phase: PodPhase;
  /** Empty until it is scheduled. */
  node: string;
  controller?: { apiVersion: string; kind: string; name: string };
  mirror: boolean;
  hasEmptyDir: boolean;
  createdAt: number;
  /** Its `deletionTimestamp`: the end of its grace period. */
  deletionAt?: number;
  ready: boolean;
  /** When its Ready condition last changed. */
  readySince?: number;
  /** When it was given its node, which may be long after it was made. */
  scheduledAt?: number;
  /** When the last of its containers started. */
  startedAt?: number;
  /** When a container last restarted. */
  restartedAt?: number;
  /** The start of the latest container run that crashed. A reboot of the node is not a crash. */
  crashedRunAt?: number;
  /** Why it is not Ready: a container's waiting state, or why it cannot be scheduled. */
  waiting?: { reason: string; message: string };
  /** Its `restartPolicy` lets it finish. */
  mayFinish?: true;
  /** The names of its PersistentVolumeClaims. */
  claims?: string[];
  placement?: Placement;
  /** The names of the Secrets that it uses. */
  secrets?: string[];
}

export interface WantedWorkload extends WorkloadRef {
  /** Narrows the search for its pods, where its own selector cannot be read. */
  labels?: Labels;
}

/** The object that owns a workload's pods. An operator's may show nothing but its UID. */
export interface OwnerView {
  uid: string;
  /** Changes when it is redeployed. For an operator's object, with any edit. */
  revision?: string;
  selector?: Labels;
  /** Its replicas, and how many of them its status counts as Ready. */
  desired?: number;
  ready?: number;
  /** How many nodes lack a pod of this DaemonSet. */
  uncreated?: number;
  /** A rolling update of one replica starts the new pod before it stops the old one. */
  surges?: true;
  /** The run that last restarted it. */
  restartedBy?: string;
}

export interface WorkloadView {
  owner: OwnerView | "deleted" | "unreadable";
  /** Bounded, with those that are not Ready first. None for a DaemonSet. */
  pods: PodView[];
  /** `pods` has every one that has not finished. */
  complete: boolean;
  /** How many pods are Ready and not terminating, and how many have not finished. */
  ready: number;
  existing: number;
}

/** The counts are of pods, and are all 0 until the cluster's controller has made them. */
export interface BudgetView extends NamespacedName {
  /** Null covers no pod. */
  selector: Selector | null;
  expected: number;
  needed: number;
  healthy: number;
  letsUnreadyGo: boolean;
  owner?: { apiVersion: string; kind: string; name: string };
  /** The programs that have written it, by its managed fields. */
  managers?: string[];
}

interface CsiVolume {
  driver: string;
  handle: string;
}

export interface ClaimView extends NamespacedName {
  /** The name of its PersistentVolume. */
  volume?: string;
  csi?: CsiVolume;
}

export interface DeprecatedApi {
  apiVersion: string;
  /** With its subresource. */
  resource: string;
  /** As `1.32`. Empty if no release is set to remove it. */
  removedIn: string;
}

/** Why a path such as `/metrics` could not be read, such as a missing permission or a proxy that hides it. */
interface Unread {
  unread: string;
}

export interface SecretView {
  resourceVersion: string;
  /** system-upgrade-controller's hash of it. The values never leave the adapter. */
  hash: string;
  madeByFleetroll: boolean;
}

export interface RivalPlan extends NamespacedName {
  /** The controller runs in that namespace, or fleetroll may not check. */
  controllerRuns: boolean;
}

export interface RivalPod extends NamespacedName {
  /** The value of its node label. */
  node: string;
}

export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

export interface ClusterObject {
  /** The name, after the namespace if there is one. */
  key: string;
  /** The whole object, without its managed fields. */
  content: { [key: string]: Json };
}

/** Why there is no list of objects, although the cluster answers. */
export type Unlisted = { unlisted: "unknown-kind" | "secret" | "too-large" } | ({ unlisted: "refused" } & Refusal);

/** Measured as JSON, for all objects of a kind together. */
export const MAX_OBJECTS_BYTES = 32 * 1024 * 1024;

/** Secrets are never listed: an expression's results and errors would reveal their values. */
export function isSecretKind(apiVersion: string, kind: string): boolean {
  return kind === "Secret" && !apiVersion.includes("/");
}

/** An error response from the API server. */
export interface Refusal {
  status: number;
  /** Its message, with those of its causes (which name a disruption budget). */
  message: string;
}
