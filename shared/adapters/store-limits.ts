import { UserError } from "../errors.ts";
import { type Key, MAX_ITEM_BYTES, MAX_TRANSACTION_BYTES, MAX_WRITES, type Write } from "./store.ts";

const MAX_PARTITION_BYTES = 2048;
export const MAX_SORT_BYTES = 1024;
export const MAX_PAGE_BYTES = 1_000_000;
export const MAX_PAGE_ROWS = 5000;

/** A write that is within the limits. `json` is the item of a put, as it was when the caller handed it over. */
export interface CheckedWrite {
  write: Write;
  key: Key;
  json: string;
  bytes: number;
}

function checkKeyPart(text: string, maxBytes: number): void {
  if (text === "") throw new Error("A key cannot be empty.");
  // UTF-8 turns every lone surrogate into the same character, so two such keys would name one item.
  if (/\p{Surrogate}/u.test(text)) throw new UserError(`The name ${JSON.stringify(text)} is not valid Unicode.`);
  if (Buffer.byteLength(text) > maxBytes) {
    const start = JSON.stringify(text.slice(0, 40));
    throw new UserError(`The name that begins ${start} is over ${maxBytes} bytes. Use a shorter one.`, "too-large");
  }
}

export function checkPartition(partition: string): void {
  checkKeyPart(partition, MAX_PARTITION_BYTES);
}

export function checkKey(key: Key): void {
  checkPartition(key.partition);
  checkKeyPart(key.sort, MAX_SORT_BYTES);
}

export function checkLimit(limit: number): void {
  if (!Number.isInteger(limit) || limit < 1) throw new Error(`A page's limit must be 1 or more, not ${limit}.`);
}

function numbersOf(write: Write): number[] {
  if (write.type === "add") return Object.values(write.amounts);
  return write.type === "put" && write.item.due !== undefined ? [write.item.due] : [];
}

/** Refuses what DynamoDB would refuse, so that it fails in the embedded home too. */
export function checkWrites(writes: Write[]): CheckedWrite[] {
  if (writes.length > MAX_WRITES) {
    throw new Error(`A transaction holds at most ${MAX_WRITES} writes, not ${writes.length}.`);
  }
  const seen = new Set<string>();
  let total = 0;
  return writes.map((write) => {
    const key = write.type === "put" ? write.item.key : write.key;
    checkKey(key);
    const name = JSON.stringify([key.partition, key.sort]);
    if (seen.has(name)) throw new Error(`A transaction names the key ${name} twice.`);
    seen.add(name);
    if (!numbersOf(write).every(Number.isFinite)) throw new Error(`A number in the write to ${name} is not finite.`);

    const json = write.type === "put" ? JSON.stringify(write.item) : "";
    const bytes = Buffer.byteLength(json);
    total += bytes;
    if (bytes > MAX_ITEM_BYTES) {
      throw new UserError(`The record ${name} takes ${bytes} bytes; the limit is ${MAX_ITEM_BYTES}.`, "too-large");
    }
    if (total > MAX_TRANSACTION_BYTES) {
      throw new UserError(`One change may store at most ${MAX_TRANSACTION_BYTES} bytes. Split it up.`, "too-large");
    }
    return { write, key, json, bytes };
  });
}

/** Throws for a write that no transaction could hold. */
export function fitOneTransaction(writes: Write[]): boolean {
  const total = writes.flatMap((write) => checkWrites([write])).reduce((sum, { bytes }) => sum + bytes, 0);
  return writes.length <= MAX_WRITES && total <= MAX_TRANSACTION_BYTES;
}
