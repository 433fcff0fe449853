import { describe, expect, it } from "vitest";
import { HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { NEW, OLD, OS_PATCH, plan, upgrade } from "../../support/documents.ts";
import { server, worker } from "../../support/nodes.ts";
import { naming, saying } from "../../support/report.ts";
import { type TestCluster, useCluster } from "../../support/sandbox-cluster.ts";

const FINISHED = "plan.upgrade.cattle.io/k3s";

function deleteJobs({ edge }: TestCluster) {
  for (const job of edge.jobs()) edge.deleteJob(job);
}

describe("a reboot", () => {
  it.each([
    { times: 1, lease: false },
    { times: 1, lease: true },
    { times: 4, lease: true },
  ])("that kills $times pods leaves the verdict to the next (Lease: $lease)", async ({ times, lease }) => {
    const t = await useCluster([server("s1", { lease }), worker("w1")]);
    t.edge.script({ node: "s1", times, reboot: { from: "start", afterMs: 500, forMs: MINUTE } });
    await t.apply([plan("k3s")]);

    expect(await t.ended()).toMatchObject({ status: { phase: "Succeeded" } });
    expect(t.lines("jobCreated")).toEqual(["jobCreated s1 upgrade", "jobCreated w1 upgrade"]);
    expect(t.lines().indexOf("uncordon s1")).toBeGreaterThan(t.lines().lastIndexOf("nodeReady s1"));
  });

  it("that kills more pods than retries allows fails the node, with its last log line", async () => {
    const t = await useCluster([server("s1"), worker("w1")]);
    t.edge.script({ logs: ["rebooting"], reboot: { from: "start", afterMs: 500, forMs: MINUTE } });
    await t.apply([plan("k3s")], { strategy: { retries: 1 } });

    expect((await t.ended()).nodes.s1).toMatchObject(saying("Failed", "JobFailed", "2 pods", "255", "rebooting"));
    expect(t.lines("cordon", "uncordon")).toEqual(["cordon s1"]);
  });

  it("is told of while the Job waits for its next pod", async () => {
    const t = await useCluster([server("s1")], { timings: { backoffMs: MINUTE } });
    t.edge.script({ times: 1, exitCode: 7 });
    await t.apply([plan("k3s")]);

    expect((await t.after(30 * SECOND)).nodes.s1).toMatchObject(saying("Upgrading", "JobRunning", "1 pod", "failed"));
  });

  it.each([900, 0])("from which the node never returns is never silent (deadline: %i s)", async (seconds) => {
    const t = await useCluster([server("s1"), worker("w1")]);
    t.edge.script({ reboot: { from: "start", afterMs: 500 } });
    await t.apply([plan("k3s", { jobActiveDeadlineSecs: seconds })]);

    expect((await t.after(MINUTE)).nodes.s1).toMatchObject({ phase: "Upgrading", message: naming("s1", "NotReady") });
    const { cluster } = await t.after(26 * MINUTE);
    expect(cluster).toMatchObject(saying(seconds === 0 ? "Blocked" : "Failed", "NodeNotReady", "s1"));
    expect(t.lines("cordon", "uncordon")).toEqual(["cordon s1"]);
  });

  it("after the Job is awaited with the cordon and the slot held", async () => {
    const t = await useCluster([worker("w1"), worker("w2")]);
    t.edge.script({ reboot: { afterMs: MINUTE, forMs: 5 * MINUTE } });
    await t.apply([plan("os", { ...OS_PATCH, postCompleteDelay: "2m" })]);

    expect((await t.after(30 * SECOND)).nodes.w1).toMatchObject(saying("Verifying", "Verifying", "postCompleteDelay"));
    expect((await t.after(3 * MINUTE)).nodes.w1).toMatchObject(saying("Verifying", "Verifying", "NotReady"));
    expect(await t.ended()).toMatchObject({ status: { phase: "Succeeded" } });
    expect(t.lines("cordon", "nodeReady", "uncordon")).toEqual(
      ["w1", "w2"].flatMap((name) => [`cordon ${name}`, `nodeReady ${name}`, `uncordon ${name}`]),
    );
  });

  it("is awaited through a postCompleteDelay longer than verifyTimeout and the deadline, and a restart", async () => {
    const t = await useCluster([server("s1", { lease: true })]);
    t.edge.script({ reboot: { afterMs: 5 * MINUTE, forMs: 2 * MINUTE } });
    const slow = plan("k3s", { postCompleteDelay: "10m", jobActiveDeadlineSecs: 60 });
    await t.apply([slow], { strategy: { verifyTimeout: "1m" } });

    await t.after(4 * MINUTE);
    await t.home.restart();
    expect(await t.ended()).toMatchObject({ status: { phase: "Succeeded" } });
    expect(t.lines("jobCreated", "nodeReady", "uncordon")).toEqual([
      "jobCreated s1 upgrade",
      "nodeReady s1",
      "uncordon s1",
    ]);
  });

  it("that the node's Ready does not show yet is seen in its Lease", async () => {
    const t = await useCluster([worker("w1", { lease: true }), worker("w2")]);
    t.edge.script({ node: "w1", reboot: { forMs: 3 * MINUTE, noticedAfterMs: 40 * SECOND } });
    await t.apply([plan("os", OS_PATCH)]);

    expect((await t.after(30 * SECOND)).nodes.w1).toMatchObject(saying("Verifying", "Verifying", "Lease"));
    await t.ended();
    expect(t.lines("nodeReady", "uncordon")).toEqual(["nodeReady w1", "uncordon w1", "uncordon w2"]);
  });

  it("that comes after verification halts the cluster", async () => {
    const t = await useCluster([worker("w1"), worker("w2"), worker("w3")], { jobMs: MINUTE });
    t.edge.script({ node: "w1", reboot: { afterMs: 30 * SECOND } });
    await t.apply([plan("os", OS_PATCH)]);

    expect((await t.after(HOUR)).cluster).toMatchObject(saying("Blocked", "NodeNotReady", "w1"));
    expect(t.lines("cordon")).toEqual(["cordon w1", "cordon w2"]);
  });
});

describe("the version that the node reports", () => {
  it.each([OLD, "v1.34.0+k3s1", "v1.34.1-rc1+k3s1", "v1.34.2+k3s1", "v1.36.0+k3s1", "unknown"])(
    "fails the node if it is %s, and the failure stands",
    async (version) => {
      const t = await useCluster([server("s1"), server("s2"), server("s3")]);
      t.edge.script({ version });
      await t.apply([plan("k3s", { postCompleteLabels: { done: "yes" } })]);

      expect((await t.after(9 * MINUTE)).nodes.s1).toMatchObject(saying("Verifying", "Verifying", version, NEW));
      const failure = saying("Failed", "VersionMismatch", "s1", version, NEW, "stays cordoned");
      expect(await t.ended()).toMatchObject({ status: failure, nodes: { s1: failure } });
      await t.home.api.clusterChanged({ cluster: "edge" });
      await t.apply([plan("k3s", { postCompleteLabels: { done: "yes" } })], { poll: "5m" });
      expect(await t.after(2 * HOUR)).toMatchObject({ status: failure, nodes: { s1: failure } });
      expect(t.lines("cordon", "jobCreated", "uncordon")).toEqual(["cordon s1", "jobCreated s1 upgrade"]);
      expect(t.edge.node("s1").labels).not.toHaveProperty([FINISHED]);
      expect(t.edge.node("s1").labels).not.toHaveProperty("done");
    },
  );

  it("lets the others go on once a node that overshot is retried", async () => {
    const t = await useCluster([worker("w1"), worker("w2"), server("s1", { version: NEW })]);
    t.edge.script({ node: "w1", version: "v1.34.2+k3s1" });
    await t.apply([plan("k3s")]);
    await t.ended();
    await t.home.api.retry({ upgrade: "up" });

    const { cluster, nodes } = await t.after(HOUR);
    expect(nodes).toMatchObject({ w1: saying("Skipped", "AlreadyNewer"), w2: { phase: "Succeeded" } });
    expect(cluster?.warnings).toContainEqual(naming("w1 stays cordoned", "kubectl uncordon w1"));
  });

  it("may come late, within verifyTimeout", async () => {
    const t = await useCluster([server("s1")]);
    t.edge.script({ keepVersion: true });
    await t.apply([plan("k3s")]);
    await t.after(9 * MINUTE);
    t.edge.setVersion("s1", NEW);

    expect(await t.ended()).toMatchObject({ status: { phase: "Succeeded" } });
  });

  it("is only verified by a retry once somebody has fixed the node", async () => {
    const t = await useCluster([server("s1"), worker("w1")]);
    t.edge.script({ node: "s1", keepVersion: true });
    await t.apply([plan("k3s")]);
    await t.ended();
    t.edge.setVersion("s1", NEW);
    await t.home.api.retry({ upgrade: "up" });

    expect(await t.ended()).toMatchObject({ status: { phase: "Succeeded" } });
    expect(t.lines("jobCreated", "uncordon")).toEqual([
      "jobCreated s1 upgrade",
      "uncordon s1",
      "jobCreated w1 upgrade",
      "uncordon w1",
    ]);
  });

  it("does not matter to a Plan that is no Kubernetes upgrade", async () => {
    const t = await useCluster([server("s1")]);
    t.edge.script({ keepVersion: true });
    await t.apply([plan("tool", { version: "v1.2.0", upgrade: { image: "example.com/tool" } })]);

    expect((await t.ended()).nodes.s1).toMatchObject({ phase: "Succeeded" });
  });
});

describe("a Job that vanishes", () => {
  it("after its result is recorded is not run again, though the node never returns", async () => {
    const t = await useCluster([worker("w1"), worker("w2")]);
    t.edge.script({ reboot: {} });
    await t.apply([plan("os", OS_PATCH)]);
    await t.after(MINUTE);
    deleteJobs(t);

    expect((await t.ended()).nodes.w1).toMatchObject(saying("Failed", "NodeNotReady", "w1", "10m", "stays cordoned"));
    expect(t.lines("jobCreated", "uncordon")).toEqual(["jobCreated w1 upgrade"]);
  });

  it("is not collected while fleetroll is away, and is once its result is recorded", async () => {
    const t = await useCluster([worker("w1")]);
    await t.apply([plan("os", OS_PATCH)]);
    await t.until("podStarted w1 upgrade");
    await t.home.stop();
    await t.world.runFor(5 * HOUR);
    await t.home.restart();

    expect(await t.ended()).toMatchObject({ status: { phase: "Succeeded" } });
    await t.after(HOUR);
    expect(t.lines("jobCreated", "jobDeleted")).toEqual(["jobCreated w1 upgrade", "jobDeleted w1 upgrade"]);
  });

  it.each([0, 1, 3])("is tried again under new names, %i times", async (retries) => {
    const t = await useCluster([server("s1"), worker("w1")], { timings: { podStopMs: 30 * SECOND } });
    t.edge.script({ hold: true });
    await t.apply([plan("k3s")], { strategy: { retries } });
    for (let attempt = 0; attempt <= retries; attempt++) {
      await t.after(MINUTE);
      deleteJobs(t);
    }

    expect((await t.ended()).nodes.s1).toMatchObject(saying("Failed", "JobLost", "s1", "stays cordoned"));
    expect(new Set(t.manifests().map(({ metadata }) => metadata.name)).size).toBe(retries + 1);
    expect(t.manifests().map(({ spec }) => spec.backoffLimit)).toEqual([3, 2, 1, 0].slice(3 - retries));
    expect(t.lines("jobCreated", "podEnded")).toEqual(
      t.manifests().flatMap(() => ["jobCreated s1 upgrade", "podEnded s1 upgrade"]),
    );
  });

  it("is not run again on a node that has come to the target meanwhile, whatever the retries", async () => {
    const t = await useCluster([server("s1")]);
    await t.apply([plan("k3s")], { strategy: { retries: 0 } });
    await t.until("podStarted s1 upgrade");
    await t.home.stop();
    await t.world.runFor(MINUTE);
    deleteJobs(t);
    await t.world.runFor(MINUTE);
    await t.home.restart();

    expect(await t.ended()).toMatchObject({ status: { phase: "Succeeded" } });
    expect(t.lines("jobCreated")).toHaveLength(1);
  });

  it("is not tried again on a server while another is down", async () => {
    const t = await useCluster([server("s1"), server("s2"), server("s3")]);
    t.edge.script({ times: 1, hold: true });
    await t.apply([plan("k3s")]);
    await t.until("podStarted s1 upgrade");
    t.edge.setReady("s2", false);
    deleteJobs(t);

    expect((await t.after(5 * MINUTE)).cluster).toMatchObject(saying("Blocked", "NodeNotReady", "s2"));
    expect(t.lines("jobCreated")).toHaveLength(1);
    t.edge.setReady("s2", true);
    expect(await t.ended()).toMatchObject({ status: { phase: "Succeeded" } });
  });

  it("is reported on a node that succeeds all the same", async () => {
    const t = await useCluster([server("s1")]);
    t.edge.script({ times: 1, hold: true });
    await t.apply([plan("k3s")]);
    await t.until("podStarted s1 upgrade");
    deleteJobs(t);

    expect((await t.ended()).nodes.s1).toMatchObject({ phase: "Succeeded", warnings: [naming("JobLost")] });
  });
});

describe("the only API server", () => {
  it.each([
    { from: "start" as const, forMs: 20 * MINUTE },
    { from: "end" as const, forMs: 8 * MINUTE },
  ])("may be away from the pod's $from, at no cost in retries or maxUnreachable", async (apiAway) => {
    const t = await useCluster([server("s1", { lease: true }), worker("w1")]);
    const other = await t.world.addCluster({ name: "other", nodes: [server("s1")] });
    t.edge.script({ node: "s1", apiAway });
    await t.apply([plan("k3s")], { strategy: { retries: 0 }, stages: [{ name: "all", maxUnreachable: 5 }] });

    const { status } = await t.after(5 * MINUTE);
    expect(status).toMatchObject({ phase: "Running", deferred: 0, counts: { Blocked: 1, Pending: 1 } });
    expect(status.clusters[0]).toMatchObject({ name: "edge", phase: "Blocked", reason: "Unreachable" });
    expect(other.history).toEqual([]);
    expect(await t.ended()).toMatchObject({ status: { phase: "Succeeded", counts: { Succeeded: 2 } } });
    expect(t.lines("jobCreated")).toEqual(["jobCreated s1 upgrade", "jobCreated w1 upgrade"]);
  });

  it("fails the cluster if it never returns, with no other cluster touched, and a retry picks the node up", async () => {
    const t = await useCluster([server("s1")]);
    const other = await t.world.addCluster({ name: "other", nodes: [server("s1")] });
    t.edge.script({ apiAway: { forMs: 3 * HOUR } });
    await t.apply([plan("k3s")], { stages: [{ name: "all", maxUnreachable: 5 }] });

    const failure = saying("Failed", "LostDuringUpgrade", "s1", "fleetroll retry up edge");
    expect(await t.ended()).toMatchObject({ status: failure, cluster: failure, nodes: { s1: failure } });
    await t.after(4 * HOUR);
    expect(other.history).toEqual([]);

    await t.home.api.retry({ upgrade: "up" });
    expect(await t.ended()).toMatchObject({ status: { phase: "Succeeded", counts: { Succeeded: 2 } } });
    expect(t.lines("jobCreated", "uncordon")).toEqual(["jobCreated s1 upgrade", "uncordon s1"]);
  });
});

it("no longer calls a failed node cordoned on a run after somebody has uncordoned it", async () => {
  const t = await useCluster([server("s1")]);
  t.edge.script({ exitCode: 1 });
  const run = () => t.home.apply([plan("k3s"), upgrade("up", ["k3s"])], {});
  await run();
  await t.ended();
  t.edge.uncordon("s1");
  await run();

  expect((await t.after(MINUTE)).nodes.s1).toMatchObject(saying("Failed", "JobFailed", "is not cordoned"));
});

describe("a changed Plan", () => {
  it.each([
    { upgrade: { image: "rancher/k3s-upgrade", args: ["upgrade"] } },
    { jobActiveDeadlineSecs: 1800 },
    { version: "v1.34.2+k3s1" },
  ])("retries its failed node, which the same Plan does not: %j", async (change) => {
    const t = await useCluster([server("s1"), worker("w1")]);
    t.edge.script({ times: 1, exitCode: 1 });
    await t.apply([plan("k3s")], { strategy: { retries: 0 } });
    await t.ended();
    await t.apply([plan("k3s")], { strategy: { retries: 0 } });
    expect((await t.after(HOUR)).status).toMatchObject({ phase: "Failed", reason: "JobFailed" });

    await t.apply([plan("k3s", change)], { strategy: { retries: 0 } });
    expect((await t.after(HOUR)).status).toMatchObject({ phase: "Succeeded" });
    expect(t.lines("jobCreated")).toEqual(["s1", "s1", "w1"].map((name) => `jobCreated ${name} upgrade`));
    expect(t.edge.nodes()).toMatchObject([{ unschedulable: false }, { unschedulable: false }]);
  });
});

describe("postCompleteLabels", () => {
  it("are set with the version and the hash, and may take a node out of its own Plan's selector", async () => {
    const t = await useCluster([worker("w1"), worker("w2")]);
    const postCompleteLabels = { patched: "$(LATEST_VERSION)", hash: "$(LATEST_HASH)" };
    const nodeSelector = { matchExpressions: [{ key: "patched", operator: "DoesNotExist" }] };
    await t.apply([plan("os", { ...OS_PATCH, postCompleteLabels, nodeSelector })]);

    expect((await t.ended()).cluster).toMatchObject({ phase: "Succeeded", progress: { done: 2, total: 2 } });
    const { labels } = t.edge.node("w2");
    expect(labels).toMatchObject({ patched: "2027.1", hash: expect.stringMatching(/^[0-9a-f]{56}$/) });
    expect(labels["plan.upgrade.cattle.io/os"]).toBe(labels.hash);
  });

  it("may bring a node into the next Plan's selector", async () => {
    const t = await useCluster([worker("w1"), worker("w2")]);
    await t.apply([
      plan("first", { ...OS_PATCH, postCompleteLabels: { stage: "two" } }),
      plan("second", { ...OS_PATCH, nodeSelector: { matchLabels: { stage: "two" } } }),
    ]);

    expect((await t.ended()).cluster).toMatchObject({ phase: "Succeeded", progress: { done: 4, total: 4 } });
  });
});
