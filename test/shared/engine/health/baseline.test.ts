import { describe, expect, it } from "vitest";
import { takeBaselines } from "../../../../shared/engine/health/baseline.ts";
import { aContext, aNode, anActiveTask, aPod, aReader, NOW } from "../../../support/engine.ts";

const ownedBy = (kind) => ({ controller: { apiVersion: "apps/v1", kind, name: "web" } });

function start(states, nodes = ["w1"], options = {}) {
  const reader = aReader({ pods: states.map((state, index) => aPod(`web-${index + 1}`, state)) });
  const starting = nodes.map((node) => ({ after: anActiveTask({}, { node }), node: aNode(node) }));
  return takeBaselines(aContext({ reader, ...options }), starting);
}

describe("a node's baseline", () => {
  it.each([
    ["counts a workload's Ready pods on every node", [{}, { node: "w2" }], ["Deployment 2/2"]],
    ["does not count a pod that is not Ready", [{}, { ready: false }], ["Deployment 1/2"]],
    ["does not count a pod that restarted lately", [{}, { restartedAt: NOW - 60_000 }], ["Deployment 1/2"]],
    ["counts a pod that restarted long ago", [{ restartedAt: NOW - 601_000 }], ["Deployment 1/1"]],
    [
      "counts only this node's pod of a DaemonSet",
      [ownedBy("DaemonSet"), { ...ownedBy("DaemonSet"), node: "w2" }],
      ["DaemonSet 1/1"],
    ],
    ["leaves out a workload that is broken here", [{ ready: false }, { node: "w2" }], []],
    ["leaves out Jobs", [ownedBy("Job")], []],
  ])("%s", async (_what, states, expected) => {
    const [{ run }] = await start(states);
    expect(run.baseline.workloads.map(({ kind, ready, desired }) => `${kind} ${ready}/${desired}`)).toEqual(expected);
  });

  it.each([
    [{ ignore: [{ namespace: "shop" }] }, []],
    [false, undefined],
  ])("with health: %j has %j", async (health, workloads) => {
    const [{ run }] = await start([{}], ["w1"], { spec: { strategy: { health } } });
    expect(run.baseline?.workloads).toEqual(workloads);
  });

  it("expects what a node in progress saw before it disturbed the workload", async () => {
    const active = await start([{}, { node: "w2" }, { node: "w3" }], ["w2"]);
    const [{ run }] = await start([{}, { node: "w3", ready: false }, { node: "w3" }], ["w1"], { active });
    expect(run.baseline.workloads).toMatchObject([{ ready: 3 }]);
  });
});

describe("two nodes", () => {
  it.each([
    ["start together if a replica runs elsewhere", [{}, { node: "w2" }, { node: "w3" }], 2],
    ["start apart if they have all the replicas", [{}, { node: "w2" }], 1],
    [
      "start apart if the second has a replacement that is starting",
      [{}, { node: "w2", ready: false, createdAt: NOW }],
      1,
    ],
  ])("%s", async (_what, states, count) => {
    expect(await start(states, ["w1", "w2"])).toHaveLength(count);
  });
});
