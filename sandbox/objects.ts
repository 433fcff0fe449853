import type { Outcome } from "../shared/model/actions.ts";
import type { JobManifest, JobStep } from "../shared/model/job-manifest.ts";
import type { Labels } from "../shared/model/labels.ts";
import type { JobView, NamespacedName, PodView, Refusal } from "../shared/model/observations.ts";
import type { NodeSetup, PodFault, Releasable, Script, WorkloadSetup } from "./setup.ts";

// What a simulated API server stores: only the fields that a read shows or a controller needs.

export interface Node extends Pick<NodeSetup, "name" | "version" | "componentDown" | "etcd" | "shows"> {
  lost?: { name: NodeSetup["componentLost"]; unlessAt: string };
  uid: string;
  revision: number;
  labels: Labels;
  annotations: Labels;
  cordonedBy: Actor | undefined;
  ready: boolean;
  readySince: number;
  boots: number;
  controlPlane: string;
  /** RKE2 has stopped its old static pods, and the new ones are not listed yet. */
  replacingPods?: boolean;
  hasLease: boolean;
  /** Its Lease's renewals are worked out from these two, so they need no timer. */
  upSince: number;
  downSince: number | undefined;
  volumes?: Volume[];
  /** Its revert timer, and what that has left once it has taken the node back. */
  timer?: { run: string | undefined; afterMs: number };
  /** Its service keeps exiting. */
  crashing?: boolean;
  reverted?: { run: string | undefined; logs: string[] };
  /** The run in which it was last told to reboot. */
  rebootedIn?: string;
  /** Cancels the pending end of a reboot, or of a revert. */
  cancelReboot?: () => void;
}

export interface Job extends NamespacedName {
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
  unsettled?: boolean;
  failedPods: number;
  overdue?: boolean;
  verdict?: JobView["verdict"];
  finishedAt?: number;
  /** Cancels the timer of its deadline while it runs, and of its TTL afterwards. */
  cancelTimer?: () => void;
  deleted?: boolean;
}

export interface PodTemplate {
  labels: Labels;
  /** For a hook, its name. */
  plan: string;
  step: JobStep | "hook";
  image: string;
  version: string | undefined;
  /** What fleetroll's own scripts are told: the node's run, for how long to arm its timer, and whether to patch its OS. */
  run?: string;
  revertAfterMs?: number;
  patchesOs?: boolean;
  serviceAccount: string;
  usesHost: boolean;
  requiredSecrets: string[];
}

type ShownFields = "uid" | "labels" | "phase" | "controller" | "hasEmptyDir" | "createdAt" | "deletionAt" | "claims";

export interface Pod extends NamespacedName, Pick<PodView, ShownFields> {
  /** Where it runs or, while it is not `bound`, where it wants to. */
  node: string;
  bound: boolean;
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

export interface Workload extends Omit<WorkloadSetup, "nodes" | "namespace" | "kind">, NamespacedName {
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

/** The state that only a Job's pod has. */
interface Run {
  job: Job;
  script: ActiveScript | undefined;
  started: boolean;
  /** Its node rebooted while it ran. */
  killed?: boolean;
  waiting?: Warning;
  exitCode?: number;
  /** What its image printed when it refused to upgrade the node. */
  refusal?: string[];
}

export type JobPod = Pod & { run: Run };

export interface ActiveScript extends Script {
  uses: number;
  released: boolean;
}

export interface Warning {
  reason: string;
  message: string;
}

/** Its namespace and name are those of its claim. */
export interface Volume extends NamespacedName {
  volume: string;
  node: string;
  state: "attached" | "detaching" | "detached";
}

export function keyOf({ namespace, name }: NamespacedName): string {
  return `${namespace}/${name}`;
}

export function isSchedulable(node: Node | undefined): node is Node {
  return node?.ready === true && node.cordonedBy === undefined;
}

export function isJobPod(pod: Pod): pod is JobPod {
  return pod.run !== undefined;
}

/** Objects that can be found by name or by node without a scan. */
export class ByNode<T extends NamespacedName & { node: string }> {
  readonly #byName = new Map<string, T>();
  readonly #byNode = new Map<string, readonly T[]>();

  get(place: NamespacedName): T | undefined {
    return this.#byName.get(keyOf(place));
  }

  on(node: string): readonly T[] {
    return this.#byNode.get(node) ?? [];
  }

  all(): T[] {
    return [...this.#byName.values()];
  }

  add(item: T): void {
    this.#byName.set(keyOf(item), item);
    this.#byNode.set(item.node, this.on(item.node).concat(item));
  }

  remove(item: T): void {
    this.#byName.delete(keyOf(item));
    const rest = this.on(item.node).filter((other) => other !== item);
    if (rest.length === 0) this.#byNode.delete(item.node);
    else this.#byNode.set(item.node, rest);
  }
}

export type Actor = "fleetroll" | "other";

type AboutJob = { node: string; job: string } & Pick<PodTemplate, "step" | "plan">;

export function aboutJob({ node, name, template }: Job): AboutJob {
  return { node, job: name, step: template.step, plan: template.plan };
}

export type ClusterEvent = { node: string } & (
  | { type: "cordon" | "uncordon"; by: Actor }
  | { type: "nodeReady" | "nodeNotReady" | "crashed" }
  | { type: "versionChanged" | "controlPlaneChanged" | "reverted"; version: string }
  | ({ type: "jobCreated"; manifest: JobManifest } & AboutJob)
  | ({ type: "jobDeleted"; by: Actor | "ttl" } & AboutJob)
  | ({ type: "podStarted"; pod: string } & AboutJob)
  | ({ type: "podEnded"; pod: string; exitCode: number } & AboutJob)
  /** `podDeleted` is a removal that went past the Eviction API. A `restart` names a Deployment, not a pod. */
  | { type: "eviction" | "evictionRefused" | "podDeleted" | "restart"; namespace: string; pod: string }
);

export type HistoryEntry = ClusterEvent & { at: number };

export function releaseAll(parts: Releasable[]): Releasable {
  return { release: (): void => void parts.map((part) => part.release()) };
}

export const DONE: Outcome = Object.freeze({ result: "done" });
export const STALE: Outcome = Object.freeze({ result: "stale" });

/** As with the real client, "not found" counts as stale, also when it is the namespace that is missing. */
export function refused(refusal: Refusal): Outcome {
  return refusal.status === 404 ? STALE : { result: "refused", ...refusal };
}
