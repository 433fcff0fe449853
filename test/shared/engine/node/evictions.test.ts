import { describe, expect, it } from "vitest";
import { chooseEvictions } from "../../../../shared/engine/node/evictions.ts";
import { aNodeContext, anActiveTask, aPod, NOW } from "../../../support/engine.ts";

const ELSEWHERE = { node: "w2" };
const STARTING = { node: "w2", ready: false, createdAt: NOW };
const NO_ROOM = {
  node: "",
  ready: false,
  phase: "Pending",
  createdAt: NOW,
  waiting: { reason: "Unschedulable", message: "" },
};

/** `states` are those of web-1, web-2 and so on. `ready` of them were Ready when w1 started. */
async function choose(states, { ready = states.length, others = [], strategy, owner } = {}) {
  const pods = states.map((state, index) => aPod(`web-${index + 1}`, state));
  const entry = {
    apiVersion: "apps/v1",
    kind: "Deployment",
    namespace: "shop",
    name: "web",
    ready,
    desired: states.length,
  };
  const task = anActiveTask({ step: "drain", baseline: { at: NOW, workloads: [entry] } });
  const view = { owner, pods, complete: true, ready: 1, existing: pods.length };
  const cluster = { pods, ...(owner && { workloads: [view] }) };
  const context = aNodeContext({ task, cluster, active: [task, ...others], spec: { strategy } });
  const { evict, restarts, result } = await chooseEvictions(
    context,
    pods.filter(({ node }) => node === "w1"),
  );
  return [...evict.map(({ name }) => name), ...restarts.map(({ kind }) => kind), ...(result ? [result.kind] : [])].join(
    " ",
  );
}

const draining = (node, run) => [anActiveTask({ step: "drain", ...run }, { node })];

describe("a drain", () => {
  it.each([
    ["evicts one Ready pod of a workload at a time", [{}, {}], {}, "web-1"],
    ["evicts pods that are not Ready at once", [{}, {}, { ready: false }], { ready: 2 }, "web-3 web-1"],
    ["evicts a single replica", [{}], {}, "web-1"],
    ["waits for the replacement of the pod before", [{}, STARTING], {}, "waiting"],
    ["continues once that is Ready", [{}, ELSEWHERE], {}, "web-1"],
    ["keeps the last Ready pod while another starts", [{}, STARTING], { ready: 1 }, "waiting"],
    ["keeps the last Ready pod while another leaves", [{}, { deletionAt: NOW }], { ready: 1 }, "waiting"],
    ["does not wait for a pod that was broken before", [{}, { ...ELSEWHERE, ready: false }], { ready: 1 }, "web-1"],
    ["does not wait for a pod that has no room", [{}, NO_ROOM], {}, "web-1"],
    ["waits for another node that may make room", [{}, NO_ROOM], { others: draining("w2") }, "waiting"],
    [
      "stops for an earlier node that waits for room too",
      [{}, NO_ROOM],
      { others: draining("w0", { workloadWaits: { a: { paused: true } } }) },
      "stopped",
    ],
    ["goes first of two nodes with all the replicas", [{}, ELSEWHERE], { others: draining("w2") }, "web-1"],
    ["goes second by name", [{}, { node: "w0" }], { others: draining("w0") }, "waiting"],
    ["evicts all at once with health checks off", [{}, {}], { strategy: { health: false } }, "web-1 web-2"],
    [
      "does so with restartSingletons too",
      [{}, {}],
      { strategy: { health: false, restartSingletons: true } },
      "web-1 web-2",
    ],
  ])("%s", async (_what, states, options, expected) => {
    expect(await choose(states, options)).toBe(expected);
  });

  describe.each([true, false])("with restartSingletons and health: %s", (health) => {
    it.each([
      ["restarts a single replica", [{}], {}, "restartDeployment"],
      ["keeps its old pod until the new one is Ready", [{}, STARTING], { restartedBy: "run-1" }, "waiting"],
      ["evicts it if the new pod has no room", [{}, NO_ROOM], { restartedBy: "run-1" }, "web-1"],
      ["evicts one with a volume claim", [{ claims: ["data"] }], {}, "web-1"],
    ])("%s", async (_what, states, owner, expected) => {
      const options = {
        ready: 1,
        strategy: { health, restartSingletons: true },
        owner: { desired: 1, surges: true, ...owner },
      };
      expect(await choose(states, options)).toBe(expected);
    });

    it.each([
      ["waits for the restart of another draining node that has a Ready pod too", ELSEWHERE, "waiting"],
      ["restarts it once that node's pod is leaving", { ...ELSEWHERE, deletionAt: NOW }, "restartDeployment"],
    ])("%s", async (_what, other, expected) => {
      const options = {
        ready: 1,
        others: draining("w2", { id: "run-2" }),
        strategy: { health, restartSingletons: true },
        owner: { desired: 1, surges: true, restartedBy: "run-2" },
      };
      expect(await choose([{}, other], options)).toBe(expected);
    });
  });
});
