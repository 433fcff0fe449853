import { upstreamChannel } from "../shared/model/channel.ts";
import type { Credential } from "../shared/model/credential.ts";
import type { DistributionName } from "../shared/model/distributions.ts";
import { type Resource, resourceSchema } from "../shared/model/resource.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../shared/time/clock.ts";
import type { NodeSetup, Releasable, SandboxCluster } from "./cluster.ts";
import type { SandboxFleet } from "./fleet.ts";
import { releaseAll } from "./objects.ts";

const FROM = "v1.33.4+k3s1";
const CHANNEL = "https://releases.sandbox.invalid/channels/stable";
const CONTROL_PLANE = "node-role.kubernetes.io/control-plane";
const TILL_POD = { name: "till-7d9f", namespace: "shop", node: "worker-1", labels: { app: "till" } };
const TILL_BUDGET = { name: "till", namespace: "shop", matchLabels: { app: "till" }, minAvailable: 1 };

const RUNTIME = "containerd://2.1.4";
const MACHINES = {
  current: { arch: "amd64", osImage: "Ubuntu 24.04.3 LTS", kernel: "6.8.0-79-generic" },
  older: { arch: "amd64", osImage: "Ubuntu 24.04.3 LTS", kernel: "5.15.0-153-generic" },
  small: { arch: "arm64", osImage: "Ubuntu 24.04.3 LTS", kernel: "6.8.0-1036-raspi" },
};
type Machine = keyof typeof MACHINES;

/** `worker-2` is the node that may differ. */
function onMachines(nodes: NodeSetup[], second: Machine = "current"): NodeSetup[] {
  return nodes.map((node) => {
    const { arch, ...shows } = MACHINES[node.name === "worker-2" ? second : "current"];
    return { ...node, labels: { "kubernetes.io/arch": arch }, shows: { ...shows, runtime: RUNTIME } };
  });
}

interface DemoCluster {
  name: string;
  labels: Record<string, string>;
  credential: Credential;
}

function planOf(name: string, operator: "Exists" | "DoesNotExist", rest: object): object {
  const nodeSelector = { matchExpressions: [{ key: CONTROL_PLANE, operator }] };
  const spec = { channel: CHANNEL, nodeSelector, upgrade: { image: "rancher/k3s-upgrade" }, ...rest };
  return { apiVersion: "upgrade.cattle.io/v1", kind: "Plan", metadata: { name }, spec };
}

const DEMO_UPGRADE = {
  apiVersion: "fleetroll/v1",
  kind: "Upgrade",
  metadata: { name: "demo" },
  spec: {
    clusters: {},
    plans: ["server-plan", "agent-plan"],
    stages: [
      { name: "canary", clusters: { matchLabels: { ring: "canary" } }, soak: "1s" },
      { name: "production", concurrency: 3 },
    ],
  },
};

/** A canary and four stores, each a k3s server and two workers. `budget` blocks one store until it is released. */
export function createDemoFleet(fleet: SandboxFleet): {
  clusters: DemoCluster[];
  resources: Resource[];
  budget: Releasable;
} {
  fleet.channels.set(CHANNEL, "v1.34.1+k3s1");
  const nodes: NodeSetup[] = [
    { name: "server", roles: ["control-plane"], version: FROM },
    { name: "worker-1", version: FROM },
    { name: "worker-2", version: FROM },
  ];
  const budgets: Releasable[] = [];
  const clusters = ["lab", "store-01", "store-02", "store-03", "store-04"].map((name) => {
    const cluster = fleet.add({
      name,
      nodes: onMachines(nodes, name === "store-04" ? "small" : "current"),
      jobMs: 500,
      history: false,
    });
    cluster.addPod(TILL_POD);
    if (name === "store-02") budgets.push(cluster.addBudget(TILL_BUDGET));
    return { name, labels: { ring: name === "lab" ? "canary" : "production" }, credential: fleet.credentialOf(name) };
  });
  const documents = [
    planOf("server-plan", "Exists", { concurrency: 1, cordon: true }),
    planOf("agent-plan", "DoesNotExist", { concurrency: 1, drain: {} }),
    DEMO_UPGRADE,
  ];
  return { clusters, resources: documents.map((each) => resourceSchema.parse(each)), budget: releaseAll(budgets) };
}

const REGIONS = ["apac", "eu", "us"];
const BUILDS: [DistributionName, string][] = [
  ["k3s", "+k3s1"],
  ["rke2", "+rke2r1"],
  ["kubeadm", ""],
];
const RINGS = [
  { ring: "canary", prefix: "lab", clusters: 6 },
  { ring: "early", prefix: "depot", clusters: 30 },
  { ring: "production", prefix: "store", clusters: 104 },
];
const FAILING = ["depot-002", "depot-006", "depot-013", "store-012", "store-044"];
const FULL_DISK = [
  "[INFO]  Deploying the new binary to /usr/local/bin",
  "cp: error writing '/host/usr/local/bin/k3s': No space left on device",
];

