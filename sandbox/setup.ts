import type { JobStep } from "../shared/model/job-manifest.ts";
import type { Labels } from "../shared/model/labels.ts";
import type {
  BudgetView,
  ComponentView,
  Json,
  ManifestEdits,
  NodeView,
  PodPhase,
} from "../shared/model/observations.ts";
import type { Timeline } from "./timeline.ts";

// How a test, the demo or a benchmark describes a simulated cluster, and what is to happen in it.
// A `namespace` defaults to `default`, unless its comment says otherwise.

export interface ClusterSetup {
  name: string;
  timeline: Timeline;
  nodes: NodeSetup[];
  /** How long a Job's container runs. Default: a second. */
  jobMs?: number;
  timings?: Partial<Timings>;
  /** Gives it kubeadm's ConfigMap, and its servers their static pods. */
  kubeadm?: KubeadmSetup;
  /** Beside those of Kubernetes itself. */
  apiGroups?: string[];
  /** False keeps neither the history nor the Jobs' manifests, to save memory. */
  history?: boolean;
}

export interface KubeadmSetup {
  /** The one that was last applied. */
  version: string;
  externalEtcd?: boolean;
  /** The tag of etcd's image. */
  etcd?: string;
  /** The tag that its configuration names for etcd. */
  pinnedEtcd?: string;
  /** What was changed by hand in its static pods, and in CoreDNS's Deployment. */
  edits?: (Pick<ManifestEdits, "node" | "component"> & Partial<ManifestEdits>)[];
  coreDnsEdits?: string[];
}

export interface Timings {
  /** From a pod being bound to its running. */
  podStartMs: number;
  /** From a pod being deleted to its being gone. */
  podStopMs: number;
  /** How long the Job controller takes to notice that a pod has ended. */
  verdictMs: number;
  /** The wait after a Job's first failed pod. It doubles with each further one. */
  backoffMs: number;
  leaseRenewMs: number;
  /** From an RKE2 server's new kubelet to its new static pods. The API lists none of them for the last tenth of that. */
  staticPodsMs: number;
}

export interface NodeSetup {
  name: string;
  roles?: ("etcd" | "control-plane" | "master")[];
  /** The value of its role labels: "true" as k3s has it (the default), or "" as kubeadm has. */
  roleValue?: string;
  labels?: Labels;
  version: string;
  /** The version of its static pods under kubeadm or RKE2. Default: its kubelet's. */
  controlPlane?: string;
  /** The tag of an RKE2 server's etcd. Default: that of its `controlPlane`'s release. */
  etcd?: string;
  componentDown?: ComponentView["name"];
  /** A static pod that the API no longer shows once the kubelet is another version. */
  componentLost?: ComponentView["name"];
  /** Extra fields for its view. */
  shows?: Partial<NodeView>;
  ready?: boolean;
  /** By somebody other than fleetroll. */
  cordoned?: boolean;
  /** It has a Lease, renewed while its kubelet runs. Default: none. */
  lease?: boolean;
}

/** What a Job's pod does. With no script it runs for `jobMs` and succeeds. */
export interface Script {
  /** Default: every node. */
  node?: string;
  /** Default: `upgrade`. */
  step?: JobStep | "hook" | "*";
  /** A Plan, or a hook. Default: every one. */
  plan?: string;
  /** Applies to this many pods only. */
  times?: number;
  /** Stays in ImagePullBackOff until released. */
  imagePull?: boolean;
  /** Stays Unschedulable, for want of room, until released. */
  noRoom?: boolean;
  /** Admission has added an init container, or a sidecar, that never ends. */
  injected?: "init" | "sidecar";
  /** Keeps running until released. */
  hold?: boolean;
  runMs?: number;
  exitCode?: number;
  logs?: string[];
  /** What the node reports after a successful `upgrade` container, instead of the Plan's version. */
  version?: string;
  keepVersion?: boolean;
  /**
   * The version that an `upgrade` container installs does not start, and these are its service's last lines. The node
   * stays down, unless it has a timer that takes it back. `withApi` is for a lone server, whose API is down as long.
   */
  crashes?: { logs?: string[]; withApi?: boolean } & Pick<Reboot, "noticedAfterMs">;
  /** By default it counts from the pod's end. From its start, it kills the pod. */
  reboot?: ScriptedOutage & Reboot;
  /** By default it counts from the pod's start. */
  apiAway?: ScriptedOutage;
}

