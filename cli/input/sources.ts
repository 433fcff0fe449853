import { isUtf8 } from "node:buffer";
import { closeSync, existsSync, openSync, readdirSync, readSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { errorCode, messageOf } from "../../shared/errors.ts";
import { readAtMost, TooLarge } from "../../shared/http/body.ts";
import { MAX_FILE_BYTES } from "../../shared/model/limits.ts";
import { type Findings, LimitExceeded, Unreadable } from "./findings.ts";

export interface Source {
  /** For messages. */
  name: string;
  /** False for a file that was only found in a folder. */
  named: boolean;
  read(): Promise<string>;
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

function translateErrors<T>(operation: () => T): T {
  try {
    return operation();
  } catch (error) {
    const code = errorCode(error);
    throw new Unreadable(FILE_FAULTS[code] ?? `cannot be read: ${messageOf(error)}`);
  }
}

/** In chunks, because a pipe or a device has no size to check first. */
function* readChunks(path: string): Generator<Buffer> {
  const descriptor = translateErrors(() => openSync(path, "r"));
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
  try {
    for (;;) {
      const length = translateErrors(() => readSync(descriptor, buffer));
      if (length === 0) return;
      yield Buffer.from(buffer.subarray(0, length));
    }
  } finally {
    closeSync(descriptor);
  }
}

async function collectText(chunks: Iterable<Buffer> | AsyncIterable<Buffer>): Promise<string> {
  const bytes = await readAtMost(chunks, MAX_FILE_BYTES).catch((error: unknown) => {
    throw error instanceof TooLarge ? new LimitExceeded("fileSize") : error;
  });
  // Most files are UTF-8, and the library for the others takes longer to load than they take to read.
  if (isUtf8(bytes)) return new TextDecoder().decode(bytes);
  return (await import("../../shared/text/decode.ts")).decodeText(bytes);
}

export function readTextFile(path: string): Promise<string> {
  return collectText(readChunks(path));
}

/** Skips hidden files, which are other tools' settings, such as `.sops.yaml`. */
export function listFolder(folder: string): Entries {
  const names = translateErrors(() => readdirSync(folder)).filter((name) => !name.startsWith("."));
  const entries: Entries = { files: [], folders: [] };
  for (const name of names.sort()) {
    const path = join(folder, name);
    if (translateErrors(() => statSync(path, { throwIfNoEntry: false }))?.isDirectory()) entries.folders.push(path);
    else if (/\.(ya?ml|json)$/i.test(name) || name === "Kustomization") entries.files.push(path);
  }
  return entries;
}

/** As kubectl does, unless a file has the whole argument as its name. */
function splitAtCommas(argument: string): string[] {
  return URL_START.test(argument) || existsSync(argument) ? [argument] : argument.split(",");
}

/** What the `-f` arguments name, each file once. Like kubectl, this does not go into subfolders. */
export function listSources(files: string[], findings: Findings): { sources: Source[]; subfolders: string[] } {
  const sources = new Map<string, Source>();
  const subfolders: string[] = [];
  function add(path: string, named: boolean): void {
    if (sources.get(resolve(path))?.named) return;
    sources.set(resolve(path), { name: path, named, read: () => readTextFile(path) });
  }
  for (const file of files.flatMap(splitAtCommas)) {
    if (file === "-") {
      sources.set(file, { name: "stdin", named: true, read: (): Promise<string> => collectText(process.stdin) });
    } else if (URL_START.test(file)) {
      findings.problem("-f", "takes files and folders, not URLs; download it, or pipe it to -f -");
    } else {
      try {
        if (translateErrors(() => statSync(file)).isDirectory()) {
          const entries = listFolder(file);
          for (const path of entries.files) add(path, false);
          subfolders.push(...entries.folders);
        } else add(file, true);
      } catch (error) {
        findings.addError(file, error);
      }
    }
  }
  return { sources: [...sources.values()], subfolders };
}
