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

/** Seconds from starting `node ARGS` to its end, and what it has printed. Throws unless it exits with 0. */
async function runNode(
  args: string[],
  env: NodeJS.ProcessEnv,
  giveUpMs: number,
): Promise<{ seconds: number; output: string }> {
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
  const printed = (await output).join("");
  if (code === 0) return { seconds, output: printed };
  throw new Error(`node ${args.join(" ")} ended with ${code ?? signal}:\n${printed.slice(-2000)}`);
}

export async function timeNode(args: string[], env: NodeJS.ProcessEnv = {}, giveUpMs = GIVE_UP_MS): Promise<number> {
  return (await runNode(args, env, giveUpMs)).seconds;
}

export async function measureNode(
  args: string[],
  env: NodeJS.ProcessEnv = {},
): Promise<{ seconds: number; megabytes: number; output: string }> {
  const PEAK_MEMORY_FILE = join(scratchFolder(), "peak");
  const run = await runNode(
    ["--require", resolve("bench/peak-memory.cjs"), ...args],
    { ...env, PEAK_MEMORY_FILE },
    GIVE_UP_MS,
  );
  return { ...run, megabytes: (Number(readFileSync(PEAK_MEMORY_FILE, "utf8")) * 1024) / 1e6 };
}
