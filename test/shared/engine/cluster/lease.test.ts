import { describe, expect, test } from "vitest";
import { checkLease, releaseLease, sendBy, takeOverNodes } from "../../../../shared/engine/cluster/lease.ts";
import { reconcileCluster } from "../../../../shared/engine/cluster/reconcile.ts";
import { CALL_DEADLINE_MS } from "../../../../shared/model/cluster-client.ts";
import { aContext, aNode, anActiveTask, aReader, HASH, NEW, NOW, OLD } from "../../../support/engine.ts";

const SLOT = { stage: "all", pool: "1" };

function aLease(changes = {}) {
  return { uid: "uid-lease", resourceVersion: "7", holder: "home-1", transitions: 3, remainingMs: 30_000, ...changes };
}

function withLease(clusterLease, { nodes, ...changes } = {}) {
  return aContext({ reader: aReader({ clusterLease, nodes }), ...changes });
}

describe("the Lease", () => {
  test("is not read while the stored one has time left", async () => {
    const lease = { token: "uid-lease/3", validUntil: NOW + 21_000 };
    expect(await checkLease(aContext({ clusterRollout: { lease } }))).toEqual({ kind: "held", lease });
  });

  test("counts as held for two seconds less than the API server says", async () => {
    const lease = { token: "uid-lease/3", validUntil: NOW + 28_000 };
    expect(await checkLease(withLease(aLease()))).toEqual({ kind: "held", lease });
  });

  test.each([
    ["created if there is none", null, undefined, 0],
    ["renewed when little is left", aLease({ remainingMs: 24_000 }), "7", 3],
    ["taken once another's has expired", aLease({ holder: "home-2", remainingMs: 0 }), "7", 4],
    ["taken if nobody holds it", aLease({ holder: "" }), "7", 4],
  ])("is %s", async (_name, lease, resourceVersion, transitions) => {
    const action = { kind: "putLease", holder: "home-1", durationSeconds: 30, resourceVersion, transitions };
    expect(await checkLease(withLease(lease))).toEqual({ kind: "take", action });
  });

  test("is deleted only while it is ours", async () => {
    const held = { clusterRollout: { lease: { token: "uid-lease/3", validUntil: NOW + 21_000 } } };
    expect(await releaseLease(withLease(aLease(), held))).toEqual({
      action: { kind: "deleteLease", resourceVersion: "7" },
      lease: { token: "", validUntil: NOW + 18_000 + CALL_DEADLINE_MS, deletionsLeft: 4 },
    });
    expect(await releaseLease(withLease(aLease({ holder: "home-2" }), held))).toBeUndefined();
  });

  test("limits an action to 18 s, and to what can be answered before the Lease ends", () => {
    expect(sendBy({ validUntil: NOW + 120_000 }, NOW)).toBe(NOW + 18_000);
    expect(sendBy({ validUntil: NOW + 20_001 }, NOW)).toBe(NOW + 20_001 - CALL_DEADLINE_MS);
  });

  test("in another's hands stops even the nodes in progress, and the cluster keeps its slot", async () => {
    const context = withLease(aLease({ holder: "home-2" }), {
      clusterRollout: { slot: SLOT },
      active: [anActiveTask()],
    });
    expect(await reconcileCluster(context)).toMatchObject({
      clusterRollout: { standing: "blocked", why: { reason: "HeldByOther" }, slot: SLOT },
      changes: [],
      batches: [],
    });
  });

  test("once it is newly held, has the cluster planned before anything is sent", async () => {
    const decision = await reconcileCluster(withLease(aLease(), { clusterRollout: { slot: SLOT } }));
    expect(decision).toMatchObject({ clusterRollout: { replan: true, lease: { token: "uid-lease/3" } }, batches: [] });
  });
});

describe("with a new Lease", () => {
  function marked(changes = {}) {
    const mark = { plan: "agent-plan", version: NEW, hash: HASH, from: OLD, run: "run-1", step: "upgrade", attempt: 1 };
    const text = JSON.stringify({ ...mark, kubernetes: true, settleMs: 0, ...changes });
    return aNode("w1", { annotations: { "fleetroll/step": text } });
  }
  const takeOver = (node, ...active) => takeOverNodes(withLease(aLease(), { nodes: [node], active }));

  test("a node that another pipeline left in progress continues from its step, and its Job's name counts as used", async () => {
    const [{ before, after }] = await takeOver(marked());
    expect(before).toBeUndefined();
    expect(after.run).toMatchObject({ id: "run-1", revision: "revision-1", step: "upgrade", adopted: true });
    expect(after.run.job.confirmed).toBe(true);
  });

  test("a task that matches its node's mark is kept", async () => {
    expect(await takeOver(marked(), anActiveTask())).toEqual([]);
    expect(await takeOver(marked(), anActiveTask({ step: "verify" }))).toEqual([]);
  });

  test("a mark that is ahead of the task replaces it", async () => {
    expect(await takeOver(marked({ attempt: 2 }), anActiveTask())).toMatchObject([{ after: { run: { attempt: 2 } } }]);
  });

  test("a task whose mark is gone is dropped, unless the node is a new one of the same name", async () => {
    const task = anActiveTask();
    expect(await takeOver(aNode(), task)).toEqual([{ before: task }]);
    expect(await takeOver(aNode("w1", { uid: "uid-new" }), task)).toEqual([]);
  });
});
