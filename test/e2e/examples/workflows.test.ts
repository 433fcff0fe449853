import { expect, test } from "vitest";
import { parse } from "yaml";
import { read } from "../../docs/pages.ts";

const [own, aws] = ["github-actions", "github-actions-aws"].map((name) => parse(read(`examples/deploy/${name}.yml`)));
const scriptsOf = ({ jobs }) => Object.values(jobs).flatMap(({ steps }) => steps.flatMap(({ run }) => run ?? []));

test("the workflow for AWS has the scripts of the one that the tests run, and none has an expression in it", () => {
  expect(scriptsOf(aws)).toEqual(scriptsOf(own));
  expect(scriptsOf(own).join()).not.toContain("${{");
});

test("only the job of the protected environment is an admin", () => {
  for (const { jobs, ...shared } of [own, aws]) {
    expect(JSON.stringify([shared, jobs.diff])).not.toMatch(/ADMIN|environment/);
    expect(jobs.apply).toMatchObject({ if: "github.event_name == 'push'", environment: "fleet-apply" });
  }
  const [{ Condition }] = JSON.parse(read("examples/deploy/github-trust-admin.json")).Statement;
  expect(Condition.StringEquals["token.actions.githubusercontent.com:sub"]).toMatch(/:environment:fleet-apply$/);
});
