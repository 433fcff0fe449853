import type { SandboxCluster, Script } from "../../sandbox/cluster.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { OLD, plan, upgrade } from "./documents.ts";
import { useSandbox } from "./sandbox-pipeline.ts";

export const NEWER = "v1.34.2+k3s1";
export const CANARY = { name: "canary", clusters: { matchLabels: { ring: "canary" } } };
/** The API server goes with the upgrade, and never returns. */
export const KILLS: Script = { apiAway: {} };
export const FAILS: Script = { exitCode: 1 };

/** Short deadlines, so that a lost cluster costs few looks. */
export function documents(spec: object = {}, planSpec: object = {}): object[] {
  return [
    plan("k3s", { jobActiveDeadlineSecs: 120, ...planSpec }),
    upgrade("fleet", ["k3s"], { strategy: { retries: 0, verifyTimeout: "1m" }, ...spec }),
  ];
}

export function clusterDocument(name: string, labels: object, spec: object = {}): object {
  return { apiVersion: "fleetroll/v1", kind: "Cluster", metadata: { name, labels }, spec };
}

export function timesOf(cluster: SandboxCluster, type: string): number[] {
  return cluster.history.filter((entry) => entry.type === type).map(({ at }) => at);
}

/** By the clusters' own histories: the most that had a cordoned node at one moment. */
export function mostAtOnce(clusters: SandboxCluster[]): number {
  const spans = clusters.flatMap((cluster) =>
    timesOf(cluster, "cordon").map((from, index) => ({ from, to: timesOf(cluster, "uncordon")[index] ?? Infinity })),
  );
  return Math.max(
    0,
    ...spans.map((span) => spans.filter(({ from, to }) => from <= span.from && span.from < to).length),
  );
}

/** Small clusters under the Upgrade `fleet`. A name up to its first dash is the cluster's `ring` label. */
export async function useStores(names: string[], workers = 0) {
  const sandbox = await useSandbox();
  const { world, home } = sandbox;
  const clusters = new Map<string, SandboxCluster>();

  async function add(name: string): Promise<SandboxCluster> {
    const nodes = [
      { name: "server", roles: ["control-plane" as const], version: OLD },
      ...Array.from({ length: workers }, (_, index) => ({ name: `w${index + 1}`, version: OLD })),
    ];
    const cluster = await world.addCluster({ name, nodes, jobMs: 5 * SECOND }, { ring: name.split("-")[0] ?? "" });
    clusters.set(name, cluster);
    return cluster;
  }

  function store(name: string): SandboxCluster {
    const cluster = clusters.get(name);
    if (!cluster) throw new Error(`There is no cluster ${name}.`);
    return cluster;
  }

  for (const name of names) await add(name);
  const all = () => [...clusters.values()];
  const status = () => home.status("fleet");
  return {
    ...{ world, home, api: home.api, add, store, all, status },
    ended: (withinMs?: number) => sandbox.ended("fleet", withinMs),
    /** The clusters that were given a Job. */
    touched: () => all().flatMap((cluster) => (timesOf(cluster, "jobCreated").length > 0 ? cluster.name : [])),
    untilPodRuns: (name: string) => world.runUntil(() => timesOf(store(name), "podStarted").length > 0),
    untilReason: (reason: string) =>
      world.runUntil(async () => (await home.api.status({ upgrade: "fleet", summary: true })).reason === reason),
    clusterStatus: async (name: string) => (await status()).clusters.find((cluster) => cluster.name === name),
    events: async (type: string) =>
      (await home.api.listEvents({ limit: 500 })).items.filter((event) => event.type === type),
  };
}

export type Stores = Awaited<ReturnType<typeof useStores>>;

export function numbered(ring: string, amount: number): string[] {
  return Array.from({ length: amount }, (_, index) => `${ring}-${index + 1}`);
}
