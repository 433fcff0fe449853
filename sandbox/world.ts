import { digestOf } from "../shared/data/digest.ts";
import type { Action } from "../shared/model/actions.ts";
import type { ClusterObject, DeprecatedApi, ReadKind, RivalPlan } from "../shared/model/observations.ts";
import { SECOND } from "../shared/time/clock.ts";
import {
  type ActiveScript,
  ByNode,
  type ClusterEvent,
  type HistoryEntry,
  type Job,
  keyOf,
  type Lease,
  type Node,
  type Pod,
  type Secret,
  type Volume,
  type Warning,
  type Workload,
} from "./objects.ts";
import type {
  AdmissionSetup,
  BudgetSetup,
  ClusterSetup,
  KubeadmSetup,
  PodFault,
  Timings,
  WebhookSetup,
} from "./setup.ts";
import type { Timeline } from "./timeline.ts";

export type Access = "open" | "unreachable" | "unauthorized";
export type CallKind = ReadKind | Action["kind"];

const DEFAULT_TIMINGS: Timings = {
  podStartMs: 10,
  podStopMs: 100,
  verdictMs: SECOND,
  backoffMs: 10 * SECOND,
  leaseRenewMs: 10 * SECOND,
  staticPodsMs: 5 * SECOND,
};

interface Waiter {
  condition(): boolean;
  proceed(): void;
}

/** Everything in one simulated cluster. The files beside this one are its API server, controllers and kubelets. */
export class World {
  readonly name: string;
  readonly uid: string;
  readonly timeline: Timeline;
  readonly jobMs: number;
  readonly timings: Timings;
  readonly history: HistoryEntry[] | undefined;

  readonly kubeadm: KubeadmSetup | undefined;
  readonly apiGroups: string[];
  readonly nodes = new Map<string, Node>();
  readonly servers = new Set<Node>();
  readonly notReady = new Set<Node>();
  readonly jobs = new ByNode<Job>();
  readonly pods = new ByNode<Pod>();
  /** By kind, namespace and name. */
  readonly workloads = new Map<string, Workload>();
  readonly secrets = new Map<string, Secret>();
  /** Namespaces, service accounts and DaemonSets, of which only the existence matters. */
  readonly names = new Set<string>();
  /** The newest Warning event about each object, by its namespace and UID. */
  readonly warnings = new Map<string, Warning>();
  /** Objects of further kinds, which nothing here acts on: by `apiVersion kind`, and then by key. */
  objects: Map<string, Map<string, ClusterObject>> | undefined;
  lease: Lease | undefined;
  /** The scheduler's position in its round robin, so that it spreads pods without a scan. */
  placement: Iterator<Node, undefined> | undefined;

  access: Access = "open";
  /** Cancels the pending end of an API outage. */
  cancelOutage: (() => void) | undefined;
  readonly scripts: ActiveScript[] = [];
  readonly podFaults: PodFault[] = [];
  readonly budgets: BudgetSetup[] = [];
  readonly admission: AdmissionSetup[] = [];
  readonly webhooks: WebhookSetup[] = [];
  readonly volumes: Volume[] = [];
  readonly forbidden: { kind: CallKind }[] = [];
  rancher?: { managesVersion: boolean };
  readonly rivals: (RivalPlan & { image?: string })[] = [];
  readonly failingChecks: { name: string }[] = [];
  readonly deprecatedApis: DeprecatedApi[] = [];
  readonly watchers: (() => void)[] = [];
  readonly reads: Partial<Record<ReadKind, number>> = {};
  readonly actions: Partial<Record<Action["kind"], number>> = {};

  readonly #uidPrefix: string;
  #serial = 0;
  #waiters: Waiter[] = [];
  #notifying = false;

  constructor({ name, timeline, jobMs = SECOND, timings, history = true, kubeadm, apiGroups = [] }: ClusterSetup) {
    this.kubeadm = kubeadm && { ...kubeadm };
    this.apiGroups = apiGroups;
    this.name = name;
    this.timeline = timeline;
    this.jobMs = jobMs;
    this.timings = timings ? { ...DEFAULT_TIMINGS, ...timings } : DEFAULT_TIMINGS;
    this.history = history ? [] : undefined;
    this.#uidPrefix = digestOf(name, 20).replace(/^(.{8})(.{4})(.{4})(.{4})$/, "$1-$2-$3-$4-");
    this.uid = this.newUid();
  }

  /** Rises, as etcd's revision does. */
  nextSerial(): number {
    return ++this.#serial;
  }

  newUid(): string {
    return this.#uidPrefix + this.nextSerial().toString(16).padStart(12, "0");
  }

  record(event: ClusterEvent): void {
    this.history?.push({ at: this.timeline.now(), ...event });
  }

  warn({ namespace, uid }: Job | Pod, reason: string, message: string): void {
    this.warnings.set(keyOf({ namespace, name: uid }), { reason, message });
  }

  /** Reports a change to a watched object. Watchers are not told while the API is down. */
  changed(): void {
    if (this.access === "open") this.notifyWatchers();
  }

  /** Watchers are called in a microtask, so that they never see a half-made change. */
  notifyWatchers(): void {
    if (this.#notifying || this.watchers.length === 0) return;
    this.#notifying = true;
    queueMicrotask(() => {
      this.#notifying = false;
      for (const watcher of [...this.watchers]) if (this.watchers.includes(watcher)) watcher();
    });
  }

  /** Waits without a timer: whatever might make a condition true calls `recheck`. */
  when(condition: () => boolean, proceed: () => void): void {
    if (condition()) proceed();
    else this.#waiters.push({ condition, proceed });
  }

  recheck(): void {
    if (this.#waiters.length === 0) return;
    const waiters = this.#waiters;
    this.#waiters = [];
    for (const { condition, proceed } of waiters) this.when(condition, proceed);
  }

  kubeletRuns(name: string): boolean {
    const node = this.nodes.get(name);
    return node !== undefined && node.downSince === undefined;
  }

  /** Keeps `item` in `list` until the returned function is called. */
  keep<T>(list: T[], item: T): () => void {
    list.push(item);
    return () => {
      if (list.includes(item)) list.splice(list.indexOf(item), 1);
      this.recheck();
    };
  }
}
