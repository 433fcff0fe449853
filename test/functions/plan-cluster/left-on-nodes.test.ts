import { describe, expect, it } from "vitest";
import { MINUTE } from "../../../shared/time/clock.ts";
import { OS_IMAGE, plan, upgrade } from "../../support/documents.ts";
import { useFleet } from "../../support/sandbox-fleet.ts";

const on = (node) => ({ nodeSelector: { matchLabels: { "kubernetes.io/hostname": node } } });
const patchOf = (node) => [plan("patch", { ...on(node), version: "v1", ...OS_IMAGE }), upgrade("up", ["patch"])];

/** The Upgrade `first` of one home has `s1` in its Job, and a laptop knows the cluster too. */
async function s1AtWork(cordon: boolean) {
  const { world, home, add } = await useFleet({});
  const laptop = await world.addHome();
  (await add("edge", {}, 1)).script({ hold: true });
  await home.apply([plan("servers", { ...on("s1"), cordon }), upgrade("first", ["servers"])]);
  await world.runFor(MINUTE);
  return { world, home, laptop };
}

describe.each([
  [true, "cordoned"],
  [false, "marked as in progress"],
])("with cordon: %s", (cordon, state) => {
  it.each([
    ["home", "ClusterBusy", "w1"],
    ["home", "ClusterBusy", "s1"],
    ["laptop", "HeldByOther", "w1"],
    ["laptop", "HeldByOther", "s1"],
  ])("a node at work is not called left behind by the %s, which is told %s of %s", async (who, reason, node) => {
    const t = await s1AtWork(cordon);
    await t[who].apply(patchOf(node));
    await t.world.runFor(MINUTE);

    const [cluster] = (await t[who].status("up")).clusters;
    expect(cluster).toMatchObject({ reason });
    expect((cluster.warnings ?? []).join()).not.toContain("Node s1 stays");
  });

  it("the same node is named once its home has stopped and the Lease has run out", async () => {
    const { world, home, laptop } = await s1AtWork(cordon);
    await home.stop();
    await world.runFor(MINUTE);
    await laptop.apply(patchOf("absent"));
    await world.runFor(MINUTE);

    const [{ warnings }] = (await laptop.status("up")).clusters;
    expect(warnings).toContainEqual(
      expect.stringContaining(`Node s1 stays ${state}, because a run of Plan servers was cut short on it.`),
    );
  });

  it("a lost node is named when its next target is refused", async () => {
    const { world, home, clusters } = await useFleet();
    clusters.edge.script({ hold: true, apiAway: {} });
    await home.apply([plan("all", { cordon }), upgrade("up", ["all"])]);
    await world.runUntil(async () => (await home.status("up")).reason === "LostDuringUpgrade");
    await home.apply([plan("all", { cordon, version: "v1.36.1+k3s1" })]);
    await world.runFor(MINUTE);
    clusters.edge.setAccess("open");
    await world.runUntil(async () => (await home.status("up")).reason === "VersionSkew");

    const [{ warnings }] = (await home.status("up")).clusters;
    expect(warnings).toContainEqual(expect.stringContaining(`Node s1 stays ${state}`));
    expect(warnings.join().includes("kubectl uncordon s1")).toBe(cordon);
  });
});
