import { describe, expect, it } from "vitest";
import { resourceSchema } from "../../../../shared/model/resource.ts";
import { HOUR, MINUTE, SECOND } from "../../../../shared/time/clock.ts";
import { DRAIN, NEW, OS_PATCH, plan, SERVERS, upgrade, WORKERS } from "../../../support/documents.ts";
import { server, worker } from "../../../support/nodes.ts";
import { naming, saying } from "../../../support/report.ts";
import { useCluster, WEB } from "../../../support/sandbox-cluster.ts";

const GONE = { apiVersion: "flowcontrol.apiserver.k8s.io/v1beta3", resource: "flowschemas", removedIn: "1.34" };

const reasons = (blockers) => blockers.map(({ reason }) => reason);
const fillDisk = ({ edge }) => {
  edge.show("w2", { pressures: ["DiskPressure"] });
  return { release: () => edge.show("w2", {}) };
};

describe("a blocker", () => {
  it.each([
    ["NodePressure", fillDisk, ["DiskPressure", "w2"]],
    ["ApiServerNotReady", (t) => t.edge.failCheck("informer-sync"), ["[-]informer-sync failed"]],
    ["EtcdNotReady", (t) => t.edge.failCheck("etcd-readiness"), ["[-]etcd-readiness failed"]],
    ["RemovedApiInUse", (t) => t.edge.useDeprecatedApi(GONE), ["flowschemas", "v1beta3", "v1.34"]],
    ["DisruptionBudget", (t) => t.addBudget(), ["w2", "default/web", "default/keep-one", "never"]],
    ["Forbidden", (t) => t.edge.forbid("removePod"), ["create pods/eviction"]],
    ["Forbidden", (t) => t.edge.forbid("patchNode"), ["patch nodes"]],
  ])(
    "%s is the same in plan and in a rollout, which touches nothing and resumes unaided",
    async (reason, stage, words) => {
      const t = await useCluster();
      const hold = stage(t);
      const { blockers } = await t.previewPlan(DRAIN);
      expect(blockers).toMatchObject([{ reason, message: naming(...words) }]);
      await t.applyPlan(DRAIN);
      expect((await t.after(10 * MINUTE)).cluster).toMatchObject(saying("Blocked", reason, blockers[0].message));
      expect(t.edge.counts().actions).toEqual({});
      hold.release();
      expect((await t.ended()).status.phase).toBe("Succeeded");
    },
  );

  it("is one of many in plan, which lists them all beside the skew", async () => {
    const t = await useCluster([
      server("s1"),
      server("s2", { ready: false }),
      worker("w1", { version: "v1.31.0+k3s1" }),
      worker("w2"),
    ]);
    fillDisk(t);
    t.addBudget();
    t.edge.addPod({ name: "bare", node: "w2", controller: "none" });
    t.edge.failCheck("etcd");
    t.edge.failCheck("log");
    t.edge.useDeprecatedApi(GONE);
    expect(reasons((await t.previewPlan(DRAIN)).blockers)).toEqual([
      ...["VersionSkew", "NodeNotReady", "EtcdNotReady", "ApiServerNotReady", "EtcdTooOld", "RemovedApiInUse"],
      ...["NodePressure", "UnmanagedPod", "DisruptionBudget"],
    ]);
  });

  it("that is a budget shows on its node, and fails it after the drain's timeout, with no cordon", async () => {
    const t = await useCluster();
    const budget = t.addBudget();
    await t.applyPlan({ drain: { timeout: "2m" } });
    expect((await t.after(115 * SECOND)).nodes.w2).toMatchObject(saying("Pending", "DisruptionBudget", "keep-one"));
    const { nodes } = await t.after(40 * SECOND);
    expect(nodes.w2).toMatchObject(saying("Failed", "DrainTimeout", "default/web", "keep-one", "not cordoned"));
    expect(t.lines()).toEqual([]);
    budget.release();
    await t.home.api.retry({ upgrade: "up" });
    expect((await t.ended()).status.phase).toBe("Succeeded");
  });

  it("that is a bare pod on the last node fails that node before the first starts, until it is skipped", async () => {
    const t = await useCluster();
    t.edge.addPod({ name: "bare", node: "w2", controller: "none" });
    await t.applyPlan(DRAIN);
    expect((await t.ended()).nodes.w2).toMatchObject(
      saying("Failed", "UnmanagedPod", "default/bare", "retry up edge/w2"),
    );
    expect(t.lines()).toEqual([]);
    await t.home.api.skip({ upgrade: "up", cluster: "edge", node: "w2" });
    expect((await t.ended()).status.phase).toBe("Succeeded");
    expect(t.lines("cordon")).toEqual(["cordon s1", "cordon w1"]);
  });

  it.each([
    ["policy", "Failed", "Failed"],
    ["quota", "Blocked", "Pending"],
  ])("that is a %s in a later Plan's namespace holds back the first Plan", async (by, ofCluster, ofNode) => {
    const t = await useCluster();
    t.edge.addNamespace("guarded");
    t.edge.addServiceAccount({ namespace: "guarded", name: "default" });
    t.edge.refusePods({ by, namespace: "guarded" });
    await t.apply([
      plan("a", { nodeSelector: SERVERS }),
      plan("b", { nodeSelector: WORKERS }, { namespace: "guarded" }),
    ]);
    const { cluster, nodes } = await t.after(MINUTE);
    expect([cluster, nodes.w1]).toMatchObject([
      saying(ofCluster, "PodRejected", "Plan b"),
      saying(ofNode, "PodRejected"),
    ]);
    expect(t.lines()).toEqual([]);
  });
});

