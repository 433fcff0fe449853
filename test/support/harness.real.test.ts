import { describe, expect, it, onTestFinished } from "vitest";
import { eventually, OLD_VERSION, pathOf, useChannelServer, useControlPlane } from "./fixtures.ts";
import { Api } from "./kube/api.ts";

const [cluster, other] = await Promise.all([useControlPlane(), useControlPlane("edge-2")]);
const { api, kubelet, workloads } = cluster;
let jobCount = 0;

function asProduct() {
  const { server, certificateAuthority, token } = cluster.credential;
  const product = new Api(server, certificateAuthority, token);
  onTestFinished(() => product.close());
  return product;
}

async function createJob(node, backoffLimit = 0) {
  const env = [{ name: "SYSTEM_UPGRADE_PLAN_LATEST_VERSION", value: "v1.34.1-k3s1" }];
  const nodeSelectorTerms = [{ matchFields: [{ key: "metadata.name", operator: "In", values: [node] }] }];
  const spec = {
    restartPolicy: "Never",
    tolerations: [{ operator: "Exists" }],
    affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
    containers: [{ name: "upgrade", image: "upgrade:1", env }],
  };
  const job = { metadata: { name: `job-${++jobCount}` }, spec: { backoffLimit, template: { spec } } };
  await api.create(pathOf("jobs", { namespace: "default" }), job);
}

const cordon = (name, unschedulable) => api.patch(pathOf("nodes", { name }), { spec: { unschedulable } });
const jobsEnded = (count) => eventually(async () => (await cluster.history()).of("job-ended").length === count);

describe("the stand-in kubelet", () => {
  it("upgrades a node through a Job, and the history has each step in order", async () => {
    await kubelet.addNodes({ name: "s1", roles: ["etcd"], roleValue: "" }, "w1");
    await cordon("w1", true);
    await createJob("w1");
    await jobsEnded(1);
    await cordon("w1", false);

    expect((await cluster.history()).lines()).toEqual([
      "cordon w1",
      "job-created w1 upgrade",
      "pod-created w1 upgrade",
      "pod-started w1 upgrade",
      "pod-succeeded w1 upgrade",
      "job-ended w1 upgrade",
      "uncordon w1",
    ]);
    expect(await cluster.nodes()).toMatchObject([
      { name: "s1", version: OLD_VERSION, labels: { "node-role.kubernetes.io/etcd": "" } },
      { name: "w1", version: "v1.34.1+k3s1", cordoned: false },
    ]);
    expect(await other.nodes()).toEqual([]);
  });

  it("follows scripts, and the history counts what was down at once", async () => {
    await kubelet.addNodes("w1", "w2", "w3");
    const held = kubelet.script({ node: "w1", hold: true, keepVersion: true });
    const pulling = kubelet.script({ node: "w2", imagePull: true });
    const failing = kubelet.script({ node: "w3", exitCode: 3, logs: ["one", "two"], notReady: true });
    await Promise.all(["w1", "w1", "w2", "w3"].map((node) => createJob(node)));
    await Promise.all([held.reached(2), pulling.reached(), jobsEnded(1)]);
    expect((await cluster.history()).peakNodesDown()).toBe(2);
    expect(await api.get(`${pathOf("pods", (await failing.reached()).metadata)}/log?tailLines=1`)).toBe("two\n");

    held.release();
    pulling.release();
    await jobsEnded(4);
    expect((await cluster.history()).peakLiveJobsPerNode()).toBe(2);
    expect(await cluster.nodes()).toMatchObject([
      { version: OLD_VERSION, ready: true },
      { version: "v1.34.1+k3s1", ready: true },
      { version: OLD_VERSION, ready: false },
    ]);
  });

  it("renews a node's Lease", async () => {
    await kubelet.addNodes({ name: "w1", heartbeat: true });
    const renewTime = async () =>
      (await api.get(pathOf("leases", { namespace: "kube-node-lease", name: "w1" }))).spec.renewTime;
    const first = await renewTime();
    await eventually(async () => expect(await renewTime()).not.toBe(first));
  });

  it("runs workloads, whose evictions obey budgets and can be kept Terminating", async () => {
    await kubelet.addNodes("w1", "w2");
    await workloads.addReplicaSet({ name: "web", nodes: ["w1", "w1"] });
    await workloads.addStatefulSet({ name: "db", node: "w2" });
    const removeBudget = await workloads.addBudget({ name: "web", app: "web", minAvailable: 2 });
    const path = pathOf("pods", { namespace: "default", name: "web-0" });
    const evict = () =>
      api.create(`${path}/eviction`, { apiVersion: "policy/v1", kind: "Eviction", metadata: { name: "web-0" } });
    await expect(evict()).rejects.toMatchObject({ status: 429 });

    await removeBudget();
    const finishDeletion = kubelet.holdDeletion("web-0");
    await evict();
    await api.delete(pathOf("pods", { namespace: "default", name: "db-0" }));
    expect((await cluster.history()).lines()).toEqual(["eviction w1 web-0", "pod-deleted w2 db-0"]);
    expect((await api.get(path)).metadata.deletionTimestamp).toBeDefined();
    finishDeletion();
    await eventually(async () => expect(await api.find(path)).toBeUndefined());
  });
});

