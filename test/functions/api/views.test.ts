import { describe, expect, test } from "vitest";
import { clusterStatus, nodeStatus } from "../../../functions/api/views.ts";
import { reconcileCluster } from "../../../shared/engine/cluster/reconcile.ts";
import { reconcileUnreachable } from "../../../shared/engine/cluster/unreachable.ts";
import { clusterRolloutSchema } from "../../../shared/model/records/cluster-rollout.ts";
import { aContext, anActiveTask, aTask, NOW } from "../../support/engine.ts";

const NOT_READY = { reason: "NodeNotReady", message: "Node w1 is not Ready." };
const SET_ASIDE = aTask({ blocked: true, why: NOT_READY });
const PLANNED = { at: NOW, total: 2, done: 0, warnings: [] };

function reasonOf(task, clusterRollout) {
  return nodeStatus(aContext({ clusterRollout }), task).reason;
}

function pausedCluster(clusterRollout) {
  const context = aContext({ clusterRollout: { planned: PLANNED, ...clusterRollout }, next: [aTask({ node: "w2" })] });
  return { ...context, cluster: { ...context.cluster, spec: { paused: true } } };
}

describe("a node's stored reason", () => {
  test("is shown while the cluster's nodes are observed", () => {
    expect(reasonOf(SET_ASIDE, { standing: "running" })).toBe("NodeNotReady");
    expect(reasonOf(SET_ASIDE, { standing: "blocked", why: { reason: "CheckFailed", message: "" } })).toBe(
      "NodeNotReady",
    );
  });

  test("gives way to the cluster's while they are not", async () => {
    const { clusterRollout } = await reconcileCluster(pausedCluster());
    expect(reasonOf(SET_ASIDE, clusterRollout)).toBe("Paused");
    expect(reasonOf(SET_ASIDE, { standing: "ready" })).toBe("WaitingForSlot");
  });

  test("gives way to another node's failure", () => {
    const why = { reason: "JobFailed", message: "It failed.", node: "w2" };
    const { message } = nodeStatus(aContext({ clusterRollout: { standing: "failed", why } }), SET_ASIDE);
    expect(message).toBe("Node w2 has failed, so no further node starts.");
  });

  test("gives way to a silent API server while the node is in progress", () => {
    const task = anActiveTask({}, { why: { reason: "JobRunning", message: "" } });
    const { clusterRollout } = reconcileUnreachable(aContext({ active: [task] }), {
      reason: "Unreachable",
      message: "",
    });
    expect(reasonOf(task, clusterRollout)).toBe("Unreachable");
  });

  test("is always shown once its task has ended", () => {
    expect(reasonOf(aTask({ phase: "Failed", why: NOT_READY }), { standing: "unreachable" })).toBe("NodeNotReady");
  });
});

describe("the stamp on a cluster's condition", () => {
  test("survives storing, and changes nothing when the same is decided again", async () => {
    const stored = clusterRolloutSchema.parse((await reconcileCluster(pausedCluster())).clusterRollout);
    expect(stored.why.observedOn).toBe("cluster");
    const again = await reconcileCluster({ ...pausedCluster(stored), now: NOW + 60_000 });
    expect(again).toEqual({ clusterRollout: stored, changes: [], batches: [] });
    expect(stored.due).toBeUndefined();
  });

  test("is in no reply", async () => {
    const { clusterRollout } = await reconcileCluster(pausedCluster());
    expect(JSON.stringify(clusterStatus(aContext({ clusterRollout }), [SET_ASIDE]))).not.toContain("observedOn");
  });

  test("may be missing from a record of an earlier version, whose nodes then show their own reasons", () => {
    const why = { reason: "Paused", message: "Cluster lab is paused." };
    const stored = clusterRolloutSchema.parse(
      aContext({ clusterRollout: { standing: "blocked", why } }).clusterRollout,
    );
    expect([reasonOf(SET_ASIDE, stored), reasonOf(aTask(), stored)]).toEqual(["NodeNotReady", "Paused"]);
  });
});
