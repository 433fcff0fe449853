import { describe, expect, it } from "vitest";
import { assignNextPage } from "../../functions/advance-rollout/move-clusters.ts";
import { resolveChannel } from "../../functions/resolve-channel/handler.ts";
import { createHandlerContext } from "../../runtime/embedded/pipeline.ts";
import { ClusterError } from "../../shared/errors.ts";
import { CALL_DEADLINE_MS } from "../../shared/model/cluster-client.ts";
import { keys } from "../../shared/state/keys.ts";
import { CLUSTER, CREDENTIAL, UPGRADE } from "../../shared/state/record-types.ts";
import { removeDeletedCluster } from "../../shared/state/remove-cluster.ts";
import { newestRollout } from "../../shared/state/rollouts.ts";
import { CLOCK_SPREAD_MS, DAY, MINUTE, SECOND } from "../../shared/time/clock.ts";
import { allAt, useDistribution } from "../support/distributions.ts";
import { NEW, OLD, OLD_MEMBER, OS_IMAGE, plan, upgrade, WORKERS } from "../support/documents.ts";
import { intercept } from "../support/intercept.ts";
import { useFleet } from "../support/sandbox-fleet.ts";
import { expectUntouched } from "../support/sandbox-history.ts";
import { loadSimulation } from "./bundle.mjs";

/** Five servers, of which `s1` and `s2` start together. */
async function twoOfFiveServers(spec) {
  const t = await useFleet({});
  const nodes = [1, 2, 3, 4, 5].map((n) => ({ name: `s${n}`, roles: ["control-plane", "etcd"], version: OLD_MEMBER }));
  const cluster = await t.world.addCluster({ name: "edge", nodes });
  const apply = () => t.home.apply([plan("all", { concurrency: 2, ...spec }), upgrade("up", ["all"])]);
  const cordoned = () => cluster.nodes().flatMap(({ name, unschedulable }) => (unschedulable ? name : []));
  return { ...t, cluster, apply, cordoned };
}

