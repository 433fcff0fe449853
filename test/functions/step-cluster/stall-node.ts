import { expect } from "vitest";
import type { Releasable } from "../../../sandbox/cluster.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { NEW } from "../../support/documents.ts";
import type { TestCluster } from "../../support/sandbox-cluster.ts";

/** A Plan with every step. */
export const ALL_STEPS = { prepare: { image: "registry.example.com/prepare" }, drain: {} };
export const PRE_PULL = { strategy: { prePull: true } };

/** Where w1 can be stalled. At `starting` it has its upgrade Job, whose container has yet to start. */
export const UNTOUCHED = ["pull", "prepare", "drain", "starting"] as const;
export const TOUCHED = ["upgrade", "verify"] as const;
type Point = (typeof UNTOUCHED | typeof TOUCHED)[number];

/** Applies a Plan with every step, and runs until w1 is stalled at that point. */
export async function stallAt(
  t: TestCluster,
  point: Point,
  planSpec: object = {},
  upgradeSpec: object = {},
): Promise<Releasable> {
  const { edge } = t;
  const stalls: Record<Point, () => Releasable> = {
    pull: () => edge.script({ node: "w1", step: "pull", imagePull: true }),
    prepare: () => edge.script({ node: "w1", step: "prepare", hold: true }),
    drain: () => edge.addPod({ name: "slow", node: "w1", stuck: true }),
    starting: () => edge.script({ node: "w1", imagePull: true }),
    upgrade: () => edge.script({ node: "w1", hold: true }),
    verify: () => {
      edge.script({ node: "w1", keepVersion: true });
      return { release: () => edge.setVersion("w1", NEW) };
    },
  };
  const phases = {
    pull: "Preparing",
    prepare: "Preparing",
    drain: "Draining",
    starting: "Upgrading",
    upgrade: "Upgrading",
    verify: "Verifying",
  };
  const stall = stalls[point]();
  await t.applyPlan({ ...ALL_STEPS, ...planSpec }, { ...PRE_PULL, ...upgradeSpec });
  expect((await t.after(MINUTE)).nodes.w1?.phase).toBe(phases[point]);
  return stall;
}
