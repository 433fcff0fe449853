import * as z from "zod";
import { isObject, list, stringMap } from "./bounded.ts";
import { JOB_STEPS, type JobManifest } from "./job-manifest.ts";
import type { Labels } from "./labels.ts";
import { MAX_CLUSTER_NODES } from "./limits.ts";
import type { WorkloadRef } from "./workload.ts";

// What can be read from a cluster. A view is a Kubernetes object as plain JSON, trimmed to what the engine uses.
// The schemas give the types, and check what an agent sends. Much of that ends up in records, so strings are bounded.

/** For a namespace, both are its name. */
export interface NamespacedName {
  namespace: string;
  name: string;
}

export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

/** Measured as JSON, for all objects of a kind together. */
export const MAX_OBJECTS_BYTES = 32 * 1024 * 1024;

export const COMPONENTS = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"] as const;
const FLAGGED_COMPONENTS = ["kube-apiserver", "kube-controller-manager", "kube-proxy"] as const;
export type FlaggedComponent = (typeof FLAGGED_COMPONENTS)[number];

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

const name = z.string().max(320);
const longText = z.string().transform((text) => text.slice(0, 4000));
const names = list(name, 1000);
const labels = stringMap(320, 320);
/** Epoch milliseconds, within the range of a Date. */
const time = z.number().min(-8e15).max(8e15);
const namespaced = z.object({ namespace: name, name });
const ownerReference = z.object({ apiVersion: name, kind: name, name });
const reasonAndMessage = z.object({ reason: longText, message: longText });
/** Why a path such as `/metrics` could not be read, such as a missing permission or a proxy that hides it. */
const unread = z.object({ unread: longText });

/** An error response from the API server. The message includes those of its causes, which name a disruption budget. */
export const refusalSchema = z.object({ status: z.number(), message: longText });
export type Refusal = z.infer<typeof refusalSchema>;

const taint = z.object({ key: name, value: name, effect: name });
export type Taint = z.infer<typeof taint>;

const node = z.object({
  name,
  uid: name,
  resourceVersion: name,
  labels,
  /** Only fleetroll's own. */
  annotations: stringMap(320, 32_000),
  unschedulable: z.boolean(),
  /** The node is cordoned, and its managed fields credit that to somebody other than fleetroll. */
  cordonedByOther: z.boolean(),
  ready: z.boolean(),
  /** When its Ready condition last changed. */
  readySince: time.optional(),
  /** Changes with each reboot. */
  bootId: name.optional(),
  taints: list(taint, 1000).optional(),
  /** Those of `SCALE_DOWN_ANNOTATIONS` that it has. Absent where that is not known. */
  scaleDown: stringMap(320, 32_000).optional(),
  /** From its status, as `kubernetes.io/csi/DRIVER^HANDLE`. */
  volumesAttached: list(longText, 1000).optional(),
  /** kured's annotation of a coming reboot, or else `cordon` if the managed fields credit that to kured. */
  kuredMark: name.optional(),
  kubeletVersion: name,
  osImage: longText.optional(),
  /** Those of `OWNER_ANNOTATIONS` that it has. */
  ownerMarks: names.optional(),
  /** k3s or RKE2 was started on it with a datastore endpoint. */
  externalDatastore: z.literal(true).optional(),
  /** Those of `PRESSURES` that are true. */
  pressures: names.optional(),
  /** As `containerd://2.1.4`. */
  runtime: longText.optional(),
  kernel: longText.optional(),
  /** The names of the flags that k3s or RKE2 passes to the kubelet and to etcd. */
  kubeletFlags: names.optional(),
  etcdFlags: names.optional(),
  /** The same for its other programs, by their names. */
  componentFlags: z.partialRecord(z.enum(FLAGGED_COMPONENTS), names).optional(),
  /** Those that RKE2 is told to deploy. Absent if it is left to choose. */
  ingressControllers: names.optional(),
});
export type NodeView = z.infer<typeof node>;

