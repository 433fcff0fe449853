import pMap from "p-map";
import { type Key, keyId } from "../adapters/store.ts";
import { sameData } from "../data/digest.ts";
import { secretsUsedBy } from "../engine/jobs/plan-steps.ts";
import { whyNoRollout } from "../engine/target/resolution.ts";
import { UserError } from "../errors.ts";
import type { VaultContext } from "../handler-context.ts";
import { idOf } from "../model/api/changes.ts";
import type { Input } from "../model/api/operations.ts";
import type { Calendar } from "../model/calendar.ts";
import type { Cluster } from "../model/cluster.ts";
import { CLUSTER_NAME_LABEL } from "../model/labels.ts";
import { formatLimit } from "../model/limits.ts";
import type { NamespacedName } from "../model/observations.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import type { RunSettings, UpgradeRecord } from "../model/records/upgrade-record.ts";
import { plansOf, privateSecrets, type Upgrade } from "../model/upgrade.ts";
import { storedCalendars } from "../state/calendars.ts";
import { BOUNDED, readSlots } from "../state/cluster-rollouts.ts";
import { inFleet } from "../state/clusters.ts";
import { keys, ranges } from "../state/keys.ts";
import { CLUSTER, PLAN, RESOLUTION, SECRET } from "../state/record-types.ts";
import { liveUpgrades, newestRollout } from "../state/rollouts.ts";
import type { RecordType, Table } from "../state/table.ts";
import type { State } from "../state/transaction.ts";
import { listOf } from "../text/wording.ts";
import { type Bundle, type Edit, type EditLoader, planEdit, secretEdit, upgradeEdit } from "./edits.ts";

/** Leaves room in a name for ".run" and a number. */
const MAX_STEM = 54;

/** A failed or aborted run keeps its name, since `retry` and `skip` have yet to reach it. */
async function hasSucceeded(state: State, upgrade: UpgradeRecord): Promise<boolean> {
  const rollout = await newestRollout(state, upgrade);
  if (rollout?.phase !== "Succeeded" || rollout.generation !== upgrade.generation) return false;
  const resolution = await state.table.get(RESOLUTION, keys.resolution(rollout.upgrade));
  return !whyNoRollout(upgrade, resolution, rollout) && (await readSlots(state.table, rollout)).size === 0;
}

/** k3s, k3s.run, k3s.run2 and so on; or run, run2 and so on. */
function numberedName(name: string, index: number): string {
  if (index === 0) return name;
  if (name === "run") return `run${index + 1}`;
  return `${name.slice(0, MAX_STEM).replace(/[.-]+$/, "")}.run${index === 1 ? "" : index}`;
}

/**
 * The name under which a run's Upgrade is stored. It continues an earlier run of that Upgrade on any of the same
 * clusters. Otherwise it takes the first name that is free, or whose run of that Upgrade has succeeded.
 */
async function nameForRun(
  state: State,
  name: string,
  scope: string[] | undefined,
  reserved: string[],
): Promise<string> {
  const upgrades = await liveUpgrades(state.table);
  const earlier = upgrades.filter(({ run }) => run?.name === name);
  const named = new Set(scope);
  const continued =
    earlier.find((each) => sameData(each.scope, scope)) ??
    earlier.find((each) => each.scope?.some((cluster) => named.has(cluster)));
  if (continued) return continued.resource.metadata.name;
  for (let index = 0; ; index++) {
    const next = numberedName(name, index);
    if (index > 0 && reserved.includes(next)) continue;
    const holder = upgrades.find(({ resource }) => resource.metadata.name === next);
    if (!holder || (earlier.includes(holder) && (await hasSucceeded(state, holder)))) return next;
  }
}

// Each Upgrade of a run gets its own copy of every Plan and Secret that it uses: that of the files, or else the
// applied one as it is now. From then on it reads no other, and nothing else reads these.

type Run = NonNullable<Input<"apply">["run"]>;

/** A run's Clusters and Calendars are stored in its Upgrade's record. */
const MAX_DOCUMENT_BYTES = 128 * 1024;

