import { type Resource, resourceSchema } from "../shared/model/resource.ts";
import type { NodeSetup, Releasable } from "./cluster.ts";
import type { SandboxFleet } from "./fleet.ts";

const FROM = "v1.33.4+k3s1";
const CHANNEL = "https://releases.sandbox.invalid/channels/stable";
const CONTROL_PLANE = "node-role.kubernetes.io/control-plane";
const RINGS = {
  lab: "canary",
  "store-01": "production",
  "store-02": "production",
  "store-03": "production",
  "store-04": "production",
};

export interface DemoFleet {
  /** Each cluster's labels, by its name. */
  clusters: Map<string, Record<string, string>>;
  resources: Resource[];
  /** The disruption budget that blocks one cluster, until it is released. */
  budget: Releasable;
}

function planOf(name: string, operator: "Exists" | "DoesNotExist", rest: object): object {
  const nodeSelector = { matchExpressions: [{ key: CONTROL_PLANE, operator }] };
  const spec = { channel: CHANNEL, nodeSelector, upgrade: { image: "rancher/k3s-upgrade" }, ...rest };
  return { apiVersion: "upgrade.cattle.io/v1", kind: "Plan", metadata: { name }, spec };
}

const UPGRADE = {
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

/** A canary and four stores, each a k3s server and two workers. */
export function createDemoFleet(fleet: SandboxFleet): DemoFleet {
  fleet.channels.set(CHANNEL, "v1.34.1+k3s1");
  const nodes: NodeSetup[] = [
    { name: "server", roles: ["control-plane"], version: FROM },
    { name: "worker-1", version: FROM },
    { name: "worker-2", version: FROM },
  ];
  const budgets = Object.keys(RINGS).flatMap((name) => {
    const cluster = fleet.add({ name, nodes, jobMs: 500, history: false });
    cluster.addPod({ name: "till-7d9f", namespace: "shop", node: "worker-1", labels: { app: "till" } });
    return name === "store-02"
      ? cluster.addBudget({ name: "till", namespace: "shop", matchLabels: { app: "till" }, minAvailable: 1 })
      : [];
  });
  const documents = [
    planOf("server-plan", "Exists", { concurrency: 1, cordon: true }),
    planOf("agent-plan", "DoesNotExist", { concurrency: 1, drain: {} }),
    UPGRADE,
  ];
  return {
    clusters: new Map(Object.entries(RINGS).map(([name, ring]) => [name, { ring }])),
    resources: documents.map((document) => resourceSchema.parse(document)),
    budget: { release: () => void budgets.map((budget) => budget.release()) },
  };
}
