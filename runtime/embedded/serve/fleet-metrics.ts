// The gauges that describe rollouts and the fleet. No label holds a cluster or a node, so that the number of series
// does not grow with the fleet.

import { LRUCache } from "lru-cache";
import { Gauge, Registry } from "prom-client";
import { statusOf } from "../../../functions/api/status.ts";
import { phaseOf } from "../../../shared/engine/cluster-state.ts";
import type { Status } from "../../../shared/model/api/views.ts";
import { clusterPhaseSchema, rolloutPhaseSchema } from "../../../shared/model/phases.ts";
import { isLive } from "../../../shared/model/records/cluster-record.ts";
import { isStageName } from "../../../shared/model/records/cluster-rollout.ts";
import type { UpgradeRecord } from "../../../shared/model/records/upgrade-record.ts";
import { clustersIn } from "../../../shared/state/cluster-rollouts.ts";
import { keys, ranges } from "../../../shared/state/keys.ts";
import { ALERTING, CLUSTER, DELIVERY } from "../../../shared/state/record-types.ts";
import { liveUpgrades, newestRollout } from "../../../shared/state/rollouts.ts";
import { createTable } from "../../../shared/state/table.ts";
import type { State } from "../../../shared/state/transaction.ts";
import { SECOND } from "../../../shared/time/clock.ts";

const GAUGES = {
  rollout_phase: ["1 for the phase of an Upgrade's newest rollout.", "upgrade", "phase"],
  rollout_reason: ["1 for the reason that rollout waits or has ended.", "upgrade", "reason"],
  rollout_target: ["1 for each version that it installs.", "upgrade", "target", "version"],
  rollout_clusters: ["Clusters of that rollout, by phase.", "upgrade", "phase"],
  rollout_deferred_clusters: ["Unreachable clusters that its stages ended without.", "upgrade"],
  stage_clusters: ["Clusters of each stage, by phase.", "upgrade", "stage", "phase"],
  stage_reason_clusters: ["Its failed, blocked and held clusters, by reason.", "upgrade", "stage", "phase", "reason"],
  notifications_failing: ["1 while a receiver does not accept what it is sent.", "upgrade"],
  clusters: ["Clusters of the fleet, by their oldest node's version.", "distribution", "version"],
  nodes: ["Nodes of the fleet, by version.", "distribution", "version"],
  credential_expiry_timestamp_seconds: ["When the first of the fleet's credentials expires."],
} satisfies Record<string, [help: string, ...labels: string[]]>;

/** All that a scrape without a token gets. The others tell of stages, Plans, reasons and the versions that run. */
const PUBLIC: Sample["name"][] = ["rollout_phase", "rollout_clusters", "rollout_deferred_clusters"];

/** Samples with the same name and labels add up. */
interface Sample {
  name: keyof typeof GAUGES;
  labels: Record<string, string>;
  value: number;
}

/** Samples that took a scan, and how many records it read. */
interface Scan {
  samples: Sample[];
  records: number;
}

/** A scan is reused for this long for each record that it read: five minutes, for 10,000 clusters. */
const REUSE_MS_PER_RECORD = 30;
const MAX_SCANS = 1000;
/** A version is whatever a node says that it is. The rarest beyond these count as "other". */
const MAX_VERSIONS = 50;
const PAGE = 500;

function sumOf(samples: Sample[]): Sample[] {
  const sums = new Map<string, Sample>();
  for (const sample of samples) {
    const key = JSON.stringify([sample.name, sample.labels]);
    sums.set(key, { ...sample, value: sample.value + (sums.get(key)?.value ?? 0) });
  }
  return [...sums.values()];
}

function commonestVersions(samples: Sample[], name: Sample["name"]): Sample[] {
  const sorted = samples.filter((each) => each.name === name).sort((a, b) => b.value - a.value);
  const labels = { distribution: "other", version: "other" };
  return sorted.map((sample, index) => (index < MAX_VERSIONS ? sample : { ...sample, labels }));
}

async function scanFleet({ store }: State): Promise<Scan> {
  let [sums, records, firstExpiry]: [Sample[], number, number] = [[], 0, Number.POSITIVE_INFINITY];
  let after: string | undefined;
  do {
    // A table of its own, so that the fleet does not push the records in use out of the shared one's cache.
    const page = await createTable(store).page(CLUSTER, { ...ranges.clusters, limit: PAGE, after });
    for (const { inventory, credentialExpiresAt = firstExpiry } of page.records.filter(isLive)) {
      const { distribution = "unknown", kubelets = {}, oldest = inventory?.version ?? "unknown" } = inventory ?? {};
      sums.push({ name: "clusters", labels: { distribution, version: oldest }, value: 1 });
      for (const [version, value] of Object.entries(kubelets))
        sums.push({ name: "nodes", labels: { distribution, version }, value });
      firstExpiry = Math.min(firstExpiry, credentialExpiresAt);
    }
    [sums, records, after] = [sumOf(sums), records + page.records.length, page.next];
  } while (after !== undefined);
  const samples = [...commonestVersions(sums, "clusters"), ...commonestVersions(sums, "nodes")];
  if (Number.isFinite(firstExpiry))
    samples.push({
      name: "credential_expiry_timestamp_seconds",
      labels: {},
      value: firstExpiry / SECOND,
    });
  return { samples, records };
}

