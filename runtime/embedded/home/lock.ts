import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { z } from "zod";
import { type Connection, connect } from "../../../shared/adapters/sqlite/connection.ts";
import { explainFault, faultCode } from "../../../shared/adapters/sqlite/faults.ts";
import { SECOND } from "../../../shared/time/clock.ts";
import { createIfMissing, replaceFile } from "./private-files.ts";

export interface HomeLock {
  release(): void;
}

const holderSchema = z.object({ pid: z.number(), command: z.string() });

// A lock is an open SQLite transaction on an empty file, which the kernel ends when the process dies. Testing a
// lock takes it for a moment, so the holder also takes a second lock, the beacon, and others test only that.
const LOCK_FILE = "lock";
const BEACON_FILE = "lock.beacon";
const HOLDER_FILE = "lock.json";
const BEACON_WAIT_MS = 10 * SECOND;

/** A connection that was garbage-collected would give up its lock. */
const held = new Set<Connection>();

/** Takes the lock of the home at `path`, which must exist. Undefined if somebody has it. */
export function tryLock(path: string, command: string): HomeLock | undefined {
  const connections: Connection[] = [];

  function acquire(name: string, begin: string, waitMs: number): void {
    const file = resolve(path, name);
    createIfMissing(file);
    const connection = connect(file, waitMs);
    connections.unshift(connection);
    held.add(connection);
    connection.script(`PRAGMA home.journal_mode = MEMORY; ${begin}`);
  }

  function release(): void {
    for (const connection of connections.splice(0)) {
      held.delete(connection);
      connection.close();
    }
  }

  try {
    // IMMEDIATE has exactly one winner. Two processes that both ask for EXCLUSIVE can both lose.
    acquire(LOCK_FILE, "BEGIN IMMEDIATE", 0);
    replaceFile(join(path, HOLDER_FILE), JSON.stringify({ pid: process.pid, command }), { durable: false });
    acquire(BEACON_FILE, "BEGIN EXCLUSIVE", BEACON_WAIT_MS);
    return { release };
  } catch (error) {
    release();
    if (faultCode(error) === "SQLITE_BUSY") return undefined;
    throw explainFault(error, join(path, LOCK_FILE));
  }
}

/** Changes nothing on disk. For the moment in which a process is taking the lock, it still answers undefined. */
export function lockHolder(path: string): z.infer<typeof holderSchema> | undefined {
  if (!beaconIsHeld(resolve(path, BEACON_FILE))) return undefined;
  try {
    return holderSchema.parse(JSON.parse(readFileSync(join(path, HOLDER_FILE), "utf8")));
  } catch {
    // The holder's file was removed or edited. The lock itself is still taken.
    return undefined;
  }
}

function beaconIsHeld(file: string): boolean {
  if (!existsSync(file)) return false;
  try {
    // Attaching reads the schema, and an exclusive lock keeps readers out.
    connect(file).close();
    return false;
  } catch (error) {
    if (faultCode(error) === "SQLITE_BUSY") return true;
    throw explainFault(error, file);
  }
}
