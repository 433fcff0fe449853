import { describe, expect, test } from "vitest";
import { calendarGate } from "../../../../shared/engine/cluster/calendar-gate.ts";
import { clusterGate, idleAtGate, nodeGate } from "../../../../shared/engine/cluster/gate.ts";
import { aContext, anActiveTask, aTask, NOW } from "../../../support/engine.ts";

const OPEN = { kind: "open" };
const HOUR = 3_600_000;
const FREEZE = { from: "2030-01-07T00:00:00Z", to: "2030-01-07T15:00:00Z" };

function contextWith({ upgrade, rollout, cluster, ...changes } = {}) {
  const context = aContext(changes);
  return {
    ...context,
    upgrade: { ...context.upgrade, ...upgrade },
    rollout: { ...context.rollout, ...rollout },
    cluster: { ...context.cluster, ...cluster },
  };
}

function summary({ kind, state, why, forGood }) {
  return [kind, state, why?.reason, forGood && "for good"].filter(Boolean).join(" ");
}

describe("a cluster's gate", () => {
  const dropped = { reason: "SkippedByUser", message: "Skipped." };
  const canary = { name: "canary", clusters: { matchLabels: { tier: "canary" } } };

  test.each([
    ["nothing in the way", {}, "open"],
    ["a deleted cluster", { cluster: { deletedAt: NOW } }, "closed skipped ClusterDeleted for good"],
    ["a dropped cluster", { clusterRollout: { dropped } }, "closed skipped SkippedByUser for good"],
    ["a newer rollout", { upgrade: { newest: 2 } }, "closed skipped Superseded for good"],
    ["an abort", { rollout: { phase: "Aborted" } }, "closed waiting Aborted for good"],
    ["a failed rollout", { rollout: { phase: "Failed" } }, "closed waiting RolloutFailed for good"],
    ["a paused Upgrade", { upgrade: { pause: { by: "ann", at: NOW } } }, "closed waiting Paused"],
    ["a paused cluster", { cluster: { spec: { paused: true } } }, "closed blocked Paused"],
    ["an earlier stage", { spec: { stages: [canary, { name: "all" }] } }, "closed waiting WaitingForStage"],
    ["a missing approval", { spec: { stages: [{ name: "all", approval: true }] } }, "closed waiting ApprovalNeeded"],
    ["an edit that the rollout has not taken in", { upgrade: { generation: 2 } }, "undecided"],
    [
      "a cluster whose labels now select another stage",
      { spec: { stages: [canary, { name: "all" }] }, cluster: { labels: { tier: "canary" } } },
      "undecided",
    ],
  ])("with %s", (_name, changes, expected) => {
    expect(summary(clusterGate(contextWith(changes)))).toBe(expected);
  });

  test("a run obeys the pause of the fleet's record, under the fleet's name for the cluster", () => {
    const protections = { cluster: { name: "prod", spec: { paused: true } }, upgrades: [] };
    expect(clusterGate(contextWith({ protections })).why.message).toContain("Cluster prod is paused.");
  });
});

describe("the calendar", () => {
  test("is closed until a freeze ends, and the cluster is blocked until then", () => {
    const context = contextWith({ spec: { freezes: [FREEZE] } });
    const gate = calendarGate(context, undefined);
    expect(gate.why.message).not.toContain("--ignore");
    expect(idleAtGate(context, gate)).toMatchObject({
      state: "blocked",
      why: { reason: "Frozen", observedOn: "cluster" },
      requeueAt: NOW + 3 * HOUR,
    });
  });

  test("is open only until the next freeze begins", () => {
    const context = contextWith({ spec: { freezes: [FREEZE] }, now: NOW - 13 * HOUR });
    expect(calendarGate(context, undefined)).toEqual({ kind: "open", until: NOW - 12 * HOUR });
  });

  test("tells a run how to ignore a freeze", () => {
    const context = contextWith({ cluster: { spec: { freezes: [FREEZE] } }, upgrade: { run: {} } });
    expect(calendarGate(context, undefined).why.message).toMatch(/run it with --ignore Frozen\.$/);
  });
});

describe("a node's gate", () => {
  const failed = [aTask({ node: "w2", phase: "Failed" })];

  test.each([
    ["nothing in the way", {}, anActiveTask(), "open"],
    ["a task of an earlier rollout", {}, anActiveTask({}, { rolloutId: "old" }), "closed waiting Superseded for good"],
    ["an unknown Plan", {}, anActiveTask({ revision: undefined }), "closed waiting Superseded for good"],
    ["a skip", { clusterRollout: { skippedNodes: ["w1"] } }, anActiveTask(), "closed waiting SkippedByUser for good"],
    ["another node's failure", { failed }, anActiveTask(), "closed waiting Queued for good"],
    ["another node's failure after its own upgrade began", { failed }, anActiveTask({ touched: true }), "open"],
    ["a freeze", { spec: { freezes: [FREEZE] } }, anActiveTask(), "closed blocked Frozen"],
  ])("with %s", (_name, changes, task, expected) => {
    expect(summary(nodeGate(contextWith({ active: [task], ...changes }), OPEN, task))).toBe(expected);
  });

  test("is never more open than the cluster's", () => {
    for (const gate of [{ kind: "undecided" }, clusterGate(contextWith({ rollout: { phase: "Aborted" } }))])
      expect(nodeGate(aContext(), gate, anActiveTask())).toBe(gate);
  });
});
