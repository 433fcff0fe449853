import * as z from "zod";
import { isFinal } from "../../shared/engine/cluster-state.ts";
import { encodeMessage, type Message } from "../../shared/model/messages.ts";
import type { ClusterRollout } from "../../shared/model/records/cluster-rollout.ts";
import type { Event } from "../../shared/model/records/event.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { ranges } from "../../shared/state/keys.ts";
import { RUNAWAY } from "../../shared/state/record-types.ts";
import { type State, Transaction } from "../../shared/state/transaction.ts";
import { HOUR } from "../../shared/time/clock.ts";

// Lambda would stop any chain of messages after 16 hops, and a rollout is such a chain. This takes that guard's place.

export const MAX_HOPS = 500;
const REST_MS = HOUR;

const envelopeSchema = z.object({ hops: z.int().min(0).default(0) });

/** How many messages in a row have led to this one with neither a wait nor progress. */
export function hopsOf(body: string): number {
  return envelopeSchema.parse(JSON.parse(body)).hops;
}

export function endsNode({ type }: Event): boolean {
  return type === "NodeSucceeded" || type === "NodeFailed";
}

/** It has just come to a standing that only a wait, or a person, takes it out of. */
export function hasComeToRest({ standing, since }: ClusterRollout, handledFrom: number): boolean {
  return since >= handledFrom && (isFinal(standing) || standing === "blocked" || standing === "unreachable");
}

/** Says so in the audit trail, and keeps the sweep from starting the same loop again at once. */
export async function recordRunaway(state: State, message: Message): Promise<void> {
  const batch = new Transaction(state);
  batch.overwrite(RUNAWAY, { message: encodeMessage(message), until: state.clock.now() + REST_MS });
  recordEvent(batch, {
    type: "Warning",
    upgrade: "upgrade" in message ? message.upgrade : undefined,
    cluster: "cluster" in message ? message.cluster : undefined,
    message: `${message.type} was stopped after ${MAX_HOPS} messages in a row that got nowhere, which is a fault in fleetroll. It is tried again in an hour, or at the next order or event.`,
  });
  await batch.commit();
}

/** Whether the sweep may send a message. Forgets the runaways that have had their rest. */
export async function notResting(state: State): Promise<(message: Message) => boolean> {
  const runaways = await state.table.all(RUNAWAY, ranges.runaways);
  const now = state.clock.now();
  for (const rested of runaways.filter(({ until }) => until <= now)) {
    const batch = new Transaction(state);
    batch.remove(RUNAWAY, rested);
    await batch.commit();
  }
  const resting = new Set(runaways.filter(({ until }) => until > now).map(({ message }) => message));
  return (message) => !resting.has(encodeMessage(message));
}
