import {
  clusterRevision,
  describeChange,
  rolloutRevision,
  type ShownRecords,
} from "../../../shared/engine/rollout/commands.ts";
import { isResolved } from "../../../shared/engine/target/resolution.ts";
import { UserError } from "../../../shared/errors.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Input } from "../../../shared/model/api/operations.ts";
import type { ClusterRollout } from "../../../shared/model/records/cluster-rollout.ts";
import type { NewEvent } from "../../../shared/model/records/event.ts";
import { type Rollout, rolloutName } from "../../../shared/model/records/rollout.ts";
import { resolveTarget } from "../../../shared/resolve/resolve-target.ts";
import { readStateCounts } from "../../../shared/state/cluster-rollouts.ts";
import { recordEvent } from "../../../shared/state/events.ts";
import { keys } from "../../../shared/state/keys.ts";
import { RESOLUTION } from "../../../shared/state/record-types.ts";
import { newestRollout } from "../../../shared/state/rollouts.ts";
import { Transaction } from "../../../shared/state/transaction.ts";
import { quoted } from "../../../shared/text/wording.ts";
import { upgradeNamed } from "../lookup.ts";

export type Order = Input<"abort">;

export type Addressed = ShownRecords & { rollout: Rollout };

function refusal(upgrade: string, change: string): UserError {
  return new UserError(
    `Upgrade ${upgrade} is no longer as it was shown: ${change}. Nothing was done. Check it, and give the order again: fleetroll status ${upgrade}`,
    "conflict",
  );
}

/** Refuses an order whose giver saw another rollout, target, pause or abort. */
export async function addresseeOf(call: ApiContext, order: Order): Promise<ShownRecords> {
  const upgrade = await upgradeNamed(call.table, order.upgrade);
  const resolution = await call.table.get(RESOLUTION, keys.resolution(order.upgrade));
  const rollout = await newestRollout(call, upgrade);
  if (order.rollout !== undefined && (!rollout || rolloutName(rollout) !== order.rollout)) {
    const newest = rollout ? `That is ${rolloutName(rollout)}` : "It has none yet";
    throw new UserError(
      `${quoted(order.rollout)} is not the newest rollout of Upgrade ${order.upgrade}, so nothing was done. ${newest}.`,
      "conflict",
    );
  }
  const addressee = { upgrade, resolution, rollout };
  const change = order.revision && describeChange(order.revision, rolloutRevision(addressee, undefined));
  if (change) throw refusal(order.upgrade, change);
  return addressee;
}

/** Refuses an order whose giver saw other failures: in the whole rollout, or in the one cluster that it names. */
export async function requireSameFailures(
  call: ApiContext,
  order: Order,
  addressee: Addressed,
  named?: ClusterRollout,
): Promise<void> {
  if (order.revision === undefined || (named && order.revision === clusterRevision(addressee, named))) return;
  if (order.revision === rolloutRevision(addressee, await readStateCounts(call.table, addressee.rollout))) return;
  throw refusal(
    order.upgrade,
    `${named ? `cluster ${named.cluster}` : "a cluster"} has failed, or was retried or skipped`,
  );
}

/** It does not wait for a handler that is reading the same channel. */
export function resolveNow(call: ApiContext, { upgrade }: Order): Promise<void> {
  return resolveTarget(call, { upgrade }, { takeOverReads: true });
}

/** An order that follows an `apply` at once is meant for the rollout that comes of it, and not for the one before. */
export async function resolveFirst(call: ApiContext, order: Order): Promise<void> {
  const { upgrade, resolution } = await addresseeOf(call, { upgrade: order.upgrade });
  if (!isResolved(upgrade, resolution)) await resolveNow(call, order);
}

export async function rolloutFor(call: ApiContext, order: Order): Promise<Addressed> {
  const { rollout, ...rest } = await addresseeOf(call, order);
  if (rollout) return { ...rest, rollout };
  throw new UserError(
    `Upgrade ${order.upgrade} has no rollout yet. To see why: fleetroll status ${order.upgrade}`,
    "conflict",
  );
}

/** A batch that puts the order in the audit trail, and has the rollout act on it. */
export function transactionFor(
  call: ApiContext,
  order: Order,
  { upgrade, rollout }: ShownRecords,
  event: NewEvent,
): Transaction {
  const transaction = new Transaction(call);
  recordEvent(
    transaction,
    { ...event, upgrade: order.upgrade, rollout: rollout && rolloutName(rollout), by: call.by, note: order.reason },
    upgrade,
  );
  transaction.send({ type: "advance-rollout", upgrade: order.upgrade });
  return transaction;
}
