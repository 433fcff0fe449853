import { digestOf } from "../shared/data/digest.ts";
import type { Action, SecretContent } from "../shared/model/actions.ts";
import type { ClusterObject, DeprecatedApi, ReadKind, RivalPlan } from "../shared/model/observations.ts";
import { SECOND } from "../shared/time/clock.ts";
import type { Forbiddable } from "./access.ts";
import {
  type ActiveScript,
  ByNode,
  type ClusterEvent,
  type HistoryEntry,
  type Job,
  keyOf,
  type Node,
  type Pod,
  type Volume,
  type Warning,
  type Workload,
} from "./objects.ts";
import type { AdmissionSetup, BudgetSetup, ClusterSetup, PodFault, Timings, WebhookSetup } from "./setup.ts";
import type { Timeline } from "./timeline.ts";

export type Access = "open" | "unreachable" | "unauthorized";

const DEFAULT_TIMINGS: Timings = {
  podStartMs: 10,
  podStopMs: 100,
  verdictMs: SECOND,
  backoffMs: 10 * SECOND,
  leaseRenewMs: 10 * SECOND,
  staticPodsMs: 5 * SECOND,
};

/** Everything in one simulated cluster. The files beside this one are its API server, controllers and kubelets. */
export class World {
  readonly name: string;
  readonly uid: string;
  readonly timeline: Timeline;
  readonly jobMs: number;
  readonly timings: Timings;
  readonly history: HistoryEntry[] | undefined;

  readonly kubeadm: ClusterSetup["kubeadm"];
  readonly apiGroups: string[];
  readonly nodes = new Map<string, Node>();
  readonly servers = new Set<Node>();
  readonly notReady = new Set<Node>();
  readonly jobs = new ByNode<Job>();
  readonly pods = new ByNode<Pod>();
  /** By `workloadName`. */
  readonly workloads = new Map<string, Workload>();
  readonly secrets = new Map<string, { revision: number; content: SecretContent; madeByFleetroll: boolean }>();
  /** Namespaces, service accounts and DaemonSets, of which only the existence matters. */
  readonly names = new Set<string>();
  /** The newest Warning event about each object, by its namespace and UID. */
  readonly warnings = new Map<string, Warning>();
  /** Objects of further kinds, which nothing here acts on: by `apiVersion kind`, and then by key. */
  objects: Map<string, Map<string, ClusterObject>> | undefined;
  lease?: { uid: string; revision: number; holder: string; transitions: number; lapsesAt: number };
  /** The scheduler's position in its round robin, so that it spreads pods without a scan. */
  placement: Iterator<Node, undefined> | undefined;

  access: Access = "open";
  readonly scripts: ActiveScript[] = [];
  readonly podFaults: PodFault[] = [];
  readonly budgets: BudgetSetup[] = [];
  readonly admission: AdmissionSetup[] = [];
  readonly webhooks: WebhookSetup[] = [];
  readonly volumes: Volume[] = [];
  readonly forbidden: { kind: Forbiddable }[] = [];
  rancher?: { managesVersion: boolean };
  readonly rivals: (RivalPlan & { image?: string })[] = [];
  readonly failingChecks: { name: string }[] = [];
  readonly deprecatedApis: DeprecatedApi[] = [];
  readonly watchers: (() => void)[] = [];
  readonly reads: Partial<Record<ReadKind, number>> = {};
  readonly actions: Partial<Record<Action["kind"], number>> = {};

  readonly #uidPrefix: string;
  #serial = 0;
  #waiters: { condition(): boolean; proceed(): void }[] = [];
  #notifying = false;
  #cancelOutage: (() => void) | undefined;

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

  /** The API server dates its objects to the second. */
  timestamp(): number {
    return Math.floor(this.timeline.now() / SECOND) * SECOND;
  }

  record(event: ClusterEvent): void {
    this.history?.push({ at: this.timeline.now(), ...event });
  }

  warn({ namespace, uid }: Job | Pod, reason: string, message: string): void {
    this.warnings.set(keyOf({ namespace, name: uid }), { reason, message });
  }

  /** With `forMs`, access is open again after that time. */
  setAccess(access: Access, forMs?: number): void {
    this.#cancelOutage?.();
    if (this.access !== access) this.#notifyWatchers();
    this.access = access;
    if (forMs !== undefined) this.#cancelOutage = this.timeline.after(forMs, () => this.setAccess("open"));
  }

  /** Reports a change to a watched object. Watchers are not told while the API is down. */
  changed(): void {
    if (this.access === "open") this.#notifyWatchers();
  }

  /** Watchers are called in a microtask, so that they never see a half-made change. */
  #notifyWatchers(): void {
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

  /** As `when`, but gives up once `cancelled` is true. */
  whenUnless(cancelled: () => boolean, condition: () => boolean, proceed: () => void): void {
    this.when(
      () => cancelled() || condition(),
      () => cancelled() || proceed(),
    );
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
