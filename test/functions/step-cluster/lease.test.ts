import { describe, expect, it } from "vitest";
import { stepCluster } from "../../../functions/step-cluster/handler.ts";
import { createHandlerContext } from "../../../runtime/embedded/pipeline.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { NEW, plan, upgrade } from "../../support/documents.ts";
import { intercept } from "../../support/intercept.ts";
import { useFleet } from "../../support/sandbox-fleet.ts";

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
      unguarded = cluster.lease() ? [] : cluster.nodes().filter(({ annotations }) => "fleetroll/step" in annotations);
      return outcome;
    });
    await world.runUntil(() => cluster.node("s1").kubeletVersion === NEW);
    await home.api.pause({ upgrade: "up" });

    expect(await statusAfter(5 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect(unguarded).toEqual([]);
  });

  it("lets it run out if the API server refuses the deletion", async () => {
    let deletions = 0;
    const { statusAfter } = await rollOut(async (action, send) => {
      if (action.kind !== "deleteLease") return await send();
      deletions++;
      return { result: "refused", status: 403, message: "forbidden" };
    });

    expect(await statusAfter(5 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect(deletions).toBe(1);
  });
});
