import { describe, expect, it, onTestFinished } from "vitest";
import { eventually, pathOf, useControlPlane } from "../../support/fixtures.ts";
import { KUBEADM_CONFIG } from "../../support/kube/kubeadm.ts";
import { freePorts } from "../../support/loopback.ts";
import { aJob, NAMESPACE } from "./fixture.ts";
import { VOLUMES } from "./objects.ts";
import { addPlanCrd, realWorld } from "./real-world.ts";
import { conformanceSuite } from "./suite.ts";

const cluster = await useControlPlane();

conformanceSuite(() => realWorld(cluster));

// The sandbox has no CRDs and no kubelet to lose, so these have no twin there.
describe("a Plan CRD of an odd shape", () => {
  const rivals = { kind: "rivalPlans", names: ["agent-plan"] };

  function addPlan(path, version, fields) {
    const plan = {
      apiVersion: `upgrade.cattle.io/${version}`,
      kind: "Plan",
      metadata: { name: "agent-plan" },
      ...fields,
    };
    return cluster.api.create(`/apis/upgrade.cattle.io/${version}/${path}`, plan);
  }

  it("holds no rival when it serves another version", async ({ read }) => {
    await addPlanCrd(cluster, { version: "v2beta1" });
    await addPlan("namespaces/default/plans", "v2beta1");
    expect(await read(rivals)).toEqual([]);
  });

  it("holds no rival when it is not namespaced", async ({ read }) => {
    await addPlanCrd(cluster, { scope: "Cluster" });
    await addPlan("plans", "v1");
    expect(await read(rivals)).toEqual([]);
  });

  it("is read whatever its Plans hold", async ({ read }) => {
    await addPlanCrd(cluster);
    await addPlan("namespaces/default/plans", "v1", { spec: "text", status: [1] });
    expect(await read(rivals)).toEqual([{ namespace: "default", name: "agent-plan", controllerRuns: false }]);
  });
});

it("shows the termination message of a pod whose log is gone", async ({ makeRoomForJobs, start, untilJobs, read }) => {
  await makeRoomForJobs();
  cluster.kubelet.script({ exitCode: 1, message: "no space left\n" });
  await start();
  const [pod] = (await untilJobs({ pods: [{ phase: "Failed" }] })).pods;
  expect(await read({ kind: "logs", namespace: NAMESPACE, pod: pod.name, mask: [] })).toEqual(["no space left"]);
});

describe("what only looks like kubeadm's", () => {
  it.for([
    { ClusterConfiguration: "a: [" },
    { ClusterConfiguration: "- kubernetesVersion" },
    { ClusterConfiguration: null },
  ])("a configuration of %j has no version", async (data, { world, read }) => {
    await world.initKubeadm({ version: "v1.33.4", servers: [] });
    await cluster.api.patch(KUBEADM_CONFIG, { data });
    expect(await read({ kind: "kubeadmConfig" })).toEqual({ version: "", externalEtcd: false });
  });

  it("a control plane that the cluster hosts is none of its components", async ({ read }) => {
    const labels = { component: "etcd" };
    await cluster.workloads.addStatefulSet({ name: "tenant", namespace: "kube-system", node: "w1", labels });
    await cluster.workloads.addMirrorPod({ name: "elsewhere", node: "w1", labels });
    expect(await read({ kind: "components" })).toEqual([]);
  });
});

describe("objects that only a real server has", () => {
  it("say what they are, though a built-in kind's list leaves that out", async ({ read }) => {
    expect((await read({ kind: "objects", apiVersion: "v1", objectKind: "Node" })).objects).toMatchObject([
      { key: "w1", content: { apiVersion: "v1", kind: "Node", metadata: { name: "w1", uid: expect.any(String) } } },
      { key: "w2" },
    ]);
  });

  it("are read past the first page", async ({ world, read }) => {
    await world.addVolume("default", "first", {});
    const volume = (index) => ({ apiVersion: VOLUMES.apiVersion, kind: "Volume", metadata: { name: `v${index}` } });
    const path = `/apis/${VOLUMES.apiVersion}/namespaces/default/disks`;
    await Promise.all(Array.from({ length: 500 }, (_, index) => cluster.api.create(path, volume(index))));
    expect(new Set((await read(VOLUMES)).objects.map(({ key }) => key)).size).toBe(501);
  });

  it("are refused, with no outage, while their aggregated server is missing", async ({ read }) => {
    const services = "/apis/apiregistration.k8s.io/v1/apiservices";
    const name = "v1.metrics.example.com";
    const service = { namespace: "default", name: "absent" };
    const spec = { group: "metrics.example.com", version: "v1", groupPriorityMinimum: 1, versionPriority: 1, service };
    await cluster.api.create(services, { metadata: { name }, spec });
    onTestFinished(() => cluster.api.delete(`${services}/${name}`));
    const usage = { kind: "objects", apiVersion: "metrics.example.com/v1", objectKind: "Usage" };
    await eventually(async () => expect(await read(usage)).toMatchObject({ unlisted: "refused", status: 503 }));
  });
});

describe("an admission webhook that is down", () => {
  it.for(["validating", "mutating"])("is a refusal and no outage, when %s", async (type, fixture) => {
    const { world, makeRoomForJobs, read, act, pods, patchNode } = fixture;
    await makeRoomForJobs();
    await world.addWorkload({ name: "web", node: "w1", kind: "bare" });
    const [{ namespace, name, uid }] = await pods();

    const [port] = await freePorts(1);
    const resources = ["pods", "pods/eviction", "jobs", "nodes"];
    const webhook = {
      name: "policy.example.com",
      clientConfig: { url: `https://127.0.0.1:${port}` },
      rules: [{ operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources }],
      admissionReviewVersions: ["v1"],
      sideEffects: "None",
    };
    const path = `/apis/admissionregistration.k8s.io/v1/${type}webhookconfigurations`;
    await cluster.api.create(path, { metadata: { name: "policy" }, webhooks: [webhook] });
    onTestFinished(async () => {
      await cluster.api.delete(`${path}/policy`);
      await eventually(() => cluster.api.patch(pathOf("nodes", { name: "w2" }), { metadata: { labels: { a: "b" } } }));
    });

    const refusal = { status: 500, message: expect.stringContaining('failed calling webhook "policy.example.com"') };
    await eventually(async () => expect(await read({ kind: "dryRun", job: aJob() })).toEqual(refusal));
    const refused = { result: "refused", ...refusal };
    expect(await patchNode({ unschedulable: true })).toEqual(refused);
    expect(await act({ kind: "createJob", job: aJob() })).toEqual(refused);
    for (const evict of [true, false]) {
      expect(await act({ kind: "removePod", namespace, name, uid, evict })).toEqual(refused);
    }
  });
});
