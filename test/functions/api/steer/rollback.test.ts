import { describe, expect, it } from "vitest";
import { resourceSchema } from "../../../../shared/model/resource.ts";
import { HOUR, MINUTE } from "../../../../shared/time/clock.ts";
import { allAt, BUILDS, DISTRIBUTIONS, useDistribution } from "../../../support/distributions.ts";
import { CHANNEL, NEW, NEWER, recipeUpgrade } from "../../../support/documents.ts";
import { server, worker } from "../../../support/nodes.ts";
import { naming, saying } from "../../../support/report.ts";
import { UPGRADE, useCluster } from "../../../support/sandbox-cluster.ts";
import { CANARY, useFleet } from "../../../support/sandbox-fleet.ts";
import { mostAtOnce, nodesOf, peakCordoned } from "../../../support/sandbox-history.ts";

const [FROM, TO] = ["v1.34.2", "v1.34.3"];
const versionsIn = (cluster) => Object.fromEntries(cluster.nodes().map((node) => [node.name, node.kubeletVersion]));
const goingBack = ({ history }) =>
  history.flatMap(({ type, plan, step, node }) =>
    type === "podStarted" && step === "upgrade" && plan.includes("rollback") ? `${plan.split("-").at(-1)} ${node}` : [],
  );

async function useUpgraded(distribution = "k3s", names = ["s1", "w1", "w2"], [from, version] = [FROM, TO], spec = {}) {
  const t = await useDistribution(distribution, allAt(from, ...names));
  expect(await t.runRecipe({ version }, spec)).toMatchObject({ phase: "Succeeded" });
  return t;
}

async function rollBack(t, command = {}) {
  await t.home.api.rollback({ ...UPGRADE, ...command });
  return await t.ended();
}

