import { isLocalOnly } from "../../shared/model/credential.ts";
import { type ClusterRef, clusterId, isImported } from "../../shared/model/records/cluster-record.ts";
import type { ClusterRollout } from "../../shared/model/records/cluster-rollout.ts";
import type { NodeTask } from "../../shared/model/records/node-task.ts";
import { revisionsOf } from "../../shared/model/records/rollout.ts";
import type { Settings, UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { openCredential, openSecret } from "../../shared/state/sealed.ts";
import type { BackupReader } from "./read-file.ts";
import { readPreface, readRecords } from "./read-records.ts";
import { type Carried, type Contents, ContentsCounter, IN_CLEAR, type SavedStateCounts } from "./records.ts";

/**
 * What a backup holds, in outline. A scan of DynamoDB reads each record at a moment of its own, so one may name
 * another that the scan had passed already. This tells which records still fit together.
 */
export class Census {
  madeAt = 0;
  settings: Settings = {};
  readonly #counter = new ContentsCounter();
  readonly contents: Contents = this.#counter.contents;
  readonly upgrades = new Map<string, UpgradeRecord>();
  readonly resolved = new Set<string>();
  readonly tallies: SavedStateCounts[] = [];
  /** Clusters whose credentials run a command or read a file. */
  readonly localOnly: string[] = [];
  /** Whether each cluster is being deleted. */
  readonly #clusters = new Map<string, boolean>();
  readonly #credentials = new Set<string>();
  readonly #revisions = new Set<string>();
  /** By Upgrade and number, the revisions that each rollout needs. */
  readonly #rollouts = new Map<string, Map<number, string[]>>();
  /** By cluster. */
  readonly #clusterRollouts = new Map<
    string,
    Pick<ClusterRollout, "upgrade" | "fromRun" | "rollout" | "slot" | "since">[]
  >();
  /** By member, and then by node and Plan, the weight of the task that counts. */
  readonly #tasks = new Map<string, Map<string, number>>();
  /** By Upgrade and number, each rollout's id. */
  readonly #rolloutIds = new Map<string, string>();
  readonly #runs: { id: string; upgrade: string; rolloutId: string }[] = [];

  /** Reads the whole file, and so proves it sound. */
  static async of(reader: BackupReader): Promise<Census> {
    const census = new Census();
    census.madeAt = readPreface(reader).madeAt;
    for (const { records, tallies } of readRecords(reader)) {
      census.tallies.push(...tallies);
      for (const carried of records) {
        const { kind, record } = carried;
        census.#counter.add(carried);
        census.#note(carried);
        if (kind === "secret") await openSecret(IN_CLEAR, record);
        if (kind === "credential" && isLocalOnly(await openCredential(IN_CLEAR, record)))
          census.localOnly.push(clusterId({ name: record.cluster, fromRun: record.fromRun }));
      }
    }
    return census;
  }

  hasCluster(cluster: ClusterRef): boolean {
    return this.#clusters.has(clusterId(cluster)) && this.#credentials.has(clusterId(cluster));
  }

  clustersWithoutCredential(): string[] {
    return [...this.#clusters].flatMap(([name, deleted]) => (deleted || this.#credentials.has(name) ? [] : name));
  }

  hasRevision(digest: string): boolean {
    return this.#revisions.has(digest);
  }

  hasRollout(upgrade: string, number: number): boolean {
    const needed = this.#rollouts.get(upgrade)?.get(number);
    return this.upgrades.has(upgrade) && (needed?.every((digest) => this.hasRevision(digest)) ?? false);
  }

  /** The next rollout takes the number after this, so none may stand there. */
  newestOf(upgrade: string): number {
    const numbers = [...(this.#rollouts.get(upgrade)?.keys() ?? [])];
    return numbers.reduce((a, b) => Math.max(a, b), this.upgrades.get(upgrade)?.newest ?? 0);
  }

  /** The nodes' runs that an older rollout began, and that have not ended. */
  supersededRuns(upgrade: string): string[] {
    const newest = this.#rolloutIds.get(`${upgrade}#${this.newestOf(upgrade)}`);
    return this.#runs.filter((run) => run.upgrade === upgrade && run.rolloutId !== newest).map(({ id }) => id);
  }

  hasMember({ upgrade, cluster }: Pick<ClusterRollout, "upgrade" | "cluster">): boolean {
    const clusterRollout = this.#clusterRollouts.get(cluster)?.find((each) => each.upgrade === upgrade);
    return (
      clusterRollout !== undefined &&
      this.hasCluster({ name: cluster, fromRun: clusterRollout.fromRun }) &&
      this.hasRollout(upgrade, clusterRollout.rollout)
    );
  }

  /** Only one Upgrade has a cluster at a time. Of two that seem to, it is the one that changed last. */
  holdsSlot({ upgrade, cluster }: Pick<ClusterRollout, "upgrade" | "cluster">): boolean {
    const holders = this.#clusterRollouts
      .get(cluster)
      ?.filter((each) => each.slot && this.hasMember({ ...each, cluster }));
    return holders?.sort((a, b) => b.since - a.since)[0]?.upgrade === upgrade;
  }

  /** A task that moved during the scan is there twice. True for one of them, and only once. */
  takeTask(task: NodeTask): boolean {
    const weights = this.#weightsBeside(task);
    return weights.get(idOf(task)) === weightOf(task) && weights.delete(idOf(task));
  }

  #weightsBeside({ upgrade, cluster }: NodeTask): Map<string, number> {
    const clusterRollout = `${upgrade}#${cluster}`;
    const weights = this.#tasks.get(clusterRollout) ?? new Map<string, number>();
    this.#tasks.set(clusterRollout, weights);
    return weights;
  }

  #note({ kind, record }: Carried): void {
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
      const needed = revisionsOf(record);
      this.#rolloutIds.set(`${record.upgrade}#${record.number}`, record.id);
      this.#rollouts.set(record.upgrade, (this.#rollouts.get(record.upgrade) ?? new Map()).set(record.number, needed));
    } else if (kind === "member") {
      const { upgrade, cluster, fromRun, rollout, slot, since } = record;
      this.#clusterRollouts.set(cluster, [
        ...(this.#clusterRollouts.get(cluster) ?? []),
        { upgrade, fromRun, rollout, slot, since },
      ]);
    } else if (kind === "task") {
      if (record.run) this.#runs.push({ id: record.run.id, upgrade: record.upgrade, rolloutId: record.rolloutId });
      const weights = this.#weightsBeside(record);
      weights.set(idOf(record), Math.max(weights.get(idOf(record)) ?? 0, weightOf(record)));
    }
  }
}

function idOf({ node, plan }: NodeTask): string {
  return `${node} ${plan}`;
}

/** One in progress comes first, since the node's marks are asked before anything is done for it. Then the later. */
function weightOf({ run, since }: NodeTask): number {
  return since + (run ? 2 ** 48 : 0);
}
