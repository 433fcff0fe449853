import { closeSync, existsSync, openSync, readdirSync, readSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { errorCode, messageOf } from "../../shared/errors.ts";
import { MAX_FILE_BYTES } from "../../shared/model/limits.ts";
import { type Findings, Unreadable } from "./findings.ts";
import { fileTooLarge } from "./past-limits.ts";

export interface Source {
  /** As messages call it. */
  name: string;
  /** False for a file that was only found in a folder. */
  named: boolean;
  read(): Promise<Buffer>;
}

interface Entries {
  files: string[];
  folders: string[];
}

const URL_START = /^https?:\/\//i;
const CHUNK_BYTES = 256 * 1024;
const FILE_FAULTS: Record<string, string> = {
  ENOENT: "there is no such file or folder",
  ENOTDIR: "there is no such file or folder",
  EACCES: "permission to read it was denied",
};

function onDisk<T>(operation: () => T): T {
  try {
    return operation();
  } catch (error) {
    const code = errorCode(error);
    throw new Unreadable(FILE_FAULTS[code] ?? `cannot be read: ${messageOf(error)}`);
  }
}

/** In pieces, because a pipe or a device does not tell its size. */
function* chunksOf(path: string): Generator<Buffer> {
  const descriptor = onDisk(() => openSync(path, "r"));
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
  try {
    for (;;) {
      const length = onDisk(() => readSync(descriptor, buffer));
      if (length === 0) return;
      yield Buffer.from(buffer.subarray(0, length));
    }
  } finally {
    closeSync(descriptor);
  }
}

async function upToLimit(chunks: Iterable<Buffer> | AsyncIterable<Buffer>): Promise<Buffer> {
  const kept: Buffer[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    size += chunk.length;
    if (size > MAX_FILE_BYTES) throw fileTooLarge();
    kept.push(chunk);
  }
  return Buffer.concat(kept);
}

export function readFile(path: string): Promise<Buffer> {
  return upToLimit(chunksOf(path));
}

/** Hidden files are tools' settings, such as `.sops.yaml`. */
export function entriesOf(folder: string): Entries {
  const names = onDisk(() => readdirSync(folder)).filter((name) => !name.startsWith("."));
  const entries: Entries = { files: [], folders: [] };
  for (const name of names.sort()) {
    const path = join(folder, name);
    if (onDisk(() => statSync(path, { throwIfNoEntry: false }))?.isDirectory()) entries.folders.push(path);
    else if (/\.(ya?ml|json)$/i.test(name) || name === "Kustomization") entries.files.push(path);
  }
  return entries;
}

/** As kubectl does, unless a file has that very name. */
function splitAtCommas(argument: string): string[] {
  return URL_START.test(argument) || existsSync(argument) ? [argument] : argument.split(",");
}

/** What the `-f` arguments name, each file once. Like kubectl, this does not go into subfolders. */
export function listSources(files: string[], findings: Findings): { sources: Source[]; subfolders: string[] } {
  const sources = new Map<string, Source>();
  const subfolders: string[] = [];
  function add(path: string, named: boolean): void {
    if (sources.get(resolve(path))?.named) return;
    sources.set(resolve(path), { name: path, named, read: () => readFile(path) });
  }
  for (const file of files.flatMap(splitAtCommas)) {
    if (file === "-") {
      sources.set(file, { name: "stdin", named: true, read: (): Promise<Buffer> => upToLimit(process.stdin) });
    } else if (URL_START.test(file)) {
      findings.problem("-f", "takes files and folders, not URLs; download it, or pipe it to -f -");
    } else {
      try {
        if (onDisk(() => statSync(file)).isDirectory()) {
          const entries = entriesOf(file);
          for (const path of entries.files) add(path, false);
          subfolders.push(...entries.folders);
        } else add(file, true);
      } catch (error) {
        findings.caught(file, error);
      }
    }
  }
  return { sources: [...sources.values()], subfolders };
}