describe("a rollback of one cluster", () => {
  it.each(DISTRIBUTIONS)("takes %s back, workers first, one node at a time and with drains", async (distribution) => {
    const t = await useUpgraded(distribution, ["s1", "s2", "s3", "w1", "w2"]);
    t.edge.addPod({ name: "web", node: "w1" });
    const { status } = await rollBack(t);

    expect(status).toMatchObject({ phase: "Succeeded", rollback: { of: "up-1" } });
    expect(versionsIn(t.edge)).toEqual(allAt(FROM + BUILDS[distribution], "s1", "s2", "s3", "w1", "w2"));
    const applies = distribution === "kubeadm" ? ["apply s1", "apply s2", "apply s3"] : [];
    expect(goingBack(t.edge)).toEqual([
      "workers w1",
      "workers w2",
      ...applies,
      "servers s1",
      "servers s2",
      "servers s3",
    ]);
    expect(t.edge.apiServerVersion("s3")).toBe(FROM + BUILDS[distribution]);
    expect(t.lines("eviction")).toContain("eviction w1 web");
    expect([peakCordoned(t.edge), t.cordoned()]).toEqual([1, []]);
    expect((await t.events("RolledBack")).map(({ message }) => message)).toEqual([naming("up-1", TO)]);
    expect(await t.events("Succeeded")).toHaveLength(1);
    expect((await t.events("ClusterSucceeded")).map(({ message }) => message)).toContain(
      "Cluster edge is rolled back.",
    );
  });

  it("keeps the pod contract, and needs the old image only where the node has not saved its version", async () => {
    const t = await useDistribution("k3s", allAt(FROM, "s1", "w1"));
    t.edge.script({ node: "w1", step: "prepare", exitCode: 69, times: 1 });
    await t.runRecipe({ version: TO });
    await rollBack(t);
    const containers = t
      .manifests()
      .slice(-4)
      .map(({ spec }) => spec.template.spec.containers[0]);
    expect(containers.map(({ name, image }) => `${name} ${image}`)).toEqual([
      ...["prepare rancher/k3s-upgrade:v1.34.2-k3s1", "upgrade busybox:1.37"],
      ...["prepare busybox:1.37", "upgrade busybox:1.37"],
    ]);
    expect(containers[1].env).toContainEqual({ name: "SYSTEM_UPGRADE_PLAN_LATEST_VERSION", value: "v1.34.2-k3s1" });
  });

  it("returns each node to the version that it had", async () => {
    const t = await useDistribution("k3s", { s1: TO, w1: "v1.34.1", w2: FROM, w3: TO });
    await t.runRecipe({ version: TO });
    await rollBack(t);
    expect(Object.values(versionsIn(t.edge))).toEqual([TO, "v1.34.1", FROM, TO].map((version) => `${version}+k3s1`));
  });

  it("takes a failed node first, even one that reports its old version, and uncordons it", async () => {
    const t = await useDistribution("k3s", allAt(FROM, "s1", "w1", "w2", "w3"));
    t.edge.script({ node: "w2", plan: "k3s-1-34-workers", exitCode: 1 });
    await t.runRecipe({ version: TO }, { strategy: { retries: 0 } });
    expect((await rollBack(t)).status.phase).toBe("Succeeded");
    expect(goingBack(t.edge)).toEqual(["workers w2", "workers w1", "servers s1"]);
    expect(t.cordoned()).toEqual([]);
  });

  it("is not held up by a workload that the release broke, nor by a failing check", async () => {
    const t = await useDistribution("k3s", allAt(FROM, "s1", "w1", "w2"));
    t.edge.addWorkload({ name: "cni", kind: "DaemonSet" });
    t.edge.breakPods({ workload: "cni", node: "w1", onVersion: `${TO}+k3s1` });
    await t.applyRecipe({ version: TO });
    await t.until("versionChanged w1");
    const checks = [{ name: "never", resource: { apiVersion: "v1", kind: "Node", expression: "false" } }];
    await t.applyRecipe({ version: TO }, { checks });
    await t.after(MINUTE);
    await t.home.api.rollback(UPGRADE);
    expect((await t.after(3 * MINUTE)).status.phase).toBe("Succeeded");
    expect(goingBack(t.edge)).toEqual(["workers w1", "servers s1"]);
  });

  it("is not held up by a budget that the release broke", async () => {
    const t = await useDistribution("k3s", allAt(FROM, "s1", "w1", "w2"));
    t.edge.addWorkload({ name: "web", nodes: ["w1", "w2"], onePerNode: true });
    t.edge.addBudget({ name: "web", matchLabels: { app: "web" }, minAvailable: 1 });
    await t.runRecipe({ version: TO });
    t.edge.breakPods({ workload: "web", onVersion: `${TO}+k3s1` });
    await t.after(MINUTE);
    await t.home.api.rollback(UPGRADE);
    const { status } = await t.after(3 * MINUTE);
    expect(status.phase).toBe("Succeeded");
    expect(status.clusters[0].nodes.flatMap(({ warnings = [] }) => warnings)).toContainEqual(
      naming("default/web", "budget"),
    );
  });

  it("does not succeed for a node that the cluster lacks", async () => {
    const { status } = await rollBack(await useUpgraded(), { cluster: "edge", node: "nope" });
    expect(status).toMatchObject(saying("Failed", "RollbackRefused", "no node", "nope"));
  });

  it("passes over a node that is down, lists it, and takes it once it is back", async () => {
    const t = await useDistribution("k3s", allAt(FROM, "s1", "w1", "w2"));
    t.edge.script({ node: "w2", reboot: {}, times: 1 });
    await t.applyRecipe({ version: TO });
    await t.until("nodeNotReady w2");
    await t.home.api.rollback(UPGRADE);
    const { status, cluster, nodes } = await t.after(3 * MINUTE);
    expect(status.phase).toBe("Succeeded");
    expect(nodes.w2).toMatchObject(saying("Skipped", "NodeNotReady", "fleetroll rollback up edge/w2"));
    expect(cluster.warnings).toContainEqual(naming("NodeNotReady: w2"));

    t.edge.setReady("w2", true);
    expect((await rollBack(t, { cluster: "edge", node: "w2" })).status.phase).toBe("Succeeded");
    expect(versionsIn(t.edge)).toEqual(allAt(`${FROM}+k3s1`, "s1", "w1", "w2"));
    expect(t.cordoned()).toEqual([]);
  });

  it("keeps the quorum: no server goes back while another is down", async () => {
    const t = await useUpgraded("k3s", ["s1", "s2", "s3", "w1"]);
    t.edge.setReady("s3", false);
    await t.home.api.rollback(UPGRADE);
    expect((await t.after()).cluster).toMatchObject(saying("Blocked", "NodeNotReady", "s3"));
    expect(goingBack(t.edge)).toEqual(["workers w1"]);
  });

  it("verifies the version, and a retry is then about the rollback", async () => {
    const t = await useUpgraded();
    t.edge.script({ node: "w1", keepVersion: true, times: 1 });
    expect((await rollBack(t)).nodes.w1).toMatchObject({ phase: "Failed", reason: "VersionMismatch" });
    await t.home.api.retry(UPGRADE);
    expect((await t.ended()).status).toMatchObject({ rollout: "up-2", phase: "Succeeded" });
    expect(versionsIn(t.edge).w1).toBe(`${FROM}+k3s1`);
  });

  it("has nothing to do after a revert, whatever tasks the release has left", async () => {
    const t = await useDistribution("k3s", allAt(FROM, "s1", "w1"));
    t.edge.script({ node: "s1", crashes: {} });
    expect(await t.runRecipe({ version: TO })).toMatchObject({ reason: "Reverted" });
    const { status, cluster } = await rollBack(t);
    expect([status.phase, cluster.phase, cluster.reason]).toEqual(["Succeeded", "Skipped", "NothingToRollBack"]);
  });

  it("reaches a cluster that got the release before its Upgrade was deleted and applied again", async () => {
    const t = await useUpgraded();
    await t.home.api.delete({ kind: "upgrades", name: UPGRADE.upgrade });
    await t.world.runFor(HOUR);
    await t.runRecipe({ version: TO });
    expect((await rollBack(t)).status.phase).toBe("Succeeded");
    expect(versionsIn(t.edge)).toEqual(allAt(`${FROM}+k3s1`, "s1", "w1", "w2"));
  });

  it("releases a node that was being drained, though the cluster is silent for a moment", async () => {
    const t = await useDistribution("k3s", { s1: TO, w1: FROM });
    t.edge.addPod({ name: "stuck", node: "w1", stuck: true });
    await t.applyRecipe({ version: TO });
    await t.until("cordon w1");
    t.edge.takeApiAway({ forMs: MINUTE / 2 });
    await t.home.api.rollback(UPGRADE);
    expect((await t.after(5 * MINUTE)).status.phase).toBe("Succeeded");
    expect(t.cordoned()).toEqual([]);
  });

  it("shows its steps in a preview, and changes nothing", async () => {
    const t = await useUpgraded();
    const before = t.edge.history.length;
    const { clusters } = await t.home.api.previewRollback(UPGRADE);
    expect(clusters[0].nodes.map(({ name, to }) => `${name} ${to}`)).toEqual(
      ["w1", "w2", "s1"].map((name) => `${name} ${FROM}+k3s1`),
    );
    expect(clusters[0].nodes[0].steps).toEqual(["prepare", "cordon", "drain", "upgrade", "verify", "uncordon"]);
    expect((await t.after()).status).toMatchObject({ rollout: "up-1", phase: "Succeeded" });
    expect(t.edge.history.slice(before).filter(({ type }) => type !== "jobDeleted")).toEqual([]);
  });
});

