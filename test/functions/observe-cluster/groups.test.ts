import { describe, expect, it, vi } from "vitest";
import { observeCluster } from "../../../functions/observe-cluster/handler.ts";
import { sweep } from "../../../functions/sweep/handler.ts";
import { createHandlerContext } from "../../../runtime/embedded/pipeline.ts";
import { NO_QUEUE } from "../../../shared/adapters/queue.ts";
import { nextRefreshAt } from "../../../shared/engine/cluster/refresh.ts";
import { ClusterError } from "../../../shared/errors.ts";
import { decodeMessage } from "../../../shared/model/messages.ts";
import { keys } from "../../../shared/state/keys.ts";
import { CLUSTER } from "../../../shared/state/record-types.ts";
import { putRecord } from "../../../shared/state/transaction.ts";
import { HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { LAMBDA_PACE } from "../../../shared/time/pace.ts";
import { eventually } from "../../support/eventually.ts";
import { worker } from "../../support/nodes.ts";
import { documents, numbered, useFleet } from "../../support/sandbox-fleet.ts";

/** Clusters whose regular refresh is overdue, with the handlers called by hand as on AWS. */
async function useOverdue(names, { upgraded = false } = {}) {
  const t = await useFleet(Object.fromEntries(names.map((name) => [name, {}])));
  if (upgraded) await t.home.apply(documents());
  await t.world.runFor(upgraded ? 10 * MINUTE : MINUTE);
  await t.home.stop();
  t.world.timeline.advanceTo(t.world.timeline.now() + 13 * HOUR);
  const sent = [];
  const send = async (messages) => void sent.push(...messages.map(({ body }) => decodeMessage(body)));
  /** Reads that replace a cluster's own. */
  const reads = {};
  function connect(credential) {
    const client = t.home.outside.connect(credential);
    const name = new URL(credential.server).host.split(".")[0];
    return { ...client, read: (read) => (reads[name] ?? client.read)(read) };
  }
  const newContext = () => ({
    ...createHandlerContext(t.home.home, { ...t.home.outside, connect }),
    queue: { ...NO_QUEUE, send },
    pace: LAMBDA_PACE,
  });
  const record = (name) => newContext().table.get(CLUSTER, keys.cluster(name));
  const [cluster, ...others] = names;
  return {
    ...{ ...t, sent, reads, newContext, record },
    observe: () => observeCluster(newContext(), { cluster, others }),
    isRefreshed: async (name) => (await record(name)).inventory.at === t.world.timeline.now(),
  };
}

it("on AWS the sweep names up to 20 overdue clusters in a message", async () => {
  const names = numbered("c", 23);
  const t = await useOverdue(names);
  await sweep(t.newContext(), () => true);

  const groups = t.sent.map(({ cluster, others }) => [cluster, ...others]);
  expect(groups.map(({ length }) => length)).toEqual([20, 3]);
  expect(groups.flat().sort()).toEqual(names.sort());
});

describe("a message that names several clusters", () => {
  it("costs four reads and a write for each finished one that has not changed, and wakes only one that has", async () => {
    const names = numbered("c", 4);
    const t = await useOverdue(names, { upgraded: true });
    await t.observe();
    const [get, query, transact] = ["get", "query", "transact"].map((call) => vi.spyOn(t.home.home.store, call));
    await t.observe();

    const ofTheUpgrade = 2;
    expect(get.mock.calls.length + query.mock.calls.length).toBe(4 * names.length + ofTheUpgrade);
    expect([transact.mock.calls.length, t.sent]).toEqual([names.length, []]);

    t.clusters["c-3"].addNode(worker("late"));
    await t.observe();
    expect(t.sent).toContainEqual({ type: "step-cluster", upgrade: "up", cluster: "c-3" });
    expect(t.sent.filter(({ cluster = "c-3" }) => cluster !== "c-3")).toEqual([]);
  });

  it("has the others refreshed while one is silent, and does not dial that one again before it is due", async () => {
    const t = await useOverdue(["silent", "a", "b"]);
    let timeOut: (error: Error) => void;
    t.reads.silent = vi.fn(() => new Promise((_, reject) => (timeOut = reject)));
    const observing = t.observe();
    await eventually(async () => (await t.isRefreshed("a")) && t.isRefreshed("b"));
    timeOut(new ClusterError("Unreachable", "It did not answer."));
    await observing;
    await t.observe();

    expect((await t.record("silent")).problem).toMatchObject({ reason: "Unreachable" });
    expect(t.reads.silent).toHaveBeenCalledTimes(1);
  });

  it("gives one that fails, one that is large and one with an agent a message of their own", async () => {
    const t = await useOverdue(["broken", "large", "ship", "a"]);
    t.reads.broken = () => Promise.reject(new Error("A bug"));
    const [large, ship] = [await t.record("large"), await t.record("ship")];
    await putRecord(t.newContext(), CLUSTER, { ...large, inventory: { ...large.inventory, nodes: 101 } }, large);
    await putRecord(t.newContext(), CLUSTER, { ...ship, agent: {} }, ship);
    await t.observe();

    expect(t.sent.toSorted((a, b) => a.cluster.localeCompare(b.cluster))).toEqual(
      ["broken", "large", "ship"].map((cluster) => ({ type: "observe-cluster", cluster, routine: true })),
    );
    expect([await t.isRefreshed("a"), await t.isRefreshed("large")]).toEqual([true, false]);
  });

  it("still gives a cluster whose message was lost its place in the rollout", async () => {
    const t = await useOverdue(["a", "b"], { upgraded: true });
    await t.add("late");
    await observeCluster(t.newContext(), { cluster: "a", others: ["b", "late"] });

    expect(await t.home.home.store.get(keys.clusterRollout("up", "late"))).toBeDefined();
  });
});

it("a duplicate for a cluster that is down sets no second timer", async () => {
  const t = await useOverdue(["down"]);
  t.clusters.down.setAccess("unreachable");
  await observeCluster(t.newContext(), { cluster: "down" });
  t.world.timeline.advanceTo(t.world.timeline.now() + 1);
  await observeCluster(t.newContext(), { cluster: "down" });

  expect(t.sent).toEqual([{ type: "observe-cluster", cluster: "down" }]);
});

it("a refresh is next due within the pipeline's interval, though an earlier one set it later", async () => {
  const t = await useOverdue(["edge"]);
  const now = t.world.timeline.now();
  await observeCluster(t.newContext(), { cluster: "edge" });
  expect((await t.record("edge")).due).toBe(nextRefreshAt({ name: "edge" }, now));
  await observeCluster({ ...t.newContext(), refreshMs: MINUTE }, { cluster: "edge" });

  expect((await t.record("edge")).due).toBeLessThanOrEqual(now + MINUTE);
});
