import { expect } from "vitest";
import type { HistoryEntry, NodeSetup, Releasable, SandboxCluster } from "../../../sandbox/cluster.ts";
import type { ClusterStatus, NodeStatus } from "../../../shared/model/api/views.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { NEW, OLD, OLD_MEMBER, plan, upgrade } from "../../support/documents.ts";
import { type SandboxHome, type SandboxWorld, useSandbox } from "../../support/sandbox-pipeline.ts";

export const UPGRADE = { upgrade: "nodes" };
/** A Plan with every step. */
export const ALL_STEPS = { prepare: { image: "registry.example.com/prepare" }, drain: {} };
export const PRE_PULL = { strategy: { prePull: true } };
/** A Plan that changes no Kubernetes version. */
export const OS_PATCH = { version: "v1", upgrade: { image: "registry.example.com/patch" } };

/** Where w1 can be held. At `starting` it has its upgrade Job, whose container has yet to start. */
export const UNTOUCHED = ["pull", "prepare", "drain", "starting"] as const;
export const TOUCHED = ["upgrade", "verify"] as const;
export type Point = (typeof UNTOUCHED | typeof TOUCHED)[number];

export function servers(
  count: number,
  roles: NodeSetup["roles"] = ["control-plane", "etcd"],
  prefix = "s",
): NodeSetup[] {
  const version = count > 1 && roles?.includes("etcd") ? OLD_MEMBER : OLD;
  return Array.from({ length: count }, (_, index) => ({ name: `${prefix}${index + 1}`, roles, version }));
}

/** Workers w1, w2 and so on, under a server that needs no upgrade. */
export function workers(count: number): NodeSetup[] {
  return [{ name: "s1", roles: ["control-plane"], version: NEW }, ...servers(count, [], "w")];
}

/** One simulated cluster, `edge`, under the Upgrade `nodes` with the Plan `k3s`. */
export class Scene {
  readonly world: SandboxWorld;
  readonly home: SandboxHome;
  readonly edge: SandboxCluster;

  constructor(world: SandboxWorld, home: SandboxHome, edge: SandboxCluster) {
    this.world = world;
    this.home = home;
    this.edge = edge;
  }

  async apply(planSpec: object = {}, upgradeSpec: object = {}): Promise<void> {
    await this.home.apply([plan("k3s", planSpec), upgrade("nodes", ["k3s"], upgradeSpec)]);
  }

  /** The cluster's status after that long. Whatever has not succeeded must say why. */
  async after(ms = 5 * MINUTE): Promise<ClusterStatus & { node: Record<string, NodeStatus> }> {
    await this.world.runFor(ms);
    const status = await this.home.status("nodes");
    const [cluster] = status.clusters;
    if (!cluster) throw new Error(`The status lists no cluster: ${JSON.stringify(status)}`);
    const all = [status, cluster, ...cluster.nodes];
    expect(all.filter(({ phase, reason, message }) => phase !== "Succeeded" && !(reason && message))).toEqual([]);
    return { ...cluster, node: Object.fromEntries(cluster.nodes.map((node) => [node.name, node])) };
  }

  /** Applies a Plan with every step, and runs until w1 is held at that point. */
  async holdAt(point: Point, planSpec: object = {}, upgradeSpec: object = {}): Promise<Releasable> {
    const { edge } = this;
    const holds: Record<Point, () => Releasable> = {
      pull: () => edge.script({ node: "w1", step: "pull", imagePull: true }),
      prepare: () => edge.script({ node: "w1", step: "prepare", hold: true }),
      drain: () => edge.addPod({ name: "slow", node: "w1", stuck: true }),
      starting: () => edge.script({ node: "w1", imagePull: true }),
      upgrade: () => edge.script({ node: "w1", hold: true }),
      verify: () => {
        edge.script({ node: "w1", keepVersion: true });
        return { release: () => edge.setVersion("w1", NEW) };
      },
    };
    const phases = {
      pull: "Preparing",
      prepare: "Preparing",
      drain: "Draining",
      starting: "Upgrading",
      upgrade: "Upgrading",
      verify: "Verifying",
    };
    const hold = holds[point]();
    await this.apply({ ...ALL_STEPS, ...planSpec }, { ...PRE_PULL, ...upgradeSpec });
    expect((await this.after(MINUTE)).node.w1?.phase).toBe(phases[point]);
    return hold;
  }

  /** Lines such as "cordon w1" and "eviction web", of fleetroll's own doing. Of Jobs, only the upgrade step's. */
  story(...types: HistoryEntry["type"][]): string[] {
    const wanted = types.length > 0 ? types : ["cordon", "eviction", "podDeleted", "jobCreated", "uncordon"];
    return this.edge.history
      .filter((entry) => wanted.includes(entry.type))
      .filter((entry) => !("by" in entry && entry.by !== "fleetroll") && !("step" in entry && entry.step !== "upgrade"))
      .map((entry) => `${entry.type} ${"namespace" in entry ? entry.pod : entry.node}`);
  }

  cordoned(): string[] {
    return this.edge.nodes().flatMap(({ name, unschedulable }) => (unschedulable ? [name] : []));
  }

  /** The most nodes, of those whose names begin so, that were cordoned at one time. */
  peakCordoned(prefix = ""): number {
    let [now, peak] = [0, 0];
    for (const { type, node } of this.edge.history) {
      if (node.startsWith(prefix)) now += Number(type === "cordon") - Number(type === "uncordon");
      peak = Math.max(peak, now);
    }
    return peak;
  }

  liveJobs(): string[] {
    return this.edge.jobs().flatMap(({ name, verdict }) => (verdict ? [] : [name]));
  }
}

export async function useScene(nodes: NodeSetup[] = workers(2)): Promise<Scene> {
  const { world, home } = await useSandbox();
  return new Scene(world, home, await world.addCluster({ name: "edge", nodes }));
}
