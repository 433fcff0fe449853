import { expect, it } from "vitest";
import { useAws } from "../../support/aws/aws.ts";
import { calendar, cluster, patchPlan, secret, upgrade } from "../../support/documents.ts";
import { useCli } from "../../support/fixtures.ts";

const aws = await useAws();

it("shows a viewer the freeze that a prune lifts, within each function's policy", async () => {
  const cli = useCli();
  const as = (role, command) =>
    cli.json([command, "-f", "fleet.yaml", "--prune", "--applyset", "git"], { env: aws.envOf(role) });
  const kept = [
    cluster("a"),
    secret("key", { a: "b" }),
    patchPlan({ secrets: [{ name: "key" }] }),
    upgrade("up", ["patch"]),
  ];
  cli.write("fleet.yaml", ...kept, calendar("retail", { freezes: [{ from: "2090-12-20", to: "2091-01-03" }] }));
  expect(await as("admin", "apply")).toMatchObject({ code: 0 });

  cli.write("fleet.yaml", ...kept);
  expect((await as("viewer", "diff")).json).toMatchObject({
    items: [{ name: "retail", action: "delete", effects: [expect.stringContaining("Lifts the freeze")] }],
    notCompared: [{ name: "key" }],
  });
  expect((await as("admin", "apply")).json.items).toContainEqual({
    kind: "Calendar",
    name: "retail",
    result: "deleted",
  });
  expect((await as("admin", "diff")).json).toMatchObject({ items: [], notCompared: [] });
  for (const name of Object.keys(aws.functions)) expect(aws.refusalsOf(name), name).toEqual([]);
});
