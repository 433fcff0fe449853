import { type BigIntStats, statSync } from "node:fs";
import { dirname } from "node:path";
import { ZodError } from "zod";
import { errorCode, UserError } from "../../errors.ts";

/** A problem with the disk or a file in the home. It affects every message and request alike. */
export class HomeFault extends UserError {
  constructor(message: string) {
    super(message, "unavailable");
  }
}

/** SQLite's primary result code (`SQLITE_IOERR` for `SQLITE_IOERR_WRITE`), or the system's (`ENOSPC`). */
export function faultCode(error: unknown): string | undefined {
  return errorCode(error).split("_", 2).join("_") || undefined;
}

function remedyFor(code: string | undefined, file: string): string | undefined {
  const folder = dirname(file);
  switch (code) {
    case "SQLITE_CORRUPT":
    case "SQLITE_NOTADB":
      return `${file} is corrupt, or is not a fleetroll database. Restore it from a backup, or move ${folder} away to start with an empty home.`;
    case "SQLITE_FULL":
    case "ENOSPC":
    case "EDQUOT":
      return `Cannot write ${file}: the disk is full. Free some space and try again.`;
    case "SQLITE_IOERR":
    case "EFBIG":
    case "EIO":
      return `Cannot read or write ${file}: the disk is full, over a quota or failing. Check it and try again.`;
    case "SQLITE_READONLY":
    case "SQLITE_CANTOPEN":
    case "SQLITE_PERM":
    case "EACCES":
    case "EPERM":
    case "EROFS":
      return `Cannot use ${file}: it or its folder is read-only, or belongs to another user. Make ${folder} and its files readable and writable, or choose another folder with --home.`;
    case "EEXIST":
    case "ENOTDIR":
    case "EISDIR":
    case "ELOOP":
    case "ENAMETOOLONG":
    case "ENOENT":
      return `Cannot use ${file}: ${folder} is not a folder that can hold that file (${code}). Choose another with --home.`;
    case "SQLITE_BUSY":
    case "SQLITE_PROTOCOL":
      return `Another process keeps ${file} locked. Try again, or end that process.`;
    default:
      return undefined;
  }
}

/** SQLite checks a page's structure but not its text, so corrupt text shows only when a row is parsed. */
function isDamagedRow(error: unknown): boolean {
  if (error instanceof SyntaxError || error instanceof ZodError) return true;
  return error instanceof Error && error.message.includes("malformed JSON");
}

/** Turns a disk or file error into a message with its remedy. Returns any other error unchanged. */
export function explainFault(error: unknown, file: string): unknown {
  const remedy = remedyFor(isDamagedRow(error) ? "SQLITE_CORRUPT" : faultCode(error), file);
  return remedy === undefined ? error : new HomeFault(remedy);
}

/** Avoids `throwIfNoEntry`, which in newer versions of Node also hides ENOTDIR. */
export function statIfThere(file: string): BigIntStats | undefined {
  try {
    return statSync(file, { bigint: true });
  } catch (error) {
    if (faultCode(error) === "ENOENT") return undefined;
    throw error;
  }
}
