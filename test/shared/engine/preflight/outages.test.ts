import { describe, expect, it } from "vitest";
import type { WorkloadSetup } from "../../../../sandbox/setup.ts";
import { canRunOn } from "../../../../shared/engine/scheduling.ts";
import type { NodeView, PodView } from "../../../../shared/model/observations.ts";
import { MINUTE } from "../../../../shared/time/clock.ts";
import { DRAIN, NEW } from "../../../support/documents.ts";
import { server, worker } from "../../../support/nodes.ts";
import { naming } from "../../../support/report.ts";
import { useCluster } from "../../../support/sandbox-cluster.ts";

const MOVES = naming("while its only replica moves", "Deployment default/shop (node w1)");
const STRANDED = naming("until the node is back", "Deployment default/shop (node w1)");
const TAINTED = { shows: { taints: [{ key: "gpu", value: "", effect: "NoSchedule" }] } };

function outagesIn(warnings: string[] = []): string[] {
  return warnings.filter((each) => /^(Down|Deleted) /.test(each));
}

describe("what will be down", () => {
  it.each<[Partial<WorkloadSetup>, unknown[]]>([
    [{ nodes: ["w1"] }, [MOVES]],
    [{ nodes: ["w1"], pinned: true }, [STRANDED]],
    [{ nodes: ["w1", "w1"], pinned: true }, [STRANDED]],
    [{ nodes: ["w1", "w1"] }, []],
    [{ nodes: ["w1", "w2"], pinned: true }, []],
    [{ nodes: ["w1"], kind: "DaemonSet" }, []],
  ])("is the same in plan and status for %j", async (workload, expected) => {
    const t = await useCluster();
    t.edge.addWorkload({ name: "shop", ...workload });
    expect(outagesIn((await t.previewPlan(DRAIN)).warnings)).toEqual(expected);
    await t.applyPlan(DRAIN);
    expect(outagesIn((await t.ended()).cluster.warnings)).toEqual(expected);
  });

  it("counts on no node that is tainted, cordoned or down", async () => {
    const others = [worker("w2", { cordoned: true }), worker("w3", { ready: false })];
    const t = await useCluster([server("s1", TAINTED), worker("w1"), ...others]);
    t.edge.addWorkload({ name: "shop", nodes: ["w1"] });
    expect(outagesIn((await t.previewPlan(DRAIN)).warnings)).toEqual([STRANDED]);
  });

  it("knows a volume that only one node has", async () => {
    const t = await useCluster();
    t.edge.addPod({ name: "db", node: "w1", controller: "StatefulSet" });
    t.edge.addVolume({ claim: "data", pod: "db", detachMs: 0 });
    const matchExpressions = [{ key: "kubernetes.io/hostname", operator: "In", values: ["w1"] }];
    const nodeAffinity = { required: { nodeSelectorTerms: [{ matchExpressions }] } };
    const spec = { claimRef: { namespace: "default", name: "data" }, nodeAffinity };
    t.edge.putObject({ apiVersion: "v1", kind: "PersistentVolume", metadata: { name: "pv-data" }, spec });
    expect(outagesIn((await t.previewPlan(DRAIN)).warnings)).toEqual([
      naming("until the node", "StatefulSet default/db"),
    ]);
  });

  it("has a pod that nothing makes again, but no Job and nothing that was down already", async () => {
    const t = await useCluster();
    t.edge.addPod({ name: "bare", node: "w1", controller: "none" });
    t.edge.addPod({ name: "batch", node: "w1", controller: "Job" });
    t.edge.addPod({ name: "broken", node: "w1", phase: "Pending" });
    const { warnings } = await t.previewPlan({ drain: { force: true } });
    expect(outagesIn(warnings)).toEqual([naming("for good", "Pod default/bare")]);
    expect(outagesIn((await t.previewPlan(DRAIN)).warnings), "without force, the drain is refused").toEqual([]);
  });

  it.each<[Partial<WorkloadSetup>, boolean, unknown[]]>([
    [{}, true, []],
    [{}, false, [MOVES]],
    [{ recreate: true }, true, [MOVES]],
    [{ pinned: true }, true, [STRANDED]],
  ])("under restartSingletons, for %j and the permission %s, decides on its budget too", async (more, may, down) => {
    const t = await useCluster();
    t.edge.addWorkload({ name: "shop", nodes: ["w1"], ...more });
    t.edge.addBudget({ name: "keep-one", matchLabels: { app: "shop" }, minAvailable: 1 });
    if (!may) t.edge.forbid("restartDeployment");
    const spec = { strategy: { restartSingletons: true } };
    expect(outagesIn((await t.previewPlan(DRAIN, spec)).warnings)).toEqual(down);
    await t.applyPlan(DRAIN, spec);
    const { cluster } = await t.after(5 * MINUTE);
    expect(cluster).toMatchObject(down.length > 0 ? { reason: "DisruptionBudget" } : { phase: "Succeeded" });
    expect(t.lines("eviction")).toEqual([]);
  });

  it("stays short however many there are", async () => {
    const t = await useCluster();
    for (let index = 0; index < 200; index++) t.edge.addWorkload({ name: `app-${index}`, nodes: ["w1"] });
    expect(outagesIn((await t.previewPlan(DRAIN)).warnings)).toEqual([naming("and 180 more")]);
  });
});

