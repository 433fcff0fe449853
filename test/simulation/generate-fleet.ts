import type { NodeSetup, SandboxCluster } from "../../sandbox/cluster.ts";
import type { SandboxFleet } from "../../sandbox/fleet.ts";
import type { WorkloadControls, WorkloadSetup } from "../../sandbox/setup.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { BAD_RELEASES, type BadRelease } from "./faults/bad-releases.ts";
import type { Random } from "./random.ts";

/** What every seed of a run is about: reverts and rollbacks, an Upgrade's `os`, or Calendars, holds and expedites. */
export const THEMES = ["going-back", "os", "exceptions", "hooks"] as const;
export type Theme = (typeof THEMES)[number];

/**
 * The kind of scenario. It is picked first, since by chance alone few seeds would have a canary or no harmful fault.
 */
export interface Profile {
  theme?: Theme;
  /** A canary cluster comes before the rest. */
  hasCanary: boolean;
  /** Nothing else goes wrong that could fail a good release. */
  harmlessOnly: boolean;
  badRelease: BadRelease | undefined;
  /** The canary passes, and then goes down while the next stage waits for approval. */
  canaryDies: boolean;
}

export function pickProfile(random: Random): Profile {
  const hasCanary = random.chance(0.2);
  const badRelease = random.maybe(hasCanary ? 0.5 : 0.12, random.pick(Object.keys(BAD_RELEASES)));
  const canaryDies = hasCanary && !badRelease && random.chance(0.25);
  return { hasCanary, harmlessOnly: canaryDies || random.chance(0.18), badRelease, canaryDies };
}

/** A workload that its users may still scale, redeploy or delete. */
export type Application = WorkloadControls & Pick<WorkloadSetup, "name" | "kind">;

/** What runs in a cluster: a replicated application, a CNI, a singleton, operators' pods, and what was broken before. */
function generateWorkloads(random: Random, cluster: SandboxCluster, nodes: NodeSetup[], cni: boolean): Application[] {
  const applications: Application[] = [];
  const names = nodes.map(({ name }) => name);
  const anyNodes = (length: number): string[] => Array.from({ length }, () => random.pick(names));
  const add = (setup: WorkloadSetup): void => {
    const startMs = random.pick([10, 10, 2 * SECOND, 12 * SECOND]);
    applications.push({ name: setup.name, kind: setup.kind, ...cluster.addWorkload({ startMs, ...setup }) });
  };

  const replicas = random.pick([0, 2, 2, 3]);
  if (replicas > 0) {
    const kind = random.pick(["Deployment", "Deployment", "Deployment", "StatefulSet", "Operator"] as const);
    const onePerNode = names.length > 1 && random.chance(0.25);
    add({ name: "shop", kind, onePerNode, nodes: onePerNode ? names.slice(-replicas) : anyNodes(replicas) });
    if (random.chance(0.35)) cluster.addBudget({ name: "shop", matchLabels: { app: "shop" }, maxUnavailable: 1 });
  }
  if (cni || random.chance(0.3)) add({ name: "cni", namespace: "kube-system", kind: "DaemonSet" });
  if (random.chance(0.2)) add({ name: "blog", nodes: anyNodes(1), recreate: random.chance(0.2) });
  if (random.chance(0.12))
    add({ name: "vault", kind: random.pick(["StatefulSet", "Operator"]), nodes: anyNodes(1), pinned: true });
  if (random.chance(0.1)) cluster.addOperator({ name: "disks", liftAfterMs: random.pick([100, SECOND, 8 * SECOND]) });
  if (random.chance(0.1)) {
    add({ name: "wreck", ...random.pick([{ kind: "DaemonSet" as const }, { nodes: anyNodes(2) }]) });
    cluster.breakPods({ workload: "wreck" });
  }
  const odd = random.pick([{ controller: "Job" }, { controller: "none" }, { emptyDir: true }] as const);
  if (random.chance(0.08)) cluster.addPod({ name: "odd", node: random.pick(names), ...odd });
  return applications;
}

export const BUILDS = { k3s: "+k3s1", rke2: "+rke2r1", kubeadm: "" };
export type Distribution = keyof typeof BUILDS;

