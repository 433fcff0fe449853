import { closeSync, openSync, readdirSync, readSync, type Stats, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { messageOf } from "../../shared/model/errors.ts";
import { MAX_FILE_BYTES } from "../../shared/model/limits.ts";
import { type Findings, Unreadable } from "./findings.ts";
import { fileTooLarge } from "./past-limits.ts";

export interface Source {
  /** As messages call it. */
  name: string;
  read(): Promise<Buffer>;
}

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
    const code = error instanceof Error && "code" in error ? String(error.code) : "";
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

/** Like kubectl, this does not go into subfolders. Hidden files are tools' settings, such as `.sops.yaml`. */
function filesIn(folder: string, findings: Findings): string[] {
  const names = onDisk(() => readdirSync(folder)).filter((name) => !name.startsWith("."));
  return names.sort().flatMap((name) => {
    const path = join(folder, name);
    const stats: Stats | undefined = onDisk(() => statSync(path, { throwIfNoEntry: false }));
    if (!stats?.isDirectory()) return /\.(ya?ml|json)$/i.test(name) ? [path] : [];
    findings.warn(path, "skipped this subfolder; give it its own -f to read it");
    return [];
  });
}

/** What the `-f` arguments name, each file once. */
export function listSources(files: string[], findings: Findings): Source[] {
  const sources = new Map<string, Source>();
  for (const file of files) {
    if (file === "-") {
      sources.set(file, { name: "stdin", read: (): Promise<Buffer> => upToLimit(process.stdin) });
    } else if (/^https?:\/\//i.test(file)) {
      findings.problem("-f", "takes files and folders, not URLs; download it, or pipe it to -f -");
    } else {
      try {
        for (const path of onDisk(() => statSync(file)).isDirectory() ? filesIn(file, findings) : [file]) {
          sources.set(resolve(path), { name: path, read: (): Promise<Buffer> => upToLimit(chunksOf(path)) });
        }
      } catch (error) {
        findings.caught(file, error);
      }
    }
  }
  return [...sources.values()];
}
