import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

// Its input closes however this process ends, SIGKILL included. It then removes whatever is still on its list.
const REAPER = `
const owned = new Set();
require("node:readline").createInterface({ input: process.stdin })
  .on("line", (line) => {
    const [verb, item] = JSON.parse(line);
    owned[verb](item);
  })
  .on("close", () => {
    for (const item of owned) if (typeof item === "number") try { process.kill(item, "SIGKILL"); } catch {}
    for (const item of owned) if (typeof item === "string") require("node:fs").rmSync(item, { recursive: true, force: true, maxRetries: 5 });
  });
`;

let reaper: ChildProcess | undefined;

function startReaper(): ChildProcess {
  const child = spawn(process.execPath, ["-e", REAPER], { detached: true, stdio: ["pipe", "ignore", "ignore"] });
  child.unref();
  // A worker outlives a test runner that is killed, unless it follows it.
  if (process.connected) process.once("disconnect", () => process.kill(process.pid, "SIGKILL"));
  return child;
}

function tellReaper(verb: "add" | "delete", pidOrFolder: number | string): void {
  reaper ??= startReaper();
  reaper.stdin?.write(`${JSON.stringify([verb, pidOrFolder])}\n`);
}

/** Starts a process that cannot outlive this one. */
export function spawnOwned(command: string, args: string[], options: SpawnOptions): ChildProcess {
  reaper ??= startReaper();
  const child = spawn(command, args, options);
  const { pid } = child;
  if (pid !== undefined) {
    tellReaper("add", pid);
    child.once("exit", () => tellReaper("delete", pid));
  }
  return child;
}

export function hasEnded(child: ChildProcess): boolean {
  return child.exitCode !== null || child.signalCode !== null;
}

export async function kill(child: ChildProcess): Promise<void> {
  if (hasEnded(child) || child.pid === undefined) return;
  const ended = new Promise((resolve) => child.once("exit", resolve));
  child.kill("SIGKILL");
  await ended;
}

/** A new folder that is removed when this process ends. */
export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "fleetroll-test-"));
  tellReaper("add", folder);
  return folder;
}
