import { describe, expect, it } from "vitest";
import { createHandlerContext } from "../../../runtime/embedded/pipeline.ts";
import { applyResultsToCluster, applyResultsToTask } from "../../../shared/engine/cluster/action-results.ts";
import { loadClusterContext, recordDecision } from "../../../shared/state/cluster-context.ts";
import { SECOND } from "../../../shared/time/clock.ts";
import { OLD, plan, upgrade } from "../../support/documents.ts";
import { useSandbox } from "../../support/sandbox-pipeline.ts";

function done(action, batch = {}) {
  const outcomes = [{ action, outcome: { result: "done" } }];
  return [{ batch: { actions: [action], expiresAt: 0, ...batch }, outcomes, unknown: false }];
}

describe("a worker that another has overtaken", () => {
  it("does not act on a decision, even one that changes no record", async () => {
    const { world, home } = await useSandbox();
    await world.addCluster({ name: "a", nodes: [{ name: "w1", roles: [], version: OLD }] });
    await home.apply([plan("os", { upgrade: { image: "busybox" } }), upgrade("os", ["os"])]);
    await world.runFor(SECOND);
    const context = createHandlerContext(home.home, home.outside);
    const load = () => loadClusterContext(context, { upgrade: "os", cluster: "a" });
    const [first, second] = [await load(), await load()];
    const record = (stored) => recordDecision(context, stored, { ...stored, changes: [], acting: true });

    expect([await record(first), await record(second)]).toEqual([first.clusterRollout, undefined]);
  });

  it("does not count its deletion for a Lease that has been taken since", () => {
    const taken = { lease: { token: "t", validUntil: 1 } };
    const releasing = { lease: { token: "", validUntil: 0, deletionsLeft: 4 } };
    const results = done({ kind: "deleteLease", resourceVersion: "1" });

    expect(applyResultsToCluster({ clusterRollout: releasing, now: 0 }, results).lease.deletionsLeft).toBe(0);
    expect(applyResultsToCluster({ clusterRollout: taken, now: 0 }, results)).toEqual(taken);
  });

  it("does not settle a later cordon with the answer to its own", () => {
    const task = { run: { id: "r", unsettled: { count: 1, until: 90 * SECOND } } };
    const results = done({ kind: "patchNode", unschedulable: true }, { run: "r" });

    expect(applyResultsToTask(task, results, SECOND).run.unsettled).toBeUndefined();
    expect(applyResultsToTask(task, results, 60 * SECOND).run.unsettled).toEqual(task.run.unsettled);
  });
});
