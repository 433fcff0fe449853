import { describe, expect, it } from "vitest";
import { HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { DRAIN } from "../../support/documents.ts";
import { server, worker } from "../../support/nodes.ts";
import { naming, saying } from "../../support/report.ts";
import { useCluster, WEB } from "../../support/sandbox-cluster.ts";
import { nodesOf } from "../../support/sandbox-history.ts";

const CEPH = { apiVersion: "ceph.rook.io/v1", kind: "CephCluster", name: "ceph" };

describe("a budget that allows no eviction", () => {
  it("upgrades by default when an operator lifts it at the cordon, with one warning", async () => {
    const t = await useCluster();
    t.edge.addOperator({ name: "manager", liftAfterMs: 20 * SECOND });
    const { blockers, warnings } = await t.previewPlan(DRAIN);
    expect(blockers).toEqual([]);
    expect(warnings.filter((each) => each.includes("budget"))).toEqual([naming("3 disruption", "default/manager-s1")]);
    await t.applyPlan(DRAIN);
    expect((await t.ended()).status.phase).toBe("Succeeded");
    expect(nodesOf(t.edge, "evictionRefused")).toContain("w2");
    expect(nodesOf(t.edge, "eviction")).toEqual(["s1", "w1", "w2"]);
    await t.after(MINUTE);
    expect(t.edge.obstacles().budgets).toMatchObject([{ healthy: 1 }, { healthy: 1 }, { healthy: 1 }]);
  });

  it.each([
    [{ owner: CEPH }, false],
    [{ owner: { apiVersion: "v1", kind: "ConfigMap", name: "operator-state" } }, false],
    [{ managers: ["postgres-operator"] }, false],
    [{ matchLabels: { "example.com/node": "w2" } }, false],
    [{ managers: ["helm", "argocd-controller", "kustomize-controller", "kubectl-client-side-apply"] }, true],
    [{ owner: { apiVersion: "apps/v1", kind: "Deployment", name: "web" } }, true],
  ])("with %j is a blocker: %s", async (signs, blocks) => {
    const t = await useCluster();
    t.edge.addPod({ name: "web", node: "w2", labels: { ...WEB, "example.com/node": "w2" } });
    t.edge.addBudget({ name: "keep-one", matchLabels: WEB, minAvailable: 1, ...signs });
    expect((await t.previewPlan(DRAIN)).blockers).toMatchObject(blocks ? [{ reason: "DisruptionBudget" }] : []);
  });

  it("is no blocker when it follows a role that another replica can take", async () => {
    const t = await useCluster();
    t.edge.addWorkload({ name: "db", kind: "StatefulSet", nodes: ["w1", "w2"] });
    t.edge.labelPod({ namespace: "default", name: "db-0" }, { role: "primary" });
    t.edge.addBudget({ name: "primary", matchLabels: { role: "primary" }, minAvailable: 1 });
    expect(await t.previewPlan(DRAIN)).toMatchObject({
      blockers: [],
      warnings: expect.arrayContaining([naming("default/primary")]),
    });
  });

  it("still blocks when it is a person's, beside an operator's on the same pod", async () => {
    const t = await useCluster();
    t.addBudget();
    t.edge.addBudget({ name: "osd", matchLabels: WEB, maxUnavailable: 0, owner: CEPH });
    expect((await t.previewPlan(DRAIN)).blockers).toMatchObject([{ message: naming("default/keep-one", "never") }]);
  });
});

describe("a node that waits on a budget with no drain.timeout", () => {
  async function stuckOn(node: string, nodes = [server("s1"), worker("w1"), worker("w2")]) {
    const t = await useCluster(nodes);
    const operator = t.edge.addOperator({ name: "db", nodes: [node], liftAfterMs: 100 * HOUR });
    await t.applyPlan(DRAIN);
    await t.until(`cordon ${node}`);
    return { ...t, operator };
  }

  it("is uncordoned after 30 minutes, lets other workers go first, and is tried again after as long", async () => {
    const t = await stuckOn("w1");
    await t.after(29 * MINUTE);
    expect(t.edge.node("w1").unschedulable).toBe(true);
    await t.after(MINUTE + 10 * SECOND);
    expect(t.edge.node("w1").unschedulable).toBe(false);
    await t.home.restart();
    const { cluster, nodes } = await t.after(29 * MINUTE);
    expect(cluster).toMatchObject(saying("Blocked", "DisruptionBudget", "default/db-w1", "retry up edge/w1"));
    expect(nodes).toMatchObject({ w1: { phase: "Pending", reason: "DisruptionBudget" }, w2: { phase: "Succeeded" } });
    expect(t.lines("cordon")).toEqual(["cordon s1", "cordon w1", "cordon w2"]);
    await t.after(7 * MINUTE);
    expect(t.edge.node("w1").unschedulable).toBe(true);
    t.operator.release();
    expect((await t.ended()).status.phase).toBe("Succeeded");
  });

  it("is overtaken by nobody if it is a server, and a retry ends the pause", async () => {
    const t = await stuckOn("s1", [server("s1"), server("s2"), server("s3"), worker("w1")]);
    expect((await t.after(40 * MINUTE)).cluster).toMatchObject(saying("Blocked", "DisruptionBudget", "db-s1"));
    expect(t.lines("cordon", "uncordon")).toEqual(["cordon s1", "uncordon s1"]);
    t.operator.release();
    await t.home.api.retry({ upgrade: "up", cluster: "edge", node: "s1" });
    expect((await t.after(5 * MINUTE)).status.phase).toBe("Succeeded");
  });
});
