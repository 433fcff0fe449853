import { digestOf } from "../../data/digest.ts";
import type { ClusterRecord } from "../../model/records/cluster-record.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { EXPIRY_NOTICE_MS, HOUR, isoTime, SECOND } from "../../time/clock.ts";
import { isFinal, requestReplan, wake } from "../cluster-state.ts";
import { stageOf } from "../rollout/assignment.ts";
import { earliest, lookAgain } from "../timing.ts";

const LOOK_MS = 12 * HOUR;

export function expiryWarning({ name, fromRun, credentialExpiresAt }: ClusterRecord, now: number): string | undefined {
  if (credentialExpiresAt === undefined || now < credentialExpiresAt - EXPIRY_NOTICE_MS) return undefined;
  const state = now < credentialExpiresAt ? "expires" : "expired";
  const remedy = fromRun ? "run again with a new kubeconfig." : `fleetroll import ${name} --kubeconfig FILE`;
  return `The credential of cluster ${name} ${state} at ${isoTime(credentialExpiresAt)}. To renew it: ${remedy}`;
}

export function owesExpiryNotice(upgrade: UpgradeRecord, cluster: ClusterRecord, now: number): boolean {
  const { metadata, spec } = upgrade.resource;
  if (!spec.notify?.length || upgrade.deletedAt !== undefined || cluster.expiryReported?.includes(metadata.name))
    return false;
  return expiryWarning(cluster, now) !== undefined && stageOf(upgrade, upgrade.scope, cluster) !== undefined;
}

/** Twice a day, at times that its name picks, so that clusters imported together are not looked at together. */
export function nextLookAt({ name, problem }: Pick<ClusterRecord, "name" | "problem">, now: number): number {
  const offset = Number.parseInt(digestOf(name, 8), 16) % LOOK_MS;
  const regular = now + LOOK_MS - ((now - offset) % LOOK_MS);
  return earliest(regular, problem && lookAgain(now, problem.since, 2 * SECOND, LOOK_MS)) ?? regular;
}

/**
 * A cluster may have changed, and have nodes that its plan does not know. A failure waits for a person all the same.
 * A look that nobody asked for brings the digest of the `nodes`, and leaves a finished cluster alone while that holds.
 */
export function afterClusterChange(clusterRollout: ClusterRollout, now: number, nodes?: string): ClusterRollout {
  if (nodes !== undefined && isFinal(clusterRollout.standing) && clusterRollout.planned?.nodes === nodes)
    return clusterRollout;
  if (clusterRollout.standing === "unreachable") return wake(clusterRollout, now);
  const planIsStale = ["succeeded", "skipped", "unmatched", "ailing", "blocked"].includes(clusterRollout.standing);
  return planIsStale && clusterRollout.planned && !clusterRollout.dropped
    ? wake(requestReplan(clusterRollout), now)
    : clusterRollout;
}
