import type { Violation } from "./contract.ts";
import type { Mark } from "./nodes.ts";
import type { HistoryEntry, NodeView, SandboxCluster } from "./product.d.ts";
import { Workloads } from "./workloads.ts";

/** What a home said as it started a node. */
export interface Start {
  rollout: string;
  stage: string;
  /** The earliest time at which that can have been decided. */
  since: number;
  toldAt: number;
}

/** One node's way through one Plan: from fleetroll's first mark on it until that mark is taken off. */
export interface Passage extends Mark {
  node: string;
  uid: string;
  /** Absent for a chore, and if its worker crashed before it could tell. */
  start?: Start;
  /** The workloads that were healthy on the node, until they have been seen back. */
  owed: Set<string>;
  /** When its `upgrade` container ended well. */
  succeededAt?: number;
  finishedAt?: number;
  /** When the node vanished, with its `upgrade` container started and not ended well. */
  lostAt?: number;
  /** When its home told of its end. */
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
}

/** What the checker remembers of a node. A namesake that joins later starts afresh. */
export interface NodeLife {
  uid: string;
  /** When it was first seen, or its readiness or a version last changed. */
  changedAt: number;
  downSince?: number;
  /** When it last went NotReady, and Ready. */
  lastDownAt: number;
  lastUpAt: number;
  cordonedBy?: string;
  passage?: Passage;
  /** By Plan, the end of its last `upgrade` container. */
  results: Map<string, { at: number; succeeded: boolean }>;
  /** By Plan, what fleetroll has finished there, until it begins something else. */
  finished: Map<string, Mark & Pick<Passage, "pipeline">>;
  /** Each Plan and version that was ever finished there. */
  everFinished: Set<string>;
  /** An upgrade has been tried here, and none has finished since. */
  unfinished: boolean;
}

/** One cluster's past, kept up from its history. */
export class Ledger {
  readonly cluster: SandboxCluster;
  readonly name: string;
  readonly firstNodes: NodeView[];
  readonly workloads: Workloads;
  /** By pipeline and node, the starts whose marks have yet to show. */
  readonly starts = new Map<string, Start>();
  /** By node, the last passage whose `upgrade` container started. It outlasts the node. */
  readonly upgraded = new Map<string, Passage>();
  /** By pipeline and rollout, when it first finished a node here. */
  readonly firstFinishes = new Map<string, number>();
  readonly lives = new Map<string, NodeLife>();
  /** By pod, the Jobs' containers that run now. */
  readonly running = new Map<string, { node: string; job: string }>();
  /** By pipeline and Upgrade, when it first worked here. */
  readonly engagements = new Map<string, number>();
  /** When each passage ended, oldest first. */
  readonly closings: number[] = [];
  /** The pipelines whose agent here is away. */
  readonly awayFrom = new Set<string>();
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

  /** A refused eviction changes nothing, and a drain may ask for ever. A node may flap for ever. */
  get lastHappenedAt(): number {
    const flaps = ({ type, node }: HistoryEntry): boolean =>
      type.startsWith("node") && this.#flapping.has(`${this.name}/${node}`);
    return this.#history.findLast((entry) => entry.type !== "evictionRefused" && !flaps(entry))?.at ?? -Infinity;
  }

  /** The nodes as they are now. The history does not tell of those that join or leave. */
  nodes(now: number): NodeView[] {
    const nodes = this.cluster.nodes();
    for (const { name, uid, unschedulable, cordonedByOther } of nodes) {
      if (this.lives.get(name)?.uid === uid) continue;
      const cordonedBy = unschedulable ? (cordonedByOther ? "other" : "fleetroll") : undefined;
      const past = { results: new Map(), finished: new Map(), everFinished: new Set<string>(), unfinished: false };
      this.lives.set(name, { uid, changedAt: now, lastDownAt: -Infinity, lastUpAt: -Infinity, cordonedBy, ...past });
    }
    for (const name of this.lives.size > nodes.length ? [...this.lives.keys()] : []) {
      if (nodes.some((node) => node.name === name)) continue;
      const passage = this.lives.get(name)?.passage;
      if (passage?.begunAt !== undefined && passage.succeededAt === undefined) passage.lostAt = now;
      this.lives.delete(name);
      this.lastLeftAt = now;
    }
    return nodes;
  }

  passages(): Passage[] {
    return [...this.lives.values()].flatMap(({ passage }) => passage ?? []);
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
    const life = this.lives.get(entry.node);
    if (entry.type === "podStarted") this.#podStarted(entry);
    if (entry.type === "podEnded") this.running.delete(entry.pod);
    if (!life) return;
    const passage = "job" in entry && life.passage?.upgradeJobs.includes(entry.job) ? life.passage : undefined;
    switch (entry.type) {
      case "cordon":
      case "uncordon":
        life.cordonedBy = entry.type === "cordon" ? entry.by : undefined;
        break;
      case "nodeReady":
        Object.assign(life, { changedAt: entry.at, lastUpAt: entry.at, downSince: undefined });
        break;
      case "nodeNotReady":
        Object.assign(life, { changedAt: entry.at, lastDownAt: entry.at, downSince: entry.at });
        break;
      case "versionChanged":
      case "controlPlaneChanged":
        life.changedAt = entry.at;
        break;
      case "podStarted":
        if (!passage) break;
        passage.begunAt ??= entry.at;
        this.upgraded.set(entry.node, passage);
        break;
      case "podEnded":
        if (passage && entry.exitCode === 0) passage.succeededAt = entry.at;
        if (entry.step === "upgrade") life.results.set(entry.plan, { at: entry.at, succeeded: entry.exitCode === 0 });
        break;
      case "jobDeleted":
        if (passage && entry.by === "other") passage.jobLost = true;
        break;
    }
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
