import { unlessLost } from "../../../shared/adapters/vault.ts";
import type { HandlerContext } from "../../../shared/handler-context.ts";
import { digestOfNodes } from "../../../shared/kube/node-digest.ts";
import type { ClusterClient } from "../../../shared/model/cluster-client.ts";
import type { ClusterRecord } from "../../../shared/model/records/cluster-record.ts";
import { keys, ranges } from "../../../shared/state/keys.ts";
import { CLUSTER, CREDENTIAL } from "../../../shared/state/record-types.ts";
import { openCredential } from "../../../shared/state/sealed.ts";
import { enqueue } from "../../../shared/state/transaction.ts";

// Each watch costs connections and memory, so a larger fleet relies on the events route and the periodic check.
const MAX_CLUSTERS = 50;
const MAX_NODES = 5000;

interface Watch {
  credentialId: string;
  client: ClusterClient;
  /** The watch has fired since the nodes were last read. */
  dirty: boolean;
  reading?: boolean;
  digest?: string;
}

/** Turns a node that joins or changes, in any cluster of a small fleet, into a cluster-change event. */
export class NodeWatches {
  readonly #context: HandlerContext;
  readonly #onError: (error: unknown) => void;
  readonly #watches = new Map<string, Watch>();
  #closed = false;

  constructor(context: HandlerContext, onError: (error: unknown) => void) {
    this.#context = context;
    this.#onError = onError;
  }

  /** Follows imports and deletions, and reports what has changed since the last call, so a burst is one event. */
  async refresh(): Promise<void> {
    try {
      await this.#syncWatches(await this.#clustersToWatch());
      await Promise.all([...this.#watches].map(([name, watch]) => this.#report(name, watch)));
    } catch (error) {
      if (!this.#closed) this.#onError(error);
    }
  }

  close(): void {
    this.#closed = true;
    for (const { client } of this.#watches.values()) client.close();
    this.#watches.clear();
  }

  async #clustersToWatch(): Promise<ClusterRecord[]> {
    const { records } = await this.#context.table.page(CLUSTER, { ...ranges.clusters, limit: MAX_CLUSTERS + 1 });
    const nodes = records.reduce((total, { inventory }) => total + (inventory?.nodes ?? 0), 0);
    if (records.length > MAX_CLUSTERS || nodes > MAX_NODES) return [];
    return records.filter(({ deletedAt, agent }) => deletedAt === undefined && !agent);
  }

  async #syncWatches(clusters: ClusterRecord[]): Promise<void> {
    const { table, vault, clients } = this.#context;
    for (const [name, { credentialId, client }] of this.#watches) {
      if (clusters.some((cluster) => cluster.name === name && cluster.credentialId === credentialId)) continue;
      client.close();
      this.#watches.delete(name);
    }
    for (const { name, credentialId } of clusters.filter((cluster) => !this.#watches.has(cluster.name))) {
      const sealed = await table.get(CREDENTIAL, keys.credential(name));
      const credential = sealed && (await unlessLost(openCredential(vault, sealed)));
      if (!credential || this.#closed || this.#watches.has(name)) continue;
      const watch: Watch = { credentialId, client: clients.connect(credential), dirty: true };
      this.#watches.set(name, watch);
      watch.client.watch(() => {
        watch.dirty = true;
      });
    }
  }

  /** The first reading is reported too, since a node may have joined while nothing was watching. */
  async #report(cluster: string, watch: Watch): Promise<void> {
    if (!watch.dirty || watch.reading) return;
    [watch.dirty, watch.reading] = [false, true];
    const digest = await digestOfNodes(watch.client).finally(() => {
      watch.reading = false;
    });
    if (digest === watch.digest || this.#closed) return;
    watch.digest = digest;
    await enqueue(this.#context, { type: "observe-cluster", cluster }).catch((error: unknown) => {
      [watch.dirty, watch.digest] = [true, undefined];
      throw error;
    });
  }
}
