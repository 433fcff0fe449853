import { describe, expect, it } from "vitest";
import type { WebhookSetup, WorkloadSetup } from "../../../sandbox/setup.ts";
import { MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { DRAIN } from "../../support/documents.ts";
import { naming, saying } from "../../support/report.ts";
import { useCluster } from "../../support/sandbox-cluster.ts";

const UNFORESEEN = { ignore: ["WebhookAtRisk"] };

/** By default its only pod can run on w1 alone. */
async function withWebhook(webhook: Partial<WebhookSetup> = {}, workload: Partial<WorkloadSetup> = {}) {
  const t = await useCluster();
  t.edge.addWorkload({ name: "policy", namespace: "guard", nodes: ["w1"], pinned: true, ...workload });
  const hold = t.edge.addWebhook({ name: "policy", namespace: "guard", sees: ["pods"], except: ["guard"], ...webhook });
  const at = (type: string): number =>
    t.edge.history.find((entry) => entry.type === type && entry.node === "w1")?.at ?? Number.NaN;
  return { ...t, hold, at };
}

describe("a drain that would take a webhook's last pod", () => {
  it("is blocked before any cordon, by name, and resumes unaided", async () => {
    const t = await withWebhook();
    await t.applyPlan(DRAIN);
    const { cluster } = await t.after(MINUTE);
    expect(cluster).toMatchObject(saying("Blocked", "WebhookAtRisk", "w1", "policy.example.com", "guard/policy-"));
    expect(t.edge.counts().actions).toEqual({});
    t.hold.release();
    expect((await t.ended()).status.phase).toBe("Succeeded");
  });

  it.each<[Partial<WebhookSetup>, Partial<WorkloadSetup>, string]>([
    [{ sees: ["nodes"], mutating: true }, {}, "uncordoned"],
    [{ sees: ["jobs"] }, {}, "upgraded"],
    [{ sees: ["pods/eviction"], except: [] }, {}, "drained"],
    [{}, { nodes: ["w1", "w1"] }, "upgraded"],
  ])("is a blocker for the webhook %j on the pods %j", async (webhook, workload, purpose) => {
    const { blockers } = await (await withWebhook(webhook, workload)).previewPlan(DRAIN);
    expect(blockers).toMatchObject([{ reason: "WebhookAtRisk", message: naming(`not be ${purpose}`) }]);
  });

  it("is a blocker when every other node is cordoned", async () => {
    const t = await withWebhook({}, { pinned: false });
    for (const node of ["s1", "w2"]) t.edge.cordon(node);
    expect((await t.previewPlan(DRAIN)).blockers).toMatchObject([{ reason: "WebhookAtRisk" }]);
  });

  it.each<[string, Partial<WebhookSetup>, Partial<WorkloadSetup>]>([
    ["it fails open", { failOpen: true }, {}],
    ["it does not see the Plan's namespace", { except: ["guard", "system-upgrade"] }, {}],
    ["it sees nothing of a drain", { sees: [] }, {}],
    ["its pod can move", {}, { pinned: false }],
    ["it has a replica on another node", {}, { nodes: ["w1", "w2"] }],
    ["a drain leaves its pod", {}, { kind: "DaemonSet" }],
  ])("is not mentioned when %s", async (_when, webhook, workload) => {
    const { blockers, warnings } = await (await withWebhook(webhook, workload)).previewPlan(DRAIN);
    expect([...blockers, ...warnings.filter((each) => each.includes("webhook"))]).toEqual([]);
  });

  it.each<[Partial<WebhookSetup>, Partial<WorkloadSetup>, string]>([
    [{ except: [] }, { pinned: false }, "own successor"],
    [{ except: ["guard", "system-upgrade"] }, {}, "cannot be replaced"],
  ])("is a warning when the webhook %j holds up only other pods", async (webhook, workload, words) => {
    const t = await withWebhook(webhook, workload);
    t.edge.addPod({ name: "web", node: "w1" });
    expect(await t.previewPlan(DRAIN)).toMatchObject({
      blockers: [],
      warnings: expect.arrayContaining([naming(words)]),
    });
  });
});

describe("a webhook that goes with the drain", () => {
  it.each(["pods", "jobs"] as const)("and sees %s fails the node, uncordoned within 2 minutes", async (resource) => {
    const t = await withWebhook({ sees: [resource] });
    t.edge.forbid("objects");
    await t.applyPlan(DRAIN);
    const { cluster, nodes } = await t.ended();
    expect(nodes.w1).toMatchObject(saying("Failed", "PodRejected", "policy.example.com", "not cordoned", "retry"));
    expect(t.at("uncordon") - t.at("eviction")).toBeLessThan(2 * MINUTE);
    expect(cluster.warnings.filter((each) => each.includes("webhook"))).toEqual([naming("not checked", "manifest")]);
    expect(t.lines("cordon")).toEqual(["cordon s1", "cordon w1"]);
  });

  it("and keeps an evicted pod from ending is found out by a dry run", async () => {
    const t = await withWebhook();
    t.edge.addPod({ name: "held", node: "w1", stuck: true });
    await t.applyPlan(DRAIN, UNFORESEEN);
    expect((await t.ended()).nodes.w1).toMatchObject(saying("Failed", "PodRejected", "policy.example.com"));
    expect(t.at("uncordon") - t.at("eviction")).toBeLessThan(2 * MINUTE);
  });

  it("and is back a minute later fails nothing", async () => {
    const t = await withWebhook({ sees: ["pods", "jobs", "nodes"] }, { pinned: false, startMs: MINUTE });
    await t.applyPlan(DRAIN);
    expect((await t.ended()).status.phase).toBe("Succeeded");
    expect(t.at("jobCreated") - t.at("eviction")).toBeGreaterThanOrEqual(MINUTE);
  });

  it("and sees Nodes is named for as long as it refuses the uncordon", async () => {
    const t = await withWebhook({ sees: ["nodes"] });
    await t.applyPlan(DRAIN, UNFORESEEN);
    const { cluster } = await t.after(5 * MINUTE);
    expect(cluster).toMatchObject({ phase: "Blocked", message: naming("policy.example.com", "failurePolicy") });
    t.hold.release();
    expect((await t.after(10 * SECOND)).nodes.w1).toMatchObject(saying("Failed", "PodRejected", "not cordoned"));
    expect(t.edge.node("w1").unschedulable).toBe(false);
  });
});