async function runClusterNamed(table: Table, name: string): Promise<ClusterRecord | undefined> {
  const cluster = await table.get(CLUSTER, keys.cluster(name, true));
  return cluster?.deletedAt === undefined && !cluster?.retired ? cluster : undefined;
}

/** A document may call a cluster by its name in the run or in the fleet. One that changes nothing is left out. */
async function loadClusterDocuments(
  table: Table,
  given: Cluster[],
  scope: string[] | undefined,
): Promise<{ documents: RunSettings["documents"]; unknown: string[] }> {
  const byName = new Map(given.map((document) => [document.metadata.name, document]));
  const unused = new Set(byName.keys());
  const entries = await pMap(
    given.length === 0 ? [] : (scope ?? [...byName.keys()]),
    async (name) => {
      const own = scope && (await runClusterNamed(table, name));
      const stored = own ? await inFleet(table, own) : await table.get(CLUSTER, keys.cluster(name));
      const document = byName.get(name) ?? (stored && byName.get(stored.name));
      if (!document || !(own ?? stored)) return [];
      unused.delete(document.metadata.name);
      const { [CLUSTER_NAME_LABEL]: _name, ...labels } = document.metadata.labels ?? stored?.labels ?? {};
      const { spec } = document;
      return sameData([labels, spec], [stored?.labels, stored?.spec]) ? [] : [[name, { labels, spec }] as const];
    },
    BOUNDED,
  );
  const documents = Object.fromEntries(entries.flat());
  const elsewhere = await pMap([...unused], (name) => table.get(CLUSTER, keys.cluster(name)), BOUNDED);
  return { documents, unknown: [...unused].filter((_name, index) => !elsewhere[index]) };
}

/** One that is stored as it is would go on binding the run after it was lifted there. */
async function calendarsOfRun(table: Table, given: Calendar[]): Promise<RunSettings["calendars"]> {
  const stored = given.length > 0 ? await storedCalendars(table) : [];
  const own = given.filter((calendar) => !stored.some((each) => sameData(each, calendar)));
  return own.length > 0 ? own : undefined;
}

function requireRoomFor(documents: unknown): void {
  if (Buffer.byteLength(JSON.stringify(documents)) <= MAX_DOCUMENT_BYTES) return;
  throw new UserError(
    `The Clusters and Calendars of this run are past the limit of ${formatLimit(MAX_DOCUMENT_BYTES)}. Store them first: fleetroll apply -f FILE`,
  );
}

/** Copying for a run changes no applied resource, so it has no result and no entry in the audit trail. */
function withoutResult({ id, write }: Edit): Edit {
  return { id, write };
}

function copyOf<T extends { run?: string }>(
  table: Table,
  kind: RecordType<T>,
  applied: T,
  upgrade: Upgrade,
): EditLoader {
  const copy = { ...applied, run: upgrade.metadata.name };
  return async () => {
    const before = await table.get(kind, kind.key(copy));
    return sameData(before, copy)
      ? []
      : { id: idOf(upgrade), write: (transaction) => transaction.put(kind, copy, before) };
  };
}

/** Removes the Plans and Secrets that a run of this name has stored, except those whose `keyId` is in `keep`. */
export async function removalsFor(table: Table, upgrade: Upgrade, keep: string[] = []): Promise<EditLoader[]> {
  const { name } = upgrade.metadata;
  const stored = [
    ...(await table.all(PLAN, ranges.runPlans(name))).map((plan) => PLAN.key(plan)),
    ...(await table.all(SECRET, ranges.secrets(undefined, name))).map((secret) => SECRET.key(secret)),
  ];
  return stored
    .filter((key) => !keep.includes(keyId(key)))
    .map((key) => async () => ({ id: idOf(upgrade), write: (transaction) => transaction.discard(key) }));
}

