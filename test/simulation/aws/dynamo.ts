import { TransactionCanceledException } from "@aws-sdk/client-dynamodb";
import type { Timeline } from "../../../sandbox/timeline.ts";
import { TABLE } from "../../../shared/adapters/aws/settings.ts";
import { once } from "../../../shared/data/collections.ts";
import { SECOND } from "../../../shared/time/clock.ts";
import { compare } from "../memory-store.ts";
import type { Random } from "../random.ts";
import { bytesOf, conditionHolds, type Row, serviceError, updated } from "./expressions.ts";

// DynamoDB's documented limits. They are stated here again, so that a mistake in the product's own is refused.
const UNITS_A_SECOND = { read: 3000, write: 1000 };
const UNIT_BYTES = { read: 4096, write: 1024 };
const MAX_ACTIONS = 100;
const MAX_PAGE_BYTES = 1024 * 1024;
/** Longer than any sort key. */
const AFTER_EVERY_KEY = "\u{10ffff}".repeat(257);

const { partitionKey: PK, sortKey: SK, dueIndex: INDEX } = TABLE;

type Kind = keyof typeof UNITS_A_SECOND;

export interface DynamoSettings {
  /** How long a transaction keeps each of its items from other writers, also one that it only checks. */
  busyMs: number;
  /** How much longer than the others this item of a transaction takes to be committed. */
  lagMs?(key: { partition: string; sort: string }): number;
}

/** A partition never splits here, and saves up no more than one second of its capacity. */
class Partition {
  readonly rows = new Map<string, { row: Row; bytes: number }>();
  readonly sorts: string[] = [];
  readonly busyUntil = new Map<string, number>();
  /** On real time a commit may come later than `busyUntil`. */
  readonly uncommitted = new Set<string>();
  readonly #usedUntil = { read: 0, write: 0 };

  hasCapacity(kind: Kind, now: number): boolean {
    return this.#usedUntil[kind] < now;
  }

  use(kind: Kind, units: number, now: number): void {
    this.#usedUntil[kind] = Math.max(this.#usedUntil[kind], now - SECOND) + (units * SECOND) / UNITS_A_SECOND[kind];
  }

