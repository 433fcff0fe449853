import { join } from "node:path";
import { backUp } from "../../cli/backup/back-up.ts";
import { BackupIndex } from "../../cli/backup/backup-index.ts";
import { BackupFile } from "../../cli/backup/file.ts";
import { migrateBackup } from "../../cli/backup/migrate-backup.ts";
import { restoreInto } from "../../cli/backup/restore.ts";
import type { Storage } from "../../cli/backup/storage.ts";
import { type Home, openHome } from "../../runtime/embedded/home/home.ts";
import type { SandboxCluster } from "../../sandbox/cluster.ts";
import type { Entry, WholeStore } from "../../shared/adapters/store.ts";
import type { Credential } from "../../shared/model/credential.ts";
import { sealCredential } from "../../shared/state/sealed.ts";
import type { Clock } from "../../shared/time/clock.ts";
import type { Cli } from "./cli.ts";
import { OLD, patchPlan, secret, upgrade } from "./documents.ts";
import { useCli } from "./fixtures.ts";
import { scratchFolder } from "./processes.ts";
import { nodesOf } from "./sandbox-history.ts";
import { useSandbox } from "./sandbox-pipeline.ts";

export const PASSPHRASE = "grüne Brücke, 7 Türme";
export const WITH_PASSPHRASE = { env: { FLEETROLL_PASSPHRASE: PASSPHRASE } };
export const NODES = ["w1", "w2", "w3"];

/** No Kubernetes upgrade, so that no version keeps a node from running it twice. */
export function patch(version: string): object {
  return patchPlan({ version });
}

export function storageOf({ store, vault }: Pick<Home, "store" | "vault">): Storage {
  return { name: "the home", store, vault, onAws: false };
}

export async function saved(storage: Storage, clock: Clock): Promise<string> {
  const file = join(scratchFolder(), "fleet.backup");
  await backUp(storage, file, PASSPHRASE, clock.now());
  return file;
}

/** Unlocks a backup once, for any number of restores. */
export async function restorer(file: string, clock: Clock): Promise<(storage: Storage) => Promise<void>> {
  const reader = await migrateBackup(await new BackupFile(file).unlock(async () => PASSPHRASE));
  return async (storage) => restoreInto(storage, reader, await BackupIndex.read(reader), "restorer", clock);
}

/** A home that runs already, as a stack does, and so hears of the restore only through its sweep. */
export async function restored(world, file) {
  const next = await world.addHome();
  await (await restorer(file, world.timeline))(storageOf(next.home));
  return next;
}

export async function entriesOf(store: WholeStore): Promise<Entry[]> {
  const entries: Entry[] = [];
  for await (const entry of store.everything()) entries.push(entry);
  return entries;
}

export function placeOf(entry: Entry): string {
  const { partition, sort } = entry.type === "item" ? entry.item.key : entry.key;
  return `${partition}/${sort}`;
}

export function upgradedNodes(cluster: SandboxCluster): string[] {
  return nodesOf(cluster, "jobCreated", "upgrade");
}

export const SECRET_VALUE = "s3cret-value";
export const CLUSTER_TOKEN = "cluster-t0ken";

/** A user whose home holds a bit of everything: a finished rollout, an older one, a Secret, a token and a setting. */
export async function userWithFleet(logins: Record<string, Partial<Credential>> = {}): Promise<Cli> {
  const { world, home, ended } = await useSandbox();
  for (const name of ["a", "b"]) await world.addCluster({ name, nodes: [{ name: "w1", version: OLD }] });
  const key = secret("key", { value: SECRET_VALUE });
  for (const version of ["v1", "v2"]) {
    await home.apply([key, patch(version), upgrade("os", ["patch"])]);
    await ended("os");
  }
  await home.api.createToken({ name: "ci", role: "operator" });
  const { store, vault } = home.home;
  const settings = { format: 1, retentionMs: 123_000_000 };
  const records: [string, string, object][] = [["settings", "pipeline", settings]];
  for (const name of ["a", "b"]) {
    const credential = { ...world.fleet.credentialOf(name), token: CLUSTER_TOKEN, ...logins[name] };
    records.push([`cluster#${name}`, "credential", { format: 1, ...(await sealCredential(vault, name, credential)) }]);
  }
  for (const [partition, sort, value] of records)
    await store.transact([{ type: "put", item: { key: { partition, sort }, revision: "r", value }, expect: "any" }]);

  const cli = useCli();
  await inHome(cli.home, async (own) => {
    await (await restorer(await saved(storageOf(home.home), world.timeline), world.timeline))(storageOf(own));
  });
  return cli;
}

export async function inHome<T>(path: string, use: (home: Home) => Promise<T>): Promise<T> {
  const home = await openHome(path, "create");
  try {
    return await use(home);
  } finally {
    await home.close();
  }
}

/** Every record and counter, decrypted, without what a restore is meant to change: due times and its own traces. */
export function stateIn(path: string): Promise<Record<string, unknown>> {
  return inHome(path, async ({ store, vault }) => {
    const state = {};
    for (const entry of await entriesOf(store)) {
      const {
        due: _due,
        restored: _restored,
        sealed,
        ...value
      } = entry.type === "item" ? entry.item.value : entry.counters;
      const binding = value.cluster
        ? { kind: "credential", name: value.cluster }
        : { kind: "secret", name: `${value.namespace}/${value.name}` };
      if (value.type !== "Restored")
        state[placeOf(entry)] = sealed ? { ...value, opened: await vault.open(sealed, binding) } : value;
    }
    return state;
  });
}
