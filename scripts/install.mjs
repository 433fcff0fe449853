import { spawnSync } from "node:child_process";
import { statSync } from "node:fs";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("..", import.meta.url));

const changedAt = (path) => statSync(`${root}/${path}`, { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** npm's output goes to stderr, since stdout is for data. The flags undo a --global of the npm that started this. */
export function installLocked(folder) {
  const flags = "--global=false --location=project --include=dev --ignore-scripts --no-audit --no-fund";
  const { status } = spawnSync(`npm ci --prefix=. ${flags}`, { cwd: folder, shell: true, stdio: ["ignore", 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

/** Installs the locked dependencies unless they are current. */
export function install() {
  if (changedAt("node_modules/.package-lock.json") < changedAt("package-lock.json")) installLocked(root);
}
