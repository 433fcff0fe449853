import { describe, expect, it } from "vitest";
import { SandboxCluster } from "../../../sandbox/cluster.ts";
import { virtualTimeline } from "../../../sandbox/timeline.ts";
import { compress } from "../../../shared/agent/compression.ts";
import { LEGACY_READS, LegacyAgentReader } from "../../../shared/agent/legacy-agent.ts";
import { ClusterError } from "../../../shared/errors.ts";
import { LEVEL } from "../../../shared/model/agent/protocol.ts";
import { MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { useAgentRoute } from "../../support/agent-route.ts";
import { NEW, OLD } from "../../support/documents.ts";
import { eventually } from "../../support/eventually.ts";
import { workers } from "../../support/nodes.ts";
import { naming } from "../../support/report.ts";
import { useCluster } from "../../support/sandbox-cluster.ts";
import { START } from "../../support/sandbox-pipeline.ts";

const REMEDY = "fleetroll manifest --agent";
const WEB = { apiVersion: "apps/v1", kind: "Deployment", namespace: "shop", name: "web" };

function only(fields: string) {
  return (view) => view && Object.fromEntries(Object.entries(view).filter(([key]) => fields.split(" ").includes(key)));
}

const oldNode = only("name uid resourceVersion labels annotations unschedulable cordonedByOther ready kubeletVersion");
const oldPod = (pod) => ({
  ...only("namespace name uid labels phase mirror hasEmptyDir deletionAt node ready")(pod),
  controller: only("kind name")(pod.controller),
});

/** Answers as an agent of the first release does, and fails the test for a request that it would not know. */
function askFirstRelease(client, asked = []) {
  return async (read, schema) => {
    asked.push(read.objectKind ?? read.kind);
    expect(LEGACY_READS).toContain(read.kind);
    expect([read.since, read.which === "unsteady"]).toEqual([undefined, false]);
    const answer = await client.read(read);
    const trim = { node: oldNode, nodes: (nodes) => nodes.map(oldNode), allPods: (pods) => pods.map(oldPod) }[
      read.kind
    ];
    return schema.parse(JSON.parse(JSON.stringify(trim ? trim(answer) : answer)));
  };
}

/** The sandbox's pods are in no list of whole objects, as if they were too many for one. */
async function withOlderAgent() {
  const [server, ...rest] = workers(3);
  const t = await useCluster([{ ...server, cordoned: true }, ...rest]);
  const { connect } = t.home.outside;
  t.home.outside.connect = (...args) => {
    const client = connect(...args);
    return { ...client, read: (read) => new LegacyAgentReader({ name: "edge" }, askFirstRelease(client)).read(read) };
  };
  await t.home.restart();
  return t;
}

describe("through an agent of the first release", () => {
  it("a good release is upgraded, with one warning that gives the remedy", async () => {
    const t = await withOlderAgent();
    t.edge.addWorkload({ name: "web", nodes: ["w1", "w2", "w3"], startMs: 12 * SECOND });
    t.edge.addWorkload({ name: "db", kind: "StatefulSet", nodes: ["w2"], pinned: true });
    t.edge.addWorkload({ name: "cni", kind: "DaemonSet" });
    await t.applyPlan({ drain: {} });

    const { phase, warnings } = (await t.after(10 * MINUTE)).cluster;
    expect(phase).toBe("Succeeded");
    expect(warnings.filter((warning) => warning.includes(REMEDY))).toEqual([naming("edge", "older release")]);
  });

  it.each([
    ["fleetroll holds", ["login with ***"]],
    ["only the cluster has", []],
  ])("a log that it masks only by whole values gives away no Secret that %s", async (whose, logs) => {
    const t = await useCluster(workers(1));
    const { connect } = t.home.outside;
    const file = btoa("export REPO_PASSWORD=open-sesame");
    t.home.outside.connect = (...args) => {
      const client = connect(...args);
      const older = { ...client, read: (read) => client.read(read.kind === "logs" ? { ...read, mask: [] } : read) };
      return { ...client, read: (read) => new LegacyAgentReader({ name: "edge" }, askFirstRelease(older)).read(read) };
    };
    await t.home.restart();
    const secret = { apiVersion: "v1", kind: "Secret", metadata: { name: "repo" }, data: { file } };
    if (whose === "fleetroll holds") await t.home.apply([secret]);
    else t.edge.putSecret({ namespace: "system-upgrade", name: "repo" }, { type: "Opaque", data: { file } });
    t.edge.script({ exitCode: 1, logs: ["login with open-sesame"] });
    await t.applyPlan({ secrets: [{ name: "repo" }] }, { strategy: { retries: 0 } });

    expect((await t.after()).nodes.w1.reason).toBe("JobFailed");
    const explained = JSON.stringify(await t.home.api.explain({ cluster: "edge", node: "w1" }));
    expect(explained).toContain(`"logs":${JSON.stringify(logs)}`);
    expect(explained).not.toContain("open-sesame");
  });

  it.each(["Deployment", "DaemonSet"])("a release that breaks a %s stops at its first node", async (kind) => {
    const t = await withOlderAgent();
    t.edge.addWorkload({ name: "web", kind, nodes: ["w1", "w2", "w3"], onePerNode: true });
    t.edge.breakPods({ workload: "web", onVersion: NEW });
    await t.applyPlan({ drain: {} });

    expect((await t.after(15 * MINUTE)).cluster).toMatchObject({ phase: "Failed", reason: "WorkloadUnhealthy" });
    expect(t.actions("jobCreated")).toEqual(["jobCreated w1 upgrade"]);
  });
});

describe("its lists of whole objects", () => {
  function ship() {
    const cluster = new SandboxCluster({
      name: "ship",
      timeline: virtualTimeline(START),
      nodes: [{ name: "w1", version: OLD }],
    });
    const { uid, resourceVersion } = cluster.node("w1");
    const args = ["server", "--ingress-controller", "ingress-nginx", "--kube-apiserver-arg", "cloud-provider=aws"];
    const annotations = { "rke2.io/node-args": JSON.stringify(args) };
    cluster.putObject({
      ...{ apiVersion: "v1", kind: "Node", metadata: { name: "w1", uid, resourceVersion, annotations } },
      spec: { taints: [{ key: "karpenter.sh/disrupted", effect: "NoSchedule" }] },
      status: {
        nodeInfo: { bootID: "boot-1" },
        conditions: [{ type: "Ready", status: "True", lastTransitionTime: new Date(START).toISOString() }],
      },
    });
    const template = { spec: { containers: [] } };
    cluster.putObject({ ...WEB, metadata: { namespace: "shop", name: "web" }, spec: { replicas: 2, template } });
    const ownerReferences = [{ apiVersion: "apps/v1", kind: "ReplicaSet", name: "web-abc", controller: true }];
    const pod = (name, spec, condition) => ({
      ...{ apiVersion: "v1", kind: "Pod", spec, status: { conditions: [condition] } },
      metadata: { namespace: "shop", name, labels: { "pod-template-hash": "abc" }, ownerReferences },
    });
    cluster.putObject(pod("web-1", { nodeName: "w1" }, { type: "Ready", status: "True" }));
    cluster.putObject(pod("web-2", {}, { type: "PodScheduled", status: "False", reason: "Unschedulable" }));
    return cluster;
  }

  it("answer today's reads, and each is asked for once", async () => {
    const asked = [];
    const agent = new LegacyAgentReader({ name: "ship" }, askFirstRelease(ship().client(), asked));

    expect(await agent.read({ kind: "pods", node: "w1" })).toMatchObject([{ name: "web-1", ready: true }]);
    expect(await agent.read({ kind: "workloads", wanted: [WEB, { ...WEB, name: "gone" }] })).toMatchObject([
      { owner: { desired: 2 }, ready: 1, pods: [{ waiting: { reason: "Unschedulable" } }, { name: "web-1" }] },
      { owner: "deleted" },
    ]);
    expect(await agent.read({ kind: "node", name: "w1" })).toMatchObject({
      ...{ bootId: "boot-1", readySince: START, scaleDown: {} },
      taints: [{ key: "karpenter.sh/disrupted" }],
      ...{ ingressControllers: ["ingress-nginx"], componentFlags: { "kube-apiserver": ["cloud-provider"] } },
    });
    expect(await agent.read({ kind: "nodes", which: "unsteady", since: START })).toHaveLength(1);
    expect(await agent.read({ kind: "nodes", which: "unsteady", since: START + 1 })).toEqual([]);
    expect(asked.filter((kind) => /^[A-Z]/.test(kind)).sort()).toEqual(["Deployment", "Node", "Pod"]);
  });

  it("show that an operator owns a budget", async () => {
    const cluster = ship();
    const owner = { apiVersion: "ceph.rook.io/v1", kind: "CephCluster", name: "ceph" };
    const metadata = { namespace: "rook", name: "osd", ownerReferences: [owner] };
    cluster.putObject({ apiVersion: "policy/v1", kind: "PodDisruptionBudget", metadata });
    const agent = new LegacyAgentReader({ name: "ship" }, askFirstRelease(cluster.client()));
    expect(await agent.read({ kind: "budgets" })).toMatchObject([{ name: "osd", owner }]);
  });

  it("give way to its trimmed pods when one is too large to send", async () => {
    const cluster = ship();
    cluster.addPod({ name: "till", node: "w1" });
    const ask = askFirstRelease(cluster.client());
    const agent = new LegacyAgentReader({ name: "ship" }, (read, schema) =>
      read.kind === "objects" ? Promise.reject(new ClusterError("Unreachable", "too large")) : ask(read, schema),
    );

    expect(await agent.read({ kind: "pods", node: "w1" })).toMatchObject([{ controller: { apiVersion: "apps/v1" } }]);
  });
});

it("an agent that names no level is asked nothing that it does not know, until it is updated", async () => {
  const route = useAgentRoute({ hosting: { holdFor: () => Number.MIN_VALUE, pollMs: 25 } });
  const { token } = await route.api.importAgent({ name: "ship" });
  const visit = (more = {}) => route.post("ship", token, { protocol: 1, version: "0.1.0", uid: "uid", ...more });
  await visit();

  const client = await route.clientFor("ship");
  await expect(client.read({ kind: "rivalPods" })).rejects.toMatchObject({
    reason: "Forbidden",
    message: naming(REMEDY),
  });
  const restart = { kind: "restartDeployment", namespace: "shop", name: "web", uid: "uid", run: "run" };
  expect(await client.act(restart, Number.POSITIVE_INFINITY)).toMatchObject({
    result: "refused",
    message: naming(REMEDY),
  });

  await visit({ level: LEVEL });
  const reading = (await route.clientFor("ship")).read({ kind: "rivalPods" });
  const call = await eventually(async () => (await visit({ level: LEVEL })).calls?.[0] ?? false);
  await visit({ level: LEVEL, replies: [{ id: call.id, packed: compress([{ answer: [] }]) }] });
  expect(await reading).toEqual([]);
});
