import { describe, expect, it } from "vitest";
import { markFinished, markReleased, markStep } from "../../../../shared/engine/node/patches.ts";
import { AUTOSCALER_MARK, CORDON_MARK, STEP_MARK } from "../../../../shared/model/marks.ts";
import { SCALE_DOWN_ANNOTATIONS } from "../../../../shared/model/observations.ts";
import { aNode, anActiveTask, HASH, NEW, NOW } from "../../../support/engine.ts";

const FAILURE = "failed.fleetroll/agent-plan";
const cordoned = (run, annotations = {}, changes = {}) =>
  aNode("w1", {
    unschedulable: true,
    annotations: { [STEP_MARK]: "{}", [CORDON_MARK]: run, ...annotations },
    ...changes,
  });
const failureOf = (plan) => ({
  [`failed.fleetroll/${plan}`]: JSON.stringify({
    ...{
      run: "run-0",
      plan,
      version: NEW,
      hash: HASH,
      revision: "",
      at: "",
      reason: "JobFailed",
      message: "",
      touched: true,
    },
  }),
});
const ended = (phase, touched) => anActiveTask({ touched, ending: { phase, reason: "JobFailed", message: "" } });

describe("a cordon", () => {
  it("is set together with its mark, on the node as it was read", () => {
    const patch = { resourceVersion: "1", unschedulable: true, annotations: { [CORDON_MARK]: "run-1" } };
    expect(markStep(aNode(), anActiveTask(), true)).toMatchObject([patch]);
  });

  it("is not set twice", () => {
    const [{ annotations }] = markStep(aNode(), anActiveTask(), true);
    expect(markStep(aNode("w1", { unschedulable: true, annotations }), anActiveTask(), true)).toEqual([]);
  });

  it("of somebody else's is not marked as fleetroll's", () => {
    const [patch] = markStep(aNode("w1", { unschedulable: true }), anActiveTask(), true);
    expect([patch.unschedulable, patch.annotations[CORDON_MARK]]).toEqual([undefined, undefined]);
  });

  it.each([
    ["this run's", cordoned("run-1"), true],
    ["somebody else's", aNode("w1", { unschedulable: true }), false],
    ["one that somebody set in place of this run's", cordoned("run-1", {}, { cordonedByOther: true }), false],
    ["one left by a failure of the same Plan", cordoned("run-0", failureOf("agent-plan")), true],
    ["one left by a failure of another Plan", cordoned("run-0", failureOf("os")), false],
    ["this run's, though another Plan failed earlier", cordoned("run-1", failureOf("os")), true],
  ])("after a success, if it is %s", (_whose, node, lifted) => {
    expect(markFinished(node, anActiveTask(), {}, NOW)[0].unschedulable === false).toBe(lifted);
  });

  it.each([
    { phase: "Pending", touched: false, lifted: true, marked: false },
    { phase: "Failed", touched: false, lifted: true, marked: true },
    { phase: "Failed", touched: true, lifted: false, marked: true },
    { phase: "Skipped", touched: false, lifted: true, marked: false },
    { phase: "Skipped", touched: true, lifted: false, marked: true },
  ])("on release as $phase with touched $touched is lifted: $lifted", ({ phase, touched, lifted, marked }) => {
    const [{ unschedulable, annotations }] = markReleased(cordoned("run-1"), ended(phase, touched));
    expect([unschedulable === false, FAILURE in annotations, annotations[STEP_MARK]]).toEqual([lifted, marked, null]);
  });

  it("of a failed upgrade stays when its retry goes back to Pending", () => {
    const [patch] = markReleased(cordoned("run-0", failureOf("agent-plan")), ended("Pending", false));
    expect(patch.unschedulable).toBeUndefined();
  });
});

describe("the autoscalers' annotations", () => {
  const [users, ours] = SCALE_DOWN_ANNOTATIONS;

  it("are set only where the user has set none, and only those are removed", () => {
    const [{ annotations }] = markStep(aNode("w1", { scaleDown: { [users]: "true" } }), anActiveTask(), false);
    expect(annotations).toMatchObject({ [ours]: "true", [AUTOSCALER_MARK]: ours });
    const node = aNode("w1", { annotations, scaleDown: { [users]: "true", [ours]: "true" } });
    const [finished] = markFinished(node, anActiveTask(), {}, NOW);
    expect([finished.annotations[ours], finished.annotations[users]]).toEqual([null, undefined]);
  });
});