/**
 * The minor that every Kubernetes upgrade targets at first. The next one needs a newer etcd, which blocks many
 * clusters.
 */
export const TARGET_MINOR = 33;

export interface FleetCluster {
  cluster: SandboxCluster;
  distribution: Distribution;
  labels: Record<string, string>;
  /** The initial version of its nodes, which nodes that join get too. */
  version: string;
  lease: boolean;
  applications: Application[];
}

export function nodeOf(
  { distribution, version, lease }: Omit<FleetCluster, "cluster" | "applications">,
  name: string,
): NodeSetup {
  const server = distribution === "kubeadm" ? ["control-plane"] : ["control-plane", "etcd"];
  const roleValue = distribution === "kubeadm" ? "" : "true";
  return { name, roles: name.startsWith("s") ? server : [], roleValue, version, lease };
}

function generateCluster(
  random: Random,
  fleet: SandboxFleet,
  profile: Profile,
  place: number,
  distribution: Distribution,
  size: number,
): FleetCluster {
  const [name, small] = [`c${place + 1}`, size > 1];
  const servers = random.pick(small ? [1, 1, 1, 1, 1, 1, 1, 1, 2, 3] : [1, 1, 1, 1, 1, 1, 2, 3, 3, 3, 3, 5]);
  const usualWorkers = random.pick(small || servers > 2 ? [0, 0, 0, 0, 1, 1, 2] : [0, 0, 1, 1, 1, 2, 2, 2, 4]);
  const workers = usualWorkers || (profile.theme ? random.between(0, 1) : 0);
  const usuallyBehind = random.pick([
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
  // Only within a minor can a server go back.
  const behind = profile.theme === "going-back" && random.chance(0.7) ? 0 : usuallyBehind;
  const at = (minor: number, patch: number): string => `v1.${minor}.${patch}${BUILDS[distribution]}`;
  const fleetCluster = {
    distribution,
    version: at(TARGET_MINOR - behind, 1),
    lease: random.chance(0.5),
    labels: { ring: ["canary", "production"][profile.hasCanary && place < 2 ? place : random.between(0, 1)] },
  };
  const names = (prefix: string, length: number): string[] =>
    Array.from({ length }, (_, index) => prefix + (index + 1));
  const nodes = [...names("s", servers), ...names("w", workers)].map((each) => nodeOf(fleetCluster, each));
  if (random.chance(0.12)) random.pick(nodes).cordoned = true;
  if (behind === 0 && random.chance(0.5))
    random.pick(nodes).version = at(TARGET_MINOR, profile.theme ? random.pick([0, 2, 2, 3, 9]) : 9);
  const cluster = fleet.add({
    name,
    nodes,
    jobMs: random.pick([0, 500, SECOND, 3 * SECOND, 6 * SECOND]),
    timings: {
      podStartMs: random.pick([10, 10, 10, 1500]),
      podStopMs: random.pick([100, 100, 3 * SECOND, 8 * SECOND]),
      backoffMs: 2 * SECOND,
      leaseRenewMs: random.pick([2, 2, 10]) * SECOND,
    },
    kubeadm: distribution === "kubeadm" ? { version: fleetCluster.version } : undefined,
  });
  const applications = generateWorkloads(random, cluster, nodes, profile.badRelease === "releaseBreaksCni");
  return { ...fleetCluster, cluster, applications };
}

/** Mostly one or two small clusters, since many short runs find more than a few long ones. */
export function generateFleet(random: Random, fleet: SandboxFleet, profile: Profile): FleetCluster[] {
  const size = random.chance(0.01)
    ? random.between(4, 7)
    : random.pick(profile.hasCanary ? [2, 2, 2, 3] : [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 3]);
  const anyDistribution = (): Distribution => random.pick(["k3s", "k3s", "k3s", "rke2", "kubeadm"]);
  const usual = anyDistribution();
  const mixed = random.chance(0.15);
  return Array.from({ length: size }, (_, index) =>
    generateCluster(random, fleet, profile, index, mixed ? anyDistribution() : usual, size),
  );
}
