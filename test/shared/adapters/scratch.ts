import { createHash } from "node:crypto";
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";

/** Its name holds what SQL and URIs treat specially. */
export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "fleetroll o'?#%41-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export async function closedAfterTest<T extends { close(): Promise<void> }>(opening: T | Promise<T>) {
  const opened = await opening;
  onTestFinished(() => opened.close());
  return opened;
}

/** Changes when a file in the folder is made, removed or written. */
export function contentsOf(folder: string) {
  const files = readdirSync(folder).map((name) => {
    const file = join(folder, name);
    return [name, `${statSync(file).mtimeMs} ${createHash("sha256").update(readFileSync(file)).digest("hex")}`];
  });
  return { ".": statSync(folder).mtimeMs, ...Object.fromEntries(files) };
}
