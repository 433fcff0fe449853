import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { BackupFile, resolveBackupPath, writeBackup } from "../../../cli/backup/file.ts";
import { HEADER_BYTES, MAGIC, PREFIX_BYTES, readPrefix } from "../../../cli/backup/format.ts";
import { scratchFolder } from "../../support/processes.ts";

const LINES = Array.from({ length: 8 }, () => randomBytes(50_000).toString("hex"));
const file = join(scratchFolder(), "fleet.backup");

async function written(): Promise<Buffer> {
  async function* lines() {
    yield* LINES;
  }
  await writeBackup(file, "right", lines());
  return readFileSync(file);
}

const [other, whole] = [await written(), await written()];

function chunksIn(bytes: Buffer): Buffer[] {
  const chunks = [];
  for (let at = HEADER_BYTES; at < bytes.length; at += chunks.at(-1).length)
    chunks.push(bytes.subarray(at, at + PREFIX_BYTES + readPrefix(bytes.subarray(at)).length));
  return chunks;
}

async function read(bytes: Buffer, passphrase = "right"): Promise<string[]> {
  writeFileSync(file, bytes);
  const opened = new BackupFile(file);
  try {
    return [...(await opened.unlock(async () => passphrase)).chunks()].flat();
  } finally {
    opened.close();
  }
}

function flipped(at: number): Buffer {
  const bytes = Buffer.from(whole);
  bytes[at] ^= 1;
  return bytes;
}

const header = whole.subarray(0, HEADER_BYTES);
const [first, second, last] = chunksIn(whole);

it("returns its lines, from several chunks, only for its passphrase", async () => {
  expect(chunksIn(whole)).toHaveLength(3);
  expect(await read(whole)).toEqual(LINES);
  await expect(read(whole, "wrong")).rejects.toThrow("not the passphrase");
});

it.each([
  ["in its header", 10],
  ["between two chunks", HEADER_BYTES + first.length],
  ["by one byte", whole.length - 1],
])("says that it is cut short %s", async (_where, length) => {
  await expect(read(whole.subarray(0, length))).rejects.toThrow("is cut short");
});

it.each([
  ["its salt", flipped(MAGIC.length + 3)],
  ["a chunk's length", flipped(whole.length - last.length + 1)],
  ["its last byte", flipped(whole.length - 1)],
  ["the order of its chunks", Buffer.concat([header, second, first, last])],
  ["a missing chunk", Buffer.concat([header, first, last])],
  ["a chunk of another backup", Buffer.concat([header, first, chunksIn(other)[1], last])],
  ["bytes after its end", Buffer.concat([whole, Buffer.from("\n")])],
])("says that it is damaged, for %s", async (_what, bytes) => {
  await expect(read(bytes)).rejects.toThrow("is damaged or was altered");
});

it("does not take a chunk for the last because its prefix says so", async () => {
  const forged = Buffer.from(first);
  forged[0] ^= 0x80;
  forged[4] ^= 0x80;
  expect(readPrefix(forged)).toMatchObject({ last: true });
  await expect(read(Buffer.concat([header, forged]))).rejects.toThrow("is damaged or was altered");
});

it("neither reads nor replaces a newer format", async () => {
  await expect(read(Buffer.concat([MAGIC, Buffer.from([0, 2])]))).rejects.toThrow("format 2, which only a newer");
  expect(() => resolveBackupPath(file)).toThrow("format 2, which only a newer");
});
