import { describe, expect, it } from "vitest";
import { stepCluster } from "../../../functions/step-cluster/handler.ts";
import { createHandlerContext } from "../../../runtime/embedded/pipeline.ts";
import { ClusterError } from "../../../shared/errors.ts";
import { STEP_MARK } from "../../../shared/model/marks.ts";
import { keys } from "../../../shared/state/keys.ts";
import { CLUSTER_ROLLOUT } from "../../../shared/state/record-types.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { NEW, plan, upgrade } from "../../support/documents.ts";
import { intercept } from "../../support/intercept.ts";
import { documents, FAILS, useFleet } from "../../support/sandbox-fleet.ts";

/** Starts a rollout to two nodes. `around` gets each action, and the function that sends it. */
async function rollOut(around) {
  const fleet = await useFleet({});
  const { home } = fleet;
  const cluster = await fleet.add("edge", {}, 2);
  await intercept(home, (client) => ({
    act: (action, expiresAt) => around(action, (sent = action) => client.act(sent, expiresAt)),
  }));
  await home.apply([plan("all"), upgrade("up", ["all"])]);
  const secondWorker = () =>
    stepCluster(createHandlerContext(home.home, home.outside), { upgrade: "up", cluster: "edge" });
  return { ...fleet, cluster, secondWorker };
}

function nodesInProgress(cluster) {
  return cluster.nodes().flatMap(({ name, annotations }) => (STEP_MARK in annotations ? name : []));
}

describe("releasing the cluster's Lease", () => {
  it("leaves none behind when a second worker arrives just after the deletion", async () => {
    let second = null;
    let sendHeldBack = async () => {};
    let onHeldBack = () => {};
    const { world, cluster, secondWorker, statusAfter } = await rollOut(async (action, send) => {
      if (second && action.kind === "putLease") {
        return new Promise((resolve) => {
          sendHeldBack = () => send().then(resolve);
          onHeldBack();
        });
      }
      const outcome = await send();
      if (!second && action.kind === "deleteLease") {
        await new Promise((resolve) => {
          onHeldBack = resolve;
          second = secondWorker().then(resolve);
        });
      }
      return outcome;
    });
    await world.runUntil(() => second !== null);
    await sendHeldBack();
    await second;

    expect(await statusAfter(5 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect(cluster.lease()).toBeNull();
  });

  it("deletes it again if a late renewal got there first", async () => {
    let taking = null;
    let renewed = false;
    const { cluster, statusAfter } = await rollOut(async (action, send) => {
      if (action.kind === "putLease") taking = action;
      if (action.kind === "deleteLease" && !renewed) {
        renewed = (await send({ ...taking, resourceVersion: action.resourceVersion })).result === "done";
      }
      return await send();
    });

    expect(await statusAfter(5 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect({ renewed, lease: cluster.lease() }).toEqual({ renewed: true, lease: null });
  });

  it("starts no node under a Lease whose deletion is on its way", async () => {
    let resumed = false;
    let unguarded = null;
    const { world, home, cluster, secondWorker, statusAfter } = await rollOut(async (action, send) => {
      if (action.kind !== "deleteLease" || resumed) return await send();
      resumed = true;
      await home.api.resume({ upgrade: "up" });
      await secondWorker();
      const outcome = await send();
      unguarded = cluster.lease() ? [] : nodesInProgress(cluster);
      return outcome;
    });
    await world.runUntil(() => cluster.node("s1").kubeletVersion === NEW);
    await home.api.pause({ upgrade: "up" });

    expect(await statusAfter(5 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect(unguarded).toEqual([]);
  });

  it.each([
    ["the next is done", [null], "stale"],
    ["the next is refused", [null, { result: "refused", status: 403, message: "forbidden" }], "expired"],
    ["nor does any other", [null, null, null, null, null], "expired"],
  ])("starts no node under a Lease whose deletion got no answer, and %s", async (_what, answers, result) => {
    const left = [...answers];
    let sendLate = null;
    const { world, home, cluster, secondWorker } = await rollOut(async (action, send) => {
      if (action.kind !== "deleteLease" || left.length === 0) return await send();
      const answer = left.shift();
      if (answer) return answer;
      sendLate = send;
      throw new ClusterError("Unreachable", "The connection was reset.");
    });
    await world.runUntil(() => cluster.node("s1").kubeletVersion === NEW);
    await home.api.pause({ upgrade: "up" });
    await world.runUntil(() => sendLate !== null);
    await home.api.resume({ upgrade: "up" });
    for (const _answer of answers) await secondWorker();
    await world.runUntil(() => nodesInProgress(cluster).length > 0);

    expect(left).toEqual([]);
    expect(await sendLate()).toEqual({ result });
    expect(cluster.lease().remainingMs).toBeGreaterThan(0);
  });

  it.each([
    [{ result: "refused", status: 403, message: "forbidden" }, 1],
    [{ result: "stale" }, 5],
    [{ result: "expired" }, 5],
  ])("lets it run out if every deletion ends as %j", async (outcome, attempts) => {
    let deletions = 0;
    const { statusAfter } = await rollOut(async (action, send) => {
      if (action.kind !== "deleteLease") return await send();
      deletions++;
      return outcome;
    });

    expect(await statusAfter(MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect(deletions).toBe(attempts);
  });

  it("keeps a failed cluster's slot until the failure counts, though a new plan is requested meanwhile", async () => {
    const { home, clusters, statusAfter, touched } = await useFleet({ a: {}, b: {} }, { workers: 1 });
    clusters.a.script(FAILS);
    const statesWithoutSlot = new Set();
    let skipped = false;
    await intercept(home, (client) => ({
      async act(action, expiresAt) {
        if (action.kind === "deleteLease" && !skipped) {
          skipped = true;
          await home.api.skip({ upgrade: "up", cluster: "a", node: "w1" });
        }
        return await client.act(action, expiresAt);
      },
      async read(read) {
        const { table } = createHandlerContext(home.home, home.outside);
        const record = skipped && (await table.get(CLUSTER_ROLLOUT, keys.clusterRollout("up", "a")));
        if (record && !record.slot) statesWithoutSlot.add(record.standing);
        return await client.read(read);
      },
    }));
    await home.apply(documents({ stages: [{ name: "all", concurrency: 1 }] }));

    expect(await statusAfter(10 * MINUTE)).toMatchObject({ phase: "Failed" });
    expect({ skipped, touched: touched() }).toEqual({ skipped: true, touched: ["a"] });
    expect(statesWithoutSlot).not.toContain("running");
  });
});
