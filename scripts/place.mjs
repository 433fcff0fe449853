import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

/** Writes a file by renaming a draft into place, because a command may be running from that folder. */
export function place(path, contents, { mode, draftBeside = path } = {}) {
  const draft = `${draftBeside}.${process.pid}.tmp`;
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(draft, contents, { mode });
  renameSync(draft, path);
}
