// What every command to an Upgrade does: check that its sender saw the current state, and record it.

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
import type { Transaction } from "../../../shared/state/transaction.ts";
import { quoted } from "../../../shared/text/wording.ts";
import { upgradeNamed } from "../lookup.ts";

export type Command = Input<"abort">;

export type RolloutRecords = ShownRecords & { rollout: Rollout };

function changedSinceShown(upgrade: string, change: string): UserError {
  return new UserError(
    `Upgrade ${upgrade} is no longer as it was shown: ${change}. Nothing was done. Check it, and give the command again: fleetroll status ${upgrade}`,
    "conflict",
  );
}

/** Refuses the command if its sender saw another rollout, target, pause or abort. */
export async function loadRecords(context: ApiContext, command: Command): Promise<ShownRecords> {
  const upgrade = await upgradeNamed(context.table, command.upgrade);
  const resolution = await context.table.get(RESOLUTION, keys.resolution(command.upgrade));
  const rollout = await newestRollout(context, upgrade);
  if (command.rollout !== undefined && (!rollout || rolloutName(rollout) !== command.rollout)) {
    const newest = rollout ? `That is ${rolloutName(rollout)}` : "It has none yet";
    throw new UserError(
      `${quoted(command.rollout)} is not the newest rollout of Upgrade ${command.upgrade}, so nothing was done. ${newest}.`,
      "conflict",
    );
  }
  const records = { upgrade, resolution, rollout };
  const change = command.revision && describeChange(command.revision, rolloutRevision(records, undefined));
  if (change) throw changedSinceShown(command.upgrade, change);
  return records;
}

/** Refuses the command if its sender saw other failures, in the whole rollout or in the one cluster that it names. */
export async function requireSameFailures(
  context: ApiContext,
  command: Command,
  records: RolloutRecords,
  named?: ClusterRollout,
): Promise<void> {
  if (command.revision === undefined || (named && command.revision === clusterRevision(records, named))) return;
  if (command.revision === rolloutRevision(records, await readStateCounts(context.table, records.rollout))) return;
  const subject = named ? `cluster ${named.cluster}` : "a cluster";
  throw changedSinceShown(command.upgrade, `${subject} has failed, or was retried or skipped`);
}

/** Chooses the target here and now, without waiting for a handler that is reading the same channel. */
export function resolveNow(context: ApiContext, { upgrade }: Command): Promise<void> {
  return resolveTarget(context, { upgrade }, { takeOverReads: true });
}

/** A command right after an `apply` is meant for the rollout that results from it, and not for the one before. */
export async function resolveFirst(context: ApiContext, command: Command): Promise<void> {
  const { upgrade, resolution } = await loadRecords(context, { upgrade: command.upgrade });
  if (!isResolved(upgrade, resolution)) await resolveNow(context, command);
}

export async function loadRollout(context: ApiContext, command: Command): Promise<RolloutRecords> {
  const { rollout, ...rest } = await loadRecords(context, command);
  if (rollout) return { ...rest, rollout };
  const { upgrade } = command;
  throw new UserError(`Upgrade ${upgrade} has no rollout yet. To see why: fleetroll status ${upgrade}`, "conflict");
}

/** Puts the command in the audit trail, and wakes the rollout. */
export function recordCommand(
  context: ApiContext,
  transaction: Transaction,
  command: Command,
  { upgrade, rollout }: ShownRecords,
  event: NewEvent,
): void {
  const source = { by: context.by, note: command.reason, upgrade: command.upgrade };
  recordEvent(transaction, { ...event, ...source, rollout: rollout && rolloutName(rollout) }, upgrade);
  transaction.send({ type: "advance-rollout", upgrade: command.upgrade });
}
