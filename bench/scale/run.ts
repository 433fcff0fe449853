import { deepStrictEqual } from "node:assert";
import { once } from "node:events";
import { readFileSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import type { SandboxCluster } from "../../sandbox/cluster.ts";
import { SandboxFleet } from "../../sandbox/fleet.ts";
import { realTimeline, type Timeline } from "../../sandbox/timeline.ts";
import { JOB_NODE_ANNOTATION } from "../../shared/model/job-manifest.ts";
import { HOUR, SECOND } from "../../shared/time/clock.ts";
import { NEW, OLD } from "../../test/support/documents.ts";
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

const NO_TIME = { podStartMs: 0, podStopMs: 0, verdictMs: 0 };

/** Clusters whose Jobs take no time, and which answer the calls of another process. */
class SimulatedFleet {
  readonly #fleet: SandboxFleet;
  readonly #clusters = new Map<string, { cluster: SandboxCluster; jobsOn: string[] }>();
  readonly #watches = new Map<number, () => void>();
  #closed = false;

  constructor() {
    const real = realTimeline();
    const after: Timeline["after"] = (ms, callback) => real.after(ms, () => this.#closed || callback());
    this.#fleet = new SandboxFleet({ ...real, after });
  }

  add(names: string[], size: FleetSize): void {
    const nodes = Array.from({ length: size.nodes }, (_, index) => ({
      ...{ name: `node-${index}`, version: OLD },
      roles: index === 0 ? ["control-plane" as const] : [],
    }));
    for (const name of names) {
      const cluster = this.#fleet.add({ name, nodes, jobMs: 0, timings: NO_TIME, history: false });
      this.#clusters.set(this.#fleet.credentialOf(name).server, { cluster, jobsOn: [] });
    }
  }

  async serve(call: Call, reply: (reply: Reply<unknown>) => void): Promise<void> {
    const { id, server } = call;
    const client = this.#fleet.connect({ server });
    switch (call.type) {
      case "read":
        return reply({ id, answer: await client.read(call.read) });
      case "act": {
        const { action } = call;
        const answer = await client.act(action, call.expiresAt);
        if (action.kind === "createJob" && answer.result === "done") {
          this.#clusters.get(server)?.jobsOn.push(action.job.metadata.annotations[JOB_NODE_ANNOTATION] ?? "");
        }
        return reply({ id, answer });
      }
      case "watch":
        return void this.#watches.set(
          id,
          client.watch(() => reply({ id })),
        );
      case "unwatch":
        this.#watches.get(id)?.();
        return void this.#watches.delete(id);
    }
  }

  jobsMade(): number {
    return [...this.#clusters.values()].reduce((sum, { jobsOn }) => sum + jobsOn.length, 0);
  }

  /** Throws unless every node had exactly one Job, runs the new version and is uncordoned. */
  requireUpgradedOnce(): void {
    for (const { cluster, jobsOn } of this.#clusters.values()) {
      const nodes = cluster.nodes();
      const unfinished = nodes.filter(({ kubeletVersion, unschedulable }) => kubeletVersion !== NEW || unschedulable);
      deepStrictEqual(unfinished, [], `${cluster.name} has nodes that are old or cordoned`);
      const names = nodes.map(({ name }) => name);
      deepStrictEqual(jobsOn.toSorted(), names.toSorted(), `${cluster.name} did not have one Job for each node`);
    }
  }

  /** The Jobs' TTLs would otherwise run out during the next measurement. */
  close(): void {
    this.#closed = true;
  }
}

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

  // A handler's error or a failed node invalidates the run, even if the rollout would have recovered.
  if (child.stderr) {
    createInterface(child.stderr).on("line", (line) => {
      if (line.includes('"level":"info"')) return;
      console.error(line);
      child.kill();
    });
  }
  let figures: Figures | undefined;
  // A reply may find the process gone. Its exit code reports that.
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