describe("no blocker", () => {
  it.each([
    ["a NotReady worker", (t) => t.edge.setReady("w2", false), ["NotReady", "w2"]],
    ["memory pressure", (t) => t.edge.show("w2", { pressures: ["MemoryPressure"] }), ["MemoryPressure", "w2"]],
    ["metrics that may not be read", (t) => t.edge.forbid("deprecatedApis"), ["not checked", "/metrics"]],
    ["a hidden /readyz", (t) => t.edge.forbid("readiness"), ["not checked", "/readyz"]],
    ["budgets that may not be read", (t) => t.addBudget() && t.edge.forbid("budgets"), ["budgets were not checked"]],
    [
      "a budget that is used up for now",
      (t) => t.addBudget() && t.edge.addPod({ name: "new", node: "w1", labels: WEB, phase: "Pending" }),
      ["keep-one", "no eviction now"],
    ],
  ])("but a warning, which the rollout keeps: %s", async (_what, stage, words) => {
    const t = await useCluster();
    stage(t);
    expect(await t.previewPlan(DRAIN)).toMatchObject({
      blockers: [],
      warnings: expect.arrayContaining([naming(...words)]),
    });
    await t.applyPlan(DRAIN);
    expect((await t.after(5 * MINUTE)).cluster.warnings).toContainEqual(naming(...words));
    expect(t.lines("uncordon")).toContain("uncordon s1");
  });

  it.each([
    ["1.33", {}],
    ["1.35", {}],
    ["", {}],
    ["1.34", { version: "v1.33.9+k3s1" }],
    ["1.34", OS_PATCH],
  ])("is an API that is removed in '%s', for %j", async (removedIn, spec) => {
    const t = await useCluster();
    t.edge.useDeprecatedApi({ ...GONE, removedIn });
    expect((await t.previewPlan({ ...DRAIN, ...spec })).blockers).toEqual([]);
  });

  it.each([
    [{ controller: "DaemonSet" }, {}],
    [{ phase: "Pending" }, {}],
    [{ namespace: "other" }, {}],
    [{}, { drain: { disableEviction: true } }],
    [{}, { drain: { podSelector: { matchLabels: { app: "other" } } } }],
    [{}, { drain: undefined }],
    [{}, { nodeSelector: SERVERS }],
  ])("is a budget over the pod %j, which %j would not evict", async (pod, spec) => {
    const t = await useCluster();
    t.edge.addPod({ name: "web", node: "w2", labels: WEB, ...pod });
    t.edge.addBudget({ name: "keep-one", matchLabels: WEB, maxUnavailable: 0 });
    expect((await t.previewPlan({ ...DRAIN, ...spec })).blockers).toEqual([]);
  });
});

