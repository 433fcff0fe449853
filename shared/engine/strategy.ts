import { once } from "../data/collections.ts";
import { type DistributionName, distributionNamed } from "../model/distributions.ts";
import type { NodeView } from "../model/observations.ts";
import type { Rollout } from "../model/records/rollout.ts";
import type { UpgradeRecord } from "../model/records/upgrade-record.ts";
import type { Selector } from "../model/selector.ts";
import type { Stage, UpgradeSpec } from "../model/upgrade.ts";
import { tagForm, withoutBuild } from "../model/version.ts";
import { HOUR, MINUTE, SECOND } from "../time/clock.ts";
import { durationMs } from "../time/duration.ts";
import { isServer } from "./roles.ts";

// An Upgrade is stored as it was written, so its defaults are applied here.

const rollbackSpecs = new WeakMap<UpgradeSpec, UpgradeSpec>();

/** What a rollout goes by. A rollback has no checks and no Job hooks, and its stages keep only their clusters and their limits. */
export function specOf({ upgrade, rollout }: { upgrade: UpgradeRecord; rollout: Rollout }): UpgradeSpec {
  const { spec } = upgrade.resource;
  if (!rollout.rollback) return spec;
  return once(rollbackSpecs, spec, () => ({
    ...spec,
    checks: undefined,
    hooks: spec.hooks?.filter(({ job }) => !job),
    stages: stagesOf(spec).map(({ name, clusters, concurrency, maxFailures }) => ({
      ...{ name, clusters, concurrency, maxFailures },
      optional: true,
    })),
  }));
}

export function retriesOf(spec: UpgradeSpec): number {
  return spec.strategy?.retries ?? 4;
}

/** The distribution that a Plan `installs` may have a longer default. */
export function verifyTimeoutMs(spec: UpgradeSpec, installs?: DistributionName): number {
  const own = installs === undefined ? undefined : distributionNamed(installs).verifyTimeoutMs;
  return durationMs(spec.strategy?.verifyTimeout, own ?? 10 * MINUTE);
}

/**
 * For each Job of a recipe. kubeadm gives each of four components five minutes to come back, and a Job of k3s or RKE2
 * has no result until its kubelet is back. A Job's deadline is in whole seconds.
 */
export function jobTimeoutMs({ kubernetes, os }: UpgradeSpec): number {
  const timeoutMs = os ? durationMs(os.jobTimeout, HOUR) : durationMs(kubernetes?.jobTimeout, 30 * MINUTE);
  return Math.ceil(timeoutMs / SECOND) * SECOND;
}

/** Returns nothing if the Upgrade turns reverts off. */
export function revertOf({ kubernetes }: UpgradeSpec): { afterMs: number; restoreSnapshot: boolean } | undefined {
  if (kubernetes?.revert === false) return undefined;
  const { after, restoreSnapshot = false } = typeof kubernetes?.revert === "object" ? kubernetes.revert : {};
  return { afterMs: durationMs(after, 10 * MINUTE), restoreSnapshot };
}

export interface HealthSettings {
  timeoutMs: number;
  stableForMs: number;
  ignore: { namespace?: string; selector?: Selector }[];
}

/** Returns nothing if the Upgrade turns the health checks off. */
export function healthOf({ strategy }: UpgradeSpec): HealthSettings | undefined {
  if (strategy?.health === false) return undefined;
  const { timeout, stableFor, ignore = [] } = typeof strategy?.health === "object" ? strategy.health : {};
  return { timeoutMs: durationMs(timeout, 10 * MINUTE), stableForMs: durationMs(stableFor, 2 * MINUTE), ignore };
}

export function pollMs(spec: UpgradeSpec): number {
  return durationMs(spec.poll, 15 * MINUTE);
}

export function stagesOf(spec: UpgradeSpec): Stage[] {
  return spec.stages ?? [{ name: "all" }];
}

/** An entry with no build suffix stands for every build, and its "v" may be left out. */
export function isExcluded(spec: UpgradeSpec, version: string): boolean {
  const plain = (text: string): string => tagForm(text).replace(/^v(?=\d)/, "");
  const spellings = [plain(version), withoutBuild(plain(version))];
  return spec.excludeVersions?.some((excluded) => spellings.includes(plain(excluded))) ?? false;
}

/** In floating point, 19.9% of 3000 is just under 597. */
const ROUNDING_SLACK = 1e-9;

function amountOf(amount: number | string, size: number): number {
  return typeof amount === "number" ? amount : Math.floor((Number.parseFloat(amount) * size) / 100 + ROUNDING_SLACK);
}

export interface Budgets {
  concurrency: number;
  failures: number;
  unreachable: number;
}

export function budgetsOf(stage: Stage, clusters: number): Budgets {
  return {
    concurrency: Math.max(1, amountOf(stage.concurrency ?? 1, clusters)),
    failures: amountOf(stage.maxFailures ?? 0, clusters),
    unreachable: amountOf(stage.maxUnreachable ?? 0, clusters),
  };
}

/** A number of nodes, or a percentage of those with that role. */
export function nodeConcurrencyOf({ strategy }: UpgradeSpec, servers: boolean): number | string {
  return (servers ? strategy?.servers : strategy?.workers)?.concurrency ?? 1;
}

export function nodesAtOnce(spec: UpgradeSpec, servers: boolean, nodes: NodeView[]): number {
  const size = nodes.filter((node) => isServer(node) === servers).length;
  return Math.max(1, amountOf(nodeConcurrencyOf(spec, servers), size));
}