// A seed runs differently after any change to the product's calls or to the simulation, so each bug is scripted here.
describe("what the simulation found", () => {
  it("a finished cluster is checked less and less while its soak waits for another cluster", async () => {
    const { world, home, clusters } = await useFleet({ done: {}, late: {} });
    clusters.late.setReady("s1", false);
    await home.apply([plan("all"), upgrade("up", ["all"], { stages: [{ name: "all", concurrency: 2, soak: "10s" }] })]);
    await world.runFor(10 * MINUTE);
    const before = clusters.done.counts().reads.nodes;
    await world.runFor(10 * MINUTE);

    expect((await home.status("up")).counts).toEqual({ Succeeded: 1, Blocked: 1 });
    expect(clusters.done.counts().reads.nodes - before).toSatisfy((reads) => reads > 0 && reads < 20);
  });

  it("a cordon that a lost cluster has kept is still explained when its next target is refused", async () => {
    const { world, home, clusters } = await useFleet({ edge: {} });
    clusters.edge.script({ hold: true, apiAway: {} });
    await home.apply([plan("all"), upgrade("up", ["all"])]);
    await world.runUntil(async () => (await home.status("up")).reason === "LostDuringUpgrade");
    await home.apply([plan("all", { version: "v1.36.1+k3s1" })]);
    await world.runFor(MINUTE);
    clusters.edge.setAccess("open");
    await world.runUntil(async () => (await home.status("up")).reason === "VersionSkew");

    const [{ warnings }] = (await home.status("up")).clusters;
    expect(warnings).toContainEqual(expect.stringContaining("Node s1 stays cordoned"));
  });

  it("a kubeadm cluster with one API server past the target fails, and names that server", async () => {
    const { runRecipe, edge: cluster } = await useDistribution("kubeadm", {
      s1: "v1.34.1",
      s2: "v1.34.1",
      s3: "v1.34.9",
    });
    expect(await runRecipe()).toMatchObject({
      phase: "Failed",
      reason: "VersionSkew",
      message: expect.stringContaining("The API server of s3 already runs v1.34.9"),
    });
    expectUntouched(cluster);
  });

  it("a concurrency in percent is of the nodes that are left, though the plan counted more", async () => {
    const t = await useDistribution("k3s", allAt("v1.33.11", "s1", "w1", "w2", "w3", "w4"));
    await t.applyRecipe({}, { strategy: { workers: { concurrency: "50%" }, prePull: false } });
    await t.world.runUntil(() => t.edge.node("s1").unschedulable);
    for (const name of ["w3", "w4"]) t.edge.removeNode(name);

    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
    const ofWorkers = t.edge.history.filter(({ type, node }) => type.endsWith("cordon") && node !== "s1");
    expect(ofWorkers.map(({ type }) => type)).toEqual(["cordon", "uncordon", "cordon", "uncordon"]);
  });

  it("a node whose Job ran and was deleted unseen is verified, and not released", async () => {
    const { world, home, clusters, statusAfter, events } = await useFleet();
    await intercept(home, (client) => ({
      async act(action, expiresAt) {
        const outcome = await client.act(action, expiresAt);
        if (action.kind !== "createJob") return outcome;
        clusters.edge.takeApiAway({ forMs: 10 * SECOND });
        throw new ClusterError("Unreachable", "No answer.");
      },
    }));
    await home.apply([plan("all"), upgrade("up", ["all"])]);
    await world.runUntil(() => clusters.edge.node("s1").kubeletVersion === NEW);
    clusters.edge.deleteJob(clusters.edge.jobs()[0]);

    expect(await statusAfter(2 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect(await events("NodeSucceeded", "NodeGivenBack")).toMatchObject([{ type: "NodeSucceeded" }]);
  });

  it("a kubeadm server whose API server was upgraded by such a Job is not released in a pause", async () => {
    const { world, home, edge: cluster, applyRecipe } = await useDistribution("kubeadm", { s1: "v1.34.1" });
    let lost = false;
    await intercept(home, (client) => ({
      async act(action, expiresAt) {
        const outcome = await client.act(action, expiresAt);
        if (lost || !action.job?.metadata.name.includes("-apply-")) return outcome;
        lost = true;
        cluster.takeApiAway({ forMs: MINUTE });
        throw new ClusterError("Unreachable", "No answer.");
      },
    }));
    await applyRecipe();
    await world.runUntil(() => cluster.apiServerVersion("s1") === "v1.34.3");
    cluster.deleteJob(cluster.jobs().find(({ plan }) => plan.endsWith("-apply")));
    await home.api.pause({ upgrade: "up" });
    await world.runFor(5 * MINUTE);
    expect((await home.status("up")).clusters[0].nodes).toContainEqual(
      expect.objectContaining({ phase: "Upgrading", reason: "Paused" }),
    );

    await home.api.resume({ upgrade: "up" });
    await world.runFor(5 * MINUTE);
    expect((await home.status("up")).clusters[0]).toMatchObject({ phase: "Succeeded" });
  });

  it("an Upgrade that waits behind another with no node in progress is told that a node may be down", async () => {
    const { world, home, add, statusAfter } = await useFleet({});
    const cluster = await add("edge", {}, 3);
    await home.apply([plan("first"), upgrade("other", ["first"])]);
    await world.runUntil(() => cluster.node("w2").unschedulable);
    cluster.setReady("w1", false);
    await world.runFor(5 * MINUTE);
    await home.apply([plan("patch", OS_IMAGE), upgrade("up", ["patch"])]);

    expect(await statusAfter(MINUTE)).toMatchObject({
      reason: "ClusterBusy",
      message: expect.stringContaining("or is waiting for a node there that has been down since its upgrade"),
    });
    expect(cluster.nodes().filter(({ annotations }) => "fleetroll/step" in annotations)).toEqual([]);
  });

  it("a node that dies with an old pod on it is said to be NotReady, and holds no slot", async () => {
    const { world, home, clusters, statusAfter } = await useFleet();
    clusters.edge.script({ step: "prepare", hold: true });
    await home.apply([plan("all", { prepare: { image: "busybox" } }), upgrade("up", ["all"])]);
    await world.runFor(5 * SECOND);
    clusters.edge.reboot("s1", { noticedAfterMs: 2 * MINUTE });
    await home.api.pause({ upgrade: "up" });
    await world.runFor(MINUTE);
    await home.api.resume({ upgrade: "up" });

    expect(await statusAfter(10 * MINUTE)).toMatchObject({ reason: "NodeNotReady", inProgress: 0 });
  });

  it("a freeze that has ended gives way to the window that is still closed", async () => {
    const { home, statusAfter } = await useFleet();
    const freezes = [{ from: "2027-01-04T11:00:00Z", to: "2027-01-04T12:05:00Z" }];
    await home.apply([plan("all"), upgrade("up", ["all"], { freezes, windows: [{ start: "22:00", duration: "1h" }] })]);

    expect(await statusAfter(MINUTE)).toMatchObject({ reason: "Frozen" });
    expect(await statusAfter(5 * MINUTE)).toMatchObject({ reason: "OutsideWindow" });
  });

  it("a node that is no longer checked gives its cluster's reason, and not an old one of its own", async () => {
    const { home, add, statusAfter } = await useFleet({});
    const cluster = await add("edge", {}, 1);
    cluster.setReady("w1", false);
    await home.apply([plan("all"), upgrade("up", ["all"])]);
    const worker = async () => (await statusAfter(10 * MINUTE)).clusters[0].nodes.find(({ name }) => name === "w1");
    expect(await worker()).toMatchObject({ reason: "NodeNotReady" });
    cluster.takeApiAway();
    cluster.setReady("w1", true);

    expect(await worker()).toMatchObject({ reason: "Unreachable" });
  });

  it("a node that another pipeline left on a Plan unknown here is released, and the work goes on", async () => {
    const { world, home, clusters, statusAfter } = await useFleet();
    const laptop = await world.addHome();
    await laptop.api.importCluster({ name: "edge", credential: world.fleet.credentialOf("edge") });
    clusters.edge.script({ step: "prepare", hold: true });
    await laptop.apply([plan("theirs", { prepare: { image: "busybox" } }), upgrade("run", ["theirs"])]);
    await world.runFor(5 * SECOND);
    await laptop.stop();
    await home.apply([plan("all"), upgrade("up", ["all"])]);

    expect(await statusAfter(5 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect(clusters.edge.jobs().map(({ plan }) => plan)).toEqual(["all"]);
  });

  it("a node is not released while an unanswered eviction could still land", async () => {
    const { world, home, add } = await useFleet({});
    const cluster = await add("edge", {}, 1);
    cluster.addPod({ name: "shop", node: "s1" });
    let sentAt = 0;
    await intercept(home, (client) => ({
      async act(action, expiresAt) {
        if (action.kind !== "removePod") return client.act(action, expiresAt);
        sentAt = world.timeline.now();
        await home.api.pause({ upgrade: "up" });
        throw new ClusterError("Unreachable", "No answer.");
      },
    }));
    await home.apply([plan("all", { drain: {} }), upgrade("up", ["all"])]);
    await world.runUntil(() => sentAt > 0 && !cluster.node("s1").unschedulable);

    expect(world.timeline.now() - sentAt).toBeGreaterThanOrEqual(CALL_DEADLINE_MS + CLOCK_SPREAD_MS);
  });

  it("the Lease is taken again after a crash that followed its deletion", async () => {
    const { world, home, add, statusAfter } = await useFleet({});
    const cluster = await add("edge", {}, 2);
    const holders = [];
    let crashed = false;
    await intercept(home, (client) => ({
      async act(action, expiresAt) {
        if (action.kind === "createJob") holders.push(cluster.lease()?.holder);
        const outcome = await client.act(action, expiresAt);
        if (crashed || action.kind !== "deleteLease") return outcome;
        crashed = true;
        await home.api.resume({ upgrade: "up" });
        throw new Error("Crashed");
      },
    }));
    await home.apply([plan("all"), upgrade("up", ["all"])]);
    await world.runUntil(() => cluster.node("s1").kubeletVersion === NEW);
    await expect(home.api.pause({ upgrade: "up" }).then(() => world.runFor(MINUTE))).rejects.toThrow("Crashed");
    await home.restart();

    expect(await statusAfter(5 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect([...new Set(holders)]).toEqual([expect.any(String)]);
  });

  it("a slow read takes nothing off the postCompleteDelay", async () => {
    const { world, home, clusters, statusAfter } = await useFleet();
    let slow = true;
    await intercept(home, (client) => ({
      read(read) {
        if (slow && read.kind === "jobs" && clusters.edge.jobs().length > 0) {
          slow = false;
          world.timeline.advanceTo(world.timeline.now() + 5 * SECOND);
        }
        return client.read(read);
      },
    }));
    await home.apply([plan("all", { postCompleteDelay: "5s" }), upgrade("up", ["all"])]);

    expect(await statusAfter(MINUTE)).toMatchObject({ phase: "Succeeded" });
    const at = (type) => clusters.edge.history.find((entry) => entry.type === type).at;
    expect(at("uncordon") - at("podEnded")).toBeGreaterThanOrEqual(5 * SECOND);
  });

  it("two servers that started together go one at a time once a fifth has left", async () => {
    const { world, cluster, apply, cordoned, statusAfter } = await twoOfFiveServers({ prepare: { image: "busybox" } });
    const prepare = cluster.script({ step: "prepare", hold: true });
    const install = cluster.script({ step: "upgrade", hold: true });
    await apply();
    await world.runFor(5 * SECOND);
    expect(cluster.jobs().map(({ node }) => node)).toEqual(["s1", "s2"]);
    cluster.removeNode("s5");
    prepare.release();
    await world.runFor(MINUTE);
    expect(cordoned()).toHaveLength(1);

    install.release();
    expect(await statusAfter(5 * MINUTE)).toMatchObject({ phase: "Succeeded" });
  });

  it.each([[["s1"]], [["s2"]], [["s1", "s2"]]])("so do the next attempts, if the Jobs of %j are lost", async (lost) => {
    const { world, cluster, apply, statusAfter } = await twoOfFiveServers({});
    const install = cluster.script({ hold: true });
    await apply();
    await world.runFor(5 * SECOND);
    expect(cluster.jobs()).toHaveLength(2);
    cluster.removeNode("s5");
    for (const job of cluster.jobs()) if (lost.includes(job.node)) cluster.deleteJob(job);
    await world.runFor(MINUTE);
    expect(cluster.jobs()).toHaveLength(1);

    install.release();
    expect(await statusAfter(5 * MINUTE)).toMatchObject({ phase: "Succeeded" });
  });

  it("a node is not released if its Job, which a stale watch shows as unstarted, was deleted by another", async () => {
    const { world, home, clusters, statusAfter } = await useFleet();
    clusters.edge.script({ hold: true });
    let stale: unknown;
    await intercept(home, (client) => ({
      async read(read) {
        if (read.kind !== "jobs" || read.fresh) return client.read(read);
        const answer = await client.read(read);
        if (answer.jobs.length > 0) stale ??= { ...answer, pods: [] };
        return stale ?? answer;
      },
    }));
    await home.apply([plan("all"), upgrade("up", ["all"])]);
    await world.runFor(5 * SECOND);
    clusters.edge.deleteJob(clusters.edge.jobs()[0]);
    await world.runFor(10 * SECOND);
    await home.api.pause({ upgrade: "up" });

    const [{ nodes }] = (await statusAfter(MINUTE)).clusters;
    expect(nodes).toMatchObject([{ phase: "Upgrading" }]);
    expect(clusters.edge.node("s1").unschedulable).toBe(true);
  });

  it("a node of a failed cluster gives that failure, and not an old reason of its own", async () => {
    const { home, add, statusAfter } = await useFleet({});
    const cluster = await add("edge", {}, 1);
    cluster.setReady("w1", false);
    await home.apply([plan("all", { version: "v1.35.1+k3s1" }), upgrade("up", ["all"])]);
    await statusAfter(MINUTE);
    cluster.setReady("w1", true);

    const [{ nodes }] = (await statusAfter(10 * MINUTE)).clusters;
    expect(nodes.map(({ reason }) => reason)).toEqual(["VersionSkew", "VersionSkew"]);
  });

  it("a Job is not asked for again while the unanswered request for it could still land", async () => {
    const { world, home, statusAfter } = await useFleet();
    const sentAt = [];
    await intercept(home, (client) => ({
      async act(action, expiresAt) {
        if (action.kind !== "createJob" || sentAt.push(world.timeline.now()) > 1) return client.act(action, expiresAt);
        throw new ClusterError("Unreachable", "No answer.");
      },
    }));
    await home.apply([plan("all"), upgrade("up", ["all"])]);

    expect(await statusAfter(MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect(sentAt[1] - sentAt[0]).toBeGreaterThanOrEqual(CALL_DEADLINE_MS + CLOCK_SPREAD_MS);
  });

  it("a node whose cluster waits for a slot says so, and gives no old reason of its own", async () => {
    const { world, home, clusters, add, statusAfter } = await useFleet({ first: {} });
    clusters.first.script({ hold: true });
    await home.apply([plan("all"), upgrade("up", ["all"], { stages: [{ name: "all", concurrency: 1 }] })]);
    await world.runFor(5 * SECOND);
    const second = await add("second", {}, 1);
    second.setReady("w1", false);
    await world.runFor(MINUTE);
    second.setReady("w1", true);

    const { nodes } = (await statusAfter(10 * MINUTE)).clusters.find(({ name }) => name === "second");
    expect(nodes.map(({ reason }) => reason)).toEqual(["WaitingForSlot", "WaitingForSlot"]);
  });

  it("a slow worker that forgets a deleted cluster leaves it in its rollout once it is imported again", async () => {
    const { world, home, clusters, statusAfter } = await useFleet();
    const job = clusters.edge.script({ hold: true });
    await home.apply([plan("all"), upgrade("up", ["all"])]);
    await world.runFor(MINUTE);
    await home.api.delete({ kind: "clusters", name: "edge" });
    const slow = createHandlerContext(home.home, home.outside);
    const deleted = await slow.table.get(CLUSTER, keys.cluster("edge"));
    expect(deleted.deletedAt).toBeDefined();
    job.release();
    await world.runFor(MINUTE);
    await home.api.importCluster({ name: "edge", credential: world.fleet.credentialOf("edge") });
    await world.runFor(MINUTE);

    expect(await removeDeletedCluster(slow, deleted)).toBe(false);
    expect((await statusAfter(MINUTE)).clusters).toMatchObject([{ name: "edge", nodes: [{ name: "s1" }] }]);
  });

  it("a pipeline that was giving up on a node does not mark it as failed once another has upgraded it", async () => {
    const { world, home, clusters, statusAfter } = await useFleet();
    const documents = [plan("all"), upgrade("up", ["all"], { strategy: { retries: 0 } })];
    clusters.edge.script({ exitCode: 1, times: 1 });
    let cutOff = false;
    await intercept(home, (client) => ({
      async act(action, expiresAt) {
        if (cutOff || !action.annotations?.["failed.fleetroll/all"]) return client.act(action, expiresAt);
        cutOff = true;
        await client.act(action, expiresAt);
        clusters.edge.takeApiAway({ forMs: 10 * SECOND });
        throw new ClusterError("Unreachable", "No answer.");
      },
    }));
    await home.apply(documents);
    await world.runUntil(() => cutOff);
    await home.stop();
    await world.runFor(MINUTE);
    const laptop = await world.addHome();
    await laptop.api.importCluster({ name: "edge", credential: world.fleet.credentialOf("edge") });
    await laptop.apply(documents);
    await world.runFor(MINUTE);
    await laptop.api.retry({ upgrade: "up" });
    await world.runFor(2 * MINUTE);
    expect(await laptop.status("up")).toMatchObject({ phase: "Succeeded" });
    await home.restart();

    expect(await statusAfter(2 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect(clusters.edge.node("s1").annotations).not.toHaveProperty(["failed.fleetroll/all"]);
  });

  it("a slow worker does not end the sorting into stages by an Upgrade that has been edited since", async () => {
    const { world, home, statusAfter } = await useFleet();
    const staged = (name, approval) => upgrade("up", ["all"], { stages: [{ name, approval }] });
    await home.apply([plan("all"), staged("old", true)]);
    await world.runFor(MINUTE);
    await home.stop();
    const slow = createHandlerContext(home.home, home.outside);
    const outdated = await slow.table.get(UPGRADE, keys.upgrade("up"));
    await home.apply([staged("new", false)]);
    await resolveChannel(slow, { upgrade: "up" });
    const rollout = await newestRollout(slow, outdated);
    expect(rollout.enrolling).toBeDefined();

    await assignNextPage(slow, outdated, rollout);
    await home.restart();

    expect(await statusAfter(5 * MINUTE)).toMatchObject({ phase: "Succeeded", clusters: [{ stage: "new" }] });
  });

  it.each([
    [true, "cordoned"],
    [false, "marked as in progress"],
  ])("a lost node that is retried and cannot start says what was left on it (cordon: %s)", async (cordon, state) => {
    const { world, home, clusters, statusAfter } = await useFleet();
    const job = clusters.edge.script({ hold: true });
    await home.apply([plan("all", { cordon }), upgrade("up", ["all"], { strategy: { prePull: false } })]);
    await world.runFor(MINUTE);
    clusters.edge.setAccess("unreachable");
    job.release();
    expect(await statusAfter(40 * MINUTE)).toMatchObject({ reason: "LostDuringUpgrade" });
    clusters.edge.setReady("s1", false);
    clusters.edge.setAccess("open");
    await home.api.retry({ upgrade: "up" });
    const warnings = async () => (await home.api.explain({ cluster: "edge", node: "s1" })).upgrades[0].warnings.join();

    expect(await statusAfter(10 * MINUTE)).toMatchObject({ reason: "NodeNotReady" });
    expect(await warnings()).toContain(`Node s1 stays ${state}, by an unfinished run of Plan all.`);

    clusters.edge.setReady("s1", true);
    expect(await statusAfter(20 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect(await warnings()).not.toContain("unfinished");
  });

  // Seed 555001927, at commit 19662fa.
  describe("a cordon in a cluster that is deleted", () => {
    async function lostInItsJob() {
      const t = await useFleet();
      t.clusters.edge.script({ hold: true, apiAway: {} });
      await t.home.apply([plan("all"), upgrade("up", ["all"])]);
      await t.world.runUntil(() => t.clusters.edge.access !== "open");
      const untilLost = () => t.world.runUntil(async () => (await t.events("NodeFailed")).length > 0);
      const remove = () => t.home.api.delete({ kind: "clusters", name: "edge" });
      const explain = () => t.home.api.explain({ cluster: "edge", node: "s1" });
      return { ...t, untilLost, remove, explain };
    }
    const stillTold = {
      reason: "ClusterDeleted",
      warnings: expect.arrayContaining([expect.stringMatching(/^Node s1 may still be cordoned.*kubectl uncordon s1$/)]),
    };

    it("is still explained when the node is lost afterwards, with no login kept, for 90 days", async () => {
      const { world, home, events, untilLost, remove, explain } = await lostInItsJob();
      await remove();
      await untilLost();
      await world.runFor(5 * MINUTE);

      expect(await explain()).toMatchObject(stillTold);
      expect((await events("NodeFailed"))[0].message).toMatch(/import it again, or kubectl uncordon s1$/);
      const context = createHandlerContext(home.home, home.outside);
      expect(await context.table.get(CREDENTIAL, keys.credential("edge"))).toBeUndefined();
      expect((await home.api.listClusters({})).items).toEqual([]);

      const tombstone = await context.table.get(CLUSTER, keys.cluster("edge"));
      expect(tombstone.due - tombstone.deletedAt).toBe(90 * DAY);
      await removeDeletedCluster({ ...context, clock: { now: () => tombstone.due } }, tombstone);
      await expect(explain()).rejects.toThrow("There is no Cluster");
    });

    it("is still explained when only a warning of a later rollout told of it", async () => {
      const { world, home, clusters, untilLost, remove, explain } = await lostInItsJob();
      await untilLost();
      await home.apply([plan("all", { version: "v1.36.1+k3s1" })]);
      await world.runFor(MINUTE);
      clusters.edge.setAccess("open");
      await world.runUntil(async () => (await home.status("up")).reason === "VersionSkew");
      await remove();

      expect(await explain()).toMatchObject(stillTold);
    });

    it("is still explained when the cluster is declared again, until it is imported", async () => {
      const { world, home, add, untilLost, remove, explain } = await lostInItsJob();
      await untilLost();
      await remove();
      await world.runFor(MINUTE);
      await home.apply([{ apiVersion: "fleetroll/v1", kind: "Cluster", metadata: { name: "edge" }, spec: {} }]);
      await world.runFor(MINUTE);
      expect(await explain()).toMatchObject({ ...stillTold, reason: "NotImported" });

      await add("edge");
      expect((await explain()).warnings).toEqual([]);
    });

    it("does not keep another cluster from taking the name", async () => {
      const { home, add, untilLost, remove, explain, statusAfter } = await lostInItsJob();
      await untilLost();
      await remove();
      await add("edge");
      await home.api.retry({ upgrade: "up" });

      expect(await statusAfter(10 * MINUTE)).toMatchObject({ counts: { Succeeded: 1 } });
      expect((await explain()).warnings).toEqual([]);
    });
  });

  // Seed 555002296, at commit 19662fa.
  it("a server that is queued, beside one that is in progress and down, is not checked every second", async () => {
    const { world, home, cluster } = await twoOfFiveServers({});
    cluster.script({ hold: true });
    await home.apply([plan("all", { concurrency: 1 }), upgrade("up", ["all"], { strategy: { prePull: false } })]);
    await world.runFor(MINUTE);
    cluster.setReady("s1", false);
    await home.apply([plan("all", { concurrency: 2 })]);
    await world.runFor(MINUTE);
    const before = cluster.counts().reads.jobs;
    await world.runFor(MINUTE);

    expect(await home.status("up")).toMatchObject({ phase: "Running", inProgress: 1 });
    expect(cluster.counts().reads.jobs - before).toSatisfy((reads) => reads > 0 && reads < 25);
  });

  describe("drain.timeout", () => {
    const documents = [
      plan("all", { ...OS_IMAGE, nodeSelector: WORKERS, drain: { timeout: "20s" } }),
      upgrade("up", ["all"]),
    ];

    async function withPodsThatStopIn(podStopMs) {
      const t = await useFleet({});
      const nodes = [
        { name: "s1", roles: ["control-plane"], version: OLD },
        { name: "w1", version: OLD },
      ];
      return { ...t, cluster: await t.world.addCluster({ name: "edge", nodes, timings: { podStopMs } }) };
    }

    it("does not count the time that replicas are given to move one at a time", async () => {
      const { home, add, statusAfter } = await useFleet({});
      const cluster = await add("edge", {}, 1);
      cluster.addWorkload({ name: "shop", nodes: ["w1", "w1", "w1", "w1"], startMs: 12 * SECOND });
      await home.apply(documents);

      expect(await statusAfter(5 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    });

    it("starts over for a replica that is evicted late after such a wait", async () => {
      const { world, home, cluster, statusAfter } = await withPodsThatStopIn(10 * SECOND);
      cluster.addWorkload({ name: "shop", nodes: ["w1", "w1"], startMs: 12 * SECOND });
      await home.apply(documents);
      await world.runUntil(() => cluster.history.some(({ type }) => type === "eviction"));
      await home.stop();
      await world.runFor(15 * SECOND);
      await home.restart();

      expect(await statusAfter(5 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    });

    it("starts over for a replica that has waited for another to leave", async () => {
      const { home, cluster, statusAfter } = await withPodsThatStopIn(15 * SECOND);
      cluster.cordon("s1");
      const shop = cluster.addWorkload({ name: "shop", nodes: ["w1", "w1"] });
      const evictedAt = () => cluster.history.flatMap(({ type, at }) => (type === "eviction" ? at : []));
      await intercept(home, (client) => ({
        async act(action, expiresAt) {
          const outcome = await client.act(action, expiresAt);
          if (action.kind === "removePod" && evictedAt().length === 1) shop.redeploy();
          return outcome;
        },
      }));
      await home.apply(documents);

      expect(await statusAfter(5 * MINUTE)).toMatchObject({ phase: "Succeeded" });
      expect(evictedAt()[1] - evictedAt()[0]).toBeGreaterThanOrEqual(15 * SECOND);
    });

    it.each([
      ["has been lifted", true, { phase: "Succeeded" }],
      ["still refuses", false, { phase: "Failed", reason: "DrainTimeout" }],
    ])("that passed while fleetroll was down asks again of a budget that %s", async (_, lifted, outcome) => {
      const { world, home, add, statusAfter } = await useFleet({});
      const cluster = await add("edge", {}, 1);
      cluster.addOperator({ name: "disks", liftAfterMs: lifted ? 10 * SECOND : DAY });
      await home.apply(documents);
      await world.runUntil(async () => (await home.status("up")).reason === "DisruptionBudget");
      await home.stop();
      await world.runFor(2 * MINUTE);
      await home.restart();

      expect(await statusAfter(3 * MINUTE)).toMatchObject(outcome);
    });
  });

  it("a node that is skipped while its workloads are awaited says that it stays cordoned, and is marked", async () => {
    const { world, home, clusters, statusAfter } = await useFleet();
    clusters.edge.addWorkload({ name: "cni", kind: "DaemonSet" });
    clusters.edge.breakPods({ workload: "cni", onVersion: NEW });
    await home.apply([plan("all"), upgrade("up", ["all"])]);
    await world.runUntil(async () => (await home.status("up")).reason === "WorkloadUnhealthy");
    await home.api.skip({ upgrade: "up", cluster: "edge" });

    const [node] = (await statusAfter(MINUTE)).clusters[0].nodes;
    expect(node).toMatchObject({ phase: "Skipped", message: expect.stringMatching(/kubectl uncordon s1$/) });
    expect(clusters.edge.node("s1").unschedulable).toBe(true);
    expect(clusters.edge.node("s1").annotations).toHaveProperty(["failed.fleetroll/all"]);
  });

  it("a replica that a rolling update takes away, which began just before the node, fails nothing", async () => {
    const { home, add, statusAfter } = await useFleet({});
    const cluster = await add("edge", {}, 1);
    cluster.cordon("s1");
    cluster.addWorkload({ name: "shop", nodes: ["s1", "w1"], onePerNode: true }).redeploy();
    await home.apply([plan("all", { ...OS_IMAGE, nodeSelector: WORKERS, drain: {} }), upgrade("up", ["all"])]);

    expect(await statusAfter(15 * MINUTE)).toMatchObject({ phase: "Succeeded" });
  });

  it("a queued node keeps no old reason of its own while its cluster is silent with another in progress", async () => {
    const { world, home, add, statusAfter } = await useFleet({});
    const cluster = await add("edge", {}, 1);
    cluster.setReady("w1", false);
    cluster.script({ hold: true, apiAway: {} });
    await home.apply([plan("all"), upgrade("up", ["all"])]);
    await world.runUntil(() => cluster.access !== "open");
    cluster.setReady("w1", true);

    const { nodes } = (await statusAfter(MINUTE)).clusters[0];
    expect(nodes).toContainEqual(expect.objectContaining({ name: "w1", phase: "Pending", reason: "Unreachable" }));
  });

  it("a node that flaps in each drain is left alone for a while, and says so", async () => {
    const { world, home, add, statusAfter } = await useFleet({});
    const cluster = await add("edge", {}, 1);
    cluster.addOperator({ name: "disks", liftAfterMs: 20 * SECOND });
    await home.apply([plan("all", { ...OS_IMAGE, nodeSelector: WORKERS, drain: {} }), upgrade("up", ["all"])]);
    for (let flaps = 0; flaps < 40; flaps++) {
      await world.runFor(15 * SECOND);
      cluster.setReady("w1", false);
      await world.runFor(15 * SECOND);
      cluster.setReady("w1", true);
    }

    expect(cluster.history.filter(({ type }) => type === "cordon")).toHaveLength(5);
    expect(await statusAfter(SECOND)).toMatchObject({ reason: "NodeFlapping" });
    expect(await statusAfter(45 * MINUTE)).toMatchObject({ phase: "Succeeded" });
  });

  it("a new target does not evict the last replica that a failed drain has spared", async () => {
    const { home, add, statusAfter } = await useFleet({});
    const cluster = await add("edge", {}, 1);
    cluster.addWorkload({ name: "shop", nodes: ["w1", "w1"] });
    cluster.breakPods({ onlyNew: true });
    const at = (version) => plan("all", { ...OS_IMAGE, version, nodeSelector: WORKERS, drain: {} });
    await home.apply([at("one"), upgrade("up", ["all"])]);
    expect(await statusAfter(15 * MINUTE)).toMatchObject({ phase: "Failed", reason: "WorkloadUnhealthy" });
    await home.apply([at("two")]);

    expect(await statusAfter(15 * MINUTE)).toMatchObject({ rollout: "up-2", reason: "WorkloadUnhealthy" });
    expect(cluster.pods().filter(({ labels, ready }) => labels.app === "shop" && ready)).toHaveLength(1);
  });

  it("a retry that came while a server was still being upgraded does not forgive its loss", async () => {
    const { world, home, cluster, apply, statusAfter } = await twoOfFiveServers({ concurrency: 1 });
    cluster.script({ node: "s1", hold: true });
    await apply();
    await world.runFor(MINUTE);
    cluster.setAccess("unreachable");
    await world.runFor(20 * SECOND);
    await home.api.retry({ upgrade: "up", cluster: "edge" });
    cluster.removeNode("s1");
    cluster.setAccess("open");

    expect(await statusAfter(5 * MINUTE)).toMatchObject({ phase: "Failed", reason: "NodeLost" });
    expect(cluster.history.filter(({ type }) => type === "cordon").map(({ node }) => node)).toEqual(["s1"]);
  });

  it("a node that registers again under its old name is not failed for the pod that still runs on it", async () => {
    const { world, home, add, statusAfter, events } = await useFleet({});
    const cluster = await add("edge", {}, 1);
    cluster.addWorkload({ name: "blog", nodes: ["w1"] });
    cluster.script({ step: "prepare", hold: true, times: 1 });
    const patch = plan("all", { ...OS_IMAGE, nodeSelector: WORKERS, prepare: { image: "busybox" } });
    await home.apply([patch, upgrade("up", ["all"])]);
    await world.runFor(5 * SECOND);
    cluster.removeNode("w1");
    await world.runFor(30 * SECOND);
    expect(await home.status("up")).toMatchObject({ phase: "Running", inProgress: 1 });
    cluster.addNode({ name: "w1", version: OLD });

    expect(await statusAfter(15 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect(await events("NodeFailed")).toEqual([]);
  });

  it("a late mark is not left on a node that somebody else had cordoned, and that a pause has released", async () => {
    const { world, home, clusters } = await useFleet();
    clusters.edge.cordon("s1");
    let landed = false;
    await intercept(home, (client) => ({
      async act(action, expiresAt) {
        if (landed || action.kind !== "patchNode") return client.act(action, expiresAt);
        world.timeline.after(CALL_DEADLINE_MS - SECOND, () => {
          landed = true;
          void client.act(action, Number.POSITIVE_INFINITY);
        });
        await home.api.pause({ upgrade: "up" });
        throw new ClusterError("Unreachable", "No answer.");
      },
    }));
    await home.apply([plan("all", { drain: {} }), upgrade("up", ["all"])]);
    await world.runFor(5 * MINUTE);

    expect(landed).toBe(true);
    expect(clusters.edge.node("s1")).toMatchObject({ unschedulable: true, cordonedByOther: true });
    expect(clusters.edge.node("s1").annotations).toEqual({});
  });

  it("two Upgrades that wait for a flapping node each plan once for each change, which is no loop", async () => {
    const { runScripted } = await loadSimulation();
    const nodes = [
      { name: "s1", roles: ["control-plane"], version: OLD },
      { name: "w1", version: OLD },
    ];
    const setup = { runtime: "on Lambda", agents: true, clusters: [{ name: "edge", nodes }] };
    const violations = await runScripted(setup, async ({ world, home, clusters: [edge], apply, runFor, runUntil }) => {
      apply(plan("patch", OS_IMAGE), upgrade("os", ["patch"]));
      await runUntil(() => edge.node("w1").unschedulable);
      const flap = (ready) => {
        edge.setReady("s1", ready);
        world.scheduler.after(5 * SECOND, () => flap(!ready));
      };
      world.flapping.add("edge/s1");
      flap(false);
      apply(plan("all"), upgrade("kube", ["all"]));
      await runFor(MINUTE);
      const before = home.handled;
      await runFor(MINUTE);

      // Twelve changes, each with one observation and three messages for each Upgrade.
      expect(home.handled - before).toSatisfy((messages) => messages > 12 * 4 && messages < 12 * 9);
    });
    expect(violations).toEqual([]);
  });
});
