import { describe, expect, it } from "vitest";
import { HOUR, MINUTE } from "../../../../shared/time/clock.ts";
import { NOW } from "../../../support/engine.ts";
import { assessed, LEFT_FAILED, PASSED, PAUSE } from "./records.ts";

/** The canary stage's options and counts, with work left in the next stage. */
const canaryWith = (counts, canary, more) =>
  assessed({ canary, counts: { canary: counts, prod: { waiting: 1 } }, ...more }).canary;

describe("a stage", () => {
  it.each([
    [{ succeeded: 2 }, {}, "Succeeded", undefined],
    [{ succeeded: 1, running: 1, blocked: 1 }, {}, "Running", "blocked"],
    [{ succeeded: 1, failed: 1, running: 1 }, {}, "Failed", "failed"],
    [{ succeeded: 1, failed: 1 }, { maxFailures: 1 }, "Succeeded", undefined],
    [{ succeeded: 8, failed: 2 }, { maxFailures: "19%" }, "Failed", "failed"],
    [{ succeeded: 8, failed: 2 }, { maxFailures: "20%" }, "Succeeded", undefined],
    [{ succeeded: 1, unreachable: 1 }, {}, "Running", "unreachable"],
    [{ succeeded: 1, unreachable: 1 }, { maxUnreachable: 1 }, "Succeeded", undefined],
    [{}, { optional: true }, "Succeeded", undefined],
  ])("with %j and %j is %s", (counts, spec, phase, culprit) => {
    const stage = canaryWith(counts, spec);
    expect([stage.phase, stage.culprit]).toEqual([phase, culprit]);
  });

  it.each([
    [{}, {}, "has no cluster with ring=canary"],
    [{ skipped: 1, unmatched: 2 }, {}, "(1 skipped, 2 with no node to upgrade)"],
    [{ failed: 1 }, { maxFailures: 1 }, "(1 failed)"],
    [{ unreachable: 1 }, { maxUnreachable: 1 }, "(1 unreachable)"],
  ])("with %j and %j has verified nothing, and does not pass", (counts, spec, words) => {
    const { why, record } = canaryWith(counts, spec);
    expect(why).toEqual({ reason: "NothingVerified", message: expect.stringContaining(words) });
    expect(record.passedAt).toBeUndefined();
  });

  it.each([
    ["it was skipped", { records: { canary: { skipped: PAUSE } } }],
    ["a run names none of its clusters", { rollout: { scope: ["lab"] } }],
  ])("passes without evidence when %s", (_title, more) => {
    expect(canaryWith({}, {}, more).record).toMatchObject({ passedAt: NOW, proved: false });
  });

  it("still counts a failed cluster that has left it", () => {
    const more = { rollout: { departures: [LEFT_FAILED] } };
    expect(canaryWith({ succeeded: 1 }, {}, more).why.reason).toBe("UnresolvedFailure");
    expect(canaryWith({ succeeded: 1 }, { maxFailures: 1 }, more).phase).toBe("Succeeded");
    expect(canaryWith({ succeeded: 1, failed: 1 }, { maxFailures: 1 }, more).phase).toBe("Failed");
  });

  it.each([
    ["loses its pass with its last cluster", {}, undefined],
    ["keeps its pass once the next stage has started", { prod: { openedAt: NOW } }, PASSED.passedAt],
  ])("%s", (_title, records, passedAt) => {
    expect(canaryWith({}, {}, { records: { canary: PASSED, ...records } }).record.passedAt).toBe(passedAt);
  });
});