async function scanUpgrade(state: State, record: UpgradeRecord): Promise<Scan> {
  const { table } = state;
  const upgrade = record.resource.metadata.name;
  const rollout = await newestRollout(state, record);
  const states = ["failed", "ailing", "blocked", "unreachable", "held"] as const;
  const entries = rollout ? await clustersIn(table, rollout, [...states]) : [];
  const reasons = entries.flatMap(({ stage, standing, reason }): Sample[] => {
    const labels = reason && isStageName(stage) && { upgrade, stage, phase: phaseOf(standing), reason };
    return labels ? [{ name: "stage_reason_clusters", labels, value: 1 }] : [];
  });
  const { records: deliveries } = await table.page(DELIVERY, { ...ranges.deliveries(upgrade), limit: PAGE });
  const { receivers = [] } = (await table.get(ALERTING, keys.alerting(upgrade))) ?? {};
  const failing = deliveries.some(({ attempts }) => attempts > 0) || receivers.some((each) => each.failingSince);
  return {
    samples: [...sumOf(reasons), { name: "notifications_failing", labels: { upgrade }, value: Number(failing) }],
    records: entries.length + deliveries.length,
  };
}

function samplesOf(status: Status): Sample[] {
  const { upgrade, reason, counts, deferred, targets, stages } = status;
  const sample = (name: Sample["name"], labels: Sample["labels"], value = 1): Sample => ({
    name,
    labels: { upgrade, ...labels },
    value,
  });
  return [
    ...rolloutPhaseSchema.options.map((phase) => sample("rollout_phase", { phase }, Number(phase === status.phase))),
    ...(reason ? [sample("rollout_reason", { reason })] : []),
    ...targets.map(({ plan, version }) => sample("rollout_target", { target: plan, version })),
    sample("rollout_deferred_clusters", {}, deferred),
    ...clusterPhaseSchema.options.flatMap((phase) => [
      sample("rollout_clusters", { phase }, counts[phase] ?? 0),
      ...stages.map((stage) => sample("stage_clusters", { stage: stage.name, phase }, stage.counts[phase] ?? 0)),
    ]),
  ];
}

export class FleetMetrics {
  readonly #state: State;
  readonly #scans: LRUCache<string, Scan, () => Promise<Scan>>;

  constructor(state: State) {
    this.#state = state;
    // Scrapes that overlap share one scan.
    this.#scans = new LRUCache({
      max: MAX_SCANS,
      ttl: 1,
      async fetchMethod(_key, _stale, { options, context: scan }): Promise<Scan> {
        const result = await scan();
        options.ttl = 1 + result.records * REUSE_MS_PER_RECORD;
        return result;
      },
    });
  }

  async #scanned(upgrades: UpgradeRecord[]): Promise<Sample[]> {
    const state = this.#state;
    const scans = [await this.#scans.forceFetch("fleet", { context: () => scanFleet(state) })];
    for (const upgrade of upgrades) {
      const key = `${upgrade.resource.metadata.name} ${upgrade.newest}`;
      scans.push(await this.#scans.forceFetch(key, { context: () => scanUpgrade(state, upgrade) }));
    }
    return scans.flatMap(({ samples }) => samples);
  }

  /** A registry for one scrape. */
  async collect(hasToken: boolean): Promise<Registry> {
    const upgrades = await liveUpgrades(this.#state.table);
    const current: Sample[] = [];
    for (const upgrade of upgrades) current.push(...samplesOf(await statusOf(this.#state, upgrade)));
    const samples = hasToken
      ? [...current, ...(await this.#scanned(upgrades))]
      : current.filter(({ name }) => PUBLIC.includes(name));
    const registry = new Registry();
    for (const [name, [help, ...labelNames]] of Object.entries(GAUGES)) {
      const own = samples.filter((each) => each.name === name);
      // A gauge without labels would read 0.
      if (own.length === 0) continue;
      const gauge = new Gauge({ name: `fleetroll_${name}`, help, labelNames, registers: [registry] });
      for (const { labels, value } of own) gauge.inc(labels, value);
    }
    return registry;
  }
}
