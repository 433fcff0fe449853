import { unlessLost } from "../adapters/vault.ts";
import { sameData } from "../data/digest.ts";
import { secretHash } from "../engine/plan-hash.ts";
import { describeOverride } from "../engine/rollout/origin.ts";
import type { VaultContext } from "../handler-context.ts";
import { type AppliedItem, type FieldChange, idOf, type ResourceId, titleOf } from "../model/api/changes.ts";
import type { Calendar } from "../model/calendar.ts";
import type { Cluster } from "../model/cluster.ts";
import { CLUSTER_NAME_LABEL } from "../model/labels.ts";
import { hasEnded } from "../model/phases.ts";
import type { Plan } from "../model/plan.ts";
import type { Condition } from "../model/reasons.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import type { NewEvent } from "../model/records/event.ts";
import type { Author, UpgradeRecord } from "../model/records/upgrade-record.ts";
import type { Resource } from "../model/resource.ts";
import { type Secret, secretContent } from "../model/secret.ts";
import type { Upgrade } from "../model/upgrade.ts";
import { keys } from "../state/keys.ts";
import { CALENDAR, CLUSTER, PLAN, ROLLOUT, SECRET, SETTINGS, UPGRADE } from "../state/record-types.ts";
import { type PlanLookup, storedPlanLookup } from "../state/revisions.ts";
import { newestRollout } from "../state/rollouts.ts";
import { openSecret, sealSecret } from "../state/sealed.ts";
import type { Table } from "../state/table.ts";
import type { Transaction } from "../state/transaction.ts";
import { listOf } from "../text/wording.ts";
import { clusterDocument, type Document, fieldsBetween, resourceDocument, secretDocument } from "./fields.ts";
import { inputsOf, nextGeneration, putGeneration } from "./generations.ts";

export interface Bundle {
  clusters: Cluster[];
  calendars: Calendar[];
  secrets: Secret[];
  plans: Plan[];
  upgrades: Upgrade[];
  applySet?: string;
  /** Whether this apply deletes it. */
  deletes(id: ResourceId): boolean;
  /** The applied Plans and Secrets, as this apply leaves them. */
  library: PlanLookup;
}

function hashOfSecret(secret: Secret): string {
  return secretHash(secret.metadata.name, secretContent(secret));
}

export function groupResources(
  { resources, applySet, deletions = [] }: { resources: Resource[]; applySet?: string; deletions?: ResourceId[] },
  table: Table,
): Bundle {
  const deleted = new Set(deletions.map(titleOf));
  const deletes = (id: ResourceId): boolean => deleted.has(titleOf(id));
  const secrets = resources.filter((resource) => resource.kind === "Secret");
  const plans = resources.filter((resource) => resource.kind === "Plan");
  const stored = storedPlanLookup(table, undefined);
  return {
    clusters: resources.filter((resource) => resource.kind === "Cluster"),
    calendars: resources.filter((resource) => resource.kind === "Calendar"),
    upgrades: resources.filter((resource) => resource.kind === "Upgrade"),
    secrets,
    plans,
    applySet,
    deletes,
    library: {
      async plan(name) {
        if (deletes({ kind: "Plan", name })) return undefined;
        return plans.find(({ metadata }) => metadata.name === name) ?? stored.plan(name);
      },
      async secretHash(place) {
        if (deletes({ kind: "Secret", ...place })) return undefined;
        const secret = secrets.find(
          ({ metadata }) => metadata.name === place.name && metadata.namespace === place.namespace,
        );
        return secret ? hashOfSecret(secret) : stored.secretHash(place);
      },
    },
  };
}

export interface Edit {
  id: ResourceId;
  /** Absent for an Upgrade that was not given, and whose Plans have changed. */
  result?: AppliedItem["result"];
  fields?: FieldChange[];
  write?(transaction: Transaction, author: Author): void | Promise<void>;
  /** The record that it writes, for a diff to look at. */
  cluster?: ClusterRecord;
  upgrade?: UpgradeRecord;
  /** An Upgrade that it deletes. No journal is written if that has since been paused, or has begun a rollout. */
  guard?: UpgradeRecord;
  /** Fields to add to its entry in the audit trail. */
  event?: Partial<NewEvent>;
  warnings?: string[];
}

