import { describe, expect, it } from "vitest";
import { MAX_CLUSTER_NODES } from "../../shared/model/limits.ts";
import { MINUTE, SECOND } from "../../shared/time/clock.ts";
import { CHANNEL, NEW, OLD, OS_IMAGE, plan, upgrade, WORKERS } from "../support/documents.ts";
import { intercept } from "../support/intercept.ts";
import { useFleet } from "../support/sandbox-fleet.ts";
import { expectUntouched } from "../support/sandbox-history.ts";

const ALL = [plan("all"), upgrade("up", ["all"])];

function rewriteAnswers(home, kind, rewrite) {
  return intercept(home, (client) => ({
    read: async (read) => (read.kind === kind ? rewrite(await client.read(read)) : client.read(read)),
  }));
}

describe("reason codes that the seeds seldom or never reach", () => {
  it("TargetChanged: no further node starts once the Plan leads to a channel that is down", async () => {
    const { world, home, add, statusAfter } = await useFleet({});
    const cluster = await add("edge", {}, 1);
    const job = cluster.script({ hold: true });
    await home.apply(ALL);
    await world.runFor(5 * SECOND);
    await home.apply([plan("all", { channel: CHANNEL })]);
    await world.runFor(5 * SECOND);
    job.release();

    expect(await statusAfter(2 * MINUTE)).toMatchObject({ reason: "TargetChanged" });
    expect(cluster.nodes().map(({ kubeletVersion }) => kubeletVersion)).toEqual([NEW, OLD]);
  });

  it("RequestRefused: a change that a policy refuses is quoted, and sent again", async () => {
    const { home, statusAfter } = await useFleet();
    let refusing = true;
    await intercept(home, (client) => ({
      act: async (action, expiresAt) =>
        refusing && action.kind === "patchNode"
          ? { result: "refused", status: 422, message: "denied by the policy no-cordons" }
          : client.act(action, expiresAt),
    }));
    await home.apply(ALL);

    const message = expect.stringContaining("no-cordons");
    expect(await statusAfter(MINUTE)).toMatchObject({ reason: "RequestRefused", message });
    refusing = false;
    expect(await statusAfter(30 * SECOND)).toMatchObject({ phase: "Succeeded" });
  });

  it("ClusterChanged: another cluster at the imported address is not touched", async () => {
    const { home, clusters, statusAfter } = await useFleet();
    await rewriteAnswers(home, "identity", (identity) => ({ ...identity, uid: "rebuilt" }));
    await home.apply(ALL);

    expect(await statusAfter(MINUTE)).toMatchObject({ reason: "ClusterChanged" });
    expectUntouched(clusters.edge);
  });

  it("TooManyNodes: a cluster past the limit fails untouched", async () => {
    const { home, clusters, statusAfter } = await useFleet();
    await rewriteAnswers(home, "nodes", ([node]) =>
      Array.from({ length: MAX_CLUSTER_NODES + 1 }, (_, index) => ({ ...node, name: `n${index}` })),
    );
    await home.apply(ALL);

    expect(await statusAfter(MINUTE)).toMatchObject({ phase: "Failed", reason: "TooManyNodes" });
    expectUntouched(clusters.edge);
  });

  it("Unschedulable: the scheduler's words are quoted", async () => {
    const { home, clusters, statusAfter } = await useFleet();
    clusters.edge.script({ imagePull: true });
    const waiting = { reason: "Unschedulable", message: "Too many pods" };
    await rewriteAnswers(home, "jobs", ({ jobs, pods }) => ({ jobs, pods: pods.map((pod) => ({ ...pod, waiting })) }));
    await home.apply(ALL);

    const message = expect.stringContaining("Too many pods");
    expect(await statusAfter(MINUTE)).toMatchObject({ reason: "Unschedulable", message });
  });

  it("WaitingForPlan: a worker that missed the first Plan does not get the second before it", async () => {
    const { world, home, add, statusAfter } = await useFleet({});
    const cluster = await add("edge", {}, 3);
    const patch = (name) => plan(name, { ...OS_IMAGE, nodeSelector: WORKERS });
    const jobs = ["first", "second"].map((name) => cluster.script({ plan: name, node: "w3", hold: true }));
    await home.apply([patch("first"), patch("second"), upgrade("up", ["first", "second"])]);
    await world.runUntil(() => cluster.node("w1").unschedulable);
    cluster.setReady("w2", false);
    await world.runUntil(() => cluster.node("w3").unschedulable);
    cluster.setReady("w2", true);
    jobs[0].release();

    const { nodes } = (await statusAfter(MINUTE)).clusters[0];
    expect(nodes).toContainEqual(expect.objectContaining({ name: "w2", plan: "second", reason: "WaitingForPlan" }));
    jobs[1].release();
    expect(await statusAfter(5 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    const started = cluster.history.filter(({ type, node }) => type === "podStarted" && node === "w2");
    expect(started.map(({ plan }) => plan)).toEqual(["first", "second"]);
  });
});
