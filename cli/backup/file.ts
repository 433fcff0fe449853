import { randomBytes } from "node:crypto";
import {
  accessSync,
  closeSync,
  constants,
  fsyncSync,
  openSync,
  readSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { OWNER_ONLY, syncFolder } from "../../runtime/embedded/home/private-files.ts";
import { faultCode } from "../../shared/adapters/sqlite/faults.ts";
import { UserError } from "../../shared/errors.ts";
import { EXIT } from "../exit.ts";
import {
  backupId,
  CHUNK_BYTES,
  FILE_FORMAT,
  type FileKey,
  HEADER_BYTES,
  isIntact,
  MAGIC,
  newFileKey,
  openChunk,
  PREFIX_BYTES,
  readFormat,
  readPrefix,
  sealChunk,
  unlock,
} from "./format.ts";

const CAUSES: Record<string, string> = {
  ENOENT: "there is no such file or folder",
  ENOTDIR: "a part of its path is not a folder",
  EISDIR: "it is a folder",
  EACCES: "you lack the permission",
  EPERM: "you lack the permission",
  EROFS: "its file system is read-only",
  ENOSPC: "the disk is full",
  EDQUOT: "your disk quota is used up",
};

/** Turns the error of a file system call into a message for the user. */
export function fileError(verb: "read" | "write", file: string, error: unknown): unknown {
  const code = faultCode(error);
  if (error instanceof UserError || code === undefined) return error;
  return new UserError(`Cannot ${verb} ${file}: ${CAUSES[code] ?? code}.`);
}

function withFileErrors<T>(verb: "read" | "write", file: string, call: () => T): T {
  try {
    return call();
  } catch (error) {
    throw fileError(verb, file, error);
  }
}

/** A backup that has been unlocked. */
export interface BackupReader {
  file: string;
  id: string;
  /** Each chunk's lines, from the start, as often as it is called. Only its end proves that the file is whole. */
  chunks(): Iterable<string[]>;
}

function newerBackup(file: string, what: string): UserError {
  return new UserError(`${file} ${what}, which only a newer fleetroll can read. Upgrade fleetroll.`);
}

/** It stays open, so that every pass reads the same file even if a new backup takes its name. */
export class BackupFile {
  readonly #file: string;
  readonly #descriptor: number;

  constructor(file: string) {
    this.#file = file;
    this.#descriptor = withFileErrors("read", file, () => {
      if (statSync(file).isFile()) return openSync(file, "r");
      throw new UserError(`${file} is not a plain file. A backup cannot be a folder, a pipe or a device.`);
    });
  }

  /** Undefined if the file is not a backup. */
  format(): number | undefined {
    return readFormat(this.#read(0, HEADER_BYTES));
  }

  /** Asks for the passphrase only once the file has shown itself to be a backup. */
  async unlock(passphrase: () => Promise<string>): Promise<BackupReader> {
    const file = this.#file;
    const header = this.#read(0, HEADER_BYTES);
    const format = readFormat(header);
    if (header.length === 0) throw new UserError(`${file} is empty, so it is not a fleetroll backup.`);
    if (!MAGIC.subarray(0, header.length).equals(header.subarray(0, MAGIC.length)))
      throw new UserError(
        `${file} is not a fleetroll backup, or was copied as text. Name what fleetroll backup wrote.`,
      );
    if (format !== undefined && format > FILE_FORMAT) throw newerBackup(file, `has format ${format}`);
    if (header.length < HEADER_BYTES) throw this.#cutShort();
    if (!isIntact(header)) throw this.#damaged(0);
    const key = unlock(header, await passphrase());
    if (!key) throw new UserError(`That is not the passphrase of ${file}.`);
    return { file, id: backupId(header), chunks: () => this.#chunks(key) };
  }

  close(): void {
    closeSync(this.#descriptor);
  }

  *#chunks(key: FileKey): Iterable<string[]> {
    let at = HEADER_BYTES;
    for (let index = 0; ; index++) {
      const prefix = this.#readAll(at, PREFIX_BYTES);
      const chunk = readPrefix(prefix);
      const text = chunk && openChunk(key, index, prefix, this.#readAll(at + PREFIX_BYTES, chunk.length));
      if (!chunk || text === undefined) throw this.#damaged(at);
      at += PREFIX_BYTES + chunk.length;
      if (chunk.last && this.#read(at, 1).length > 0) throw this.#damaged(at);
      yield text.split("\n").slice(0, -1);
      if (chunk.last) return;
    }
  }

  #read(at: number, maxBytes: number): Buffer {
    const bytes = Buffer.alloc(maxBytes);
    let length = 0;
    while (length < maxBytes) {
      const got = withFileErrors("read", this.#file, () =>
        readSync(this.#descriptor, bytes, length, maxBytes - length, at + length),
      );
      if (got === 0) break;
      length += got;
    }
    return bytes.subarray(0, length);
  }

  #readAll(at: number, length: number): Buffer {
    const bytes = this.#read(at, length);
    if (bytes.length < length) throw this.#cutShort();
    return bytes;
  }

  #cutShort(): UserError {
    return new UserError(`${this.#file} is cut short: its end is missing. Copy it again, or use another backup.`);
  }

  #damaged(at: number): UserError {
    return new UserError(
      `${this.#file} is damaged or was altered, from byte ${at} on. Copy it again, or use another backup.`,
    );
  }
}

