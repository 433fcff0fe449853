import { expect, it } from "vitest";
import { dynamoStore } from "../../../../shared/adapters/aws/store.ts";
import { encodeMessage } from "../../../../shared/model/messages.ts";
import { useAws } from "../../../support/aws/aws.ts";
import { useCli } from "../../../support/fixtures.ts";
import { fill, markersIn, releaseHome, storedIn } from "./release.ts";

const aws = await useAws();

it("a stack that meets a table of the release waits, migrates it on its timer, and goes on", async () => {
  // Nothing sends a message, so no function calls the clusters and channels that these records name.
  await fill(dynamoStore(aws.table.client, aws.table.name), await storedIn(releaseHome()));
  const cli = useCli();
  const list = () => cli.run(["get", "upgrades"], { env: aws.envOf("viewer") });
  expect((await list()).stderr).toContain("is being migrated");
  const body = encodeMessage({ type: "advance-rollout", upgrade: "os" });
  const Records = [{ messageId: "1", body, attributes: { ApproximateReceiveCount: "1" } }];
  expect(await aws.functions["advance-rollout"].invoke({ Records })).toEqual({ result: { batchItemFailures: [] } });

  await aws.fireFunctionRules();
  expect(await list()).toMatchObject({ code: 0, stdout: expect.stringMatching(/^os /m) });
  expect(markersIn(JSON.stringify(await aws.tableItems()))).toEqual([]);
  for (const [name, { failures }] of Object.entries(aws.functions))
    expect([...failures, ...aws.refusalsOf(name)], name).toEqual([]);
});