const component = z.object({
  pod: name,
  node: name,
  name: z.enum(COMPONENTS),
  /** Of its image. Empty if that has none. */
  tag: name,
  /** Its Ready condition is there, and is not true. */
  down: z.boolean(),
});
export type ComponentView = z.infer<typeof component>;

/** From kubeadm's ClusterConfiguration. */
const kubeadmConfig = z.object({
  /** The one that was last applied. Empty if it cannot be read. */
  version: name,
  externalEtcd: z.boolean(),
  /** `etcd.local.imageTag`, which kubeadm installs instead of its own etcd. */
  pinnedEtcd: name.optional(),
});

/** By name, what a static pod has that neither kubeadm nor its configuration gives it. */
const manifestEdits = z.object({
  node: name,
  component: z.enum(COMPONENTS),
  flags: names,
  volumes: names,
  variables: names,
  /** The reader knows which flags this minor's kubeadm sets by itself. */
  knownMinor: z.boolean(),
});
export type ManifestEdits = z.infer<typeof manifestEdits>;

const kubeadmEdits = z.object({
  /** One for each static pod, edited or not. Sorted by pod. */
  manifests: list(manifestEdits),
  /** The fields of CoreDNS's pods that were set with kubectl. Absent if Deployments may not be listed. */
  coreDns: names.optional(),
});
export type KubeadmEdits = z.infer<typeof kubeadmEdits>;

const lease = z.object({
  uid: name,
  resourceVersion: name,
  /** Empty when nobody holds it. */
  holder: longText,
  transitions: z.number(),
  /** By the API server's clock, so that two pipelines agree whatever their own clocks say. Negative once lapsed. */
  remainingMs: z.number(),
});
export type LeaseView = z.infer<typeof lease>;

const job = namespaced.extend({
  uid: name,
  deleting: z.boolean(),
  hasTtl: z.boolean(),
  failedPods: z.number(),
  /** From the conditions `Complete` and `Failed`. */
  verdict: reasonAndMessage.extend({ succeeded: z.boolean() }).optional(),
});
export type JobView = z.infer<typeof job>;

export const podPhaseSchema = z.enum(["Pending", "Running", "Succeeded", "Failed", "Unknown"]);
export type PodPhase = z.infer<typeof podPhaseSchema>;

const jobPod = namespaced.extend({
  uid: name,
  /** The name of the Job that made it. */
  job: name,
  createdAt: time,
  phase: podPhaseSchema,
  /** Its container runs, or has run. */
  started: z.boolean(),
  /** Why it does not run yet: the container's waiting state, or why it cannot be scheduled. */
  waiting: reasonAndMessage.optional(),
  exitCode: z.number().optional(),
  /** When its container succeeded, to the second and by the node's clock. */
  succeededAt: time.optional(),
  /** The kubelet's message, if it rejected the pod without starting it. */
  rejected: longText.optional(),
});
export type JobPodView = z.infer<typeof jobPod>;

const requirement = z.object({ key: name, operator: name, values: list(longText).optional() });
const requirements = list(requirement).optional();
const placement = z.object({
  nodeSelector: labels.optional(),
  /** Of its required node affinity. A node must meet one of them. */
  nodeTerms: list(z.object({ matchExpressions: requirements, matchFields: requirements })).optional(),
  /** An empty key or effect stands for any, and so does an absent value. */
  tolerations: list(z.object({ key: name, value: name.optional(), effect: name })).optional(),
});

