import type { HookDelivery, Violation } from "./contract.ts";
import { compareVersions, isRollback, type Layer, type Mark, SECOND, variableOf } from "./notation.ts";
import type { HistoryEntry, NodeView, Replicas, SandboxCluster } from "./product.d.ts";

interface TrackedPod extends Readonly<Replicas["pods"][number]> {
  /** When it was first seen, or its readiness last changed. */
  since: number;
  bornAt: number;
}

/** What the checker remembers of a workload. */
export interface TrackedWorkload extends Omit<Replicas, "pods"> {
  pods: TrackedPod[];
  ready: number;
  /** When its users last scaled, redeployed or deleted it. */
  editedAt: number;
  lastCrashAt: number;
  /** It has had a crashing pod since the simulation began. */
  brokenFromStart: boolean;
  /** When it last lost a Ready pod to anything but fleetroll's evictions. */
  disturbedAt: number;
  /** When it last had a pod that was not Ready, or too few. */
  lastShortAt: number;
}

export function isShort({ pods, ready, desired, kind }: TrackedWorkload): boolean {
  return pods.some((pod) => !pod.ready && !pod.terminating) || (kind !== "DaemonSet" && ready < desired);
}

/** One cluster's workloads over time. The sandbox's history does not cover them, so they are sampled. */
export class Workloads {
  readonly states = new Map<string, TrackedWorkload>();
  readonly evicted = new Set<string>();
  readonly #cluster: SandboxCluster;

  constructor(cluster: SandboxCluster) {
    this.#cluster = cluster;
    this.sample(-Infinity);
  }

  sample(now: number): void {
    const present = this.#cluster.workloads();
    for (const workload of present) this.states.set(workload.name, this.#next(workload, now));
    if (present.length === this.states.size) return;
    for (const state of this.states.values()) {
      if (state.revision > 0 && !present.some(({ name }) => name === state.name))
        Object.assign(state, { revision: 0, desired: 0, ready: 0, pods: [], editedAt: now });
    }
  }

  /** The workloads that the message names, directly or through a pod. */
  namedIn(message = ""): TrackedWorkload[] {
    return [...this.states.values()].filter(({ name }) => message.includes(`/${name}`));
  }

  #next({ name, kind, desired, revision, pinned, pods: states }: Replicas, now: number): TrackedWorkload {
    const old = this.states.get(name);
    const pods = states.map(({ uid, node, ready, crashing, terminating }): TrackedPod => {
      const was = old?.pods.find((each) => each.uid === uid);
      const since = was?.ready === ready ? was.since : now;
      return { uid, node, ready, crashing, terminating, since, bornAt: was?.bornAt ?? now };
    });
    const crashes = pods.some(({ crashing }) => crashing);
    const dropped = (was: TrackedPod): boolean =>
      was.ready && !this.evicted.has(was.uid) && !pods.some(({ uid, ready }) => ready && uid === was.uid);
    const edited = old !== undefined && (old.desired !== desired || old.revision !== revision);
    return {
      name,
      kind,
      desired,
      revision,
      pinned,
      pods,
      ready: pods.filter(({ ready }) => ready).length,
      editedAt: edited ? now : (old?.editedAt ?? -Infinity),
      lastCrashAt: crashes || old?.pods.some(({ crashing }) => crashing) ? now : (old?.lastCrashAt ?? -Infinity),
      brokenFromStart: old?.brokenFromStart ?? (crashes && now === -Infinity),
      disturbedAt: old?.pods.some(dropped) ? now : (old?.disturbedAt ?? -Infinity),
      lastShortAt: old && isShort(old) ? now : (old?.lastShortAt ?? -Infinity),
    };
  }
}

/** From a home's NodeStarted event. */
export interface Start {
  rollout: string;
  stage: string;
  /** The earliest time at which that can have been decided. */
  since: number;
  reportedAt: number;
}

/** One run of a Plan on a node: from when its step mark is set until it is removed. */
export interface NodeRun extends Mark {
  node: string;
  uid: string;
  /** Absent for a pull or a snapshot, and if the worker crashed before it reported the start. */
  start?: Start;
  /** The workloads that were healthy on the node, until they have been seen back. */
  awaited: Set<string>;
  /** When its `upgrade` container succeeded. */
  succeededAt?: number;
  finishedAt?: number;
  /** When the node vanished, after its `upgrade` container had started and before it succeeded. */
  lostAt?: number;
  /** When its home reported that it had ended. */
  noticedAt?: number;
  /** Whoever last acted on the node. */
  pipeline: string;
  upgrade: string;
  since: number;
  /** It has been cordoned for this, or given its `upgrade` Job. */
  takenDown: boolean;
  /** When its `upgrade` container first started. */
  begunAt?: number;
  /** Somebody deleted its `upgrade` Job, so that nobody can tell whether the container ran. */
  jobLost?: boolean;
  upgradeJobs: string[];
  /** What its latest `prepare` Job asks the revert timer to be set to. */
  asksTimerMs?: number;
  /** 0 until a `prepare` has armed the timer. */
  timerMs: number;
  /** The exit code of its latest `prepare` container. */
  prepareExit?: number;
  crashedAt?: number;
  revertedAt?: number;
  /** The node's, when the run began. */
  bootId?: string;
}

