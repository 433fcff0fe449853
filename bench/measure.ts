import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { scratchFolder, spawnOwned } from "../test/support/processes.ts";

const GIVE_UP_MS = 300_000;
const folder = scratchFolder();

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

/** Seconds from starting `node ARGS` to its end. Throws unless it exits with 0. */
export async function timeNode(args: string[], env: NodeJS.ProcessEnv = {}, giveUpMs = GIVE_UP_MS): Promise<number> {
  const start = performance.now();
  const child = spawnOwned(process.execPath, args, {
    env: { HOME: folder, AWS_EC2_METADATA_DISABLED: "true", ...env },
    stdio: ["ignore", "pipe", "pipe"],
    timeout: giveUpMs,
    killSignal: "SIGKILL",
  });
  const output = Promise.all([child.stdout, child.stderr].map((stream) => stream && text(stream)));
  const [code, signal] = await once(child, "exit");
  const seconds = (performance.now() - start) / 1000;
  if (code === 0) return seconds;
  throw new Error(`node ${args.join(" ")} ended with ${code ?? signal}:\n${(await output).join("").slice(-2000)}`);
}

export async function measureNode(args: string[]): Promise<{ seconds: number; megabytes: number }> {
  const PEAK_MEMORY_FILE = join(scratchFolder(), "peak");
  const seconds = await timeNode(["--require", resolve("bench/peak-memory.cjs"), ...args], { PEAK_MEMORY_FILE });
  return { seconds, megabytes: (Number(readFileSync(PEAK_MEMORY_FILE, "utf8")) * 1024) / 1e6 };
}
