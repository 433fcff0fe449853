// Slack takes about one message a second for each webhook. So the events for one wait together, and whichever handler
// gets the next turn sends all that have gathered as one message.

import { MAX_WRITES } from "../../shared/adapters/store.ts";
import { chunksOf, groupBy } from "../../shared/data/collections.ts";
import type { EventDelivery, NewEvent, ReceiverPace } from "../../shared/model/records/event.ts";
import type { Sender } from "../../shared/notifiers/notifiers.ts";
import { sendPost } from "../../shared/notifiers/post.ts";
import { fitInMessage, prepareMessage } from "../../shared/notifiers/slack.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { DELIVERY, RECEIVER_PACE } from "../../shared/state/record-types.ts";
import { putRecord, transact } from "../../shared/state/transaction.ts";
import { MINUTE, SECOND } from "../../shared/time/clock.ts";
import { type Failure, failureEvents, retryDelayMs } from "./retries.ts";

const MIN_GAP_MS = SECOND;
const MAX_GAP_MS = MINUTE;
/** Longer than a request may take. */
const CLAIM_MS = 30 * SECOND;
const MAX_EVENTS = 1000;

/** When the next message may go. A claim from before this process began is a dead one's. */
function nextTurn({ clock, aloneSince = 0 }: Sender, pace: ReceiverPace | undefined, hurry: boolean): number {
  if (!pace) return 0;
  const { claimedAt, sentAt, gapMs, closedUntil = 0 } = pace;
  const now = clock.now();
  const claimed = claimedAt !== undefined && claimedAt >= aloneSince && now < claimedAt + CLAIM_MS;
  return Math.max(closedUntil, (claimed ? now : Math.min(now, sentAt)) + (hurry ? MIN_GAP_MS : gapMs));
}

/** The gap doubles while events keep coming, so that a mass failure takes few messages however slowly it spreads. */
function nextGapMs(pace: ReceiverPace | undefined, now: number): number {
  const quiet = !pace || now > pace.sentAt + pace.gapMs + MAX_GAP_MS;
  return quiet ? MIN_GAP_MS : Math.min(MAX_GAP_MS, 2 * pace.gapMs);
}

async function readBatch({ table }: Sender, upgrade: string, batch: string): Promise<EventDelivery[]> {
  const { records } = await table.page(DELIVERY, { ...ranges.deliveries(upgrade, batch), limit: MAX_EVENTS });
  const events = records.map(({ event }) => event).sort((a, b) => a.at - b.at || a.id.localeCompare(b.id));
  const byEvent = new Map(records.map((delivery) => [delivery.event, delivery]));
  return fitInMessage(events).flatMap((event) => byEvent.get(event) ?? []);
}

async function post(sender: Sender, deliveries: EventDelivery[]): Promise<Failure | undefined> {
  const target = deliveries[0]?.targets[0];
  if (!target?.slack) return undefined;
  const events = deliveries.map(({ event }) => event);
  const message = await prepareMessage({ ...sender, secret: target.secret }, target.slack, events);
  const answer = "problem" in message ? message : await sendPost(sender, message);
  return "problem" in answer ? { ...answer, target } : undefined;
}

/** Unconditional: the claim protects the records, and other handlers may have moved their timers meanwhile. */
async function recordAttempt(sender: Sender, deliveries: EventDelivery[], failure?: Failure): Promise<void> {
  const now = sender.clock.now();
  for (const some of chunksOf(deliveries, MAX_WRITES / 2)) {
    await transact(sender, (transaction) => {
      for (const delivery of some) {
        const delayMs = failure && retryDelayMs(delivery, []);
        if (delayMs === undefined) transaction.discard(DELIVERY.key(delivery));
        else transaction.overwrite(DELIVERY, { ...delivery, attempts: delivery.attempts + 1, retryAt: now + delayMs });
      }
    });
  }
}

/** A refusal counts for those that had no room in the message too, or a dead webhook's events would pile up. */
async function dueAt({ table }: Sender, upgrade: string, { id, sentAt }: ReceiverPace): Promise<EventDelivery[]> {
  const waiting = await table.all(DELIVERY, ranges.deliveries(upgrade, id));
  return waiting.filter(({ retryAt = 0 }) => retryAt <= sentAt);
}

/** One for the events that have had their first attempt, and one for those that have had their last. */
function warningsFor(tried: EventDelivery[], failure: Failure): NewEvent[] {
  const lots = [...groupBy(tried, ({ attempts }) => String(attempts)).values()];
  return lots.flatMap(([first, ...others]) => (first ? failureEvents(first, failure, others.length) : []));
}

async function takeTurn(sender: Sender, upgrade: string, claim: ReceiverPace): Promise<ReceiverPace> {
  const { id, gapMs } = claim;
  const deliveries = await readBatch(sender, upgrade, id);
  const failure = await post(sender, deliveries);
  const tried = failure ? await dueAt(sender, upgrade, claim) : deliveries;
  await recordAttempt(sender, tried, failure);
  const sentAt = sender.clock.now();
  const pace = { id, gapMs, sentAt, closedUntil: failure?.retryAfterMs && sentAt + failure.retryAfterMs };
  await transact(sender, (transaction) => {
    transaction.overwrite(RECEIVER_PACE, pace);
    for (const warning of failure ? warningsFor(tried, failure) : []) recordEvent(transaction, warning);
  });
  return pace;
}

export async function deliverBatch(
  sender: Sender,
  delivery: EventDelivery,
  batch: string,
  hurry: boolean,
): Promise<void> {
  const { table, clock } = sender;
  let pace = await table.get(RECEIVER_PACE, keys.receiverPace(batch));
  const now = clock.now();
  if (Math.max(nextTurn(sender, pace, hurry), delivery.retryAt ?? 0) <= now) {
    const claim = { id: batch, claimedAt: now, sentAt: now, gapMs: nextGapMs(pace, now) };
    const won = await putRecord(sender, RECEIVER_PACE, claim, pace);
    pace = won ? await takeTurn(sender, delivery.upgrade, claim) : claim;
  }
  const left = await table.get(DELIVERY, DELIVERY.key(delivery));
  const due = Math.max(nextTurn(sender, pace, false), left?.retryAt ?? 0);
  if (left) await putRecord(sender, DELIVERY, { ...left, due }, left);
}
