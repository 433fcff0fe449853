// The regular refresh of a cluster's inventory, and the warning that its credential expires.

import { digestOf } from "../../data/digest.ts";
import type { ClusterRecord } from "../../model/records/cluster-record.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { EXPIRY_NOTICE_MS, HOUR, SECOND } from "../../time/clock.ts";
import { formatTime } from "../../time/format-time.ts";
import { isFinal, requestReplan, wake } from "../cluster-state.ts";
import { stageOf } from "../rollout/assignment.ts";
import { backOff, earliest } from "../timing.ts";

export const DEFAULT_REFRESH_MS = 12 * HOUR;

export function expiryWarning({ name, fromRun, credentialExpiresAt }: ClusterRecord, now: number): string | undefined {
  if (credentialExpiresAt === undefined || now < credentialExpiresAt - EXPIRY_NOTICE_MS) return undefined;
  const state = now < credentialExpiresAt ? "expires" : "expired";
  const remedy = fromRun ? "run again with a new kubeconfig." : `fleetroll import ${name} --kubeconfig FILE`;
  return `The credential of cluster ${name} ${state} at ${formatTime(credentialExpiresAt)}. To renew it: ${remedy}`;
}

export function owesExpiryNotice(upgrade: UpgradeRecord, cluster: ClusterRecord, now: number): boolean {
  const { metadata, spec } = upgrade.resource;
  if (!spec.notify?.length || upgrade.deletedAt !== undefined || cluster.expiryReported?.includes(metadata.name))
    return false;
  return expiryWarning(cluster, now) !== undefined && stageOf(upgrade, upgrade.scope, cluster) !== undefined;
}

/** Once in each interval, at times derived from the name, so that clusters imported together are not read together. */
export function nextRefreshAt(
  { name, problem }: Pick<ClusterRecord, "name" | "problem">,
  now: number,
  refreshMs = DEFAULT_REFRESH_MS,
): number {
  const offset = Number.parseInt(digestOf(name, 8), 16) % refreshMs;
  const regular = now + refreshMs - ((now - offset) % refreshMs);
  return earliest(regular, problem && backOff(now, problem.since, 2 * SECOND, refreshMs)) ?? regular;
}

/**
 * The cluster may now have nodes that its plan does not know. A failed cluster still waits for a person.
 * A regular refresh passes the digest of the nodes, and leaves a finished cluster alone if they are the same.
 */
export function afterClusterChange(clusterRollout: ClusterRollout, now: number, nodesDigest?: string): ClusterRollout {
  const { standing, planned, dropped } = clusterRollout;
  if (nodesDigest !== undefined && isFinal(standing) && planned?.nodes === nodesDigest) return clusterRollout;
  if (standing === "unreachable") return wake(clusterRollout, now);
  const restsOnPlan = ["succeeded", "skipped", "unmatched", "ailing", "blocked"].includes(standing);
  return restsOnPlan && planned && !dropped ? wake(requestReplan(clusterRollout), now) : clusterRollout;
}
