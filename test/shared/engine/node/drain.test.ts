import { describe, expect, it } from "vitest";
import { awaitVolumes, cordonNode, evictPods, podsToDrain } from "../../../../shared/engine/node/drain.ts";
import { aNode, aNodeContext, anActiveTask, aPlan, aPod, aReader, NOW } from "../../../support/engine.ts";

const DAEMON = { controller: { apiVersion: "apps/v1", kind: "DaemonSet", name: "cni" } };
const BARE = { controller: undefined };

describe("the drain's filters", () => {
  it.each(
    [
      ["a Deployment's pod", {}, {}, "remove"],
      ["a DaemonSet's pod", DAEMON, {}, "stay"],
      ["a DaemonSet's pod that may not be ignored", DAEMON, { ignoreDaemonSets: false }, "DaemonSetPod"],
      ["a DaemonSet's finished pod", { ...DAEMON, phase: "Failed" }, {}, "remove"],
      ["the pod of a deleted DaemonSet", DAEMON, {}, "UnmanagedPod", false],
      ["a static pod", { ...BARE, mirror: true }, {}, "stay"],
      ["a bare pod", BARE, {}, "UnmanagedPod"],
      ["a bare pod, with force", BARE, { force: true }, "remove"],
      ["a finished bare pod", { ...BARE, phase: "Succeeded" }, {}, "remove"],
      ["an emptyDir", { hasEmptyDir: true }, {}, "remove"],
      ["a protected emptyDir", { hasEmptyDir: true }, { deleteEmptydirData: false }, "LocalData"],
      ["a pod outside the selector", BARE, { podSelector: { matchLabels: { a: "b" } } }, "stay"],
      ["an upgrade's pod", { labels: { "upgrade.cattle.io/controller": "any" } }, {}, "stay"],
      ["a pod past the delete timeout", { deletionAt: NOW - 6000 }, { skipWaitForDeleteTimeout: 5 }, "stay"],
      ["a pod within the delete timeout", { deletionAt: NOW - 5000 }, { skipWaitForDeleteTimeout: 5 }, "remove"],
    ].map(([what, pod, drain, result, exists = true]) => ({ what, pod, drain, result, exists })),
  )("$what: $result", async ({ pod, drain, result, exists }) => {
    const { pods, obstacle } = await podsToDrain(aReader({ pods: [aPod("web-1", pod)], exists }), "w1", drain, NOW);
    expect(obstacle?.reason ?? (pods.length > 0 ? "remove" : "stay")).toBe(result);
  });

  it.each(["deleteEmptydirData", "deleteLocalData"])("name the option as the Plan spells it: %s", async (option) => {
    const reader = aReader({ pods: [aPod("web-1", { hasEmptyDir: true })] });
    expect((await podsToDrain(reader, "w1", { [option]: false }, NOW)).obstacle.message).toContain(`drain.${option}:`);
  });
});

describe("a drain", () => {
  const draining = (run, cluster, drain = {}, node = {}) =>
    aNodeContext({
      ...{ plan: aPlan({ drain }), spec: { strategy: { health: false } }, cluster, node: aNode("w1", node) },
      task: anActiveTask({ step: "drain", pods: ["uid-web-1"], ...run }),
    });

  it("fails before the cordon if it could never finish", async () => {
    const result = await cordonNode(draining({ pods: undefined }, { pods: [aPod("web-1", BARE)] }));
    expect(result).toMatchObject({ kind: "failed", ending: { reason: "UnmanagedPod" } });
  });

  it("chooses its pods again after somebody has uncordoned the node", async () => {
    expect(await cordonNode(draining())).toMatchObject({
      kind: "again",
      task: { run: { pods: undefined, attempt: 2 } },
    });
  });

  it("leaves alone a later pod of the same name", async () => {
    expect((await evictPods(draining({}, { pods: [aPod("web-1", { uid: "later" })] }))).kind).toBe("done");
  });

  it.each([
    ["fails if a pod was asked to leave", { deletionAt: NOW }, "failed"],
    ["starts its clock again if none was", {}, "again"],
  ])("at its timeout %s", async (_what, pod, kind) => {
    const context = draining({ stepAt: NOW - 60_000 }, { pods: [aPod("web-1", pod)] }, { timeout: "1m" });
    expect((await evictPods(context)).kind).toBe(kind);
  });

  it.each([
    ["waits for a volume that is attached", ["pv"], NOW, "waiting", 0],
    ["ends once the volume is detached", [], NOW, "done", 0],
    ["ends with a warning after two minutes", ["pv"], NOW - 120_000, "done", 1],
  ])("%s", async (_what, attachments, since, kind, warnings) => {
    const volumes = { claims: [{ namespace: "shop", name: "data", volume: "pv" }], attached: 1, since };
    const result = await awaitVolumes(draining({ volumes }, { attachments }));
    expect([result.kind, result.task.warnings?.length ?? 0]).toEqual([kind, warnings]);
  });
});
