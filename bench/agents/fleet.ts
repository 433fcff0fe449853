import { deepStrictEqual } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { createSecureContext } from "node:tls";
import { Agent } from "../../runtime/agent/agent.ts";
import { createPipelineClient } from "../../runtime/agent/pipeline-client.ts";
import { SandboxCluster } from "../../sandbox/cluster.ts";
import { realTimeline } from "../../sandbox/timeline.ts";
import { Signals } from "../../shared/agent/signals.ts";
import { MINUTE, SECOND } from "../../shared/time/clock.ts";
import { NEW, OLD, plan, upgrade } from "../../test/support/documents.ts";
import { eventually } from "../../test/support/eventually.ts";
import type { Serve } from "../serve.ts";

const JOIN_PER_SECOND = 40;
const NODES = [
  { name: "s1", version: OLD, roles: ["control-plane" as const] },
  { name: "w1", version: OLD },
  { name: "w2", version: OLD },
];

export interface AgentFleet {
  /** Upgrades every tenth cluster, 100 at a time. */
  rollOut(): Promise<void>;
  /** How many are known, with their nodes, and not Unreachable. */
  present(): Promise<number>;
  stop(): void;
}

/** The agent's own code and TLS connection, many times over in this process, each with a simulated cluster. */
export async function startAgentFleet(serve: Serve, size: number, ca: string): Promise<AgentFleet> {
  const [timeline, trust, server] = [realTimeline(), createSecureContext({ ca }), new URL(serve.origin)];
  const [early, stops]: [SandboxCluster[], (() => void)[]] = [[], []];

  async function join(index: number): Promise<void> {
    const [name, ring] = [`ship-${index}`, index % 10 === 0 ? "early" : "late"];
    const { token } = JSON.parse(await serve.ask("/v1/agents", { name, labels: { ring } }));
    const cluster = new SandboxCluster({ name, timeline, nodes: NODES, history: ring === "early" });
    if (ring === "early") early.push(cluster);
    const pipelineClient = createPipelineClient({ server, cluster: name, token, trust, env: {} });
    const clients = { cluster: cluster.client(), watched: cluster.client() };
    const agent = new Agent({
      ...clients,
      poll: pipelineClient.poll,
      clock: timeline,
      signals: new Signals(timeline.after),
      random: Math.random,
      log() {},
    });
    stops.push(() => agent.stop(), pipelineClient.close);
    void agent.run();
  }

  for (let first = 0; first < size; first += JOIN_PER_SECOND) {
    const joining = Array.from({ length: Math.min(JOIN_PER_SECOND, size - first) }, (_, index) => join(first + index));
    await Promise.all([...joining, sleep(SECOND)]);
  }

  return {
    async rollOut() {
      const spec = { clusters: { matchLabels: { ring: "early" } }, stages: [{ name: "all", concurrency: 100 }] };
      await serve.ask("/v1/apply", { resources: [plan("k3s"), upgrade("k3s", ["k3s"], spec)] });
      await eventually(
        async () => JSON.parse(await serve.ask("/v1/upgrades/k3s/status?summary=true")).phase === "Succeeded",
        20 * MINUTE,
      );
      for (const cluster of early) {
        deepStrictEqual(
          cluster.nodes().map((node) => [node.kubeletVersion, node.unschedulable]),
          NODES.map(() => [NEW, false]),
        );
        deepStrictEqual(cluster.history.filter(({ type }) => type === "jobCreated").length, NODES.length);
      }
    },
    async present() {
      let [count, after] = [0, ""];
      do {
        const page = JSON.parse(await serve.ask(`/v1/clusters?limit=500${after && `&after=${after}`}`));
        count += page.items.filter(
          ({ metadata, status }) => metadata.labels.ring && status.nodes && !status.reason,
        ).length;
        after = page.next;
      } while (after);
      return count;
    },
    stop() {
      for (const stop of stops) stop();
    },
  };
}