describe("a node", () => {
  const node = { name: "n1", ready: true, labels: { zone: "a", cores: "8" } } as unknown as NodeView;
  const gpu = { key: "gpu", value: "yes", effect: "NoSchedule" };
  const term = (key: string, operator: string, value: string) => ({
    matchExpressions: [{ key, operator, values: [value] }],
  });

  it.each<[PodView["placement"], Partial<NodeView>, boolean]>([
    [{ nodeSelector: { zone: "b" } }, {}, false],
    [{ nodeTerms: [term("zone", "In", "b"), term("cores", "Gt", "4")] }, {}, true],
    [{ nodeTerms: [term("cores", "Lt", "4"), {}] }, {}, false],
    [{ nodeTerms: [{ matchFields: [{ key: "metadata.name", operator: "In", values: ["n2"] }] }] }, {}, false],
    [{}, { taints: [{ ...gpu, effect: "PreferNoSchedule" }] }, true],
    [{ tolerations: [{ ...gpu, value: "no" }] }, { taints: [gpu] }, false],
    [{ tolerations: [{ key: "gpu", effect: "NoExecute" }] }, { taints: [gpu] }, false],
    [{ tolerations: [{ key: "gpu", effect: "" }] }, { taints: [gpu] }, true],
    [{ tolerations: [{ key: "", effect: "" }] }, { taints: [gpu], unschedulable: true }, true],
  ])("takes a pod with %j, given %j: %s", (placement, more, expected) => {
    expect(canRunOn({ placement } as PodView, { ...node, ...more })).toBe(expected);
  });
});

describe("plan warns", () => {
  it("of draining a lone node, which a recipe does only when told to", async () => {
    const t = await useCluster([server("s1")]);
    const lone = naming("s1", "only node");
    expect((await t.previewPlan(DRAIN)).warnings).toContainEqual(lone);
    expect((await t.previewPlan({ drain: undefined })).warnings).not.toContainEqual(lone);
    const { warnings, nodes } = await t.previewRecipe({ version: NEW });
    expect(warnings).not.toContainEqual(lone);
    expect(nodes.flatMap(({ steps }) => steps)).toContain("upgrade");
    expect(nodes.flatMap(({ steps }) => steps)).not.toContain("drain");
  });

  it("of workers that would get ahead of their servers by a patch, with the servers' version", async () => {
    const version = "v1.33.4+k3s1";
    const t = await useCluster([server("s1", { version }), worker("w1", { version })]);
    const nodeSelector = { matchLabels: { "kubernetes.io/hostname": "w1" } };
    const ahead = naming("v1.33.5", "ahead", `s1 (${version})`);
    const { blockers, warnings } = await t.previewPlan({ ...DRAIN, version: "v1.33.5+k3s1", nodeSelector });
    expect([blockers, warnings]).toEqual([[], [ahead]]);
    expect((await t.previewPlan({ ...DRAIN, version: "v1.33.5+k3s1" })).warnings).not.toContainEqual(ahead);
  });
});