async function copyLoaders(context: VaultContext, bundle: Bundle, upgrade: Upgrade): Promise<EditLoader[]> {
  const { table } = context;
  const owner = upgrade.metadata.name;
  const loaders = new Map<string, EditLoader>();
  const add = (key: Key, loader: EditLoader): void => void loaders.set(keyId(key), loader);
  const mounted: NamespacedName[] = [];
  for (const name of plansOf(upgrade.spec)) {
    const given = bundle.plans.find(({ metadata }) => metadata.name === name);
    const applied = given ? undefined : await table.get(PLAN, keys.plan(name));
    if (given) add(keys.plan(name, owner), async () => withoutResult(await planEdit(context, given, { run: owner })));
    if (applied) add(keys.plan(name, owner), copyOf(table, PLAN, applied, upgrade));
    const plan = given ?? applied?.resource;
    if (plan) mounted.push(...secretsUsedBy(plan).map(({ name }) => ({ name, namespace: plan.metadata.namespace })));
  }
  // A check or a notification names its Secret in any namespace.
  const wanted: { name: string; namespace?: string }[] = [...mounted, ...privateSecrets(upgrade)];
  for (const { name, namespace } of wanted) {
    const fits = (place: NamespacedName): boolean =>
      place.name === name && place.namespace === (namespace ?? place.namespace);
    const given = bundle.secrets.filter(({ metadata }) => fits(metadata));
    const applied = given.length > 0 ? [] : (await table.all(SECRET, ranges.secrets(name))).filter(fits);
    for (const secret of given)
      add(keys.secret(secret.metadata.namespace, name, owner), async () =>
        withoutResult(await secretEdit(context, secret, { run: owner })),
      );
    for (const secret of applied)
      add(keys.secret(secret.namespace, name, owner), copyOf(table, SECRET, secret, upgrade));
  }
  return [...loaders.values(), ...(await removalsFor(table, upgrade, [...loaders.keys()]))];
}

/** `--ignore` adds to the Upgrade's own `ignore`. */
function withRunFlags({ metadata, spec, ...rest }: Upgrade, name: string, ignored: Run["ignore"] = []): Upgrade {
  const ignore = [...new Set([...(spec.ignore ?? []), ...ignored.filter((reason) => reason !== "Frozen")])];
  return { ...rest, metadata: { ...metadata, name }, spec: ignore.length > 0 ? { ...spec, ignore } : spec };
}

/** All that a `run` stores. None of it has the key of an applied resource. */
export async function runEditLoaders(
  context: VaultContext,
  bundle: Bundle,
  { clusters, ignore = [] }: Run,
): Promise<EditLoader[]> {
  const { table, clock } = context;
  const scope = clusters && [...new Set(clusters)].sort();
  const own = await pMap(scope ?? [], (name) => runClusterNamed(table, name), BOUNDED);
  const imported = scope?.filter((_name, index) => !own[index]);
  const { documents, unknown } = await loadClusterDocuments(table, bundle.clusters, scope);
  const calendars = await calendarsOfRun(table, bundle.calendars);
  requireRoomFor([documents, calendars]);
  const ignoresFreezesAt = ignore.includes("Frozen") ? clock.now() : undefined;
  const reserved = bundle.upgrades.map(({ metadata }) => metadata.name);
  const [copies, upgrades]: [EditLoader[], EditLoader[]] = [[], []];
  for (const given of bundle.upgrades) {
    const { name } = given.metadata;
    const upgrade = withRunFlags(given, await nameForRun(context, name, scope, reserved), ignore);
    reserved.push(upgrade.metadata.name);
    const run: RunSettings = { name, imported, documents, calendars, ignoresFreezesAt };
    copies.push(...(await copyLoaders(context, bundle, upgrade)));
    upgrades.push(async () => {
      const edit = await upgradeEdit(context, bundle, upgrade, { run, scope });
      const where = scope ? listOf(scope) : "the imported clusters";
      const flags = [...new Set(ignore)].map((reason) => ` --ignore ${reason}`).join("");
      const note = flags || edit.result !== "unchanged" ? `It is for fleetroll run${flags}, on ${where}.` : undefined;
      const message = [note, edit.event?.message].filter(Boolean).join(" ") || undefined;
      const unknownWarning = `Cluster ${listOf(unknown)} is in the files, but is not known here, so its labels and settings have no effect. This run is on ${where}.`;
      return {
        ...edit,
        event: { ...edit.event, message },
        warnings: unknown.length > 0 && given === bundle.upgrades[0] ? [unknownWarning] : [],
      };
    });
  }
  return [...copies, ...upgrades];
}
