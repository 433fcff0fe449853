import type { SecretContent } from "../shared/model/actions.ts";
import type { JobStep } from "../shared/model/job-manifest.ts";
import type { Labels } from "../shared/model/labels.ts";
import type { JobView, Place, PodPhase, PodView } from "../shared/model/observations.ts";
import type { Actor } from "./history.ts";
import type { NodeSetup, PodFault, Script, WorkloadSetup } from "./setup.ts";
import type { World } from "./world.ts";

// What a simulated API server stores: only the fields that a read shows or a controller needs.

export interface Node extends Pick<NodeSetup, "componentDown" | "etcd" | "shows"> {
  lost?: { name: NodeSetup["componentLost"]; unlessAt: string };
  name: string;
  uid: string;
  revision: number;
  labels: Labels;
  annotations: Labels;
  cordonedBy: Actor | undefined;
  ready: boolean;
  readySince: number;
  boots: number;
  version: string;
  controlPlane: string;
  /** RKE2 has stopped its old static pods, and the new ones are not listed yet. */
  replacingPods?: boolean;
  hasLease: boolean;
  /** Its Lease's renewals are worked out from these two, so they need no timer. */
  upSince: number;
  downSince: number | undefined;
  volumes?: Volume[];
  /** Calls off the end of a reboot. */
  cancelReboot?: () => void;
}

export interface Job extends Place {
  uid: string;
  node: string;
  /** It carries the label that fleetroll finds its Jobs by. */
  own: boolean;
  template: PodTemplate;
  backoffLimit: number;
  /** Those for which its `podFailurePolicy` fails it at once. */
  fatalExitCodes: number[];
  ttlSeconds: number | undefined;
  pods: Pod[];
  /** It has a pod whose end the Job controller has not yet counted. */
  unsettled: boolean;
  failedPods: number;
  overdue: boolean;
  verdict?: JobView["verdict"];
  finishedAt?: number;
  /** Of its deadline while it runs, and of its TTL afterwards. */
  cancelTimer?: () => void;
  deleted: boolean;
}

export interface PodTemplate {
  labels: Labels;
  plan: string;
  step: JobStep;
  image: string;
  version: string | undefined;
  serviceAccount: string;
  usesHost: boolean;
  requiredSecrets: string[];
}

export interface Pod extends Place {
  uid: string;
  /** Where it runs or, while it is not `bound`, where it wants to. */
  node: string;
  bound: boolean;
  labels: Labels;
  phase: PodPhase;
  controller: PodView["controller"];
  hasEmptyDir: boolean;
  createdAt: number;
  deletionAt?: number;
  claims?: string[];
  stuck?: boolean;
  gone?: boolean;
  run?: Run;
  workload?: Workload;
  /** What keeps it from being Ready, though it runs. */
  crashing?: PodFault;
  /** Both are absent for a pod that its workload began with. */
  scheduledAt?: number;
  startedAt?: number;
  restartedAt?: number;
}

export interface Workload extends Omit<WorkloadSetup, "nodes" | "namespace" | "kind">, Place {
  stalled?: boolean;
  kind: NonNullable<WorkloadSetup["kind"]>;
  uid: string;
  desired: number;
  /** Counts its users' redeployments. `hash` counts fleetroll's restarts too. */
  revision: number;
  hash: number;
  restartedBy?: string;
  pods: Pod[];
}

/** What a Job's pod has beyond other pods. */
interface Run {
  job: Job;
  script: StagedScript | undefined;
  started: boolean;
  /** Its machine went down under it. */
  killed?: boolean;
  waiting?: Warning;
  exitCode?: number;
  /** What its image has printed in refusing the node. */
  refusal?: string;
  /** Tells the Job controller. */
  onEnd(world: World, job: Job, pod: Pod): void;
}

export type JobPod = Pod & { run: Run };

export interface StagedScript extends Script {
  claimed: number;
  released: boolean;
}

export interface Warning {
  reason: string;
  message: string;
}

/** Its place is that of its claim. */
export interface Volume extends Place {
  volume: string;
  node: string;
  state: "attached" | "detaching" | "detached";
}

export interface Secret {
  revision: number;
  content: SecretContent;
  madeByFleetroll: boolean;
}

export interface Lease {
  uid: string;
  revision: number;
  holder: string;
  transitions: number;
  lapsesAt: number;
}

export function keyOf({ namespace, name }: Place): string {
  return `${namespace}/${name}`;
}

export function isFinished(pod: Pod): boolean {
  return pod.phase === "Succeeded" || pod.phase === "Failed";
}

export function isJobPod(pod: Pod): pod is JobPod {
  return pod.run !== undefined;
}

/** The API server dates its objects to the second. */
export function wholeSeconds(epochMs: number): number {
  return Math.floor(epochMs / 1000) * 1000;
}