describe("a cluster that only a snapshot takes back", () => {
  it("is refused as such when the release has failed there, with nodes still to do", async () => {
    const t = await useDistribution("k3s", allAt("v1.33.11", "s1", "w1", "w2"));
    t.edge.script({ node: "w1", exitCode: 1 });
    await t.runRecipe({ version: "v1.34.7" }, { strategy: { retries: 0 } });
    const { cluster } = await rollBack(t);
    expect(cluster).toMatchObject(saying("Failed", "RollbackRefused"));
    expect(cluster.warnings).toContainEqual(naming("w1", "cordon"));
  });

  it.each([
    ["k3s", "v1.33.11", "v1.34.7", "another minor", "k3s server --cluster-reset"],
    ["k3s", "v1.33.10", "v1.33.11", "etcd from v3.5", "k3s-killall.sh"],
    ["rke2", "v1.33.11", "v1.34.3", "another minor", "systemctl start rke2-server"],
    ["kubeadm", "v1.33.4", "v1.34.3", "another minor", "etcdutl snapshot restore"],
  ])("is refused on %s from %s to %s, with its runbook", async (distribution, from, version, cause, command) => {
    const t = await useDistribution(distribution, allAt(from, "s1", "w1"));
    t.edge.script({ step: "snapshot", logs: ["snapshot: /var/backups/one.db"] });
    await t.runRecipe({ version });
    const before = versionsIn(t.edge);

    const [preview] = (await t.home.api.previewRollback(UPGRADE)).clusters;
    expect(preview).toMatchObject({
      nodes: [],
      blockers: [{ reason: "RollbackRefused", message: naming("s1", cause) }],
    });
    expect(preview.runbook.join("\n")).toEqual(naming(`return to ${from}`, "SNAPSHOT=/var/backups/one.db", command));
    const { status, cluster } = await rollBack(t);
    expect([status, cluster]).toMatchObject([saying("Failed", "RollbackRefused"), saying("Failed", "RollbackRefused")]);
    expect((await t.home.api.explain({ cluster: "edge" })).upgrades[0].runbook).toEqual(preview.runbook);
    expect((await rollBack(t, { cluster: "edge", node: "s1" })).status.reason).toBe("RollbackRefused");
    expect([versionsIn(t.edge), goingBack(t.edge)]).toEqual([before, []]);

    expect((await rollBack(t, { cluster: "edge", node: "w1" })).status.phase).toBe("Succeeded");
    expect(versionsIn(t.edge)).toEqual({ ...before, w1: from + BUILDS[distribution] });
  });

  it("is refused after the named worker has gone back, if the whole cluster was ordered meanwhile", async () => {
    const t = await useUpgraded("kubeadm", ["s1", "w1"], ["v1.33.4", TO]);
    await t.home.api.rollback({ ...UPGRADE, cluster: "edge", node: "w1" });
    await t.world.runUntil(() => goingBack(t.edge).length > 0);
    expect((await rollBack(t)).status).toMatchObject(saying("Failed", "RollbackRefused"));
    expect(versionsIn(t.edge)).toEqual({ s1: TO, w1: "v1.33.4" });
  });

  it("takes a named worker back over every hop, but not past the skew policy", async () => {
    for (const [via, back] of [
      [["v1.33.4"], "v1.32.3"],
      [["v1.31.9", "v1.32.3", "v1.33.4"], TO],
    ]) {
      const t = await useDistribution("kubeadm", allAt(via.length === 1 ? "v1.32.3" : "v1.30.9", "s1", "w1"));
      await t.runRecipe({ version: TO, via });
      const { status } = await rollBack(t, { cluster: "edge", node: "w1" });
      expect([status.reason, versionsIn(t.edge).w1]).toEqual([back === TO ? "RollbackRefused" : undefined, back]);
    }
  });

  it("puts no path from a node into the runbook that a shell would act on", async () => {
    const t = await useDistribution("kubeadm", allAt("v1.33.4", "s1"));
    t.edge.script({ step: "snapshot", logs: ["snapshot: /tmp/a;reboot"] });
    await t.runRecipe({ version: TO });
    expect((await t.home.api.previewRollback(UPGRADE)).clusters[0].runbook.join()).not.toContain("reboot");
  });

  it("says how to go back with Plans, and does nothing", async () => {
    const t = await useCluster();
    await t.applyPlan({ version: NEW });
    await t.ended();
    await t.applyPlan({ version: NEWER });
    await t.ended();
    await expect(t.home.api.rollback(UPGRADE)).rejects.toThrow(/earlier version \(k3s v1\.34\.1\+k3s1\)/);
    expect((await t.after()).status).toMatchObject({ rollout: "up-2", phase: "Succeeded" });
  });
});