/** What the checker remembers of a node. A new node with the same name starts afresh. */
export interface TrackedNode {
  uid: string;
  /** When it was first seen, or its readiness or a version last changed. */
  changedAt: number;
  downSince?: number;
  /** When it last went NotReady, and Ready. */
  lastDownAt: number;
  lastUpAt: number;
  cordonedBy?: string;
  nodeRun?: NodeRun;
  /** By Plan, the end of its last `upgrade` container. */
  results: Map<string, { at: number; succeeded: boolean }>;
  /** By Plan, what fleetroll has finished there, until it begins something else. */
  finished: Map<string, Mark & Pick<NodeRun, "pipeline">>;
  /** Each Plan and version that was ever finished there. */
  everFinished: Set<string>;
  /** An upgrade has been tried here, and none has finished since. */
  unfinished: boolean;
  /** The same for the kubelet alone, which a control plane that finishes after it does not repair. */
  kubeletUnfinished?: boolean;
  versions: Record<Layer, string>;
  /** By layer and target, the versions that it had when a rollout to that target came to it. */
  origins: Map<string, string[]>;
  lastTargets: Partial<Record<Layer, string>>;
  revertedAt?: number;
}

/** What the checker remembers of a cluster, updated from its history. */
export class TrackedCluster {
  readonly cluster: SandboxCluster;
  readonly name: string;
  readonly firstNodes: NodeView[];
  readonly workloads: Workloads;
  /** By pipeline and node, the reported starts whose marks have not appeared yet. */
  readonly starts = new Map<string, Start>();
  /** By node, the last run whose `upgrade` container started. It is kept after the node has left. */
  readonly upgraded = new Map<string, NodeRun>();
  /** By pipeline and rollout, when it first finished a node here. */
  readonly firstFinishes = new Map<string, number>();
  readonly states = new Map<string, TrackedNode>();
  /** By pod, the Jobs' containers that run now. */
  readonly running = new Map<string, { node: string; job: string }>();
  /** By pipeline and Upgrade, when it first worked here. */
  readonly firstWorkedAt = new Map<string, number>();
  /** By pipeline, Upgrade and target, when a node last began its rollback. */
  readonly rolledBackAt = new Map<string, number>();
  /** The rollouts, as `pipeline rollout`, that have begun to take a node back. */
  readonly rollbackRollouts = new Set<string>();
  /** When each run ended, oldest first. */
  readonly runEnds: number[] = [];
  /** The pipelines whose agent here is away. */
  readonly awayFrom = new Set<string>();
  readonly hookDeliveries: HookDelivery[] = [];
  /** By pipeline, maintenance and hook, the name of its latest Job. */
  readonly hookJobs = new Map<string, string>();
  hookJobRefused = false;
  leaseHolder: string | undefined;
  lastAwayAt = -Infinity;
  /** How old a view of its nodes may have been. */
  staleMs = 0;
  /** Since when its API has not answered. */
  awaySince = Infinity;
  readonly hadBudgets: boolean;
  /** When a node was last seen to have left. */
  lastLeftAt = -Infinity;
  #wasAway = false;
  #read: number;
  readonly #history: readonly HistoryEntry[];
  readonly #report: (violation: Violation) => void;
  readonly #flapping: ReadonlySet<string>;

  constructor(cluster: SandboxCluster, flapping: ReadonlySet<string>, report: (violation: Violation) => void) {
    this.#flapping = flapping;
    this.workloads = new Workloads(cluster);
    this.hadBudgets = cluster.obstacles().budgets.length > 0;
    this.cluster = cluster;
    this.name = cluster.name;
    this.#report = report;
    this.#history = cluster.history;
    this.#read = this.#history.length;
    this.firstNodes = this.nodes(-Infinity);
  }

  /** Ignores refused evictions and flapping nodes, since both can go on for ever. */
  get lastHappenedAt(): number {
    const flaps = ({ type, node }: HistoryEntry): boolean =>
      type.startsWith("node") && this.#flapping.has(`${this.name}/${node}`);
    return this.#history.findLast((entry) => entry.type !== "evictionRefused" && !flaps(entry))?.at ?? -Infinity;
  }

