import { describe, expect, test } from "vitest";
import { reconcileUnreachable } from "../../../../shared/engine/cluster/unreachable.ts";
import { HOUR, MINUTE } from "../../../../shared/time/clock.ts";
import { aContext, anActiveTask, NEW, NOW } from "../../../support/engine.ts";

const SLOT = { stage: "all", pool: "1" };
const SILENT = { reason: "Unreachable", message: "No answer." };
const REFUSED = { reason: "Unauthorized", message: "The credential is refused." };
/** The Job's deadline, and then the default `verifyTimeout`. */
const LOST_AFTER = 5 * MINUTE + 10 * MINUTE;

describe("with a node in progress", () => {
  function silentFor(silentMs, { why = SILENT, run, cluster, clusterRollout } = {}) {
    const context = aContext({
      now: NOW + silentMs,
      active: [anActiveTask({ deadlineMs: 5 * MINUTE, ...run })],
      clusterRollout: { slot: SLOT, begun: true, unreachableSince: NOW, ...clusterRollout },
    });
    return reconcileUnreachable({ ...context, cluster: { ...context.cluster, ...cluster } }, why);
  }

  test("the cluster keeps its slot until the node counts as lost", () => {
    const { clusterRollout, changes } = silentFor(LOST_AFTER - 1);
    const why = { ...SILENT, observedOn: "cluster" };
    expect(clusterRollout).toMatchObject({ standing: "blocked", why, slot: SLOT, due: NOW + LOST_AFTER });
    expect(changes).toEqual([]);
  });

  test("then the node and the cluster fail, and nothing checks on them any more", () => {
    const { clusterRollout, changes } = silentFor(LOST_AFTER);
    expect(changes).toMatchObject([{ after: { phase: "Failed", cordoned: true, run: undefined } }]);
    expect(clusterRollout).toMatchObject({
      ...{ standing: "failed", why: { reason: "LostDuringUpgrade", node: "w1" } },
      ...{ lostTo: { plan: "agent-plan", version: NEW }, slot: undefined, due: undefined },
    });
  });

  test.each([["all"], [["w1"]]])("a pending retry of %j lapses when the cluster is lost, and not before", (retry) => {
    const clusterRollout = { retry, replan: true };
    expect(silentFor(LOST_AFTER - 1, { clusterRollout }).clusterRollout).toMatchObject({ retry, replan: true });
    const lost = silentFor(LOST_AFTER, { clusterRollout }).clusterRollout;
    expect(lost).toMatchObject({ standing: "failed", retry: undefined, replan: false });
  });

  test("a first failed call after fleetroll's own downtime loses nothing", () => {
    expect(silentFor(HOUR, { clusterRollout: { unreachableSince: undefined } }).clusterRollout.standing).toBe(
      "blocked",
    );
  });

  test("a cluster behind an agent gets two hours", () => {
    const states = [2 * HOUR - 1, 2 * HOUR].map(
      (ms) => silentFor(ms, { cluster: { agent: {} } }).clusterRollout.standing,
    );
    expect(states).toEqual(["blocked", "failed"]);
  });

  test("a refused credential loses a node only once the cluster is given up", () => {
    expect(silentFor(9 * HOUR, { why: REFUSED }).clusterRollout.standing).toBe("blocked");
    const dropped = { reason: "SkippedByUser", message: "Skipped." };
    const { clusterRollout, changes } = silentFor(9 * HOUR, { why: REFUSED, clusterRollout: { dropped } });
    expect([clusterRollout.standing, changes[0].after.phase]).toEqual(["skipped", "Failed"]);
  });

  test("a node that only waited for the checks succeeds, and its cluster fails", () => {
    const { clusterRollout, changes } = silentFor(LOST_AFTER, { run: { step: "check" } });
    expect(changes[0].after.phase).toBe("Succeeded");
    expect(clusterRollout).toMatchObject({ standing: "failed", failure: { reason: "LostDuringUpgrade" } });
  });
});

describe("between nodes", () => {
  const decide = (clusterRollout, stage) =>
    reconcileUnreachable(aContext({ clusterRollout, spec: { stages: [{ name: "all", ...stage }] } }), SILENT)
      .clusterRollout;
  const upgraded = { standing: "succeeded", begun: true, planned: { verdict: { standing: "succeeded" } } };

  test("the cluster gives up its slot, and is tried again", () => {
    expect(decide({ slot: SLOT })).toMatchObject({ standing: "unreachable", slot: undefined, due: NOW + 1000 });
  });

  test("the slot is kept for as long as a deletion of the Lease may land", () => {
    const releasing = (validUntil) => decide({ slot: SLOT, lease: { token: "", validUntil, deletionsLeft: 4 } });
    expect(releasing(NOW + 1)).toMatchObject({ slot: SLOT, lease: { deletionsLeft: 4 }, due: NOW + 1 });
    expect(releasing(NOW)).toMatchObject({ standing: "unreachable", slot: undefined, lease: undefined });
  });

  test("a finished cluster keeps its result", () => {
    expect(decide({ ...upgraded, replan: true })).toMatchObject({
      standing: "succeeded",
      replan: false,
      due: undefined,
    });
  });

  test("silence in a soak is blamed on the release, unless the stage allows for it", () => {
    expect(decide(upgraded, { soak: "1h" }).standing).toBe("ailing");
    expect(decide(upgraded, { soak: "1h", maxUnreachable: 1 }).standing).toBe("unreachable");
  });

  test("silence does not clear a failure", () => {
    const why = { reason: "JobFailed", message: "It failed." };
    expect(decide({ standing: "rechecking", why })).toMatchObject({ standing: "failed", why });
  });

  test("a retry waits for an answer, unless the cluster had been lost", () => {
    const retried = { standing: "rechecking", retry: "all" };
    expect(decide(retried)).toMatchObject({ standing: "unreachable", retry: "all" });
    const lostTo = { plan: "agent-plan", version: NEW };
    expect(decide({ ...retried, lostTo })).toMatchObject({ standing: "failed", retry: undefined });
  });
});