const SHOWCASE_UPGRADE = {
  apiVersion: "fleetroll/v1",
  kind: "Upgrade",
  metadata: { name: "kubernetes" },
  spec: {
    clusters: {},
    kubernetes: { channel: "stable" },
    poll: "5s",
    stages: [
      { name: "canary", clusters: { matchLabels: { ring: "canary" } }, concurrency: 6, soak: "10s" },
      {
        name: "early",
        clusters: { matchLabels: { ring: "early" } },
        concurrency: 15,
        maxFailures: 6,
        maxUnreachable: 3,
        soak: "30s",
      },
      { name: "production", approval: true, concurrency: "15%", maxFailures: 6, maxUnreachable: "5%" },
    ],
  },
};

function nodesOf(distribution: DistributionName, version: string, servers: number, workers: number): NodeSetup[] {
  const kubeadm = distribution === "kubeadm";
  const sqlite = distribution === "k3s" && servers === 1;
  const roles: NodeSetup["roles"] = kubeadm || sqlite ? ["control-plane"] : ["control-plane", "etcd"];
  return [
    ...Array.from({ length: servers }, (_, index) => ({
      name: `server-${index + 1}`,
      roles,
      roleValue: kubeadm ? "" : "true",
      version,
    })),
    ...Array.from({ length: workers }, (_, index) => ({ name: `worker-${index + 1}`, version })),
  ];
}

/** A fleet with realistic problems, for the dashboard. Each clears after a retry, or with time. */
export class Showcase {
  readonly clusters: DemoCluster[] = [];
  readonly #fleet: SandboxFleet;
  readonly #byName = new Map<string, SandboxCluster>();
  #patch = 2;

  constructor(fleet: SandboxFleet) {
    this.#fleet = fleet;
    for (const { ring, prefix, clusters } of RINGS) {
      for (let number = 1; number <= clusters; number++)
        this.#add(`${prefix}-${String(number).padStart(3, "0")}`, ring, number);
    }
  }

  /** Advances the channels, and returns the resources to apply, with windows based on the current time. */
  release(): Resource[] {
    this.#patch += 1;
    for (const [distribution, build] of BUILDS)
      this.#fleet.channels.set(upstreamChannel(distribution, "stable"), `v1.34.${this.#patch}${build}`);
    this.#addProblems();
    const start = new Date(this.#fleet.timeline.now() + 6 * MINUTE).toISOString().slice(11, 16);
    const nightly = this.clusters
      .filter(({ name }) => name.startsWith("store-09"))
      .map(({ name, labels }) => ({
        ...{ apiVersion: "fleetroll/v1", kind: "Cluster", metadata: { name, labels } },
        spec: { windows: [{ start, duration: "4h" }] },
      }));
    return [...nightly, SHOWCASE_UPGRADE].map((document) => resourceSchema.parse(document));
  }

  #add(name: string, ring: string, number: number): void {
    const [distribution = "k3s", build = ""] = BUILDS[number % 7 === 0 ? 2 : number % 5 === 0 ? 1 : 0] ?? [];
    const servers = number % 9 === 0 ? 3 : 1;
    // From v1.33, several servers would be blocked for their etcd.
    const version = `${["v1.34.1", "v1.34.2", "v1.34.2", "v1.33.7"][servers > 1 ? 0 : number % 4]}${build}`;
    const small = ring === "production" && number % 10 === 3;
    const older = FAILING.includes(name) || (ring === "production" && number % 25 === 19);
    const nodes = onMachines(
      nodesOf(distribution, version, servers, 2 + (number % 2)),
      older ? "older" : small ? "small" : "current",
    );
    const kubeadm = distribution === "kubeadm" ? { version } : undefined;
    const timings = { podStartMs: 200, podStopMs: 1200, verdictMs: 300, backoffMs: 200 };
    const cluster = this.#fleet.add({ name, nodes, kubeadm, timings, jobMs: 900 + 150 * (number % 5), history: false });
    cluster.addPod(TILL_POD);
    this.#byName.set(name, cluster);
    const claims = JSON.stringify({
      exp: Math.round((this.#fleet.timeline.now() + (number / 4) * DAY + HOUR) / SECOND),
    });
    const token = number % 37 === 0 ? `simulated.${Buffer.from(claims).toString("base64url")}.token` : undefined;
    const labels = { ring, region: REGIONS[(number + (number >> 3)) % REGIONS.length] ?? "" };
    this.clusters.push({ name, labels, credential: { ...this.#fleet.credentialOf(name), token } });
  }

  #addProblems(): void {
    const named = (...names: string[]): SandboxCluster[] => names.flatMap((name) => this.#byName.get(name) ?? []);
    const { timeline } = this.#fleet;
    for (const cluster of named(...FAILING)) {
      const script = cluster.script({ node: "worker-2", exitCode: 1, logs: FULL_DISK, runMs: 800, times: 5 });
      timeline.after(10 * MINUTE, script.remove);
    }
    for (const cluster of named("depot-004", "store-026"))
      cluster.script({ node: "worker-1", times: 1, reboot: { forMs: 20 * SECOND } });
    for (const cluster of named("depot-008", "store-017", "store-031")) {
      const budget = cluster.addBudget(TILL_BUDGET);
      timeline.after((cluster.name.startsWith("depot") ? 1.5 : 5) * MINUTE, budget.release);
    }
    for (const cluster of named("depot-011", "store-003", "store-058")) cluster.takeApiAway({ forMs: 6 * MINUTE });
  }
}
