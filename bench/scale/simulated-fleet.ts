import { deepStrictEqual } from "node:assert";
import type { SandboxCluster } from "../../sandbox/cluster.ts";
import { SandboxFleet } from "../../sandbox/fleet.ts";
import { realTimeline, type Timeline } from "../../sandbox/timeline.ts";
import { JOB_NODE_ANNOTATION } from "../../shared/model/job-manifest.ts";
import { NEW, OLD } from "../../test/support/documents.ts";
import type { Call, FleetSize, Reply } from "./protocol.ts";

const NO_TIME = { podStartMs: 0, podStopMs: 0, verdictMs: 0 };

/** Clusters whose Jobs take no time, and which answer the calls of another process. */
export class SimulatedFleet {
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