  /** The first position whose sort key is not below this one. */
  positionOf(sort: string): number {
    let [low, high] = [0, this.sorts.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (compare(this.sorts[middle], sort) < 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  set(sort: string, row: Row | undefined, bytes: number): void {
    if (row && !this.rows.has(sort)) this.sorts.splice(this.positionOf(sort), 0, sort);
    if (row) this.rows.set(sort, { row, bytes });
    else if (this.rows.delete(sort)) this.sorts.splice(this.positionOf(sort), 1);
  }
}

/** One action of a write, worked out against the row as it is now. */
interface Change {
  key: { partition: string; sort: string };
  home: Partition;
  before: Row | undefined;
  after: Row | undefined;
  bytes: number;
  units: number;
  /** A shard of the index for each entry that is deleted or put there. */
  shards: Partition[];
  code: "None" | "ThrottlingError" | "TransactionConflict" | "ConditionalCheckFailed";
}

const SINGLE_ITEM_ERRORS = {
  ThrottlingError: "ThrottlingException",
  TransactionConflict: "TransactionConflictException",
  ConditionalCheckFailed: "ConditionalCheckFailedException",
};

function unitsOf(kind: Kind, bytes: number): number {
  return Math.max(1, Math.ceil(bytes / UNIT_BYTES[kind]));
}

function keyOf(row: Row): Row {
  return { [PK]: row[PK], [SK]: row[SK] };
}

function compareDue(a: Row, b: Row): number {
  const byTime = Number(a[INDEX.sortKey].N) - Number(b[INDEX.sortKey].N);
  return byTime || compare(a[PK].S, b[PK].S) || compare(a[SK].S, b[SK].S);
}

/** A table that refuses as DynamoDB does. Its methods take and give what the SDK's commands of those names do. */
export class DynamoModel {
  /** How many requests were refused, by the reason. */
  readonly refused = { conflicts: 0, throttles: 0 };
  /** How often an item or a partition was the cause, by its kind. */
  readonly causes = new Map<string, number>();
  readonly #timeline: Timeline;
  readonly #random: Random;
  readonly #settings: DynamoSettings;
  readonly #partitions = new Map<string, Partition>();
  readonly #shards = new Map<string, Partition>();
  readonly #indexed = new Set<Row>();

  constructor(timeline: Timeline, random: Random, settings: DynamoSettings) {
    this.#timeline = timeline;
    this.#random = random;
    this.#settings = settings;
  }

  GetItem({ Key }) {
    const found = this.#partition(Key[PK].S).rows.get(Key[SK].S);
    const bytes = found?.bytes ?? 0;
    this.#read(Key[PK].S, bytes);
    return { Item: found?.row, bytes };
  }

  Query(input) {
    if (input.IndexName) return this.#queryIndex(input);
    const { ExpressionAttributeValues: values, ExclusiveStartKey, ScanIndexForward = true, Limit = Infinity } = input;
    const home = this.#partition(values[":pk"].S);
    const [prefix, start] = [values[":prefix"]?.S ?? "", ExclusiveStartKey?.[SK].S];
    if (start?.startsWith(prefix) === false) throw serviceError("ValidationException");
    const step = ScanIndexForward ? 1 : -1;
    let at = ScanIndexForward
      ? home.positionOf(start ?? values[":from"]?.S ?? prefix)
      : home.positionOf(start ?? prefix + AFTER_EVERY_KEY) - 1;
    if (start !== undefined && home.sorts[at] === start) at += step;
    const Items: Row[] = [];
    let bytes = 0;
    const isFull = (): boolean => Items.length === Limit || bytes >= MAX_PAGE_BYTES;
    const isInRange = (sort?: string): boolean =>
      sort?.startsWith(prefix) && (!values[":to"] || compare(sort, values[":to"].S) <= 0);
    for (; isInRange(home.sorts[at]) && !isFull(); at += step) {
      const found = home.rows.get(home.sorts[at]);
      Items.push(found.row);
      bytes += found.bytes;
    }
    this.#read(values[":pk"].S, bytes);
    return { Items, LastEvaluatedKey: isFull() ? keyOf(Items.at(-1)) : undefined, bytes };
  }

  Scan() {
    return { Items: [...this.#partitions.values()].flatMap(({ rows }) => [...rows.values()].map(({ row }) => row)) };
  }

  UpdateItem(Update) {
    return this.#writeOne({ Update });
  }

  DeleteItem(Delete) {
    return this.#writeOne({ Delete });
  }

  /** Its items become visible one by one, and it answers after the last. */
  TransactWriteItems({ TransactItems }): Promise<object> {
    const changes: Change[] = TransactItems.map((action) => this.#prepare(action));
    const distinct = new Set(changes.map(({ key }) => `${key.partition}\n${key.sort}`));
    if (changes.length > MAX_ACTIONS || distinct.size < changes.length) throw serviceError("ValidationException");
    this.#bill(changes, 2);
    const { busyMs, lagMs } = this.#settings;
    const half = Math.ceil(busyMs / 2);
    if (changes.some(({ code }) => code !== "None")) {
      // The other items had been prepared, and are busy until they hear of the cancellation.
      for (const change of changes) if (change.code === "None") this.#hold(change, half);
      const CancellationReasons = changes.map(({ code }) => ({ Code: code }));
      const details = { message: "Transaction cancelled", $metadata: { httpStatusCode: 400 }, CancellationReasons };
      return this.#after(half).then(() => Promise.reject(new TransactionCanceledException(details)));
    }
    let lastMs = busyMs;
    for (const change of changes) {
      const lag = lagMs?.(change.key) ?? 0;
      this.#hold(change, busyMs + lag);
      change.home.uncommitted.add(change.key.sort);
      this.#timeline.after(this.#random.between(half, busyMs) + lag, () => this.#commit(change));
      lastMs = Math.max(lastMs, busyMs + lag);
    }
    return this.#after(lastMs);
  }

  #after(ms: number): Promise<object> {
    return new Promise((resolve) => this.#timeline.after(ms, () => resolve({})));
  }

  #partition(name: string, of = this.#partitions): Partition {
    return of.get(name) ?? once(of, name, () => new Partition());
  }

  #blame(what: string): void {
    const kind = what.replaceAll(/#\S*/g, "#…");
    this.causes.set(kind, (this.causes.get(kind) ?? 0) + 1);
  }

  #read(name: string, bytes: number, of = this.#partitions): void {
    const [home, now] = [this.#partition(name, of), this.#timeline.now()];
    if (!home.hasCapacity("read", now)) {
      this.refused.throttles++;
      this.#blame(`reads of ${name}`);
      throw serviceError(SINGLE_ITEM_ERRORS.ThrottlingError);
    }
    home.use("read", unitsOf("read", bytes), now);
  }

  #queryIndex({ ExpressionAttributeValues: values, ExclusiveStartKey: start, Limit }) {
    const [shard, until] = [values[":shard"].S, Number(values[":now"].N)];
    const Items = [...this.#indexed]
      .filter((row) => row[INDEX.partitionKey].S === shard && Number(row[INDEX.sortKey].N) <= until)
      .filter((row) => !start || compareDue(row, start) > 0)
      .sort(compareDue)
      .slice(0, Limit)
      .map((row) => ({ ...keyOf(row), [INDEX.sortKey]: row[INDEX.sortKey] }));
    const bytes = Items.reduce((sum, row) => sum + bytesOf(row), 0);
    this.#read(shard, bytes / 2, this.#shards);
    return { Items, LastEvaluatedKey: Items.length === Limit ? Items.at(-1) : undefined, bytes };
  }

  #prepare({ Update, Delete, ConditionCheck }): Change {
    const action = Update ?? Delete ?? ConditionCheck;
    const key = { partition: action.Key[PK].S, sort: action.Key[SK].S };
    const [home, now] = [this.#partition(key.partition), this.#timeline.now()];
    const { row: before, bytes: bytesBefore = 0 } = home.rows.get(key.sort) ?? {};
    const after = Update ? updated(Update, before ?? action.Key) : ConditionCheck && before;
    const bytes = bytesOf(after);
    const entries = before?.[INDEX.sortKey]?.N === after?.[INDEX.sortKey]?.N ? [] : [before, after];
    const shards = entries.flatMap((row) =>
      row?.[INDEX.partitionKey] ? this.#partition(row[INDEX.partitionKey].S, this.#shards) : [],
    );
    const units = unitsOf("write", Math.max(bytes, bytesBefore));
    const change = { key, home, before, after, bytes, units, shards, code: "None" };
    const full = [home, ...shards].find((each) => !each.hasCapacity("write", now));
    if (full) {
      change.code = "ThrottlingError";
      this.#blame(`writes to ${full === home ? key.partition : "the index"}`);
    } else if (home.busyUntil.get(key.sort) >= now || home.uncommitted.has(key.sort)) {
      change.code = "TransactionConflict";
      this.#blame(`conflicts on ${key.partition} ${key.sort.includes("#") ? key.sort : "…"}`);
    } else if (!conditionHolds(action, before)) change.code = "ConditionalCheckFailed";
    return change;
  }

  /** A write uses capacity even if it is refused, unless it is throttled. */
  #bill(changes: Change[], factor: number): void {
    const now = this.#timeline.now();
    const has = (wanted: string): boolean => changes.some(({ code }) => code === wanted);
    if (has("TransactionConflict")) this.refused.conflicts++;
    if (has("ThrottlingError")) this.refused.throttles++;
    for (const { home, units, code } of changes) if (code !== "ThrottlingError") home.use("write", factor * units, now);
  }

  #hold({ home, key }: Change, ms: number): void {
    home.busyUntil.set(key.sort, this.#timeline.now() + ms);
  }

  #commit({ home, key, before, after, bytes, shards }: Change): void {
    home.uncommitted.delete(key.sort);
    if (before === after) return;
    home.set(key.sort, after, bytes);
    this.#indexed.delete(before);
    if (after?.[INDEX.sortKey]) this.#indexed.add(after);
    for (const shard of shards) shard.use("write", 1, this.#timeline.now());
  }

  #writeOne(action): object {
    const change = this.#prepare(action);
    this.#bill([change], 1);
    if (change.code !== "None") throw serviceError(SINGLE_ITEM_ERRORS[change.code]);
    this.#commit(change);
    return {};
  }
}
