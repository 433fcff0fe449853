import { upgradeDeleted } from "../engine/conditions/rollout.ts";
import { idOf, type ResourceId } from "../model/api/changes.ts";
import { DEFAULT_NAMESPACE } from "../model/metadata.ts";
import { hasEnded } from "../model/phases.ts";
import type { CalendarRecord } from "../model/records/calendar-record.ts";
import { type ClusterRecord, isLive } from "../model/records/cluster-record.ts";
import type { PlanRecord, SecretRecord } from "../model/records/plan-record.ts";
import type { UpgradeRecord } from "../model/records/upgrade-record.ts";
import { wakeAlerts } from "../state/events.ts";
import { keys, ranges } from "../state/keys.ts";
import { CALENDAR, CLUSTER, PLAN, RESOLUTION, ROLLOUT, SECRET, UPGRADE } from "../state/record-types.ts";
import { appliedUpgrades, newestRollout } from "../state/rollouts.ts";
import type { Table } from "../state/table.ts";
import type { State, Transaction } from "../state/transaction.ts";
import type { Edit } from "./edits.ts";
import { clusterDocument, type Document, fieldsBetween, resourceDocument, secretDocument } from "./fields.ts";

/** A resource's record, with its kind. */
export type Applied =
  | { kind: "Calendar"; record: CalendarRecord }
  | { kind: "Cluster"; record: ClusterRecord }
  | { kind: "Plan"; record: PlanRecord }
  | { kind: "Secret"; record: SecretRecord }
  | { kind: "Upgrade"; record: UpgradeRecord };

export function idOfApplied({ kind, record }: Applied): ResourceId {
  if (kind === "Secret") return { kind, name: record.name, namespace: record.namespace };
  return kind === "Cluster" ? { kind, name: record.name } : idOf(record.resource);
}

/** Undefined for one that is deleted, or is a run's. */
export async function findApplied(table: Table, { kind, name, namespace }: ResourceId): Promise<Applied | undefined> {
  switch (kind) {
    case "Calendar":
      return table.get(CALENDAR, keys.calendar(name)).then((record) => record && { kind, record });
    case "Plan":
      return table.get(PLAN, keys.plan(name)).then((record) => record && { kind, record });
    case "Secret":
      return table
        .get(SECRET, keys.secret(namespace ?? DEFAULT_NAMESPACE, name))
        .then((record) => record && { kind, record });
    case "Cluster": {
      const record = await table.get(CLUSTER, keys.cluster(name));
      return record && isLive(record) ? { kind, record } : undefined;
    }
    case "Upgrade": {
      const record = await table.get(UPGRADE, keys.upgrade(name));
      return record && record.deletedAt === undefined && !record.run ? { kind, record } : undefined;
    }
  }
}

export async function allApplied(table: Table): Promise<Applied[]> {
  const [upgrades, plans, secrets, calendars, clusters] = await Promise.all([
    appliedUpgrades(table),
    table.all(PLAN, ranges.plans),
    table.all(SECRET, ranges.secrets()),
    table.all(CALENDAR, ranges.calendars),
    table.all(CLUSTER, ranges.clusters),
  ]);
  return [
    ...upgrades.map((record): Applied => ({ kind: "Upgrade", record })),
    ...plans.map((record): Applied => ({ kind: "Plan", record })),
    ...secrets.map((record): Applied => ({ kind: "Secret", record })),
    ...calendars.map((record): Applied => ({ kind: "Calendar", record })),
    ...clusters.filter(isLive).map((record): Applied => ({ kind: "Cluster", record })),
  ];
}

/** Its record stays, so that its nodes in progress can finish. */
async function upgradeDeletion(state: State, upgrade: UpgradeRecord): Promise<(transaction: Transaction) => void> {
  const { table, clock } = state;
  const { name } = upgrade.resource.metadata;
  const resolution = await table.get(RESOLUTION, keys.resolution(name));
  const rollout = await newestRollout(state, upgrade);
  return (transaction) => {
    transaction.put(UPGRADE, { ...upgrade, applying: undefined, deletedAt: clock.now() }, upgrade);
    if (resolution) transaction.remove(RESOLUTION, resolution);
    if (rollout) {
      const why = upgradeDeleted(name);
      const end = hasEnded(rollout.phase) ? {} : { phase: "Aborted" as const, why, since: clock.now() };
      transaction.put(ROLLOUT, { ...rollout, ...end, due: undefined }, rollout);
    }
    transaction.send({ type: "advance-rollout", upgrade: name });
    wakeAlerts(transaction, upgrade);
  };
}

/** The writes that delete it. They leave the Upgrades that depend on it to the caller. */
async function deletionOf(state: State, { kind, record }: Applied): Promise<(transaction: Transaction) => void> {
  const now = state.clock.now();
  switch (kind) {
    case "Upgrade":
      return upgradeDeletion(state, record);
    case "Cluster":
      return (transaction) => transaction.put(CLUSTER, { ...record, deletedAt: now, due: now }, record);
    case "Calendar":
      return (transaction) => transaction.remove(CALENDAR, record);
    case "Plan":
      return (transaction) => transaction.remove(PLAN, record);
    case "Secret":
      return (transaction) => transaction.remove(SECRET, record);
  }
}

function documentOf({ kind, record }: Applied): Document {
  if (kind === "Secret") return secretDocument(record.applySet);
  return kind === "Cluster" ? clusterDocument(record) : resourceDocument(record);
}

export async function deletionEdit(state: State, applied: Applied): Promise<Edit> {
  const id = idOfApplied(applied);
  const { kind, record } = applied;
  return {
    id,
    result: "deleted",
    fields: fieldsBetween(documentOf(applied), undefined),
    write: await deletionOf(state, applied),
    event: kind === "Upgrade" ? { upgrade: id.name } : kind === "Cluster" ? { cluster: id.name } : undefined,
    ...(kind === "Upgrade" && { guard: record }),
  };
}
