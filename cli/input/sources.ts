import { isUtf8 } from "node:buffer";
import { closeSync, existsSync, lstatSync, openSync, readdirSync, readSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { errorCode, messageOf } from "../../shared/errors.ts";
import { readAtMost, TooLarge } from "../../shared/http/body.ts";
import { MAX_FILE_BYTES } from "../../shared/model/limits.ts";
import { type Findings, LimitExceeded, Unreadable } from "./findings.ts";

export interface Source {
  /** For messages. */
  name: string;
  /** Named by `-f`, found in a folder, or built for `-k`. */
  origin: "named" | "found" | "built";
  read(): Promise<string>;
}

interface Entries {
  files: string[];
  folders: string[];
  /** Links that lead nowhere, and may have led to a folder. */
  broken: string[];
}

const URL_START = /^https?:\/\//i;
const CHUNK_BYTES = 256 * 1024;
const FILE_FAULTS: Record<string, string> = {
  ENOENT: "there is no such file or folder",
  ENOTDIR: "there is no such file or folder",
  ELOOP: "is a symbolic link that leads in a circle; remove it",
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

export function readStandardInput(): Promise<string> {
  return collectText(process.stdin);
}

/** False for a link that leads nowhere, or in a circle. */
export function isFolder(path: string): boolean {
  return existsSync(path) && statSync(path).isDirectory();
}

/** Skips what is hidden, which belongs to other tools, such as `.sops.yaml`, `.git` and `.github`. */
export function listFolder(folder: string): Entries {
  const names = translateErrors(() => readdirSync(folder)).filter(
    (name) => !name.startsWith(".") && name !== "node_modules",
  );
  const entries: Entries = { files: [], folders: [], broken: [] };
  for (const name of names.sort()) {
    const path = join(folder, name);
    if (isFolder(path)) entries.folders.push(path);
    else if (/\.(ya?ml|json)$/i.test(name) || name === "Kustomization") entries.files.push(path);
    else if (!existsSync(path)) entries.broken.push(path);
  }
  return entries;
}

/** As kubectl does, unless a file has the whole argument as its name. */
function splitAtCommas(argument: string): string[] {
  return URL_START.test(argument) || existsSync(argument) ? [argument] : argument.split(",");
}

/** Like kubectl, this follows no link to a folder, which could lead in a circle or to another environment's files. */
function listFiles(folder: string, recursive: boolean, findings: Findings): Entries {
  const found: Entries = { files: [], folders: [], broken: [] };
  const waiting = [folder];
  for (const next of waiting) {
    try {
      const { files, folders, broken } = listFolder(next);
      for (const path of broken)
        findings.leaveOut(path, "is a link that leads nowhere; restore its target, or remove it");
      found.files.push(...files);
      for (const path of folders) (recursive && !lstatSync(path).isSymbolicLink() ? waiting : found.folders).push(path);
    } catch (error) {
      findings.addError(next, error);
    }
  }
  return found;
}

async function buildSource(folder: string): Promise<Source> {
  if (!translateErrors(() => statSync(folder)).isDirectory()) {
    throw new Unreadable("is a file, and -k takes the folder that has the kustomization.yaml");
  }
  const { command, text } = await (await import("./kustomize.ts")).buildKustomization(folder);
  // Lines in messages are those of this command's output.
  return { name: command, origin: "built", read: async () => text };
}

export interface PathFlags {
  file: string[];
  kustomize?: string[];
  recursive?: boolean;
}

/** What `-f` and `-k` name, each once, and the subfolders that are not read. */
export async function listSources(
  { file: files, kustomize = [], recursive = false }: PathFlags,
  findings: Findings,
): Promise<{ sources: Source[]; subfolders: string[] }> {
  const sources = new Map<string, Source>();
  const subfolders: string[] = [];
  function add(path: string, origin: Source["origin"]): void {
    if (sources.get(resolve(path))?.origin === "named") return;
    sources.set(resolve(path), { name: path, origin, read: () => readTextFile(path) });
  }
  for (const file of files.flatMap(splitAtCommas)) {
    if (file === "-") {
      sources.set(file, { name: "stdin", origin: "named", read: readStandardInput });
    } else if (URL_START.test(file)) {
      findings.problem("-f", "takes files and folders, not URLs; download it, or pipe it to -f -");
    } else {
      try {
        if (translateErrors(() => statSync(file)).isDirectory()) {
          const entries = listFiles(file, recursive, findings);
          for (const path of entries.files) add(path, "found");
          subfolders.push(...entries.folders);
        } else add(file, "named");
      } catch (error) {
        findings.addError(file, error);
      }
    }
  }
  for (const folder of kustomize) {
    try {
      if (URL_START.test(folder)) findings.problem("-k", "takes a folder, not a URL; clone the repository first");
      else sources.set(resolve(folder), await buildSource(folder));
    } catch (error) {
      findings.addError(folder, error);
    }
  }
  return { sources: [...sources.values()], subfolders };
}
