// Reads what is wrong with an Upgrade now. Alerts follow from this, so they end by whatever route the trouble does.

import pMap from "p-map";
import {
  type AlertEnd,
  clusterTrouble,
  credentialTrouble,
  rolloutTroubles,
  targetTrouble,
} from "../engine/alerts/troubles.ts";
import { isIntendedWait } from "../model/reasons.ts";
import { type Alert, subjectOf, type Trouble } from "../model/records/alert.ts";
import type { Rollout } from "../model/records/rollout.ts";
import type { UpgradeRecord } from "../model/records/upgrade-record.ts";
import { BOUNDED, clustersIn, namesIn } from "./cluster-rollouts.ts";
import { clustersFor, selectableClusters } from "./clusters.ts";
import { keys } from "./keys.ts";
import { CLUSTER_ROLLOUT, RESOLUTION, ROLLOUT } from "./record-types.ts";
import { loadRolloutContext, newestRollout } from "./rollouts.ts";
import type { State } from "./transaction.ts";

async function ofClusters({ table }: State, rollout: Rollout, open: Alert[]): Promise<Trouble[]> {
  const listed = await clustersIn(table, rollout, ["failed", "rechecking", "ailing", "blocked", "unreachable"]);
  const suspects = namesIn(listed.filter(({ reason }) => reason === undefined || !isIntendedWait(reason)));
  // A cluster that moves in the index while it is read may be missed there, so one with an alert is always read.
  // If it has two, its failure outranks its stall.
  const known = new Map<string, Alert>();
  for (const alert of open)
    if (alert.cluster !== undefined && known.get(alert.cluster)?.type !== "Failed") known.set(alert.cluster, alert);
  async function read(name: string): Promise<Trouble[]> {
    const record = await table.get(CLUSTER_ROLLOUT, keys.clusterRollout(rollout.upgrade, name));
    const trouble = record && clusterTrouble(rollout, record, known.get(name));
    return trouble ? [trouble] : [];
  }
  return (await pMap(new Set([...suspects, ...known.keys()]), read, BOUNDED)).flat();
}

async function ofRollout(state: State, upgrade: UpgradeRecord, rollout: Rollout, open: Alert[]): Promise<Trouble[]> {
  const { table } = state;
  const found = rolloutTroubles(await loadRolloutContext(state, upgrade, rollout));
  // The counts say nothing about a rollout that is being sorted, or that a retry has changed since it was read.
  const current = await table.get(ROLLOUT, ROLLOUT.key(rollout));
  const settled = current?.phase === rollout.phase && !current.enrolling && !current.commands;
  return settled ? found : open.filter((alert) => alert.cluster === undefined && alert.rollout !== undefined);
}

async function ofCredentials(state: State, upgrade: UpgradeRecord, open: Alert[], scan: boolean): Promise<Trouble[]> {
  const names = open.flatMap(({ cluster }) => cluster ?? []);
  const clusters = await (scan ? selectableClusters(state.table, upgrade) : clustersFor(state.table, upgrade, names));
  return clusters.flatMap((cluster) => credentialTrouble(upgrade, cluster, state.clock.now()) ?? []);
}

/** Without `scan`, only the credentials that have an alert are read, since any other takes a read of the whole fleet. */
export async function findTroubles(
  state: State,
  upgrade: UpgradeRecord,
  open: Alert[],
  scan: boolean,
): Promise<Trouble[]> {
  const expiring = open.filter(({ type }) => type === "CredentialExpiring");
  const others = open.filter(({ type }) => type !== "CredentialExpiring");
  const resolution = await state.table.get(RESOLUTION, keys.resolution(upgrade.resource.metadata.name));
  const rollout = await newestRollout(state, upgrade);
  const noTarget = others.find((alert) => subjectOf(alert) === "Stalled");
  const ofTarget = resolution && targetTrouble(resolution, noTarget);
  return [
    ...(ofTarget ? [ofTarget] : []),
    ...(rollout ? await ofRollout(state, upgrade, rollout, others) : []),
    ...(rollout ? await ofClusters(state, rollout, others) : []),
    ...(await ofCredentials(state, upgrade, expiring, scan)),
  ];
}

export async function loadAlertEnd(state: State, upgrade: UpgradeRecord, { cluster }: Alert): Promise<AlertEnd> {
  const key = cluster === undefined ? undefined : keys.clusterRollout(upgrade.resource.metadata.name, cluster);
  const clusterRollout = key && (await state.table.get(CLUSTER_ROLLOUT, key));
  return { upgrade, rollout: await newestRollout(state, upgrade), clusterRollout };
}