export interface Outage {
  /** Default: for ever. */
  forMs?: number;
}

interface ScriptedOutage extends Outage {
  from?: "start" | "end";
  afterMs?: number;
}

export interface Reboot extends Outage {
  /** How long the node still shows as Ready, though its Lease has stopped. Default: not at all. */
  noticedAfterMs?: number;
}

export interface PodSetup {
  name: string;
  node: string;
  namespace?: string;
  labels?: Labels;
  /**
   * Default: `ReplicaSet`, whose evicted pods are replaced on another node. A StatefulSet's come back there under the
   * same name. `Node` makes a mirror pod, and `none` an unmanaged one.
   */
  controller?: "ReplicaSet" | "StatefulSet" | "DaemonSet" | "Job" | "Node" | "none";
  /** Its DaemonSet does not exist. */
  orphaned?: boolean;
  emptyDir?: boolean;
  /** Default: `Running`. */
  phase?: PodPhase;
  /** Once deleted, it stays Terminating until released. */
  stuck?: boolean;
  /** It has been deleted already, and its grace period ends, or ended, at this time. */
  deletionAt?: number;
}

/** Its pods are labelled `app: <name>`, and are Ready from the start. */
export interface WorkloadSetup {
  name: string;
  namespace?: string;
  /** Default: `Deployment`. `Operator` is a custom resource that owns its pods itself. */
  kind?: "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet" | "Operator";
  /** One pod for each entry. Default: one on every node. */
  nodes?: string[];
  labels?: Labels;
  emptyDir?: boolean;
  /** How long a new pod takes to be Ready. */
  startMs?: number;
  /** Each pod can run only on the node that it has. An operator makes its successor only once that is uncordoned. */
  pinned?: boolean;
  /** As by a required anti-affinity. */
  onePerNode?: boolean;
  /** A Deployment whose strategy is `Recreate`. */
  recreate?: boolean;
}

/** What a workload's users can do to it. */
export interface WorkloadControls {
  scale(replicas: number): void;
  redeploy(): void;
  /** Its controller is down from now on, and replaces no pod. */
  stall(): void;
  remove(): void;
}

/** The pods that match all of these crash-loop. */
export interface PodFault {
  /** The name of a workload, or of a pod that has none. */
  workload?: string;
  node?: string;
  /** On nodes whose kubelet has this version: a bad release. */
  onVersion?: string;
  /** Spares the pods that the workloads began with. */
  onlyNew?: boolean;
  logs?: string[];
}

export type BudgetSetup = {
  name: string;
  namespace?: string;
  matchLabels: Labels;
} & Pick<BudgetView, "owner" | "managers"> &
  ({ minAvailable: number } | { maxUnavailable: number });

/** An admission webhook, served by the pods labelled `app: <name>` in its namespace. */
export interface WebhookSetup {
  name: string;
  namespace?: string;
  sees: ("pods" | "pods/eviction" | "jobs" | "nodes")[];
  /** Namespaces that it does not see. */
  except?: string[];
  mutating?: boolean;
  failOpen?: boolean;
}

/** A CSI volume, and the claim by which a pod that exists already uses it. */
export interface VolumeSetup {
  claim: string;
  pod: string;
  namespace?: string;
  /** From the end of the pod to that of the volume's attachment. */
  detachMs: number;
}

export interface OperatorSetup {
  /** Its pods and budgets are named `<name>-<node>`. */
  name: string;
  namespace?: string;
  /** Default: those that the cluster has now. */
  nodes?: string[];
  /** From a cordon to the end of that node's budget. Default: a second. */
  liftAfterMs?: number;
}

/** An object of any kind, for resource checks to read. */
export type ObjectSetup = {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string } & Record<string, Json>;
} & Record<string, Json>;

export interface AdmissionSetup {
  /** A policy refuses pods that share the host's namespaces, as Pod Security does. A full quota refuses all. */
  by: "policy" | "quota";
  /** Default: every namespace. */
  namespace?: string;
  message?: string;
}

/** A condition that lasts until it is released. */
export interface Releasable {
  release(): void;
}
