import type { Input } from "../../../shared/model/api/operations.ts";
import { UserError } from "../../../shared/model/errors.ts";
import { quoted } from "../../../shared/model/names.ts";
import type { NewEvent } from "../../../shared/model/records/event.ts";
import { type Rollout, rolloutName } from "../../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../../shared/model/records/upgrade-record.ts";
import { isResolved } from "../../../shared/rules/target/refresh.ts";
import { Batch } from "../../../shared/state/batch.ts";
import { recordEvent } from "../../../shared/state/events.ts";
import { keys } from "../../../shared/state/keys.ts";
import { RESOLUTION } from "../../../shared/state/kinds.ts";
import { resolveChannel } from "../../resolve-channel/handler.ts";
import { newestRollout } from "../../rollout-facts.ts";
import type { Call } from "../call.ts";
import { upgradeNamed } from "../lookup.ts";

export type Order = Input<"abort">;

export interface Addressee {
  upgrade: UpgradeRecord;
  rollout?: Rollout;
}

export async function addresseeOf(call: Call, order: Order): Promise<Addressee> {
  const upgrade = await upgradeNamed(call.table, order.upgrade);
  const rollout = await newestRollout(call, upgrade);
  if (order.rollout === undefined || (rollout && rolloutName(rollout) === order.rollout)) return { upgrade, rollout };
  const newest = rollout ? `That is ${rolloutName(rollout)}` : "It has none yet";
  throw new UserError(
    `${quoted(order.rollout)} is not the newest rollout of Upgrade ${order.upgrade}, so nothing was done. ${newest}.`,
    "conflict",
  );
}

/** An order that follows an `apply` at once is meant for the rollout that comes of it, and not for the one before. */
export async function resolveFirst(call: Call, order: Order): Promise<void> {
  const upgrade = await upgradeNamed(call.table, order.upgrade);
  if (isResolved(upgrade, await call.table.get(RESOLUTION, keys.resolution(order.upgrade)))) return;
  // It does not wait for a handler that is reading the same channel.
  await resolveChannel({ ...call, aloneSince: call.clock.now() + 1 }, order);
}

export async function rolloutFor(call: Call, order: Order): Promise<Required<Addressee>> {
  const { upgrade, rollout } = await addresseeOf(call, order);
  if (rollout) return { upgrade, rollout };
  throw new UserError(
    `Upgrade ${order.upgrade} has no rollout yet. To see why: fleetroll status ${order.upgrade}`,
    "conflict",
  );
}

/** A batch that puts the order in the audit trail, and has the rollout act on it. */
export function batchFor(call: Call, order: Order, { upgrade, rollout }: Addressee, event: NewEvent): Batch {
  const batch = new Batch(call);
  recordEvent(
    batch,
    { ...event, upgrade: order.upgrade, rollout: rollout && rolloutName(rollout), by: call.by, note: order.reason },
    upgrade,
  );
  batch.send({ type: "advance-rollout", upgrade: order.upgrade });
  return batch;
}
