import { describe, expect, it } from "vitest";
import type { SandboxCluster } from "../../../sandbox/cluster.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { DRAIN, NEW, OLD_MEMBER, OS_PATCH, upgrade } from "../../support/documents.ts";
import { server, worker } from "../../support/nodes.ts";
import { naming, saying } from "../../support/report.ts";
import { useCluster } from "../../support/sandbox-cluster.ts";

const servers = (count: number) =>
  Array.from({ length: count }, (_, index) => server(`s${index + 1}`, { version: OLD_MEMBER }));
const taint = (key: string, effect = "NoSchedule") => ({ taints: [{ key, value: "", effect }] });
const KURED = { kuredMark: "weave.works/kured-reboot-in-progress" };

function addRivalPod(edge: SandboxCluster, node: string, phase: "Running" | "Succeeded" = "Running"): void {
  const labels = { "upgrade.cattle.io/controller": "system-upgrade-controller", "upgrade.cattle.io/node": node };
  edge.addPod({ name: "apply-os", node, labels, phase, controller: "Job" });
}

describe("a server that another tool is at work on", () => {
  it.each([
    ["kured", KURED],
    ["cluster-autoscaler", taint("ToBeDeletedByClusterAutoscaler")],
    ["Karpenter", taint("karpenter.sh/disrupted")],
  ])("holds the other two back while %s has its mark there", async (tool, marks) => {
    const t = await useCluster(servers(3));
    t.edge.show("s3", marks);
    expect((await t.previewPlan(DRAIN)).blockers).toMatchObject([
      { reason: "RivalController", message: naming(tool, "s3") },
    ]);
    await t.applyPlan(DRAIN);
    expect((await t.after(MINUTE)).cluster).toMatchObject(saying("Blocked", "RivalController", tool, "s3"));
    expect(t.lines()).toEqual([]);
    t.edge.show("s3", {});
    expect((await t.ended()).status.phase).toBe("Succeeded");
  });

  it.each([false, true])("holds a recipe back for system-upgrade-controller's Job (old agent: %s)", async (old) => {
    const t = await useCluster(servers(3));
    addRivalPod(t.edge, "s2");
    if (old) t.edge.forbid("rivalPods");
    await t.home.apply([upgrade("up", [], { plans: undefined, kubernetes: { version: NEW } })]);
    expect((await t.after(MINUTE)).cluster).toMatchObject(saying("Blocked", "RivalController", "default/apply-os"));
    expect(t.lines("jobCreated")).toEqual([]);
  });

  it("leaves room for one at a time among five", async () => {
    const t = await useCluster(servers(5));
    t.edge.show("s5", KURED);
    await t.applyPlan({ ...DRAIN, concurrency: 2 });
    expect((await t.after(5 * MINUTE)).cluster).toMatchObject(saying("Blocked", "RivalController", "s5"));
    const cordons = ["s1", "s2", "s3", "s4"].flatMap((name) => [`cordon ${name}`, `uncordon ${name}`]);
    expect(t.lines("cordon", "uncordon")).toEqual(cordons);
  });

  it("releases a draining server before its Job", async () => {
    const t = await useCluster(servers(3));
    const slow = t.edge.addPod({ name: "slow", node: "s1", stuck: true });
    await t.applyPlan(DRAIN);
    await t.until("eviction s1");
    t.edge.show("s2", KURED);
    slow.release();
    expect((await t.after(MINUTE)).cluster).toMatchObject(saying("Blocked", "RivalController", "s2"));
    expect(t.lines("cordon", "jobCreated", "uncordon")).toEqual(["cordon s1", "uncordon s1"]);
  });

  it("is none that is merely cordoned, a candidate for removal, or has a finished Job", async () => {
    const t = await useCluster(servers(3));
    t.edge.cordon("s3");
    t.edge.show("s3", taint("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule"));
    addRivalPod(t.edge, "s3", "Succeeded");
    await t.applyPlan(DRAIN);
    expect((await t.ended()).status.phase).toBe("Succeeded");
  });
});

describe("a worker that another tool is at work on", () => {
  it.each(["from the start", "since the plan was made"])("%s is left until the others are done", async (when) => {
    const t = await useCluster();
    await t.applyPlan(DRAIN);
    if (when !== "from the start") await t.until("cordon s1");
    t.edge.show("w1", KURED);
    const { cluster, nodes } = await t.after(MINUTE);
    expect(cluster).toMatchObject(saying("Blocked", "RivalController", "kured", "w1"));
    expect(nodes).toMatchObject({ w1: { phase: "Pending" }, w2: { phase: "Succeeded" } });
    t.edge.show("w1", {});
    expect((await t.ended()).status.phase).toBe("Succeeded");
  });

  it("is known by a Job that has not cordoned it", async () => {
    const t = await useCluster([server("s1"), worker("w1")]);
    addRivalPod(t.edge, "w1");
    await t.applyPlan(DRAIN);
    expect((await t.after(MINUTE)).nodes.w1).toMatchObject(saying("Pending", "RivalController", "default/apply-os"));
  });
});

it("system-upgrade-controller's own Kubernetes Plan is a rival to a Kubernetes Plan of any name, and to no other", async () => {
  const t = await useCluster();
  t.edge.addRivalPlan({ namespace: "cattle", name: "theirs", controllerRuns: true, image: "rancher/k3s-upgrade" });
  expect((await t.previewPlan(DRAIN)).blockers).toMatchObject([
    { reason: "RivalController", message: naming("cattle/theirs") },
  ]);
  expect((await t.previewPlan({ ...DRAIN, ...OS_PATCH })).blockers).toEqual([]);
});