it("audits the product's requests, and only those", async () => {
  await kubelet.addNodes("w1");
  const product = asProduct();
  await product.list(pathOf("nodes"));
  await product.patch(`${pathOf("nodes", { name: "w1" })}?dryRun=All`, {});
  await product.patch(pathOf("nodes", { name: "w1" }), {});

  expect(cluster.audit.requests().map(({ verb }) => verb)).toEqual(["list", "patch", "patch"]);
  expect(cluster.audit.writes()).toMatchObject([{ user: "fleetroll", verb: "patch", resource: "nodes", name: "w1" }]);
  await cluster.mark();
  expect(cluster.audit.requests()).toEqual([]);
});

it("cuts the product off at the gate, and lets it back", async () => {
  const product = asProduct();
  await product.get("/version");
  cluster.gate.close();
  await expect(product.get("/version")).rejects.toThrow();

  cluster.gate.hang();
  const before = cluster.gate.connections();
  const hung = expect(asProduct().get("/version")).rejects.toThrow();
  await eventually(() => cluster.gate.connections() > before);
  cluster.gate.open();
  await hung;
  expect(await product.get("/version")).toMatchObject({ major: "1" });
});

it("is empty again after a reset", async () => {
  await kubelet.addNodes("w1");
  await workloads.addNamespace("shop", { serviceAccounts: ["till"] });
  await Promise.all([
    workloads.addDeployment({ name: "web", namespace: "shop", replicas: 2, emptyDir: true }),
    workloads.addDaemonSet({ name: "agent" }),
    workloads.addMirrorPod({ name: "etcd-w1", namespace: "kube-system", node: "w1" }),
    api.create(pathOf("leases", { namespace: "kube-system" }), { metadata: { name: "fleetroll" } }),
  ]);
  const held = kubelet.script({ hold: true });
  await createJob("w1");
  await held.reached();

  await cluster.reset();
  for (const resource of ["nodes", "pods", "jobs", "deployments"]) expect(await api.list(pathOf(resource))).toEqual([]);
  expect(await api.find(pathOf("namespaces", { name: "shop" }))).toBeUndefined();
  expect(await api.find(pathOf("leases", { namespace: "kube-system", name: "fleetroll" }))).toBeUndefined();
  expect((await cluster.history()).events).toEqual([]);
});

it("serves channels", async () => {
  const channels = await useChannelServer();
  const ask = (url) => fetch(url, { redirect: "manual" });
  const released = await ask(channels.release("stable", "v1.34.1+k3s1"));
  expect([released.status, released.headers.get("location")]).toEqual([302, expect.stringMatching(/v1.34.1%2Bk3s1$/)]);
  expect((await ask(channels.move("old", "stable"))).status).toBe(301);
  expect((await ask(channels.fail("stable", 503))).status).toBe(503);
  expect((await ask(channels.url("unknown"))).status).toBe(404);
  expect(channels.requests).toHaveLength(4);
});
