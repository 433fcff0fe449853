import { type ClusterRef, clusterId, isImported } from "../../model/records/cluster-record.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import { revisionsOf } from "../../model/records/rollout.ts";
import type { Settings, UpgradeRecord } from "../../model/records/upgrade-record.ts";
import type { BackupRecord } from "./kinds.ts";

type IndexedClusterRollout = Pick<ClusterRollout, "upgrade" | "fromRun" | "rollout" | "slot" | "since">;

/**
 * Neither a scan of DynamoDB nor a table from point-in-time recovery is a snapshot, so a record may refer to one that
 * is missing. The index tells which records are consistent with each other.
 */
export class RecordIndex {
  settings: Settings = {};
  readonly upgrades: Map<string, UpgradeRecord>;
  readonly resolved = new Set<string>();
  /** Whether each cluster is being deleted. */
  readonly #clusters = new Map<string, boolean>();
  readonly #credentials = new Set<string>();
  readonly #revisions: Set<string>;
  /** By Upgrade and number, each rollout's id and the revisions that it needs. */
  readonly #rollouts: Map<string, Map<number, { id: string; revisions: string[] }>>;
  /** By cluster. */
  readonly #clusterRollouts = new Map<string, IndexedClusterRollout[]>();
  /** By Upgrade and cluster, then by node and Plan: the priority of the copy of the task to restore. */
  readonly #tasks = new Map<string, Map<string, number>>();
  readonly #runs: { id: string; upgrade: string; rolloutId: string }[] = [];

  /** An index of more records, which shares the Upgrades, rollouts and revisions of `base`. */
  constructor(base?: RecordIndex) {
    this.upgrades = base?.upgrades ?? new Map();
    this.#revisions = base ? base.#revisions : new Set();
    this.#rollouts = base ? base.#rollouts : new Map();
  }

  hasCluster(cluster: ClusterRef): boolean {
    return this.#clusters.has(clusterId(cluster)) && this.#credentials.has(clusterId(cluster));
  }

  /** For a cluster that is to stay although its credential may be missing. */
  assumeCredential(cluster: ClusterRef): void {
    this.#credentials.add(clusterId(cluster));
  }

