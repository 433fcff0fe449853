import { expect, it } from "vitest";
import { NEW, plan, upgrade } from "../../support/documents.ts";
import { eventually, pathOf, useCli, useControlPlane } from "../../support/fixtures.ts";
import { SERVER_ROLES } from "../../support/nodes.ts";
import { cordonedNodes, startRun } from "../../support/run.ts";

const cluster = await useControlPlane();
const { api, kubelet, workloads } = cluster;

const WORKERS = ["w1", "w2", "w3"];
const DRAIN = [plan("k3s", { drain: {} })];
const IMPATIENT = { strategy: { health: { timeout: "4s" } } };

/** What the first release's service accounts may do beside their Jobs. */
const RELEASED_RULES = [
  { apiGroups: [""], resources: ["nodes"], verbs: ["get", "list", "watch", "patch"] },
  { apiGroups: [""], resources: ["pods"], verbs: ["list", "watch", "create", "delete"] },
  { apiGroups: [""], resources: ["pods/eviction"], verbs: ["create"] },
  { apiGroups: [""], resources: ["namespaces", "serviceaccounts"], verbs: ["get"] },
  { apiGroups: ["apps"], resources: ["daemonsets"], verbs: ["get"] },
  { apiGroups: ["apps"], resources: ["deployments"], verbs: ["list"] },
  { apiGroups: ["batch"], resources: ["jobs"], verbs: ["list", "watch", "create", "patch", "delete"] },
  { apiGroups: ["policy"], resources: ["poddisruptionbudgets"], verbs: ["list"] },
  { apiGroups: ["coordination.k8s.io"], resources: ["leases"], verbs: ["get", "create", "patch", "delete"] },
  { nonResourceURLs: ["/readyz", "/metrics"], verbs: ["get"] },
];