export const podViewSchema = namespaced.extend({
  uid: name,
  labels,
  phase: podPhaseSchema,
  /** Empty until it is scheduled. */
  node: name,
  controller: ownerReference.optional(),
  mirror: z.boolean(),
  hasEmptyDir: z.boolean(),
  createdAt: time,
  /** Its `deletionTimestamp`: the end of its grace period. */
  deletionAt: time.optional(),
  ready: z.boolean(),
  /** When its Ready condition last changed. */
  readySince: time.optional(),
  /** When it was given its node, which may be long after it was made. */
  scheduledAt: time.optional(),
  /** When the last of its containers started. */
  startedAt: time.optional(),
  /** When a container last restarted. */
  restartedAt: time.optional(),
  /** The start of the latest container run that crashed. A reboot of the node is not a crash. */
  crashedRunAt: time.optional(),
  /** Why it is not Ready: a container's waiting state, or why it cannot be scheduled. */
  waiting: reasonAndMessage.optional(),
  /** Its `restartPolicy` lets it finish. */
  mayFinish: z.literal(true).optional(),
  /** The names of its PersistentVolumeClaims. */
  claims: names.optional(),
  placement: placement.optional(),
  /** The names of the Secrets that it uses. */
  secrets: names.optional(),
});
export type PodView = z.infer<typeof podViewSchema>;

export interface WantedWorkload extends WorkloadRef {
  /** Narrows the search for its pods, where its own selector cannot be read. */
  labels?: Labels;
}

/** The object that owns a workload's pods. An operator's may show nothing but its UID. */
const owner = z.object({
  uid: name,
  /** Changes when it is redeployed. For an operator's object, with any edit. */
  revision: name.optional(),
  selector: labels.optional(),
  /** Its replicas, and how many of them its status counts as Ready. */
  desired: z.number().optional(),
  ready: z.number().optional(),
  /** How many nodes lack a pod of this DaemonSet. */
  uncreated: z.number().optional(),
  /** A rolling update of one replica starts the new pod before it stops the old one. */
  surges: z.literal(true).optional(),
  /** The run that last restarted it. */
  restartedBy: longText.optional(),
});
export type OwnerView = z.infer<typeof owner>;

const workload = z.object({
  owner: z.union([z.enum(["deleted", "unreadable"]), owner]),
  /** Bounded, with those that are not Ready first. None for a DaemonSet. */
  pods: list(podViewSchema, 1000),
  /** `pods` has every one that has not finished. */
  complete: z.boolean(),
  /** How many pods are Ready and not terminating, and how many have not finished. */
  ready: z.number(),
  existing: z.number(),
});
export type WorkloadView = z.infer<typeof workload>;

// Looser than the selector in a user's file: Kubernetes keeps old budgets whose selectors it would refuse today.
const selector = z.object({
  matchLabels: labels.optional(),
  matchExpressions: list(
    requirement.extend({ operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]) }),
  ).optional(),
});

/** The counts are of pods, and are all 0 until the cluster's controller has made them. */
const budget = namespaced.extend({
  /** Null covers no pod. */
  selector: selector.nullable(),
  expected: z.number(),
  needed: z.number(),
  healthy: z.number(),
  letsUnreadyGo: z.boolean(),
  owner: ownerReference.optional(),
  /** The programs that have written it, by its managed fields. */
  managers: names.optional(),
});
export type BudgetView = z.infer<typeof budget>;

const claim = namespaced.extend({
  /** The name of its PersistentVolume. */
  volume: name.optional(),
  csi: z.object({ driver: name, handle: longText }).optional(),
});
export type ClaimView = z.infer<typeof claim>;

const deprecatedApi = z.object({
  apiVersion: name,
  /** With its subresource. */
  resource: name,
  /** As `1.32`. Empty if no release is set to remove it. */
  removedIn: name,
});
export type DeprecatedApi = z.infer<typeof deprecatedApi>;

/** `hash` is system-upgrade-controller's hash of it. The values never leave the adapter. */
const secret = z.object({ resourceVersion: name, hash: name, madeByFleetroll: z.boolean() });
export type SecretView = z.infer<typeof secret>;

/** `controllerRuns` is also true if fleetroll may not check that namespace. */
const rivalPlan = namespaced.extend({ controllerRuns: z.boolean() });
export type RivalPlan = z.infer<typeof rivalPlan>;