/** Compares one resource with what is stored. Each call reads the table again. */
export type EditLoader = () => Promise<Edit | Edit[]>;

/** Where a Plan or a Secret is stored, and in which set. */
interface Owner {
  run?: string;
  applySet?: string;
}

export function compared(id: ResourceId, before: Document | undefined, after: Document): Edit {
  const fields = fieldsBetween(before, after);
  return { id, result: !before ? "created" : fields.length > 0 ? "changed" : "unchanged", fields };
}

function unlessUnchanged(edit: Edit, write: Edit["write"]): Edit {
  return edit.result === "unchanged" ? edit : { ...edit, write };
}

/** A document without `labels` leaves them as they are, so that one about windows moves no cluster to another stage. */
export async function clusterEdit({ table, clock }: VaultContext, resource: Cluster, applySet?: string): Promise<Edit> {
  const { name, annotations } = resource.metadata;
  const before = await table.get(CLUSTER, keys.cluster(name));
  const live = before?.deletedAt === undefined ? before : undefined;
  const { [CLUSTER_NAME_LABEL]: _own, ...labels } = resource.metadata.labels ?? live?.labels ?? {};
  // Nothing is kept of a deleted cluster with the same name, except the nodes that may still be cordoned.
  const base = live ?? { name, server: "", credentialId: "", leftBehind: before?.leftBehind };
  const after: ClusterRecord = {
    ...base,
    labels,
    annotations,
    spec: resource.spec,
    applySet: applySet ?? live?.applySet,
  };
  const edit = compared(idOf(resource), live && clusterDocument(live), clusterDocument(after));
  const write: Edit["write"] = (transaction) => transaction.put(CLUSTER, { ...after, due: clock.now() }, before);
  if (!live) return { ...edit, write, cluster: after, event: { cluster: name } };
  if (edit.result === "unchanged") return edit;
  const lost = Object.keys(live.labels).filter((key) => !Object.hasOwn(labels, key));
  const dropped = (["timeZone", "windows", "freezes", "paused"] as const).filter(
    (field) => resource.spec[field] === undefined && live.spec[field] && !sameData(live.spec[field], []),
  );
  const paused = resource.spec.paused ?? false;
  const pauseNote = paused ? "It is paused." : "It is no longer paused.";
  return {
    ...edit,
    write,
    cluster: after,
    event: { cluster: name, message: paused === (live.spec.paused ?? false) ? undefined : pauseNote },
    warnings: Object.entries({ labels: lost, settings: dropped }).flatMap(([what, names]) =>
      names.length > 0 ? `Cluster ${name} loses the ${what} that its document leaves out: ${listOf(names, 4)}.` : [],
    ),
  };
}

export async function secretEdit({ table, vault }: VaultContext, resource: Secret, owner: Owner): Promise<Edit> {
  const { namespace, name } = resource.metadata;
  const before = await table.get(SECRET, keys.secret(namespace, name, owner.run));
  const [earlier, content] = [before && (await unlessLost(openSecret(vault, before))), secretContent(resource)];
  const applySet = owner.applySet ?? before?.applySet;
  const was = before && secretDocument(before.applySet, earlier);
  return unlessUnchanged(
    compared(idOf(resource), was, secretDocument(applySet, content, earlier)),
    async (transaction) => {
      const sealed = await sealSecret(vault, resource.metadata, content);
      transaction.put(SECRET, { ...sealed, run: owner.run, applySet }, before);
    },
  );
}

export async function planEdit({ table }: VaultContext, resource: Plan, { run, applySet }: Owner): Promise<Edit> {
  const before = await table.get(PLAN, keys.plan(resource.metadata.name, run));
  const after = { resource, run, applySet: applySet ?? before?.applySet };
  const edit = compared(idOf(resource), before && resourceDocument(before), resourceDocument(after));
  return unlessUnchanged(edit, (transaction) => transaction.put(PLAN, after, before));
}

export async function calendarEdit({ table }: VaultContext, resource: Calendar, applySet?: string): Promise<Edit> {
  const before = await table.get(CALENDAR, keys.calendar(resource.metadata.name));
  const after = { resource, applySet: applySet ?? before?.applySet };
  const edit = compared(idOf(resource), before && resourceDocument(before), resourceDocument(after));
  return unlessUnchanged(edit, (transaction) => transaction.put(CALENDAR, after, before));
}

