import { randomBytes } from "node:crypto";
import {
  accessSync,
  closeSync,
  constants,
  fsyncSync,
  openSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { OWNER_ONLY, syncFolder } from "../../runtime/embedded/home/private-files.ts";
import { UserError } from "../../shared/errors.ts";
import { EXIT } from "../exit.ts";
import { onFile } from "./file-faults.ts";
import { CHUNK_BYTES, FILE_FORMAT, newFileKey, sealChunk } from "./format.ts";
import { BackupFile, newerBackup } from "./read-file.ts";

/** Where a backup of that name goes: through a link, and in the place only of an empty file or an earlier backup. */
export function placeFor(file: string): string {
  const existing = onFile("write", file, () => {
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
    // SQLite answers without the event loop, which is where Ctrl-C is noticed.
    await nextTurn();
  }
  write(sealChunk(key, index, text, true));
}

/** The file appears whole or not at all. */
export async function writeBackup(file: string, passphrase: string, lines: AsyncIterable<string>): Promise<void> {
  const draft = `${placeFor(file)}.${randomBytes(4).toString("hex")}.part`;
  const descriptor = onFile("write", file, () => openSync(draft, "wx", OWNER_ONLY));
  const interrupt = (): void => {
    rmSync(draft, { force: true });
    process.exit(EXIT.interrupted);
  };
  process.once("SIGINT", interrupt).once("SIGTERM", interrupt);
  try {
    try {
      await writeChunks((bytes) => onFile("write", file, () => writeFileSync(descriptor, bytes)), passphrase, lines);
      onFile("write", file, () => fsyncSync(descriptor));
    } finally {
      closeSync(descriptor);
    }
    // Once more, since something else may have taken the name meanwhile.
    const place = placeFor(file);
    onFile("write", file, () => {
      renameSync(draft, place);
      syncFolder(dirname(place));
    });
  } finally {
    process.off("SIGINT", interrupt).off("SIGTERM", interrupt);
    rmSync(draft, { force: true });
  }
}