/** `node` is the value of its node label. */
const rivalPod = namespaced.extend({ node: name });
export type RivalPod = z.infer<typeof rivalPod>;

const clusterObject = z.object({
  /** The name, after the namespace if there is one. */
  key: longText,
  /** The whole object, without its managed fields. */
  content: z.custom<{ [key: string]: Json }>(isObject),
});
export type ClusterObject = z.infer<typeof clusterObject>;

/** Why there is no list of objects, although the cluster answers. */
const unlisted = z.union([
  z.object({ unlisted: z.enum(["unknown-kind", "secret", "too-large"]) }),
  refusalSchema.extend({ unlisted: z.literal("refused") }),
]);
export type Unlisted = z.infer<typeof unlisted>;

/** The pipeline sets `olderAgent` itself. */
const identity: z.ZodType<{ uid: string; version: string; olderAgent?: true }> = z.object({ uid: name, version: name });

// The parameters of reads. They are strict, so that an agent refuses a read that it only partly understands.

const text = z.string();
const textMap = z.record(text, text);
const place = z.strictObject({ namespace: text, name: text });
const nothing: z.ZodType<object> = z.strictObject({});
/** Ask the API server, even where a watch keeps a cache. */
const fresh = z.boolean().optional();
/** `unsteady` nodes are not Ready, or have flapped at `since` or later. An answer may list others too. */
const which = z.enum(["all", "servers", "not-ready", "unsteady"]);
const volume = z.strictObject({ volume: text, csi: z.strictObject({ driver: text, handle: text }).optional() });
const permission = place.partial().extend({ verb: text, group: text, resource: text });
const container = z.looseObject({ name: z.enum(JOB_STEPS), image: text, env: z.array(z.looseObject({ name: text })) });

export const jobManifestSchema: z.ZodType<JobManifest> = z.strictObject({
  apiVersion: z.literal("batch/v1"),
  kind: z.literal("Job"),
  metadata: place.extend({ labels: textMap, annotations: textMap }),
  spec: z.looseObject({
    backoffLimit: z.number(),
    template: z.strictObject({
      metadata: z.strictObject({ labels: textMap, annotations: textMap }),
      spec: z.looseObject({ containers: z.tuple([container]) }),
    }),
  }),
});

