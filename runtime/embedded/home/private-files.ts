import { closeSync, fsyncSync, mkdirSync, openSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { faultCode, statIfThere } from "../../../shared/adapters/sqlite/faults.ts";

export const OWNER_ONLY = 0o600;

/** Also makes its parents. Node's `recursive` loops for ever if a parent exists yet answers ENOENT, as in /proc. */
export function makeFolder(path: string, parentIsThere = false): void {
  try {
    mkdirSync(path, { mode: 0o700 });
  } catch (error) {
    const code = faultCode(error);
    if (code === "EEXIST" || statIfThere(path) !== undefined) return;
    if (code !== "ENOENT" || parentIsThere || dirname(path) === path) throw error;
    makeFolder(dirname(path));
    makeFolder(path, true);
  }
}

/** Never opens a file that exists: closing it would drop every lock that SQLite holds on it in this process. */
export function createIfMissing(file: string): void {
  try {
    closeSync(openSync(file, "wx", OWNER_ONLY));
  } catch (error) {
    if (faultCode(error) !== "EEXIST") throw error;
  }
}

/** Readers see the old text or the new, never a part. The caller holds a lock that keeps other writers out. */
export function replaceFile(file: string, text: string, { durable }: { durable: boolean }): void {
  const draft = `${file}.new`;
  rmSync(draft, { force: true });
  writeFileSync(draft, text, { flag: "wx", mode: OWNER_ONLY, flush: durable });
  renameSync(draft, file);
  if (durable) syncFolder(dirname(file));
}

export function syncFolder(folder: string): void {
  // Windows cannot sync a folder.
  if (process.platform === "win32") return;
  const descriptor = openSync(folder, "r");
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}
