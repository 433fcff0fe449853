import { MINUTE } from "../model/clock.ts";
import { durationMs } from "../model/duration.ts";
import type { Stage, UpgradeSpec } from "../model/upgrade.ts";
import { tagForm } from "../model/version.ts";

// An Upgrade is stored as it was written. Its defaults are here.

export function retriesOf(spec: UpgradeSpec): number {
  return spec.strategy?.retries ?? 4;
}

export function verifyTimeoutMs(spec: UpgradeSpec): number {
  return durationMs(spec.strategy?.verifyTimeout, 10 * MINUTE);
}

export function pollMs(spec: UpgradeSpec): number {
  return durationMs(spec.poll, 15 * MINUTE);
}

export function stagesOf(spec: UpgradeSpec): Stage[] {
  return spec.stages ?? [{ name: "all" }];
}

export function isExcluded(spec: UpgradeSpec, version: string): boolean {
  return spec.excludeVersions?.some((excluded) => tagForm(excluded) === tagForm(version)) ?? false;
}

function amountOf(amount: number | string, size: number): number {
  return typeof amount === "number" ? amount : Math.floor((Number.parseFloat(amount) * size) / 100);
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
