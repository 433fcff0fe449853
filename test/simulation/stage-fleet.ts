import type { NodeSetup, SandboxCluster } from "../../sandbox/cluster.ts";
import type { SandboxFleet } from "../../sandbox/fleet.ts";
import { SECOND } from "../../shared/time/clock.ts";
import type { Dice } from "./dice.ts";
import type { Plot } from "./plot.ts";
import { type Application, stageWorkloads } from "./stage-workloads.ts";

export const BUILDS = { k3s: "+k3s1", rke2: "+rke2r1", kubeadm: "" };
export type Distribution = keyof typeof BUILDS;

/** The minor that every Kubernetes upgrade starts out for. Before the next one, etcd has a stop that blocks many. */
export const TARGET_MINOR = 33;

export interface Site {
  cluster: SandboxCluster;
  distribution: Distribution;
  labels: Record<string, string>;
  /** What its nodes were made with, for those that join. */
  version: string;
  lease: boolean;
  applications: Application[];
}

export function nodeOf(
  { distribution, version, lease }: Omit<Site, "cluster" | "applications">,
  name: string,
): NodeSetup {
  const server = distribution === "kubeadm" ? ["control-plane"] : ["control-plane", "etcd"];
  const roleValue = distribution === "kubeadm" ? "" : "true";
  return { name, roles: name.startsWith("s") ? server : [], roleValue, version, lease };
}

function stageSite(
  dice: Dice,
  fleet: SandboxFleet,
  plot: Plot,
  place: number,
  distribution: Distribution,
  size: number,
): Site {
  const [name, small] = [`c${place + 1}`, size > 1];
  const servers = dice.pick(small ? [1, 1, 1, 1, 1, 1, 1, 1, 2, 3] : [1, 1, 1, 1, 1, 1, 2, 3, 3, 3, 3, 5]);
  const workers = dice.pick(small || servers > 2 ? [0, 0, 0, 0, 1, 1, 2] : [0, 0, 1, 1, 1, 2, 2, 2, 4]);
  const behind = dice.pick([
    0,
    0,
    1,
    1,
    1,
    1,
    1,
    1,
    1,
    servers + workers > 3 ? 1 : 2,
    2,
    servers + workers > 2 ? 1 : 3,
  ]);
  const at = (minor: number, patch: number): string => `v1.${minor}.${patch}${BUILDS[distribution]}`;
  const site = {
    distribution,
    version: at(TARGET_MINOR - behind, 1),
    lease: dice.chance(0.5),
    labels: { ring: ["canary", "production"][plot.canaried && place < 2 ? place : dice.between(0, 1)] },
  };
  const names = (prefix: string, length: number): string[] =>
    Array.from({ length }, (_, index) => prefix + (index + 1));
  const nodes = [...names("s", servers), ...names("w", workers)].map((each) => nodeOf(site, each));
  if (dice.chance(0.12)) dice.pick(nodes).cordoned = true;
  if (behind === 0 && dice.chance(0.5)) dice.pick(nodes).version = at(TARGET_MINOR, 9);
  const cluster = fleet.add({
    name,
    nodes,
    jobMs: dice.pick([0, 500, SECOND, 3 * SECOND, 6 * SECOND]),
    timings: {
      podStartMs: dice.pick([10, 10, 10, 1500]),
      podStopMs: dice.pick([100, 100, 3 * SECOND, 8 * SECOND]),
      backoffMs: 2 * SECOND,
      leaseRenewMs: dice.pick([2, 2, 10]) * SECOND,
    },
    kubeadm: distribution === "kubeadm" ? { version: site.version } : undefined,
  });
  const applications = stageWorkloads(dice, cluster, nodes, plot.badRelease === "releaseBreaksCni");
  return { ...site, cluster, applications };
}

/** Mostly one or two small clusters, since many short runs find more than a few long ones. */
export function stageFleet(dice: Dice, fleet: SandboxFleet, plot: Plot): Site[] {
  const size = dice.chance(0.01)
    ? dice.between(4, 7)
    : dice.pick(plot.canaried ? [2, 2, 2, 3] : [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 3]);
  const anyDistribution = (): Distribution => dice.pick(["k3s", "k3s", "k3s", "rke2", "kubeadm"]);
  const usual = anyDistribution();
  const mixed = dice.chance(0.15);
  return Array.from({ length: size }, (_, index) =>
    stageSite(dice, fleet, plot, index, mixed ? anyDistribution() : usual, size),
  );
}