describe("ignore", () => {
  it("takes effect at once, as a warning and one event", async () => {
    const t = await useCluster();
    t.edge.useDeprecatedApi(GONE);
    await t.applyPlan(DRAIN);
    await t.after(HOUR);
    const [spec, ignored] = [{ ignore: ["RemovedApiInUse"] }, naming("Ignored RemovedApiInUse", "flowschemas")];
    expect(await t.previewPlan(DRAIN, spec)).toMatchObject({
      blockers: [],
      warnings: expect.arrayContaining([ignored]),
    });
    await t.applyPlan(DRAIN, spec);
    await t.after(2 * SECOND);
    expect(t.lines("cordon")).toContain("cordon s1");
    expect((await t.ended()).cluster).toMatchObject({
      phase: "Succeeded",
      warnings: expect.arrayContaining([ignored]),
    });
    expect(await t.events("BlockerIgnored")).toMatchObject([
      { cluster: "edge", reason: "RemovedApiInUse", message: ignored },
    ]);
  });

  it("overrides only what it names, and is recorded once while another blocker lasts", async () => {
    const t = await useCluster();
    t.edge.failCheck("log");
    t.edge.failCheck("etcd");
    await t.applyPlan(DRAIN, { ignore: ["ApiServerNotReady"] });
    expect((await t.after(10 * MINUTE)).cluster).toMatchObject({ phase: "Blocked", reason: "EtcdNotReady" });
    expect(await t.events("BlockerIgnored")).toHaveLength(1);
  });
});

describe("the preflight", () => {
  it("runs once for a rollout, and lists pods only for a drain", async () => {
    for (const drain of [{}, undefined]) {
      const t = await useCluster();
      await t.applyPlan({ ...DRAIN, drain });
      await t.ended();
      const { readiness, deprecatedApis, allPods } = t.edge.counts().reads;
      expect([readiness, deprecatedApis, allPods]).toEqual([1, 1, drain && 1]);
    }
  });

  it("asks no node for its pods in plan", async () => {
    const t = await useCluster();
    t.edge.addPod({ name: "web", node: "w2" });
    expect((await t.previewPlan(DRAIN)).nodes.at(-1).evicts).toEqual(["default/web"]);
    expect([t.edge.counts().reads.allPods, t.edge.counts().reads.pods]).toEqual([1, undefined]);
  });

  it("judges a cluster when its window opens, and not before", async () => {
    const t = await useCluster();
    t.edge.addPod({ name: "bare", node: "w2", controller: "none" });
    await t.applyPlan(DRAIN, { windows: [{ start: "22:00", duration: "2h" }] });
    expect((await t.after(MINUTE)).cluster.reason).toBe("OutsideWindow");
    expect((await t.after(24 * HOUR)).cluster.reason).toBe("UnmanagedPod");
    expect(t.lines()).toEqual([]);
  });

  it("stops no cluster that has begun", async () => {
    const t = await useCluster();
    await t.home.apply([plan("k3s", { drain: {} }), upgrade("up", ["k3s"])], {});
    await t.until("cordon s1");
    t.edge.failCheck("log");
    expect(await t.previewPlan(DRAIN)).toMatchObject({
      blockers: [],
      warnings: expect.arrayContaining([naming("[-]log")]),
    });
    expect((await t.ended()).status.phase).toBe("Succeeded");
  });
});

describe("plan suggests skipping a NotReady node only once the Upgrade exists", () => {
  it("for the only node at the target", async () => {
    const t = await useCluster([server("s1"), worker("w1", { version: NEW, ready: false })]);
    const blockers = async () => (await t.previewPlan({ ...DRAIN, nodeSelector: WORKERS })).blockers;
    expect(await blockers()).toMatchObject([{ reason: "NodeNotReady", message: expect.stringMatching(/back\.$/) }]);
    await t.applyPlan({ ...DRAIN, nodeSelector: WORKERS });
    expect(await blockers()).toMatchObject([{ reason: "NodeNotReady", message: naming("fleetroll skip up edge") }]);
  });

  it("for a node that is down since an earlier upgrade", async () => {
    const t = await useCluster();
    await t.applyPlan(DRAIN);
    await t.ended();
    t.edge.setReady("w1", false);
    t.edge.addNode(worker("w3"));
    expect((await t.previewPlan(DRAIN)).blockers).toMatchObject([
      { node: "w1", message: naming("fleetroll skip up edge/w1") },
    ]);
    const resources = [plan("k3s"), upgrade("other", ["k3s"])].map((each) => resourceSchema.parse(each));
    const [{ blockers }] = (await t.home.api.preview({ resources })).items[0].clusters;
    expect(blockers).toMatchObject([{ node: "w1", message: expect.stringMatching(/Bring it back\.$/) }]);
  });
});