const reads = {
  /** The UID of `kube-system`, and the `gitVersion` of the API server that answered. */
  identity: { ask: nothing, answer: identity },
  /** Sorted by name. */
  nodes: {
    ask: z.strictObject({ which, since: z.number().optional(), fresh }),
    answer: list(node, 2 * MAX_CLUSTER_NODES),
  },
  node: { ask: z.strictObject({ name: text, fresh }), answer: node.nullable() },
  /** The control plane's static pods, by their label `component` in `kube-system`. Sorted by pod. */
  components: { ask: nothing, answer: list(component) },
  /** Null without the ConfigMap `kube-system/kubeadm-config`. */
  kubeadmConfig: { ask: nothing, answer: kubeadmConfig.nullable() },
  /** What `kubeadm upgrade` would undo. */
  kubeadmEdits: { ask: nothing, answer: unread.or(kubeadmEdits) },
  /** Whether the API server has that group. */
  apiGroup: { ask: z.strictObject({ name: text }), answer: z.boolean() },
  /** The node's heartbeat in `kube-node-lease`. */
  nodeLease: { ask: z.strictObject({ node: text }), answer: z.object({ renewTime: name }).nullable() },
  clusterLease: { ask: nothing, answer: lease.nullable() },
  /** fleetroll's own Jobs for a node and their pods, in every namespace. A pod may outlive its Job. */
  jobs: { ask: z.strictObject({ node: text, fresh }), answer: z.object({ jobs: list(job), pods: list(jobPod) }) },
  /** Every pod that is bound to the node. */
  pods: { ask: z.strictObject({ node: text }), answer: list(podViewSchema) },
  /** Every pod that is bound to any node, sorted by namespace and name. */
  allPods: { ask: nothing, answer: list(podViewSchema) },
  /** For each, in the same order. */
  workloads: {
    ask: z.strictObject({
      wanted: z.array(place.extend({ apiVersion: text, kind: text, labels: textMap.optional() })),
    }),
    answer: list(workload),
  },
  /** Every disruption budget, sorted by namespace and name. */
  budgets: { ask: nothing, answer: list(budget) },
  /** For each, in the same order, the volume that it is bound to. */
  claims: { ask: z.strictObject({ claims: z.array(place) }), answer: list(claim) },
  /** The names of those of these PersistentVolumes that have a VolumeAttachment on the node. */
  attachments: { ask: z.strictObject({ node: text, volumes: z.array(volume) }), answer: names },
  /** The result of `/readyz`, with the lines of the checks that fail. */
  readiness: { ask: nothing, answer: unread.or(z.object({ ready: z.boolean(), failing: list(longText, 200) })) },
  /** The deprecated APIs that this API server instance has served since it started. */
  deprecatedApis: { ask: nothing, answer: unread.or(z.object({ apis: list(deprecatedApi, 1000) })) },
  exists: {
    ask: place.extend({ resource: z.enum(["namespace", "serviceAccount", "daemonSet"]) }),
    answer: z.boolean(),
  },
  secret: { ask: place, answer: secret.nullable() },
  /** Creates the Job, and its pod, as dry runs. Null when both would be admitted; else the pod's refusal first. */
  dryRun: { ask: z.strictObject({ job: jobManifestSchema }), answer: refusalSchema.nullable() },
  /** The newest Warning event about that object; null too when events cannot be read. */
  warning: { ask: z.strictObject({ namespace: text, uid: text }), answer: reasonAndMessage.nullable() },
  /** The pod's last lines, or else its termination message, without the values of the Secrets named in `mask`. */
  logs: { ask: z.strictObject({ namespace: text, pod: text, mask: z.array(text) }), answer: list(longText, 50) },
  /** system-upgrade-controller's Plans with one of these names. Empty without its CRD, whatever shape that has. */
  rivalPlans: {
    ask: z.strictObject({ names: z.array(text), orUpgradeImage: z.boolean().optional() }),
    answer: list(rivalPlan),
  },
  /** The unfinished pods of that controller's Jobs. */
  rivalPods: { ask: nothing, answer: list(rivalPod) },
  /** Rancher's agent is deployed, and has not been told that version management is off. */
  rancherManagesVersion: { ask: nothing, answer: z.boolean() },
  /** For each, whether this credential has it. */
  permissions: { ask: z.strictObject({ wanted: z.array(permission) }), answer: list(z.boolean()) },
  /** Every object of any kind, in all namespaces, sorted by key. */
  objects: {
    ask: z.strictObject({ apiVersion: text, objectKind: text }),
    answer: z.object({ objects: list(clusterObject) }).or(unlisted),
  },
};

export type ReadKind = keyof typeof reads;
type ReadParameters<K extends ReadKind> = z.infer<(typeof reads)[K]["ask"]>;
export type Read<K extends ReadKind = ReadKind> = { [P in K]: { kind: P } & ReadParameters<P> }[K];
export type Answer<K extends ReadKind> = z.infer<(typeof reads)[K]["answer"]>;
export type Readers = { [K in ReadKind]: (read: Read<K>) => Promise<Answer<K>> };

/** The same table, typed so that a generic kind selects its own schemas. */
export const READS: { [K in ReadKind]: { ask: z.ZodType<ReadParameters<K>>; answer: z.ZodType<Answer<K>> } } = reads;

export function isReadKind(kind: string): kind is ReadKind {
  return Object.hasOwn(READS, kind);
}

export function parseRead<K extends ReadKind>(kind: K, parameters: object): Read<K> | undefined {
  const parsed = READS[kind].ask.safeParse(parameters);
  return parsed.success ? { kind, ...parsed.data } : undefined;
}