describe("a soak of an hour", () => {
  const soak = (counts, record) => canaryWith(counts, { soak: "1h" }, { records: { canary: record } });

  it.each([
    ["starts when the last cluster is done", {}, { why: { reason: "Soaking" }, requeueAt: NOW + HOUR }],
    ["asks for a final check when it is up", { doneAt: NOW - HOUR }, { phase: "Running", needsFinalCheck: true }],
    ["ignores a check from before its end", { doneAt: NOW - HOUR, lastLookAt: NOW - 1 }, { needsFinalCheck: true }],
    ["passes after that check", { doneAt: NOW - HOUR, lastLookAt: NOW }, { phase: "Succeeded" }],
  ])("%s", (_title, record, expected) => {
    expect(soak({ succeeded: 1 }, record)).toMatchObject(expected);
  });

  it.each([
    ["restarts for a cluster that is unhealthy", { ailing: 1 }, undefined],
    ["goes on while a cluster is only being checked", { looking: 1 }, NOW - MINUTE],
  ])("%s", (_title, counts, doneAt) => {
    expect(soak({ succeeded: 1, ...counts }, { doneAt: NOW - MINUTE }).record.doneAt).toBe(doneAt);
  });
});

describe("a stage's first slot", () => {
  const RECHECKED = { recheckAt: NOW - 1000 };

  it.each([
    ["asks for a recheck of the stage before", {}, {}, {}, ["canary", "canary"]],
    ["waits while that is under way", { looking: 1 }, RECHECKED, {}, ["canary", undefined]],
    ["waits if that finds an unhealthy cluster", { ailing: 1 }, RECHECKED, {}, ["canary", undefined]],
    ["asks again after fleetroll was down", {}, RECHECKED, { due: NOW - HOUR }, ["canary", "canary"]],
    ["is free once that has passed", {}, RECHECKED, {}, [undefined, undefined]],
  ])("%s", (_title, canary, record, rollout, expected) => {
    const counts = { canary: { succeeded: 1, ...canary }, prod: { ready: 1 } };
    const { prod } = assessed({ counts, rollout, records: { canary: PASSED, prod: record } });
    expect([prod.record.waitsFor, prod.recheck]).toEqual(expected);
  });

  it("waits for the soak of a stage that was removed", () => {
    const { canary } = assessed({ counts: { canary: { ready: 1 } }, records: { old: { soakUntil: NOW + HOUR } } });
    expect(canary).toMatchObject({ why: { reason: "Soaking" }, requeueAt: NOW + HOUR, record: { waitsFor: "old" } });
  });
});

describe("a rollout", () => {
  const DONE = { canary: { succeeded: 1 }, prod: { succeeded: 1 } };
  const NEWER = { reason: "AlreadyNewer", message: "w1 is newer." };

  it.each([
    ["every stage has passed", { counts: DONE }, "Succeeded", undefined],
    ["it selects no cluster", {}, "Pending", "NoClustersSelected"],
    ["a run selects no cluster", { upgrade: { recheck: { generation: 1 } } }, "Failed", "NoClustersSelected"],
    ["its clusters were deleted after it succeeded", { rollout: { succeededOnce: true } }, "Succeeded", undefined],
    ["no Plan selects any node", { counts: { prod: { unmatched: 1 } } }, "Failed", undefined],
    ["a user skipped every cluster", { counts: { prod: { skipped: 1 } } }, "Succeeded", undefined],
    ["every node is newer", { counts: { prod: { skipped: 1 } }, allNewer: NEWER }, "Failed", "AlreadyNewer"],
    ["clusters are still being assigned", { counts: DONE, rollout: { enrolling: {} } }, "Running", "Planning"],
    ["it is paused", { counts: { canary: { halted: 1 } }, upgrade: { pause: PAUSE } }, "Paused", "Paused"],
    [
      "a cluster fails in a pause",
      { counts: { canary: { failed: 1 } }, upgrade: { pause: PAUSE } },
      "Failed",
      undefined,
    ],
    ["a newer one exists", { counts: DONE, upgrade: { newest: 2 } }, "Superseded", "Superseded"],
  ])("has the right phase when %s", (_title, options, phase, reason) => {
    const { assessment } = assessed(options);
    expect([assessment.phase, assessment.why?.reason]).toEqual([phase, reason]);
  });
});
