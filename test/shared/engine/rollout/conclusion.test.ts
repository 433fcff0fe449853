import { expect, it } from "vitest";
import { assess } from "../../../../shared/engine/rollout/assess.ts";
import { conclude } from "../../../../shared/engine/rollout/conclusion.ts";
import { STALL_MS } from "../../../../shared/engine/timing.ts";
import { NOW } from "../../../support/engine.ts";
import { aRollout } from "./records.ts";

function step(context) {
  const assessment = assess(context);
  const { rollout, events } = conclude(context, assessment, assessment.why ?? { reason: "JobFailed", message: "No." });
  return { ...context, rollout, types: events.map(({ type }) => type) };
}

const NEEDS_APPROVAL = { canary: { approval: true }, counts: { canary: { waiting: 1 } } };

it.each([
  ["Succeeded", { counts: { canary: { succeeded: 1 }, prod: { succeeded: 1 } } }],
  ["Failed", { counts: { canary: { failed: 1 } } }],
  ["ApprovalNeeded", NEEDS_APPROVAL],
  ["Warning", { canary: { optional: true }, counts: { prod: { waiting: 1 } } }],
])("a rollout reports %s once", (type, options) => {
  const first = step(aRollout(options));
  expect([first.types, step(first).types]).toEqual([[type], []]);
});

it("a stage that lacks evidence warns, and later reports one stall", () => {
  const warned = step(aRollout({ counts: { prod: { waiting: 1 } } }));
  const stalled = step({ ...warned, now: NOW + STALL_MS });
  expect([warned.types, stalled.types, step(stalled).types]).toEqual([["Warning"], ["Stalled"], []]);
});

it("a lack of evidence that comes and goes is one trouble, until it has stayed away for as long as a stall takes", () => {
  const [lacking, reading] = [{ prod: { waiting: 1 } }, { canary: { looking: 1 }, prod: { waiting: 1 } }];
  let last = {};
  const typesAt = (stalls, counts) => {
    last = step({
      ...aRollout({ counts }),
      ...(last.rollout && { rollout: last.rollout }),
      now: NOW + stalls * STALL_MS,
    });
    return last.types;
  };
  const flapping = [0, 0.3, 0.6, 0.9, 1.2, 1.5, 1.8].flatMap((at, turn) => typesAt(at, turn % 2 ? reading : lacking));

  expect(flapping).toEqual(["Warning", "Stalled"]);
  expect([typesAt(2, reading), typesAt(3, lacking)]).toEqual([[], ["Warning"]]);
});

it("nobody is asked for approval until the rollout knows that it has work", () => {
  expect(step(aRollout({ ...NEEDS_APPROVAL, rollout: { worked: undefined } })).types).toEqual([]);
});

it("a failed rollout stores its reason and has no timer, while a running one has only a timer", () => {
  const after = (counts) => step(aRollout({ counts: { canary: counts } })).rollout;
  expect(after({ failed: 1 })).toMatchObject({ why: { reason: "JobFailed" }, due: undefined });
  expect(after({ running: 1 })).toMatchObject({ why: undefined, due: expect.any(Number) });
});
