import type { SandboxCluster } from "../../sandbox/cluster.ts";
import type { EventItem } from "../../shared/model/api/items.ts";
import type { Status } from "../../shared/model/api/views.ts";
import { MINUTE } from "../../shared/time/clock.ts";
import { OLD } from "./documents.ts";
import { type SandboxHome, type SandboxWorld, useSandbox } from "./sandbox-pipeline.ts";

export const CHANNEL = "https://releases.example.com/channels/stable";
export const OS_IMAGE = { upgrade: { image: "example.com/patch" } };

export interface FleetScene {
  world: SandboxWorld;
  home: SandboxHome;
  clusters: Record<string, SandboxCluster>;
  /** A cluster with one server, `s1`, and that many workers. */
  add(name: string, labels?: Record<string, string>, workers?: number): Promise<SandboxCluster>;
  /** Without a version, the channel answers 404. */
  release(version: string | undefined, url?: string): void;
  /** The status of the Upgrade `up` after that long. */
  statusAfter(ms: number): Promise<Status>;
  /** Lines such as "up-1 v1.34.1+k3s1 Succeeded". */
  rollouts(): Promise<string[]>;
  events(...types: string[]): Promise<EventItem[]>;
  /** When the cluster's upgrade Jobs were made, to five minutes: a long wait ends only with the sweep after it. */
  starts(cluster: string): string[];
  channelReads: string[];
  /** What webhooks have received. */
  posts: { host: string; type: string; data: Record<string, string> }[];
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

export function cluster(name: string, spec: object = {}, labels?: object): object {
  return { apiVersion: "fleetroll/v1", kind: "Cluster", metadata: { name, labels }, spec };
}

export function secret(name: string, stringData: object): object {
  return { apiVersion: "v1", kind: "Secret", metadata: { name }, stringData };
}

/** `fleet` gives each cluster's labels. */
export async function fleetScene(
  fleet: Record<string, Record<string, string>> = { edge: {} },
  start?: string,
): Promise<FleetScene> {
  const { world, home } = await useSandbox(start === undefined ? undefined : Date.parse(start));
  const scene: FleetScene = {
    ...{ world, home, clusters: {}, channelReads: [], posts: [] },
    async add(name, labels, workers = 0) {
      const nodes = [
        { name: "s1", roles: ["control-plane" as const], version: OLD },
        ...Array.from({ length: workers }, (_, index) => ({ name: `w${index + 1}`, version: OLD })),
      ];
      scene.clusters[name] = await world.addCluster({ name, nodes }, labels);
      return scene.clusters[name];
    },
    release(version, url = CHANNEL) {
      if (version === undefined) world.fleet.channels.delete(url);
      else world.fleet.channels.set(url, version);
    },
    async statusAfter(ms) {
      await world.runFor(ms);
      return home.status("up");
    },
    rollouts: async () =>
      (await allOf(home.api.listRollouts)).map(({ name, targets, phase }) => `${name} ${targets[0]?.version} ${phase}`),
    events: async (...types) =>
      (await allOf(home.api.listEvents)).filter(({ type }) => types.length === 0 || types.includes(type)),
    starts: (name) =>
      (scene.clusters[name]?.history ?? []).flatMap((entry) =>
        entry.type === "jobCreated" && entry.step === "upgrade"
          ? new Date(entry.at - (entry.at % (5 * MINUTE))).toISOString().slice(0, 16)
          : [],
      ),
  };
  home.outside.web.readChannel = async (url) => {
    scene.channelReads.push(url);
    return world.fleet.readChannel(url);
  };
  home.outside.web.request = async ({ host }, { body }) => {
    if (body !== undefined) scene.posts.push({ host, ...JSON.parse(body) });
    return { status: host.startsWith("down.") ? 503 : 200, headers: {}, body: "" };
  };
  for (const [name, labels] of Object.entries(fleet)) await scene.add(name, labels);
  return scene;
}
