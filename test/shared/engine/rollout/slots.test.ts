import { expect, it } from "vitest";
import { countMoves, freeSlots, movesLeft } from "../../../../shared/engine/rollout/slots.ts";
import { NOW } from "../../../support/engine.ts";
import { assessed } from "./records.ts";

it.each([
  ["one by default", {}, { ready: 10 }, {}, 1],
  ["a percentage, rounded down", { concurrency: "25%" }, { ready: 10 }, {}, 2],
  ["at least one", { concurrency: "1%" }, { ready: 10 }, {}, 1],
  ["less those in use", { concurrency: 3 }, { ready: 5, running: 2 }, { canary: 2 }, 1],
  ["less one for an unhealthy cluster", { concurrency: 3 }, { ready: 5, ailing: 1 }, {}, 2],
  ["less those of a renamed stage", { concurrency: 3 }, { ready: 5 }, { old: 2 }, 1],
  ["whatever another stage uses", { concurrency: 3 }, { ready: 5 }, { prod: 2 }, 3],
  ["never negative", {}, { ready: 5, running: 2 }, { canary: 2 }, 0],
  ["none while a failed cluster is rechecked", { concurrency: 3 }, { ready: 5, rechecking: 1 }, {}, 0],
  ["all while failures are within the budget", { concurrency: 3, maxFailures: 1 }, { ready: 5, failed: 1 }, {}, 3],
])("a stage's free slots are %s", (_title, spec, counts, slots, free) => {
  const { context, assessment, canary } = assessed({ canary: spec, counts: { canary: counts }, slots });
  expect(freeSlots(context, assessment.stages, canary)).toBe(free);
});

it("a rollout's moves are limited within each second", () => {
  const pace = { clustersPerSecond: 48 };
  const rollout = countMoves(countMoves({}, pace, NOW, 40), pace, NOW + 500, 2.5);
  expect([999, 1000].map((ms) => movesLeft(rollout, pace, NOW + ms))).toEqual([5, 48]);
});
