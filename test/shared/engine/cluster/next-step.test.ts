import { expect, test } from "vitest";
import { decideNextStep } from "../../../../shared/engine/cluster/next-step.ts";
import { HOUR, MINUTE, SECOND } from "../../../../shared/time/clock.ts";
import { aContext, NOW } from "../../../support/engine.ts";

test.each([
  ["20 times in its soak", 30 * SECOND, 3 * SECOND],
  ["less and less once the soak is over, and waits for another cluster", 5 * MINUTE, MINUTE],
  ["at least every five minutes", HOUR, 5 * MINUTE],
])("a finished cluster is checked %s", async (_when, soakedMs, waitMs) => {
  const context = aContext({
    spec: { stages: [{ name: "all", soak: "1m" }] },
    clusterRollout: { standing: "succeeded", planned: { at: NOW, verdict: { standing: "succeeded" } } },
  });
  const rollout = { ...context.rollout, stages: [{ name: "all", doneAt: NOW - soakedMs }] };

  const next = await decideNextStep({ ...context, rollout }, { kind: "open" });
  expect(next).toMatchObject({ state: "succeeded", requeueAt: NOW + waitMs });
});
