import { pinCommands } from "../engine/conditions/commands.ts";
import type { EventType, NewEvent } from "../model/records/event.ts";
import { rolloutName } from "../model/records/rollout.ts";
import type { UpgradeRecord } from "../model/records/upgrade-record.ts";
import { DELIVERY, EVENT } from "./record-types.ts";
import type { Transaction } from "./transaction.ts";

const NOTIFIED_BY_DEFAULT: EventType[] = ["Failed", "Stalled", "ApprovalNeeded", "CredentialExpiring"];

/** Adds an audit event, and the Upgrade's notifications for it, to the transaction that records what happened. */
export function recordEvent(transaction: Transaction, happened: NewEvent, upgrade?: UpgradeRecord): void {
  // It may be read days later, when another rollout is the newest.
  const newest = upgrade?.newest && rolloutName({ upgrade: upgrade.resource.metadata.name, number: upgrade.newest });
  const rollout = happened.rollout ?? newest;
  const message = rollout ? pinCommands(happened.message, rollout) : happened.message;
  const event = { ...happened, message, id: transaction.state.newId(), at: transaction.state.clock.now() };
  transaction.overwrite(EVENT, event);
  transaction.events.push(event);
  if (!upgrade) return;
  const { metadata, spec } = upgrade.resource;
  const targets = (spec.notify ?? []).filter(({ events }) =>
    (events ?? NOTIFIED_BY_DEFAULT).some((type) => type === event.type),
  );
  if (targets.length === 0) return;
  transaction.put(DELIVERY, { upgrade: metadata.name, event, targets, attempts: 0, due: event.at }, undefined);
}