/** Follows a symbolic link, and refuses to replace anything but an empty file or an earlier backup. */
export function resolveBackupPath(file: string): string {
  const existing = withFileErrors("write", file, () => {
    accessSync(dirname(file), constants.W_OK);
    return statSync(file, { throwIfNoEntry: false });
  });
  if (!existing) return file;
  const earlier = new BackupFile(file);
  try {
    const format = earlier.format();
    if (format === undefined && existing.size > 0)
      throw new UserError(`${file} exists and is not a fleetroll backup, so it is left alone. Name another file.`);
    if (format !== undefined && format > FILE_FORMAT) throw newerBackup(file, `is a backup of format ${format}`);
    return realpathSync(file);
  } finally {
    earlier.close();
  }
}

async function writeChunks(
  write: (bytes: Buffer) => void,
  passphrase: string,
  lines: AsyncIterable<string>,
): Promise<void> {
  const key = newFileKey(passphrase);
  write(key.header);
  let [index, text] = [0, ""];
  for await (const line of lines) {
    text += `${line}\n`;
    if (text.length < CHUNK_BYTES) continue;
    write(sealChunk(key, index++, text, false));
    text = "";
    // SQLite calls are synchronous, so yield to the event loop to notice Ctrl-C.
    await nextTurn();
  }
  write(sealChunk(key, index, text, true));
}

/** The file appears whole or not at all. */
export async function writeBackup(file: string, passphrase: string, lines: AsyncIterable<string>): Promise<void> {
  const draft = `${resolveBackupPath(file)}.${randomBytes(4).toString("hex")}.part`;
  const descriptor = withFileErrors("write", file, () => openSync(draft, "wx", OWNER_ONLY));
  const interrupt = (): void => {
    rmSync(draft, { force: true });
    process.exit(EXIT.interrupted);
  };
  process.once("SIGINT", interrupt).once("SIGTERM", interrupt);
  try {
    try {
      const write = (bytes: Buffer): void => withFileErrors("write", file, () => writeFileSync(descriptor, bytes));
      await writeChunks(write, passphrase, lines);
      withFileErrors("write", file, () => fsyncSync(descriptor));
    } finally {
      closeSync(descriptor);
    }
    // Once more, since something else may have taken the name meanwhile.
    const place = resolveBackupPath(file);
    withFileErrors("write", file, () => {
      renameSync(draft, place);
      syncFolder(dirname(place));
    });
  } finally {
    process.off("SIGINT", interrupt).off("SIGTERM", interrupt);
    rmSync(draft, { force: true });
  }
}
