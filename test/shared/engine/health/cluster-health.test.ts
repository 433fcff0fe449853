import { describe, expect, it } from "vitest";
import { checkAllNodes, findUnstableNode } from "../../../../shared/engine/health/cluster-health.ts";
import { BASELINE_MARK, doneMarkKey, hasFlapped } from "../../../../shared/model/marks.ts";
import { aContext, aNode, anActiveTask, aPod, aReader, HASH, NEW, NOW } from "../../../support/engine.ts";

const ENTRY = { apiVersion: "apps/v1", kind: "Deployment", namespace: "shop", name: "web", ready: 1, desired: 1 };
const DONE = {
  run: "run-0",
  plan: "agent-plan",
  version: NEW,
  hash: HASH,
  from: "",
  fleetroll: "",
  at: "",
  readySince: NOW - 600_000,
};
const annotations = {
  [doneMarkKey("agent-plan")]: JSON.stringify(DONE),
  [BASELINE_MARK]: JSON.stringify({ at: 10, verifiedAt: 20, hash: HASH, workloads: [ENTRY] }),
};

describe("an upgraded node", () => {
  it.each([
    ["is stable if it has stayed Ready", { readySince: NOW - 600_000 }, {}, undefined],
    ["blocks while it is NotReady", { ready: false }, {}, "NodeNotReady"],
    ["blocks while it has only just come back", { readySince: NOW - 60_000 }, {}, "NodeFlapping"],
    ["is stable again after stableFor", { readySince: NOW - 121_000 }, {}, undefined],
    ["does not block once it is skipped", { ready: false }, { clusterRollout: { skippedNodes: ["w1"] } }, undefined],
    ["does not block while it is in progress", { ready: false }, { active: [anActiveTask()] }, undefined],
    ["is told from one that was never upgraded", { ready: false, annotations: {} }, {}, undefined],
  ])("%s", async (_what, node, options, reason) => {
    const reader = aReader({ nodes: [aNode("w1", { annotations, ...node })] });
    expect((await findUnstableNode(aContext({ reader, ...options })))?.reason).toBe(reason);
  });

  it.each([
    ["image", "NodeFlapping"],
    ["download", "NodeFlapping"],
    ["snapshot", "NodeFlapping"],
    [undefined, undefined],
  ])("that has flapped is cleared only by a later run that verifies it: part %s", async (part, reason) => {
    const readySince = NOW - 60_000;
    const later = { [doneMarkKey("later")]: JSON.stringify({ ...DONE, plan: "later", part, readySince }) };
    const reader = aReader({ nodes: [aNode("w1", { readySince, annotations: { ...annotations, ...later } })] });
    expect((await findUnstableNode(aContext({ reader })))?.reason).toBe(reason);
  });
});

it("a node whose upgrade has not succeeded counts its flaps from its pull", () => {
  const pulled = { [doneMarkKey("pull")]: JSON.stringify({ ...DONE, plan: "pull", part: "image" }) };
  const flapped = (readySince) => hasFlapped(aNode("w1", { readySince, annotations: pulled }));
  expect([DONE.readySince, NOW].map(flapped)).toEqual([false, true]);
});

describe("a workload that breaks after its node has succeeded", () => {
  it.each([
    ["makes the cluster wait", {}, "waiting"],
    [
      "fails the cluster at its timeout",
      { workloadWaits: { "Deployment shop/web": { since: NOW - 600_000 } } },
      "timedOut",
    ],
    ["does not count if its node was skipped", { skippedNodes: ["w1"] }, undefined],
    ["does not count if the baseline is an earlier rollout's", { health: { since: 11, nodes: [] } }, undefined],
  ])("%s", async (_what, changes, kind) => {
    const reader = aReader({ nodes: [aNode("w1", { annotations })], pods: [aPod("web-1", { ready: false })] });
    const clusterRollout = { health: { since: 10, nodes: ["w1"] }, ...changes };
    expect((await checkAllNodes(aContext({ reader, clusterRollout })))?.kind).toBe(kind);
  });
});
