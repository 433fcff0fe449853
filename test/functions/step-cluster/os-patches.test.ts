import { describe, expect, it } from "vitest";
import { DAY, HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { server, worker } from "../../support/nodes.ts";
import { naming, saying } from "../../support/report.ts";
import { useCluster } from "../../support/sandbox-cluster.ts";
import { expectUntouched, nodesOf, peakCordoned } from "../../support/sandbox-history.ts";

const NEEDS_REBOOT = { step: "prepare", exitCode: 75, logs: ["linux-image-6.1.0-40", "changed: 3"] };
const osUpgrade = (os = {}, spec = {}) => ({
  apiVersion: "fleetroll/v1",
  kind: "Upgrade",
  metadata: { name: "up" },
  spec: { clusters: {}, os, ...spec },
});

async function useNodes(nodes = [server("s1"), worker("w1"), worker("w2")]) {
  const t = await useCluster(nodes.map((node) => ({ ...node, lease: true })));
  t.edge.script({ step: "prepare", logs: ["changed: 0"] });
  const applyOs = (os?: object, spec?: object) => t.home.apply([osUpgrade(os, spec)]);
  return { ...t, applyOs, patch: (os?: object, spec?: object) => applyOs(os, spec).then(() => t.ended()) };
}

describe("os", () => {
  it("installs with no drain, one node after another, and reboots only the node that needs it", async () => {
    const t = await useNodes();
    t.edge.script({ node: "w1", ...NEEDS_REBOOT });
    t.edge.script({ node: "w2", step: "prepare", logs: ["changed: 1"] });
    const { status, nodes } = await t.patch();

    expect(status.phase).toBe("Succeeded");
    expect(
      t.lines("podStarted", "cordon", "nodeReady", "uncordon").map((line) => line.replace("podStarted ", "")),
    ).toEqual([
      ...["s1 pull", "s1 prepare", "w1 pull", "w1 prepare", "cordon w1", "w1 upgrade", "nodeReady w1", "uncordon w1"],
      ...["w2 pull", "w2 prepare"],
    ]);
    expect([nodes.s1.os, nodes.w1.os, nodes.w2.os]).toEqual([
      { changed: 0, rebooted: false, rebootDue: false },
      { changed: 3, rebooted: true, rebootDue: false },
      { changed: 1, rebooted: false, rebootDue: false },
    ]);
    expect(t.edge.jobs().filter(({ verdict }) => !verdict?.succeeded)).toEqual([]);
  });

  it("says which nodes still need a reboot, with reboot: never", async () => {
    const t = await useNodes();
    t.edge.script({ node: "w1", ...NEEDS_REBOOT });
    const { status, cluster, nodes } = await t.patch({ reboot: "never" });
    expect(status.phase).toBe("Succeeded");
    expect(nodes.w1.os).toEqual({ changed: 3, rebooted: false, rebootDue: true });
    expect(cluster.warnings).toEqual(["1 node still needs a reboot: w1."]);
    expectUntouched(t.edge);
  });

  it("patches again when reboot or exclude is edited, but not for the order of exclude", async () => {
    const t = await useNodes([server("s1")]);
    const rollouts = [];
    for (const os of [{ reboot: "never" }, {}, { exclude: ["a", "b"] }, { exclude: ["b", "a"] }]) {
      await t.applyOs(os);
      rollouts.push((await t.after(MINUTE)).status.rollout);
    }
    expect(rollouts).toEqual(["up-1", "up-2", "up-3", "up-3"]);
    expect(nodesOf(t.edge, "podStarted", "prepare")).toHaveLength(3);
  });

  it("reboots every node with reboot: always, within the workers' concurrency", async () => {
    const t = await useNodes([server("s1"), ...["w1", "w2", "w3"].map((name) => worker(name))]);
    const { status } = await t.patch(
      { updates: "none", reboot: "always" },
      { strategy: { workers: { concurrency: 2 } } },
    );
    expect(status.phase).toBe("Succeeded");
    expect(nodesOf(t.edge, "jobCreated")).toEqual(["s1", "w1", "w2", "w3"]);
    expect(peakCordoned(t.edge)).toBe(2);
  });

  it("fails a node whose boot ID stays the same", async () => {
    const t = await useNodes();
    t.edge.script({ node: "w1", ...NEEDS_REBOOT });
    t.edge.script({ node: "w1", keepVersion: true });
    const { nodes } = await t.patch();
    expect(nodes.w1).toMatchObject({ ...saying("Failed", "NodeNotReady", "same boot ID"), os: { rebootDue: true } });
    expect(nodes.w2.phase).toBe("Pending");
  });

  it("installs on no further node once updates have broken a workload", async () => {
    const t = await useNodes();
    t.edge.addWorkload({ name: "cni", kind: "DaemonSet" });
    t.edge.script({ node: "w1", step: "prepare", runMs: MINUTE });
    await t.applyOs();
    await t.until("podStarted w1 prepare");
    t.edge.breakPods({ workload: "cni", node: "w1" });
    expect((await t.ended()).nodes.w1).toMatchObject({ phase: "Failed", reason: "WorkloadUnhealthy" });
    expect(nodesOf(t.edge, "jobCreated")).not.toContain("w2");
  });

  it("is not held up by a budget where no reboot is needed, and spares a lone node its drain", async () => {
    const t = await useNodes();
    t.addBudget();
    expect((await t.patch()).status.phase).toBe("Succeeded");

    const lone = await useNodes([server("s1")]);
    lone.edge.addPod({ name: "till", node: "s1" });
    expect((await lone.patch({ reboot: "always" })).nodes.s1.os.rebooted).toBe(true);
    expect(lone.lines("eviction")).toEqual([]);
  });

  it("lets an installation end during a pause, and reboots only after it", async () => {
    const t = await useNodes();
    t.edge.script({ node: "s1", ...NEEDS_REBOOT, runMs: 5 * MINUTE, times: 1 });
    await t.applyOs();
    await t.until("podStarted s1 prepare");
    await t.home.api.pause({ upgrade: "up" });
    expect((await t.after(HOUR)).nodes.s1).toMatchObject({ phase: "Pending", os: { changed: 3, rebootDue: true } });
    expect(t.lines("podEnded", "cordon")).toEqual(["podEnded s1 pull", "podEnded s1 prepare"]);

    t.edge.script({ node: "s1", step: "prepare", exitCode: 75, logs: ["changed: 0"] });
    await t.home.api.resume({ upgrade: "up" });
    expect((await t.ended()).nodes.s1.os).toEqual({ changed: 3, rebooted: true, rebootDue: false });
  });

  it("says in plan that it has no revert", async () => {
    const t = await useNodes();
    const { items } = await t.home.api.preview({ resources: [osUpgrade()] });
    expect(items[0].clusters[0].warnings).toContainEqual(naming("no revert"));
  });
});

describe("os on a schedule", () => {
  const DAILY = { schedule: { cron: "0 2 * * *", repeat: true }, strategy: { retries: 0 } };

  it("loses no cordon to a failed download, and patches every node at the next tick", async () => {
    const t = await useNodes();
    const down = t.edge.script({ node: "w1", step: "pull", exitCode: 1, logs: ["Could not reach the mirror."] });
    await t.applyOs({}, DAILY);
    expect((await t.after(DAY)).nodes.w1).toMatchObject(saying("Failed", "JobFailed", "mirror", "not cordoned"));
    expectUntouched(t.edge);

    down.remove();
    expect((await t.after(DAY)).status).toMatchObject({ rollout: "up-2", phase: "Succeeded" });
    expect(nodesOf(t.edge, "podStarted", "prepare")).toEqual(["s1", "s1", "w1", "w2"]);
  });

  it("does not pass a node whose installation has failed at the next tick", async () => {
    const t = await useNodes();
    t.edge.script({ node: "w1", step: "prepare", exitCode: 1, times: 1 });
    await t.applyOs({}, DAILY);
    expect((await t.after(2 * DAY)).status).toMatchObject({ rollout: "up-2", phase: "Failed", reason: "JobFailed" });
    expect(nodesOf(t.edge, "jobCreated")).not.toContain("w2");

    await t.home.api.skip({ upgrade: "up", cluster: "edge", node: "w1" });
    const { status, nodes } = await t.after(DAY);
    expect([status.rollout, status.phase, nodes.w1.phase]).toEqual(["up-3", "Succeeded", "Succeeded"]);
  });

  it("says that a tick waits for the rollout before it", async () => {
    const t = await useNodes([server("s1")]);
    await t.applyOs({}, DAILY);
    await t.home.api.pause({ upgrade: "up" });
    expect((await t.after(2 * DAY)).status.warnings).toContainEqual(naming("The tick of", "once rollout up-1"));
  });
});
