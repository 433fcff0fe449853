import type { PodView, WorkloadView } from "../../model/observations.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import { workloadOf } from "../../model/workload.ts";
import { type HealthSettings, healthOf } from "../strategy.ts";
import { isIgnored } from "./workloads.ts";

/** What a drain goes by. `restartSingletons` holds with the health checks off too, and then has their defaults. */
export function drainSettingsOf(spec: UpgradeSpec): HealthSettings | undefined {
  return healthOf(spec) ?? (spec.strategy?.restartSingletons ? healthOf({ ...spec, strategy: {} }) : undefined);
}

/**
 * Whether a drain moves this pod by a rolling restart, and does not evict it. A claim may be ReadWriteOnce, and would
 * keep the new pod from starting beside the old one.
 */
export function movesByRestart(spec: UpgradeSpec, pod: PodView, { owner }: WorkloadView): boolean {
  const settings = drainSettingsOf(spec);
  if (!spec.strategy?.restartSingletons || !settings || isIgnored(settings, pod) || typeof owner !== "object")
    return false;
  return workloadOf(pod).kind === "Deployment" && owner.desired === 1 && owner.surges === true && !pod.claims?.length;
}
