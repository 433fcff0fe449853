import type { EventType, NewEvent } from "../model/records/event.ts";
import type { UpgradeRecord } from "../model/records/upgrade-record.ts";
import { DELIVERY, EVENT } from "./record-types.ts";
import type { Transaction } from "./transaction.ts";

const NOTIFIED_BY_DEFAULT: EventType[] = ["Failed", "Stalled", "ApprovalNeeded", "CredentialExpiring"];

/** Adds an audit event, and the Upgrade's notifications for it, to the transaction that records what happened. */
export function recordEvent(transaction: Transaction, happened: NewEvent, upgrade?: UpgradeRecord): void {
  const event = { ...happened, id: transaction.state.newId(), at: transaction.state.clock.now() };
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