async function addNodes(...workers: string[]): Promise<void> {
  const taints = [{ key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" }];
  await kubelet.addNodes({ name: "s1", roles: SERVER_ROLES, version: NEW, taints }, ...workers);
}

async function upgraded(): Promise<string[]> {
  return (await cluster.nodes()).flatMap(({ name, version }) => (name !== "s1" && version === NEW ? name : []));
}

it("stops at a replica that never becomes Ready on an upgraded node, and leaves the others", async () => {
  await addNodes(...WORKERS);
  await workloads.addDeployment({ name: "web", replicas: 3 });
  kubelet.scriptApp({ app: "web", crashOn: NEW });
  const fewest = kubelet.countReady("web");

  const { code, status } = await startRun(cluster, DRAIN, IMPATIENT).ended();
  expect({ code, reason: status.reason }).toEqual({ code: 3, reason: "WorkloadUnhealthy" });
  expect(status.message).toMatch(/Deployment default\/web has 2 Ready pods, and had 3 .*CrashLoopBackOff/);
  expect(fewest()).toBe(2);
  expect(await upgraded()).not.toContain("w3");
});

it("has each slow replica back before it takes the next, also of those that share a node", async () => {
  await addNodes("w1");
  await workloads.addDeployment({ name: "web", replicas: 3 });
  await kubelet.addNodes("w2");
  kubelet.scriptApp({ app: "web", startMs: 700 });
  const fewest = kubelet.countReady("web");

  expect(await startRun(cluster, [plan("k3s", { drain: {}, concurrency: 2 })]).ended()).toMatchObject({ code: 0 });
  expect(fewest()).toBeGreaterThan(0);
  expect(await upgraded()).toEqual(["w1", "w2"]);
});

it("stops after one node when the CNI crash-loops there, with its log in explain", async () => {
  await addNodes(...WORKERS);
  await workloads.addDaemonSet({ name: "cni" });
  kubelet.scriptApp({ app: "cni", crashOn: NEW, logs: ["cannot load the datapath"] });

  const run = startRun(cluster, DRAIN, IMPATIENT);
  const { code, status } = await run.ended();
  expect({ code, reason: status.reason }).toEqual({ code: 3, reason: "WorkloadUnhealthy" });
  expect(status.message).toMatch(/DaemonSet default\/cni was Ready on node w1.* Pod cni-\w+ /);
  expect((await run.cli.run(["explain", `${cluster.name}/w1`])).stdout).toContain("| cannot load the datapath");
  expect(await upgraded()).toEqual(["w1"]);
  expect(await cordonedNodes(cluster)).toEqual(["w1"]);
});

it("goes on when what does not come back is scaled down, redeployed and deleted", async () => {
  await addNodes("w1");
  const names = ["scaled", "redeployed", "deleted"];
  await Promise.all(names.map((name) => workloads.addDeployment({ name, replicas: 1 })));
  await workloads.addStatefulSet({ name: "db", node: "w1" });
  for (const app of [...names, "db"]) kubelet.scriptApp({ app, crashOn: NEW });
  const run = startRun(cluster, DRAIN);
  await run.shows(({ status }) => status.reason === "WorkloadUnhealthy");

  const path = (name: string, resource = "deployments"): string => pathOf(resource, { namespace: "default", name });
  await api.patch(path("scaled"), { spec: { replicas: 0 } });
  await api.patch(path("redeployed"), { spec: { template: { metadata: { labels: { release: "2" } } } } });
  await api.delete(path("deleted"));
  await run.shows(({ status }) => status.message?.includes("StatefulSet default/db") === true);
  await api.patch(path("db", "statefulsets"), { spec: { replicas: 0 } });
  expect(await run.ended()).toMatchObject({ code: 0 });
});

it("waits for an operator's pod that is not made again, until the operator's object is edited", async () => {
  await addNodes("w1", "w2");
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  await api.create(pathOf("customresourcedefinitions"), {
    metadata: { name: "databases.example.com" },
    spec: {
      ...{ group: "example.com", scope: "Namespaced", names: { plural: "databases", kind: "Database" } },
      versions: [{ name: "v1", served: true, storage: true, schema }],
    },
  });
  const databases = "/apis/example.com/v1/namespaces/default/databases";
  const kind = { apiVersion: "example.com/v1", kind: "Database" };
  const { metadata } = await eventually(() =>
    api.create(databases, { ...kind, metadata: { name: "orders" }, spec: { instances: 1 } }),
  );
  await eventually(() => api.get("/apis/example.com/v1"));
  await workloads.addPod({ name: "orders-1", node: "w1" });
  const ownerReferences = [{ ...kind, name: "orders", uid: metadata.uid, controller: true }];
  await api.patch(pathOf("pods", { namespace: "default", name: "orders-1" }), { metadata: { ownerReferences } });

  const run = startRun(cluster, DRAIN, { strategy: { health: { timeout: "20s" } } });
  const { status } = await run.shows(({ status }) => status.reason === "WorkloadUnhealthy");
  expect(status.message).toContain("Database default/orders has 0 Ready pods, and had 1 before node w1 started.");
  expect(await upgraded()).toEqual(["w1"]);
  await api.patch(`${databases}/orders`, { spec: { instances: 0 } });
  expect(await run.ended()).toMatchObject({ code: 0 });
});

it("moves a one-replica Deployment with no downtime under restartSingletons, past its budget", async () => {
  await addNodes("w1");
  await workloads.addDeployment({ name: "till", replicas: 1 });
  await workloads.addBudget({ name: "till", app: "till", minAvailable: 1 });
  await kubelet.addNodes("w2");
  kubelet.scriptApp({ app: "till", startMs: 500 });
  const fewest = kubelet.countReady("till");

  expect(await startRun(cluster, DRAIN, { strategy: { restartSingletons: true } }).ended()).toMatchObject({ code: 0 });
  expect(fewest()).toBe(1);
  expect((await cluster.history()).lines("eviction")).toEqual([]);
});

it("guards a StatefulSet with the rights of the first release, and warns once of what they lack", async () => {
  await addNodes("w1", "w2");
  await workloads.addNamespace("system-upgrade");
  await workloads.addStatefulSet({ name: "db", node: "w1" });
  kubelet.scriptApp({ app: "db", crashOn: NEW });
  const { kubeconfig } = await cluster.addUser("released", RELEASED_RULES);

  const cli = useCli();
  const file = cli.write("plans.yaml", ...DRAIN, upgrade("up", ["k3s"], IMPATIENT));
  const { code, stdout } = await cli.run(["run", "-f", file, "--kubeconfig", kubeconfig, "-o", "json"]);
  const { message, clusters } = JSON.parse(stdout);
  expect(code).toBe(3);
  expect(message).toContain("StatefulSet default/db has 0 Ready pods, and had 1 before node w2 started.");
  expect(clusters[0].warnings.filter((warning) => warning.includes("fleetroll import again"))).toEqual([
    expect.stringMatching(/statefulsets.*pods\/log.*webhooks/),
  ]);
});