describe("after a rollback", () => {
  it.each(DISTRIBUTIONS)(
    "the release stays stopped on %s, whatever is applied, until a retry",
    async (distribution) => {
      const t = await useUpgraded(distribution);
      await rollBack(t);
      await t.applyRecipe({ version: TO }, { strategy: { retries: 1 } });
      expect((await t.after(HOUR)).status).toMatchObject(
        saying("Aborted", "Aborted", "rolled back", "fleetroll retry up"),
      );
      const { items } = await t.home.api.preview({ resources: [resourceSchema.parse(recipeUpgrade({ version: TO }))] });
      expect(items[0].blockers).toMatchObject([{ reason: "Aborted" }]);
      expect(versionsIn(t.edge).w1).toBe(FROM + BUILDS[distribution]);

      await t.home.api.retry(UPGRADE);
      expect((await t.ended()).status).toMatchObject({ rollout: "up-3", phase: "Succeeded" });
      expect(versionsIn(t.edge)).toEqual(allAt(TO + BUILDS[distribution], "s1", "w1", "w2"));
      expect((await rollBack(t)).status.phase).toBe("Succeeded");
      expect(versionsIn(t.edge)).toEqual(allAt(FROM + BUILDS[distribution], "s1", "w1", "w2"));
    },
  );

  it("a fixed release waits for its end, and the bad one stays stopped after that", async () => {
    const t = await useUpgraded();
    const held = t.edge.script({ node: "w2", hold: true, times: 1 });
    await t.home.api.rollback(UPGRADE);
    await t.applyRecipe({ version: "v1.34.4" }, { excludeVersions: [TO] });
    expect((await t.after()).status).toMatchObject({ rollout: "up-2", phase: "Running" });
    await expect(t.home.api.retry(UPGRADE)).rejects.toThrow(/still running/);
    held.release();
    expect((await t.after(HOUR)).status).toMatchObject({ rollout: "up-3", phase: "Succeeded" });
    expect(goingBack(t.edge)).toHaveLength(3);

    await t.applyRecipe({ version: TO });
    expect((await t.after()).status).toMatchObject({ phase: "Aborted" });
  });
});

