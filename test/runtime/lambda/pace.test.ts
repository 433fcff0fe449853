import { expect, it } from "vitest";
import { busiestSeconds, PARTITION_LIMITS } from "../../../bench/aws/costs.ts";

it("a rollout that starts 150 clusters at once on Lambda keeps every partition key under DynamoDB's limits", async () => {
  const peaks = await busiestSeconds({ clusters: 150, nodes: 1, jobMs: 3000, atOnce: 150 });

  expect(peaks.get("roster#…").write).toBeGreaterThan(100);
  for (const [key, { read, write }] of peaks) {
    expect(read, key).toBeLessThan(PARTITION_LIMITS.read);
    expect(write, key).toBeLessThan(PARTITION_LIMITS.write);
  }
});
