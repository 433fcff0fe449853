import { backoffMs } from "../time/backoff.ts";

/** Named queues with the guarantees of SQS: a message arrives at least once, in any order. */
export interface Queue {
  /** Durable once it resolves. Delays are capped at `MAX_DELAY_MS`. */
  send(messages: Outgoing[]): Promise<void>;
  /** Takes up to `max` visible messages and hides them for `visibilityMs`. Does not wait for any. */
  receive(queue: string, max: number, visibilityMs: number): Promise<Delivery[]>;
  /** A stale receipt is ignored. */
  acknowledge(deliveries: Delivery[]): Promise<void>;
  postpone(delivery: Delivery, delayMs: number): Promise<void>;
  deadLetters(queue: string, max: number): Promise<DeadLetter[]>;
  /** Moves up to `max` dead letters back to their queue as new messages, and returns how many. */
  redrive(queue: string, max: number): Promise<number>;
}

export const MAX_DELAY_MS = 15 * 60_000;
/** A message received this often and never acknowledged becomes a dead letter. */
export const MAX_RECEIVES = 5;

export function retryDelayMs(receives: number): number {
  return backoffMs(receives, { firstMs: 2000 });
}

export interface Outgoing {
  queue: string;
  body: string;
  delayMs?: number;
  /** Sent for a record's due time, so a later timer with the same body replaces it. */
  timer?: boolean;
}

export interface Delivery {
  queue: string;
  body: string;
  receipt: string;
  receives: number;
}

export interface DeadLetter {
  queue: string;
  body: string;
  sentAt: number;
}

/** Drops every message. For dry runs, migrations and restores. */
export const NO_QUEUE: Queue = {
  send: async () => {},
  receive: async () => [],
  acknowledge: async () => {},
  postpone: async () => {},
  deadLetters: async () => [],
  redrive: async () => 0,
};
