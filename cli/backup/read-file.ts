import { closeSync, openSync, readSync, statSync } from "node:fs";
import { UserError } from "../../shared/errors.ts";
import { onFile } from "./file-faults.ts";
import {
  FILE_FORMAT,
  type FileKey,
  formatOf,
  HEADER_BYTES,
  idOf,
  isIntact,
  MAGIC,
  openChunk,
  PREFIX_BYTES,
  readPrefix,
  unlock,
} from "./format.ts";

/** A backup that has been unlocked. */
export interface BackupReader {
  file: string;
  id: string;
  /** Each chunk's lines, from the start, as often as it is called. Only its end proves that the file is whole. */
  chunks(): Iterable<string[]>;
}

export function newerBackup(file: string, what: string): UserError {
  return new UserError(`${file} ${what}, which only a newer fleetroll can read. Upgrade fleetroll.`);
}

/** It stays open, so that every pass reads the same file even if a new backup takes its name. */
export class BackupFile {
  readonly #file: string;
  readonly #descriptor: number;

  constructor(file: string) {
    this.#file = file;
    this.#descriptor = onFile("read", file, () => {
      if (statSync(file).isFile()) return openSync(file, "r");
      throw new UserError(`${file} is not a plain file. A backup cannot be a folder, a pipe or a device.`);
    });
  }

  /** Nothing, if it is no backup. */
  format(): number | undefined {
    return formatOf(this.#read(0, HEADER_BYTES));
  }

  /** Asks for the passphrase only once the file has shown itself to be a backup. */
  async unlock(passphrase: () => Promise<string>): Promise<BackupReader> {
    const file = this.#file;
    const header = this.#read(0, HEADER_BYTES);
    const format = formatOf(header);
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
    return { file, id: idOf(header), chunks: () => this.#chunks(key) };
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

  #read(at: number, most: number): Buffer {
    const bytes = Buffer.alloc(most);
    let length = 0;
    while (length < most) {
      const got = onFile("read", this.#file, () =>
        readSync(this.#descriptor, bytes, length, most - length, at + length),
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
