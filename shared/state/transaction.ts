import { randomBytes } from "node:crypto";
import { MAX_DELAY_MS, type Outgoing, type Queue } from "../adapters/queue.ts";
import {
  type Counters,
  type Expectation,
  fitOneTransaction,
  type Key,
  keyId,
  type Store,
  type Write,
} from "../adapters/store.ts";
import { encodeMessage, type Message } from "../model/messages.ts";
import type { Event } from "../model/records/event.ts";
import type { Clock } from "../time/clock.ts";
import { EMBEDDED_PACE, type Pace } from "../time/pace.ts";
import { RECORD_FORMAT, type RecordType, type Table } from "./table.ts";

export interface State {
  store: Store;
  table: Table;
  queue: Queue;
  clock: Clock;
  /** Never the same twice. */
  newId(): string;
  /** See `paceOf`. */
  pace?: Pace;
  /** Told of each entry in the audit trail, once it is written. */
  onEvent?(event: Event): void;
  /** Where a handler has a deadline: it should begin nothing more, and hand the rest on in a message. */
  timeIsUp?(): boolean;
}

export function paceOf({ pace }: State): Pace {
  return pace ?? EMBEDDED_PACE;
}

export function outgoing(message: Message, delayMs = 0): Outgoing {
  return { queue: message.type, body: encodeMessage(message), delayMs };
}

export async function enqueue(state: Pick<State, "queue">, ...messages: Message[]): Promise<void> {
  if (messages.length > 0) await state.queue.send(messages.map((message) => outgoing(message)));
}

/** One transaction, and the messages to send once it has been written. */
export class Transaction {
  readonly state: State;
  readonly events: Event[] = [];
  readonly #writes = new Map<string, Write>();
  readonly #messages = new Map<string, Outgoing>();
  readonly #written: { record: object; revision: string }[] = [];

  constructor(state: State) {
    this.state = state;
  }

  get size(): number {
    return this.#writes.size;
  }

  fits(): boolean {
    return fitOneTransaction([...this.#writes.values()]);
  }

  /** Only if the record is still `before`, or still absent. */
  put<T extends object>(kind: RecordType<T>, record: T, before: T | undefined): void {
    this.#put(kind, record, this.#expect(before));
    // One delayed message stands for each value of `due`, so duplicates die out. The sweep covers longer waits.
    const timer = kind.timer?.(record);
    if (!timer || (before && kind.timer?.(before)?.due === timer.due)) return;
    const delayMs = Math.max(0, timer.due - this.state.clock.now());
    if (delayMs <= MAX_DELAY_MS) this.#post({ ...outgoing(timer.message, delayMs), timer: true });
  }

  /** For records that never change, or that another record's condition guards. */
  overwrite<T extends object>(kind: RecordType<T>, record: T): void {
    this.#put(kind, record, "any");
  }

  remove<T extends object>(kind: RecordType<T>, before: T): void {
    this.#set(kind.key(before), { type: "delete", key: kind.key(before), expect: this.#expect(before) });
  }

  /** A write to the same key takes its place, whichever comes first. */
  discard(key: Key): void {
    if (this.#writes.get(keyId(key))?.type === "put") return;
    this.#set(key, { type: "delete", key, expect: "any" });
  }

  requireUnchanged<T extends object>(kind: RecordType<T>, record: T): void {
    const key = kind.key(record);
    if (!this.#writes.has(keyId(key))) this.#set(key, { type: "check", key, expect: this.#expect(record) });
  }

  requireAbsent(key: Key): void {
    if (!this.#writes.has(keyId(key))) this.#set(key, { type: "check", key, expect: "absent" });
  }

  add(key: Key, counter: string, amount: number): void {
    const earlier = this.#writes.get(keyId(key));
    const amounts: Counters = earlier?.type === "add" ? earlier.amounts : {};
    amounts[counter] = (amounts[counter] ?? 0) + amount;
    this.#set(key, { type: "add", key, amounts });
  }

  send(message: Message, delayMs = 0): void {
    this.#post(outgoing(message, delayMs));
  }

  /** False when a condition failed: nothing was written or sent, so read again and decide again. */
  async commit(): Promise<boolean> {
    if (this.#writes.size > 0 && !(await this.state.store.transact([...this.#writes.values()]))) return false;
    for (const { record, revision } of this.#written) this.state.table.remember(record, revision);
    for (const event of this.events) this.state.onEvent?.(event);
    if (this.#messages.size > 0) await this.state.queue.send([...this.#messages.values()]);
    return true;
  }

  #put<T extends object>(kind: RecordType<T>, record: T, expect: Expectation): void {
    const key = kind.key(record);
    const revision = this.state.newId();
    const value = { format: RECORD_FORMAT, ...record };
    this.#set(key, { type: "put", item: { key, revision, value, due: kind.timer?.(record)?.due }, expect });
    this.#written.push({ record, revision });
  }

  #post(item: Outgoing): void {
    this.#messages.set(`${item.delayMs} ${item.body}`, item);
  }

  #expect(before: object | undefined): Expectation {
    return before ? { revision: this.state.table.revisionOf(before) } : "absent";
  }

  #set(key: Key, write: Write): void {
    this.#writes.set(keyId(key), write);
  }
}

const MAX_TRIES = 50;

/** Runs a read-decide-write until it returns something, which it does not when it lost a race. */
export async function retryOnConflict<T>(attempt: () => Promise<T | undefined>): Promise<T> {
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const result = await attempt();
    if (result !== undefined) return result;
  }
  throw new Error(`A write lost ${MAX_TRIES} races in a row`);
}

/** Ids of one source sort in the order made, which keeps the events of one millisecond in order. */
export function idSource(): () => string {
  const prefix = randomBytes(9).toString("hex");
  let made = 0;
  return () => `${prefix}${(made++).toString(36).padStart(8, "0")}`;
}