describe("a rollback of a fleet", () => {
  const nodes = [server("s1", { version: `${FROM}+k3s1` }), worker("w1", { version: `${FROM}+k3s1` })];
  const STAGES = [
    { ...CANARY, soak: "1h" },
    { name: "rest", approval: true },
  ];

  async function useReleased(spec = {}, approve = true) {
    const t = await useFleet({ canary: { ring: "canary" }, a: {}, b: {} }, { nodes, start: "2027-01-04T10:00:00Z" });
    t.release(`${TO}+k3s1`);
    const apply = (more = {}) =>
      t.home.apply([recipeUpgrade({ channel: CHANNEL }, { stages: STAGES, ...spec, ...more })]);
    await apply();
    await t.untilReason("ApprovalNeeded");
    if (approve) await t.api.approve({ ...UPGRADE, stage: "rest" }).then(() => t.ended());
    return { ...t, apply };
  }

  it("reads only the clusters that the release has reached, and asks for no approval", async () => {
    const t = await useReleased({}, false);
    const reads = { ...t.clusters.a.counts().reads };
    await t.api.rollback(UPGRADE);
    expect(await t.ended(5 * MINUTE)).toMatchObject({
      phase: "Succeeded",
      warnings: [],
      clusters: [{ name: "canary" }],
    });
    expect(t.clusters.a.counts().reads).toEqual(reads);
    expect((await t.rollouts()).map((line) => line.split(" ")[2])).toEqual(["Aborted", "Succeeded"]);
    await t.statusAfter(3 * HOUR);
    expect(t.touched()).toEqual(["canary"]);
  });

  it("waits for no window or soak, and keeps each stage's concurrency", async () => {
    const t = await useReleased();
    await t.apply({ windows: [{ days: ["sun"], start: "02:00", duration: "2h" }] });
    await t.api.rollback(UPGRADE);
    expect(await t.ended(10 * MINUTE)).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 3 } });
    expect(mostAtOnce([t.clusters.a, t.clusters.b])).toBe(1);
  });

  it("honours a freeze, unless it is ignored, and records that", async () => {
    const t = await useReleased();
    await t.apply({ freezes: [{ name: "audit", from: "2027-01-01", to: "2027-02-01" }] });
    await t.api.rollback(UPGRADE);
    expect(await t.statusAfter(HOUR)).toMatchObject(saying("Running", "Frozen", "--ignore Frozen"));
    expect(t.all().flatMap(goingBack)).toEqual([]);
    await t.api.rollback({ ...UPGRADE, ignore: ["Frozen"] });
    expect(await t.ended(10 * MINUTE)).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 3 } });
    expect(await t.events("BlockerIgnored")).toHaveLength(3);
  });

  it("takes only the clusters that are named, and stops the release for all", async () => {
    const t = await useReleased();
    await t.api.rollback({ ...UPGRADE, cluster: "a" });
    await t.api.rollback({ ...UPGRADE, cluster: "b", node: "w1" });
    expect(await t.ended()).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 2 } });
    expect(t.all().map(goingBack)).toEqual([[], ["workers w1", "servers s1"], ["workers w1"]]);
    await t.add("late");
    await t.statusAfter(3 * HOUR);
    expect(t.touched()).not.toContain("late");
  });

  it("stays a rollback through a retry while a cluster has not gone back, until that is skipped", async () => {
    const t = await useReleased();
    for (const node of ["s1", "w1"]) t.clusters.b.setReady(node, false);
    await t.api.rollback(UPGRADE);
    expect(await t.ended()).toMatchObject({ phase: "Failed" });
    expect((await t.api.retry(UPGRADE)).warnings).toContainEqual(naming("stays stopped"));
    expect(await t.ended()).toMatchObject({ phase: "Failed", rollback: { of: "up-1" } });
    expect((await t.api.previewRollback({ ...UPGRADE, cluster: "a" })).warnings).toEqual([naming("b failed to go")]);

    await t.api.skip(UPGRADE);
    expect(await t.ended()).toMatchObject({ phase: "Succeeded" });
    expect((await t.api.retry(UPGRADE)).message).toContain("installs");
  });

  it("warns of clusters that have the release, and are no longer selected", async () => {
    const t = await useReleased();
    await t.apply({ clusters: { matchLabels: { ring: "canary" } } });
    await t.statusAfter(MINUTE);
    await t.api.rollback(UPGRADE);
    expect(await t.ended()).toMatchObject({ phase: "Succeeded", warnings: [naming("2 clusters left")] });
  });

  it("is not held up by a cluster that the release has killed, and succeeds only once that has answered", async () => {
    const t = await useReleased({}, false);
    t.clusters.b.script({ node: "s1", apiAway: {}, times: 1 });
    await t.api.approve({ ...UPGRADE, stage: "rest" });
    await t.world.runUntil(() => nodesOf(t.clusters.b, "podStarted", "upgrade").length > 0);
    await t.api.rollback(UPGRADE);
    expect(await t.statusAfter(5 * MINUTE)).toMatchObject({
      phase: "Running",
      reason: "Unreachable",
      counts: { Succeeded: 2 },
    });

    t.clusters.b.setAccess("open");
    expect(await t.ended()).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 3 } });
    expect(versionsIn(t.clusters.b)).toEqual(allAt(`${FROM}+k3s1`, "s1", "w1"));
    expect(t.clusters.b.nodes().filter(({ unschedulable }) => unschedulable)).toEqual([]);
  });
});
