import { expect, test } from "vitest";
import { CLUSTER_STATES } from "../../../shared/model/records/cluster-rollout.ts";
import { STATE_INDEX } from "../../../shared/state/record-types.ts";

test("each state keeps the sort key that earlier versions stored", () => {
  const entry = { upgrade: "fleet", rollout: 3, stage: "prod", cluster: "lab" };
  const sortKeys = CLUSTER_STATES.map((standing) => [standing, STATE_INDEX.key({ ...entry, standing }).sort]);
  expect(Object.fromEntries(sortKeys)).toEqual({
    failed: "00#prod#lab",
    ailing: "01#prod#lab",
    blocked: "02#prod#lab",
    unreachable: "03#prod#lab",
    running: "04#prod#lab",
    halted: "05#prod#lab",
    ready: "06#prod#lab",
    looking: "07#prod#lab",
    rechecking: "08#prod#lab",
    waiting: "09#prod#lab",
    held: "09a#prod#lab",
    unmatched: "10#prod#lab",
    skipped: "11#prod#lab",
    succeeded: "12#prod#lab",
  });
});