  /** The current nodes. Also notices those that joined or left, which the history does not record. */
  nodes(now: number): NodeView[] {
    const nodes = this.cluster.nodes();
    for (const { name, uid, unschedulable, cordonedByOther, kubeletVersion } of nodes) {
      if (this.states.get(name)?.uid === uid) continue;
      const cordonedBy = unschedulable ? (cordonedByOther ? "other" : "fleetroll") : undefined;
      const versions = { kubelet: kubeletVersion, controlPlane: this.cluster.apiServerVersion(name) };
      const past = { results: new Map(), finished: new Map(), everFinished: new Set<string>(), unfinished: false };
      this.states.set(name, {
        uid,
        changedAt: now,
        lastDownAt: -Infinity,
        lastUpAt: -Infinity,
        cordonedBy,
        ...past,
        versions,
        origins: new Map(),
        lastTargets: {},
      });
    }
    for (const name of this.states.size > nodes.length ? [...this.states.keys()] : []) {
      if (nodes.some((node) => node.name === name)) continue;
      const nodeRun = this.states.get(name)?.nodeRun;
      if (nodeRun?.begunAt !== undefined && nodeRun.succeededAt === undefined) nodeRun.lostAt = now;
      this.states.delete(name);
      this.lastLeftAt = now;
    }
    return nodes;
  }

  nodeRuns(): NodeRun[] {
    return [...this.states.values()].flatMap(({ nodeRun }) => nodeRun ?? []);
  }

  catchUp(now: number): void {
    const away = this.cluster.access !== "open" || this.awayFrom.size > 0;
    if (away || this.#wasAway) this.lastAwayAt = now;
    this.#wasAway = away;
    this.awaySince = this.cluster.access === "open" ? Infinity : Math.min(this.awaySince, now);
    for (; this.#read < this.#history.length; this.#read++) {
      const entry = this.#history[this.#read];
      if (entry) this.#take(entry);
    }
  }

  #take(entry: HistoryEntry): void {
    const state = this.states.get(entry.node);
    if (entry.type === "podStarted" && entry.step !== "hook") this.#podStarted(entry);
    if (entry.type === "podEnded") this.running.delete(entry.pod);
    if (!state) return;
    const nodeRun = "job" in entry && state.nodeRun?.upgradeJobs.includes(entry.job) ? state.nodeRun : undefined;
    switch (entry.type) {
      case "cordon":
      case "uncordon":
        state.cordonedBy = entry.type === "cordon" ? entry.by : undefined;
        break;
      case "nodeReady":
        Object.assign(state, { changedAt: entry.at, lastUpAt: entry.at, downSince: undefined });
        break;
      case "nodeNotReady":
        Object.assign(state, { changedAt: entry.at, lastDownAt: entry.at, downSince: entry.at });
        break;
      case "versionChanged":
      case "controlPlaneChanged":
        this.#versionChanged(entry, state);
        break;
      case "crashed":
        if (state.nodeRun) state.nodeRun.crashedAt = entry.at;
        break;
      case "reverted": {
        const run = this.upgraded.get(entry.node);
        if (run) run.revertedAt = entry.at;
        state.revertedAt = entry.at;
        break;
      }
      case "jobCreated":
        if (state.nodeRun && entry.step === "prepare")
          state.nodeRun.asksTimerMs = Number(variableOf(entry.manifest, "REVERT_AFTER") ?? 0) * SECOND;
        break;
      case "podStarted":
        if (!nodeRun) break;
        nodeRun.begunAt ??= entry.at;
        this.upgraded.set(entry.node, nodeRun);
        break;
      case "podEnded":
        if (entry.step === "prepare" && state.nodeRun?.plan === entry.plan) {
          state.nodeRun.prepareExit = entry.exitCode;
          if (entry.exitCode === 0) state.nodeRun.timerMs ||= state.nodeRun.asksTimerMs ?? 0;
        }
        if (nodeRun && entry.exitCode === 0) nodeRun.succeededAt = entry.at;
        if (entry.step === "upgrade") state.results.set(entry.plan, { at: entry.at, succeeded: entry.exitCode === 0 });
        break;
      case "jobDeleted":
        if (nodeRun && entry.by === "other") nodeRun.jobLost = true;
        break;
    }
  }

  /** A revert shows no new version, since the one that crashed has never reported. */
  #versionChanged({ type, node, version, at }: HistoryEntry & { version: string }, state: TrackedNode): void {
    const layer = type === "versionChanged" ? "kubelet" : "controlPlane";
    const before = state.versions[layer];
    state.versions[layer] = version;
    state.changedAt = at;
    const plan = this.upgraded.get(node)?.plan ?? "";
    if (compareVersions(version, before) >= 0 || isRollback(plan)) return;
    this.#report({
      promise: "Skew",
      message: `${this.name}/${node} had a downgrade from ${before} to ${version} in no rollback.`,
    });
  }

  #podStarted({ node, job, pod }: { node: string; job: string; pod: string }): void {
    const other = [...this.running.values()].find((each) => each.node === node && each.job !== job);
    if (other) {
      const message = `${this.name}/${node} runs the Jobs ${other.job} and ${job} at once.`;
      this.#report({ promise: "Budget", message });
    }
    this.running.set(pod, { node, job });
  }
}
