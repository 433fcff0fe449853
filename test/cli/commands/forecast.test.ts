import { existsSync } from "node:fs";
import { expect, it } from "vitest";
import { calendar, patchPlan, upgrade } from "../../support/documents.ts";
import { useCli } from "../../support/fixtures.ts";

it("forecasts files and an applied Upgrade, and shows the end in a diff", async () => {
  const cli = useCli();
  const freezes = [{ from: "2020-01-01", to: "2090-01-01" }];
  const file = cli.write("fleet.yaml", patchPlan(), upgrade("up", ["patch"]), calendar("sales", { freezes }));
  expect((await cli.json(["forecast", "-f", file])).json).toMatchObject({ reason: "NoClustersSelected" });
  expect(existsSync(cli.home)).toBe(false);

  await cli.run(["import", "shop", "--agent"]);
  const { stdout } = await cli.run(["diff", "-f", file]);
  expect(stdout).toContain("=> Upgrade up is expected to end Mon 2090-01-02 00:10 UTC.");
  await cli.run(["apply", "-f", file]);
  const shown = await cli.run(["forecast", "up", "--node-time", "1h"]);
  expect(shown.stdout).toMatch(/^all +1 +Mon 2090-01-02 00:00 UTC +Mon 2090-01-02 01:00 UTC$/m);
  expect(shown.stdout).toContain("Nodes wait for a freeze to end. With no freezes, it would end");

  const refusals = [
    [["forecast"], "Name an Upgrade, or give files with -f"],
    [["forecast", "upp"], "Did you mean up?"],
    [["forecast", "up", "--node-time", "10"], '--node-time "10" is not a duration'],
    [["forecast", "-f", cli.write("other.yaml", upgrade("other", ["missing"]))], "other.yaml:"],
  ];
  for (const [words, message] of refusals)
    expect(await cli.run(words)).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
});
