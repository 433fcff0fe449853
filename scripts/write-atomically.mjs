import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

/** Writes a file atomically, through a temporary file, because a command may be running from that folder. */
export function writeAtomically(path, contents, { mode, tempBeside = path } = {}) {
  const temporary = `${tempBeside}.${process.pid}.tmp`;
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(temporary, contents, { mode });
  renameSync(temporary, path);
}
