// A rollout of the stages `canary` and `prod`, as plain data.
import { assess } from "../../../../shared/engine/rollout/assess.ts";
import { aContext, NOW } from "../../../support/engine.ts";

/** `canary` and `prod` are merged into those stages' specs, and `records` holds the stored stages by name. */
export function aRollout({
  canary,
  prod,
  counts = {},
  slots = {},
  records = {},
  spec,
  upgrade,
  rollout,
  ...rest
} = {}) {
  const stages = [
    { name: "canary", clusters: { matchLabels: { ring: "canary" } }, ...canary },
    { name: "prod", ...prod },
  ];
  const base = aContext({ spec: { clusters: {}, stages, ...spec } });
  const stored = Object.entries(records).map(([name, record]) => ({ name, ...record }));
  return {
    now: NOW,
    upgrade: { ...base.upgrade, ...upgrade },
    rollout: { ...base.rollout, worked: true, stages: stored, ...rollout },
    stateCounts: new Map(Object.entries(counts)),
    slots: new Map(Object.entries(slots)),
    ...rest,
  };
}

export function assessed(options) {
  const context = aRollout(options);
  const assessment = assess(context);
  const [canary, prod] = assessment.stages;
  return { context, assessment, canary, prod };
}

export const PASSED = { doneAt: NOW - 1000, passedAt: NOW - 1000, proved: true };
export const PAUSE = { by: "ann", at: NOW };
export const LEFT_FAILED = { cluster: "lab", stage: "canary", reason: "JobFailed", failed: true };