  clustersWithoutCredential(): string[] {
    return [...this.#clusters].flatMap(([name, deleted]) => (deleted || this.#credentials.has(name) ? [] : name));
  }

  hasRevision(digest: string): boolean {
    return this.#revisions.has(digest);
  }

  hasRollout(upgrade: string, number: number): boolean {
    const needed = this.#rollouts.get(upgrade)?.get(number)?.revisions;
    return this.upgrades.has(upgrade) && (needed?.every((digest) => this.hasRevision(digest)) ?? false);
  }

  /** The next rollout takes the number after this, so no stored rollout may have a higher one. */
  newestRollout(upgrade: string): number {
    const numbers = [...(this.#rollouts.get(upgrade)?.keys() ?? [])];
    return numbers.reduce((a, b) => Math.max(a, b), this.upgrades.get(upgrade)?.newest ?? 0);
  }

  /** The nodes' runs that an older rollout began, and that have not ended. */
  supersededRuns(upgrade: string): string[] {
    const newest = this.#rollouts.get(upgrade)?.get(this.newestRollout(upgrade))?.id;
    return this.#runs.filter((run) => run.upgrade === upgrade && run.rolloutId !== newest).map(({ id }) => id);
  }

  hasClusterRollout({ upgrade, cluster }: Pick<ClusterRollout, "upgrade" | "cluster">): boolean {
    const clusterRollout = this.#clusterRollouts.get(cluster)?.find((each) => each.upgrade === upgrade);
    return (
      clusterRollout !== undefined &&
      this.hasCluster({ name: cluster, fromRun: clusterRollout.fromRun }) &&
      this.hasRollout(upgrade, clusterRollout.rollout)
    );
  }

  /** Only one Upgrade works on a cluster at a time. If two seem to, the one that changed last wins. */
  holdsSlot({ upgrade, cluster }: Pick<ClusterRollout, "upgrade" | "cluster">): boolean {
    const holders = this.#clusterRollouts
      .get(cluster)
      ?.filter((each) => each.slot && this.hasClusterRollout({ ...each, cluster }));
    return holders?.sort((a, b) => b.since - a.since)[0]?.upgrade === upgrade;
  }

  /** A task that moved during the scan is there twice. True for one of them, and only once. */
  takeTask(task: NodeTask): boolean {
    const priorities = this.#taskPriorities(task);
    return priorities.get(taskKey(task)) === taskPriority(task) && priorities.delete(taskKey(task));
  }

  #taskPriorities({ upgrade, cluster }: NodeTask): Map<string, number> {
    const clusterRollout = `${upgrade}#${cluster}`;
    const priorities = this.#tasks.get(clusterRollout) ?? new Map<string, number>();
    this.#tasks.set(clusterRollout, priorities);
    return priorities;
  }

  add({ kind, record }: BackupRecord): void {
    if (kind === "settings") this.settings = record;
    else if (kind === "upgrade") this.upgrades.set(record.resource.metadata.name, record);
    else if (kind === "resolution") this.resolved.add(record.upgrade);
    else if (kind === "cluster") {
      this.#clusters.set(clusterId(record), record.deletedAt !== undefined);
      if (record.agent || record.retired || !isImported(record)) this.#credentials.add(clusterId(record));
    } else if (kind === "credential")
      this.#credentials.add(clusterId({ name: record.cluster, fromRun: record.fromRun }));
    else if (kind === "revision") this.#revisions.add(record.digest);
    else if (kind === "rollout") {
      const rollout = { id: record.id, revisions: revisionsOf(record) };
      this.#rollouts.set(record.upgrade, (this.#rollouts.get(record.upgrade) ?? new Map()).set(record.number, rollout));
    } else if (kind === "member") {
      const { upgrade, cluster, fromRun, rollout, slot, since } = record;
      const others = this.#clusterRollouts.get(cluster) ?? [];
      this.#clusterRollouts.set(cluster, [...others, { upgrade, fromRun, rollout, slot, since }]);
    } else if (kind === "task") {
      if (record.run) this.#runs.push({ id: record.run.id, upgrade: record.upgrade, rolloutId: record.rolloutId });
      const priorities = this.#taskPriorities(record);
      priorities.set(taskKey(record), Math.max(priorities.get(taskKey(record)) ?? 0, taskPriority(record)));
    }
  }
}

function taskKey({ node, plan }: NodeTask): string {
  return `${node} ${plan}`;
}

/** A task in progress wins, since it is checked against the node's marks before anything is done. Else the later one. */
function taskPriority({ run, since }: NodeTask): number {
  return since + (run ? 2 ** 48 : 0);
}

function resetClusterRollout(clusterRollout: ClusterRollout, index: RecordIndex, now: number): ClusterRollout {
  const { standing, dropped, due, slot, retry } = clusterRollout;
  // A failed cluster waits for the user, and one whose stage is not open is woken by its rollout.
  const atRest = dropped || standing === "failed" || standing === "waiting" || standing === "halted";
  const idle = atRest && due === undefined && !slot && retry === undefined;
  return {
    ...clusterRollout,
    slot: index.holdsSlot(clusterRollout) ? clusterRollout.slot : undefined,
    // The Lease was the old pipeline's. Acquiring it again forces the nodes' marks to be read first.
    lease: undefined,
    overruled: undefined,
    // The time since the backup does not count towards declaring a node lost.
    unreachableSince:
      clusterRollout.slot && clusterRollout.unreachableSince !== undefined ? now : clusterRollout.unreachableSince,
    replan: clusterRollout.replan || (standing !== "failed" && !dropped),
    due: idle ? undefined : now,
  };
}

/** Planning recreates a task that is left out, and resumes a node in progress from its marks. */
function keepsTask(task: NodeTask, index: RecordIndex): boolean {
  if (!index.takeTask(task) || !index.hasClusterRollout(task)) return false;
  const { run, revision } = task;
  if (!run) return revision === "" || index.hasRevision(revision);
  // A recorded failure is applied whatever the marks say, even to a node that has succeeded since.
  if (run.ending?.phase === "Failed") return false;
  return index.holdsSlot(task) && (run.revision === undefined || index.hasRevision(run.revision));
}

/**
 * Returns the record to restore, or nothing if it is inconsistent with the others. Queue messages are not backed up,
 * so whatever may have been waiting for one is made due now.
 */
export function prepareForRestore(entry: BackupRecord, index: RecordIndex, now: number): BackupRecord | undefined {
  const { kind, record } = entry;
  switch (kind) {
    case "cluster":
      // That refresh also enrols a cluster whose ClusterRollout the scan missed.
      return index.hasCluster(record) ? { kind, record: { ...record, due: now } } : undefined;
    case "credential":
    case "nodes":
    case "identity":
      return index.hasCluster({ name: record.cluster, fromRun: record.fromRun }) ? entry : undefined;
    case "channel":
      return { kind, record: { ...record, readingUntil: undefined } };
    case "delivery":
      return { kind, record: { ...record, due: Math.min(record.due, now) } };
    case "alert":
      return entry;
    case "alerting":
      return { kind, record: { ...record, claimedAt: undefined, due: now } };
    case "resolution": {
      const upgrade = index.upgrades.get(record.upgrade);
      return upgrade && { kind, record: { ...record, due: upgrade.deletedAt === undefined ? now : undefined } };
    }
    case "rollout": {
      const { upgrade, number } = record;
      if (!index.hasRollout(upgrade, number)) return undefined;
      const inUse = number === index.newestRollout(upgrade) && number > (index.upgrades.get(upgrade)?.buried ?? 0);
      return { kind, record: { ...record, due: inUse ? now : undefined } };
    }
    case "member":
      return index.hasClusterRollout(record) ? { kind, record: resetClusterRollout(record, index, now) } : undefined;
    case "task":
      return keepsTask(record, index) ? entry : undefined;
    case "support":
    case "plan":
    case "calendar":
    case "revision":
    case "secret":
    case "url":
    case "token":
    case "endedSession":
    case "event":
      return entry;
    // These are written from the index, with the pause in them.
    case "settings":
    case "upgrade":
      return undefined;
  }
}
