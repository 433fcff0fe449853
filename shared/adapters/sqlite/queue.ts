import { EventEmitter } from "node:events";
import { z } from "zod";
import { type Clock, DAY } from "../../time/clock.ts";
import { type DeadLetter, type Delivery, MAX_DELAY_MS, MAX_RECEIVES, type Queue } from "../queue.ts";
import { type Sql, storedText } from "./connection.ts";
import type { Database } from "./database.ts";

/** What the embedded runner needs beyond SQS, so that it neither polls nor waits after a restart. */
export interface LocalQueue extends Queue {
  /** The earliest time at which a message in any queue is visible. It may be in the past. */
  nextVisibleAt(): Promise<number | undefined>;
  /** Makes every received and unacknowledged message visible at once, and does not count that receive. */
  releaseAll(): Promise<void>;
  /** Calls back after each `send` or `redrive` through this object has committed, until the returned function is called. */
  onSend(listener: () => void): () => void;
}

/** The longest that SQS keeps a message. */
const DEAD_LETTER_MS = 14 * DAY;

const messageRow = z.tuple([z.number(), z.number(), z.number(), storedText]);
const deadLetterRow = z.tuple([storedText, z.number()]);
const timeRow = z.tuple([z.number().nullable()]);

const SEND = "INSERT INTO messages (queue, body, sent_at, visible_at) VALUES (?, ?, ?, ?)";
const VISIBLE = `SELECT id, turn, receives, CAST(body AS BLOB) FROM messages
  WHERE queue = ? AND visible_at <= ? ORDER BY visible_at, id LIMIT ?`;
const HIDE = "UPDATE messages SET visible_at = ?, receives = receives + 1, turn = turn + 1, held = 1 WHERE id = ?";
const POSTPONE = "UPDATE messages SET visible_at = ?, held = 0 WHERE id = ? AND turn = ?";
const RELEASE = "UPDATE messages SET visible_at = ?, receives = receives - 1, turn = turn + 1, held = 0 WHERE held";
const OLDEST_DEAD = "FROM dead_letters WHERE queue = ?1 ORDER BY sent_at, id LIMIT ?2";
const REDRIVE = `INSERT INTO messages (queue, body, sent_at, visible_at) SELECT queue, body, ?3, ?3 ${OLDEST_DEAD}`;
// Hops from queue to queue through the index, where a plain min() would read every message.
const NEXT_VISIBLE = `WITH RECURSIVE queues (name) AS (
    SELECT min(queue) FROM messages
    UNION ALL SELECT (SELECT min(queue) FROM messages WHERE queue > name) FROM queues WHERE name IS NOT NULL
  ) SELECT min((SELECT min(visible_at) FROM messages WHERE queue = name)) FROM queues`;

/** Only `send` and `redrive` wait for an fsync. Losing any other write merely delivers a message again. */
export function sqliteQueue(database: Database, clock: Clock): LocalQueue {
  const events = new EventEmitter<{ sent: [] }>();

  return {
    async send(messages): Promise<void> {
      if (messages.length === 0) return;
      const now = clock.now();
      await database.write((sql) => {
        for (const { queue, body, delayMs = 0 } of messages) {
          sql.run(SEND, queue, JSON.stringify(body), now, now + Math.min(Math.max(delayMs, 0), MAX_DELAY_MS));
        }
      });
      events.emit("sent");
    },

    async receive(queue, max, visibilityMs): Promise<Delivery[]> {
      if (max < 1 || (await database.read((sql) => sql.row(VISIBLE, queue, clock.now(), 1))) === undefined) return [];
      return database.writeUnsynced((sql) => receiveVisible(sql, queue, max, clock.now(), visibilityMs));
    },

    async acknowledge(deliveries): Promise<void> {
      if (deliveries.length === 0) return;
      await database.writeUnsynced((sql) => {
        for (const delivery of deliveries) {
          sql.run("DELETE FROM messages WHERE id = ? AND turn = ?", ...parseReceipt(delivery));
        }
      });
    },

    async postpone(delivery, delayMs): Promise<void> {
      const visibleAt = clock.now() + Math.max(delayMs, 0);
      await database.writeUnsynced((sql) => sql.run(POSTPONE, visibleAt, ...parseReceipt(delivery)));
    },

    deadLetters: (queue, max) => database.read((sql) => readDeadLetters(sql, queue, max)),

    async redrive(queue, max): Promise<number> {
      const moved = await database.write((sql) => {
        sql.run(REDRIVE, queue, max, clock.now());
        return sql.run(`DELETE FROM dead_letters WHERE id IN (SELECT id ${OLDEST_DEAD})`, queue, max);
      });
      if (moved > 0) events.emit("sent");
      return moved;
    },

    nextVisibleAt: () => database.read((sql) => timeRow.parse(sql.row(NEXT_VISIBLE))[0] ?? undefined),

    async releaseAll(): Promise<void> {
      await database.writeUnsynced((sql) => sql.run(RELEASE, clock.now()));
    },

    onSend(listener): () => void {
      events.on("sent", listener);
      return () => void events.off("sent", listener);
    },
  };
}

function parseReceipt({ receipt }: Delivery): [string, string] {
  const [id = "", turn = ""] = receipt.split(".");
  return [id, turn];
}

function parseBody(json: string): string {
  return String(JSON.parse(json));
}

function receiveVisible(sql: Sql, queue: string, max: number, now: number, visibilityMs: number): Delivery[] {
  for (;;) {
    const visible = sql.rows(VISIBLE, queue, now, max).map((row) => messageRow.parse(row));
    const exhausted = visible.filter(([, , receives]) => receives >= MAX_RECEIVES);
    for (const [id] of exhausted) moveToDeadLetters(sql, queue, id, now);
    if (exhausted.length > 0) continue;

    return visible.map(([id, turn, receives, body]) => {
      sql.run(HIDE, now + visibilityMs, id);
      return { queue, body: parseBody(body), receipt: `${id}.${turn + 1}`, receives: receives + 1 };
    });
  }
}

function moveToDeadLetters(sql: Sql, queue: string, id: number, now: number): void {
  sql.run("DELETE FROM dead_letters WHERE queue = ? AND sent_at < ?", queue, now - DEAD_LETTER_MS);
  sql.run("INSERT INTO dead_letters (queue, body, sent_at) SELECT queue, body, sent_at FROM messages WHERE id = ?", id);
  sql.run("DELETE FROM messages WHERE id = ?", id);
}

function readDeadLetters(sql: Sql, queue: string, max: number): DeadLetter[] {
  return sql.rows(`SELECT CAST(body AS BLOB), sent_at ${OLDEST_DEAD}`, queue, max).map((row) => {
    const [body, sentAt] = deadLetterRow.parse(row);
    return { queue, body: parseBody(body), sentAt };
  });
}
