import type { NodeSetup, SandboxCluster, Script } from "../../sandbox/cluster.ts";
import type { Status } from "../../shared/model/api/views.ts";
import { MINUTE, SECOND } from "../../shared/time/clock.ts";
import { CHANNEL, plan, upgrade } from "./documents.ts";
import { server, worker } from "./nodes.ts";
import { expectExplained } from "./report.ts";
import { timesOf } from "./sandbox-history.ts";
import { useSandbox } from "./sandbox-pipeline.ts";

export const CANARY = { name: "canary", clusters: { matchLabels: { ring: "canary" } } };
/** The API server goes with the upgrade, and never returns. */
export const KILLS: Script = { apiAway: {} };
export const FAILS: Script = { exitCode: 1 };

/** Short deadlines, so that a lost cluster costs few reads. */
export function documents(spec: object = {}, planSpec: object = {}): object[] {
  return [
    plan("k3s", { jobActiveDeadlineSecs: 120, ...planSpec }),
    upgrade("up", ["k3s"], { strategy: { retries: 0, verifyTimeout: "1m" }, ...spec }),
  ];
}

export async function allOf<Item>(
  list: (query: object) => Promise<{ items: Item[]; next?: string }>,
  query: object = {},
): Promise<Item[]> {
  const items: Item[] = [];
  let after: string | undefined;
  do {
    const page = await list({ ...query, after });
    items.push(...page.items);
    after = page.next;
  } while (after !== undefined);
  return items;
}

export function numbered(ring: string, amount: number): string[] {
  return Array.from({ length: amount }, (_, index) => `${ring}-${index + 1}`);
}

type Labels = Record<string, string>;

interface FleetOptions {
  /** When the clock starts. */
  start?: string;
  /** Of every cluster. By default one server, `s1`, and `workers` workers. */
  nodes?: NodeSetup[];
  workers?: number;
  jobMs?: number;
  /** The labels of a cluster that is added without any. */
  labelsOf?(name: string): Labels;
}

export type TestFleet = Awaited<ReturnType<typeof useFleet>>;

/** Sandbox clusters, given by name with their labels, under the Upgrade `up`. */
export async function useFleet(fleet: Record<string, Labels | undefined> = { edge: {} }, options: FleetOptions = {}) {
  const { start, nodes, jobMs, labelsOf } = options;
  const { world, home, ended } = await useSandbox(start === undefined ? undefined : Date.parse(start));
  const clusters: Record<string, SandboxCluster> = {};
  const channelReads: string[] = [];
  const posts: { host: string; type: string; data: Record<string, string> }[] = [];
  home.outside.web.readChannel = async (url) => {
    channelReads.push(url);
    return world.fleet.readChannel(url);
  };
  home.outside.web.request = async ({ host }, { body }) => {
    if (body !== undefined) posts.push({ host, ...JSON.parse(body) });
    return { status: host.startsWith("down.") ? 503 : 200, headers: {}, body: "" };
  };

  async function add(name: string, labels = labelsOf?.(name), workers = options.workers ?? 0): Promise<SandboxCluster> {
    const usual = [
      server("s1", { roles: ["control-plane"] }),
      ...Array.from({ length: workers }, (_, index) => worker(`w${index + 1}`)),
    ];
    clusters[name] = await world.addCluster({ name, nodes: nodes ?? usual, jobMs }, labels);
    return clusters[name];
  }

  async function status(): Promise<Status> {
    const current = await home.status("up");
    expectExplained(current);
    return current;
  }

  for (const [name, labels] of Object.entries(fleet)) await add(name, labels);
  const all = () => Object.values(clusters);
  return {
    world,
    home,
    api: home.api,
    clusters,
    all,
    add,
    channelReads,
    /** What webhooks have received. */
    posts,
    /** Without a version, the channel answers 404. */
    release(version: string | undefined, url = CHANNEL): void {
      if (version === undefined) world.fleet.channels.delete(url);
      else world.fleet.channels.set(url, version);
    },
    status,
    clusterStatus: async (name: string) => (await status()).clusters.find((cluster) => cluster.name === name),
    async statusAfter(ms: number): Promise<Status> {
      await world.runFor(ms);
      return status();
    },
    async ended(withinMs?: number): Promise<Status> {
      const last = await ended("up", withinMs);
      expectExplained(last);
      return last;
    },
    untilPodRuns: (name: string) => world.runUntil(() => timesOf(clusters[name], "podStarted").length > 0),
    untilReason: (reason: string) =>
      world.runUntil(async () => (await home.api.status({ upgrade: "up", summary: true })).reason === reason),
    /** Lines such as "up-1 v1.34.1+k3s1 Succeeded". */
    rollouts: async () =>
      (await allOf(home.api.listRollouts)).map(({ name, targets, phase }) => `${name} ${targets[0]?.version} ${phase}`),
    events: async (...types: string[]) =>
      (await allOf(home.api.listEvents)).filter(({ type }) => types.length === 0 || types.includes(type)),
    /** The clusters that were given a Job. */
    touched: () => all().flatMap((cluster) => (timesOf(cluster, "jobCreated").length > 0 ? cluster.name : [])),
    /** When the cluster's upgrade Jobs were made, to five minutes: a long wait ends only with the sweep after it. */
    starts: (name: string) =>
      (clusters[name]?.history ?? []).flatMap((entry) =>
        entry.type === "jobCreated" && entry.step === "upgrade"
          ? new Date(entry.at - (entry.at % (5 * MINUTE))).toISOString().slice(0, 16)
          : [],
      ),
  };
}

/** A fleet with short Jobs, in which a cluster's name up to its first dash is its `ring` label. */
export function useRings(names: string[], workers = 0): Promise<TestFleet> {
  const fleet = Object.fromEntries(names.map((name) => [name, undefined]));
  return useFleet(fleet, { workers, jobMs: 5 * SECOND, labelsOf: (name) => ({ ring: name.split("-")[0] }) });
}
