import { describe, expect, it } from "vitest";
import { compareWithBaseline, updateWaits } from "../../../../shared/engine/health/shortfall.ts";
import { workloadView } from "../../../../shared/model/workload.ts";
import { aPod, NOW } from "../../../support/engine.ts";

const SETTINGS = { timeoutMs: 600_000, stableForMs: 120_000, ignore: [] };
const ENTRY = {
  apiVersion: "apps/v1",
  kind: "Deployment",
  namespace: "shop",
  name: "web",
  ready: 2,
  desired: 2,
  revisions: ["abc"],
};
const NOT_READY = { ready: false };
const NO_ROOM = { ready: false, node: "", waiting: { reason: "Unschedulable", message: "" } };

function compare(states, { owner = { desired: 2 }, ...expectation } = {}) {
  const view = workloadView(
    ENTRY,
    owner,
    states.map((state, index) => aPod(`web-${index + 1}`, state)),
  );
  return compareWithBaseline(
    SETTINGS,
    NOW,
    { entry: ENTRY, node: "w1", baselineAt: NOW - 60_000, ...expectation },
    view,
  );
}

describe("a workload that had two Ready pods", () => {
  it.each([
    ["has both", [{}, {}], {}],
    ["was scaled down", [{}], { owner: { desired: 1 } }],
    ["was deleted", [], { owner: "deleted" }],
    ["was redeployed", [{}, NOT_READY], { owner: { desired: 2, revision: "new" } }],
    ["has stayed up since a crash", [{}, { crashedRunAt: NOW - 50_000, startedAt: NOW - 30_000 }], {}],
  ])("is not short if it %s", (_what, states, options) => {
    expect(compare(states, options)).toBeUndefined();
  });

  it.each([
    ["a pod is not Ready", [{}, NOT_READY], {}, { pod: { name: "web-2" } }],
    ["a pod is terminating", [{}, { deletionAt: NOW }], {}, {}],
    ["a pod is Ready between crashes", [{}, { crashedRunAt: NOW - 50_000, startedAt: NOW - 5000 }], {}, {}],
    ["a Ready pod is on a deleted node", [{}, { node: "w2" }], { nodeGone: true }, {}],
    ["a pod has no room", [{}, NO_ROOM], {}, { unschedulable: true }],
    ["a pod is missing", [{}], {}, {}],
    [
      "a pod is missing, and its owner is unreadable",
      [{}],
      { owner: "unreadable" },
      { absent: true, maybeScaledDown: true },
    ],
  ])("is short if %s", (_what, states, options, facts) => {
    expect(compare(states, options)).toMatchObject({
      ready: 1,
      unschedulable: false,
      absent: false,
      maybeScaledDown: false,
      ...facts,
    });
  });
});

describe("the wait for a workload", () => {
  const key = "Deployment shop/web";
  it.each([
    ["starts when it is first short", undefined, true, NOW],
    ["keeps its start", { since: 5 }, true, 5],
    ["starts again after a pause", { since: 5, paused: true }, true, NOW],
    ["ends when it has recovered", { since: 5 }, false, undefined],
  ])("%s", (_what, wait, short, since) => {
    expect(updateWaits({ [key]: wait }, short ? [compare([{}])] : [], NOW)[key]?.since).toBe(since);
  });
});