function overrideNote({ spec: { override } }: Upgrade, before: Upgrade | undefined): Partial<NewEvent> {
  if (!override || sameData(override, before?.spec.override)) return {};
  return { message: describeOverride(override), note: override.reason };
}

/** So that an Upgrade's own history shows who caused its next rollout. */
function plansNote(upgrade: string): Partial<NewEvent> {
  return { upgrade, message: `The Plans of Upgrade ${upgrade}, or their Secrets, were changed.` };
}

/** An applied Upgrade takes its name from a run that has it, and inherits nothing from that run. */
async function supersedeRun(context: VaultContext, run: UpgradeRecord): Promise<Pick<Edit, "write" | "warnings">> {
  const rollout = await newestRollout(context, run);
  if (!rollout) return {};
  const { upgrade } = rollout;
  const why: Condition = {
    reason: "Superseded",
    message: `An applied Upgrade has taken the name ${upgrade} from this run.`,
  };
  const end = hasEnded(rollout.phase) ? undefined : { phase: "Superseded" as const, why, since: context.clock.now() };
  const warning = `Upgrade ${upgrade} takes its name from an unfinished run, which starts no further node. To finish that, run it again.`;
  return {
    write: (transaction) =>
      transaction.put(ROLLOUT, { ...rollout, ...end, enrolling: undefined, due: undefined }, rollout),
    warnings: end ? [warning] : [],
  };
}

export async function upgradeEdit(
  context: VaultContext,
  bundle: Bundle,
  resource: Upgrade,
  { run, scope }: Pick<UpgradeRecord, "run" | "scope"> = {},
): Promise<Edit> {
  const { table, clock } = context;
  const { name } = resource.metadata;
  const before = await table.get(UPGRADE, keys.upgrade(name));
  const replacedRun =
    before?.run && !run && before.deletedAt === undefined ? await supersedeRun(context, before) : undefined;
  const live = before?.deletedAt === undefined && !replacedRun ? before : undefined;
  const settings = await table.get(SETTINGS, keys.settings());
  const { generation = 0, newest = 0 } = before ?? {};
  const base: UpgradeRecord = live ?? {
    resource,
    generation,
    inputs: "",
    appliedAt: 0,
    newest,
    buried: newest,
    pauseAll: settings?.pause,
  };
  const given = { ...base, resource, run, scope, applySet: bundle.applySet ?? live?.applySet };
  const inputs = await inputsOf(given, bundle.library);
  const edit = compared(idOf(resource), live && resourceDocument(live), resourceDocument(given));
  const result = live && !sameData(live.scope, scope) ? "changed" : edit.result;
  // Joining a set is no new generation.
  if (inputs === base.inputs && !run)
    return unlessUnchanged({ ...edit, event: { upgrade: name } }, (transaction) =>
      transaction.put(UPGRADE, given, before),
    );

  const after = nextGeneration(given, inputs, clock.now());
  if (run) after.recheck = { generation: after.generation, at: after.appliedAt };
  const followsPlans = result === "unchanged" && inputs !== base.inputs;
  return {
    ...edit,
    result,
    upgrade: after,
    async write(transaction, author) {
      await replacedRun?.write?.(transaction, author);
      await putGeneration(transaction, { ...after, appliedBy: author }, before);
      // A new Upgrade must not miss a concurrent `pause --all`.
      if (settings) transaction.requireUnchanged(SETTINGS, settings);
      else transaction.requireAbsent(keys.settings());
    },
    event: followsPlans ? plansNote(name) : { upgrade: name, ...overrideNote(resource, live?.resource) },
    warnings: replacedRun?.warnings,
  };
}

/** For a stored Upgrade that was not given. Empty unless its Plans or their Secrets change. */
export async function dependentUpgradeEdit(
  { clock }: VaultContext,
  bundle: Bundle,
  before: UpgradeRecord,
): Promise<Edit[]> {
  const inputs = await inputsOf(before, bundle.library);
  if (inputs === before.inputs) return [];
  const after = nextGeneration(before, inputs, clock.now());
  const event = plansNote(before.resource.metadata.name);
  const write: Edit["write"] = (transaction, appliedBy) => putGeneration(transaction, { ...after, appliedBy }, before);
  return [{ id: idOf(before.resource), event, upgrade: after, write }];
}
