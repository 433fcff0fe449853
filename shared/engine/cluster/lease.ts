import type { Action } from "../../model/actions.ts";
import { CALL_DEADLINE_MS } from "../../model/cluster-client.ts";
import type { LeaseView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import { excerpt } from "../../text/wording.ts";
import { SECOND } from "../../time/clock.ts";
import type { ReconcileContext } from "../context.ts";

/** With this much left it is renewed, so an action always has time to be sent and to land while it holds. */
const RENEW_MS = 20 * SECOND;
/** The API server tells the time only to the second. */
const MARGIN_MS = 2 * SECOND;
/** However long the Lease, a decision goes stale: a pause may have come since. */
const ACTION_MS = 18 * SECOND;

export type HeldLease = NonNullable<ClusterRollout["lease"]>;
export type LeaseStatus =
  { kind: "held"; hold: HeldLease } | { kind: "take"; action: Action } | { kind: "other"; why: Condition };

function heldByOther(lease: LeaseView | null, holder: string): Condition | undefined {
  if (!lease?.holder || lease.holder === holder || lease.remainingMs <= 0) return undefined;
  return {
    reason: "HeldByOther",
    message: `Another fleetroll, ${excerpt(lease.holder, 200)}, is upgrading this cluster and holds the Lease kube-system/fleetroll. This one goes on when that one finishes, or 30s after it stops (2m, on AWS or through an agent).`,
  };
}

export async function otherHolder({ reader, holder }: ReconcileContext): Promise<Condition | undefined> {
  return heldByOther(await reader.read({ kind: "clusterLease" }), holder);
}

export async function holdLease({
  reader,
  clusterRollout,
  holder,
  leaseMs,
  now,
}: ReconcileContext): Promise<LeaseStatus> {
  if (clusterRollout.lease && now < renewAt(clusterRollout.lease)) return { kind: "held", hold: clusterRollout.lease };
  const lease = await reader.read({ kind: "clusterLease" });
  const why = heldByOther(lease, holder);
  if (why) return { kind: "other", why };
  const ours = lease?.holder === holder;
  if (lease && ours && lease.remainingMs > RENEW_MS + 2 * MARGIN_MS) {
    // The token changes whenever somebody else has held it in between.
    const validUntil = now + Math.min(lease.remainingMs, leaseMs) - MARGIN_MS;
    return { kind: "held", hold: { token: `${lease.uid}/${lease.transitions}`, validUntil } };
  }
  const transitions = lease ? lease.transitions + (ours ? 0 : 1) : 0;
  const { resourceVersion } = lease ?? {};
  return {
    kind: "take",
    action: { kind: "putLease", resourceVersion, holder, transitions, durationSeconds: leaseMs / SECOND },
  };
}

/** Nothing, if the Lease is not this pipeline's any more. */
export async function dropLease({ reader, holder }: ReconcileContext): Promise<Action | undefined> {
  const lease = await reader.read({ kind: "clusterLease" });
  return lease?.holder === holder ? { kind: "deleteLease", resourceVersion: lease.resourceVersion } : undefined;
}

export function renewAt(hold: HeldLease): number {
  return hold.validUntil - RENEW_MS;
}

/** The last moment to send an action that must land while the Lease still holds. */
export function sendBy(hold: HeldLease, now: number): number {
  return Math.min(hold.validUntil - CALL_DEADLINE_MS, now + ACTION_MS);
}
