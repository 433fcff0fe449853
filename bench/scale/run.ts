import { once } from "node:events";
import { readFileSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { HOUR, SECOND } from "../../shared/time/clock.ts";
import { scratchFolder, spawnOwned } from "../../test/support/processes.ts";
import {
  type Assignment,
  batched,
  type Call,
  clusterNames,
  type Figures,
  type FleetSize,
  type Reply,
} from "./protocol.ts";
import { SimulatedFleet } from "./simulated-fleet.ts";

const WARM_UP: FleetSize = { clusters: 100, nodes: 10, concurrency: 1 };

export interface RunOptions {
  idleSeconds?: number;
  /** A folder for the measured process's CPU profile. */
  profile?: string;
}

export interface Run extends Figures {
  size: FleetSize;
  /** The peak resident memory of the measured process, over its whole life. */
  megabytes: number;
}

/** Imports and upgrades a fleet in a new process. Throws unless every node was upgraded exactly once. */
export async function runFleet(size: FleetSize, { idleSeconds, profile }: RunOptions): Promise<Run> {
  const fleet = new SimulatedFleet();
  fleet.add(clusterNames("warm", WARM_UP), WARM_UP);
  fleet.add(clusterNames("store", size), size);
  const folder = scratchFolder();
  const assignment: Assignment = { folder, warmUp: WARM_UP, size, idleSeconds };
  const flags = profile === undefined ? [] : ["--cpu-prof", "--cpu-prof-dir", profile];
  const program = ["--require", resolve("bench/peak-memory.cjs"), resolve(".cache/bench/measured.mjs")];
  const child = spawnOwned(process.execPath, [...flags, ...program, JSON.stringify(assignment)], {
    env: { HOME: folder, PEAK_MEMORY_FILE: join(folder, "peak") },
    stdio: ["ignore", "ignore", "pipe", "ipc"],
    timeout: HOUR,
    killSignal: "SIGKILL",
  });

  // A handler's error or a failed node spoils the run, even if it would have been made good.
  if (child.stderr) {
    createInterface(child.stderr).on("line", (line) => {
      if (line.includes('"level":"info"')) return;
      console.error(line);
      child.kill();
    });
  }
  let figures: Figures | undefined;
  // A reply that finds the process gone is of no interest, and its exit code tells the rest.
  const reply = batched<Reply<unknown>>((replies) => child.send(replies, () => {}));
  child.on("message", (message: { calls?: Call[]; figures?: Figures }) => {
    figures ??= message.figures;
    for (const call of message.calls ?? []) void fleet.serve(call, reply);
  });
  const warmNodes = WARM_UP.clusters * WARM_UP.nodes;
  const progress = setInterval(() => console.error(`${Math.max(0, fleet.jobsMade() - warmNodes)} Jobs`), 30 * SECOND);
  const [code, signal] = await once(child, "close");
  clearInterval(progress);
  fleet.close();
  if (code !== 0 || !figures) throw new Error(`The measured process ended with ${code ?? signal}.`);
  fleet.requireUpgradedOnce();
  const megabytes = (Number(readFileSync(join(folder, "peak"), "utf8")) * 1024) / 1e6;
  rmSync(folder, { recursive: true });
  return { ...figures, size, megabytes };
}
