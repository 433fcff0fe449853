import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { parse } from "yaml";
import { OWN_ALERT_PREFIX } from "../../../shared/model/matchers.ts";
import { isIntendedWait, REASONS } from "../../../shared/model/reasons.ts";
import { needBinary, skips, whatIsMissing } from "../../support/binaries.ts";
import { lacksPrometheus, MONITORING } from "../../support/prometheus.ts";

const read = (file: string) => readFileSync(join(MONITORING, file), "utf8");
const rules = parse(read("rules.yml")).groups.flatMap((group) => group.rules);

function run(program: string, ...args: string[]): string {
  const { status, stdout, stderr } = spawnSync(needBinary(program), args, { cwd: MONITORING, encoding: "utf8" });
  expect(status, stdout + stderr).toBe(0);
  return stdout.trim();
}

it.skipIf(lacksPrometheus())("promtool accepts the configuration, and passes the rules' tests", () => {
  // The file with the token is the user's to make.
  run("promtool", "check", "config", "--syntax-only", "prometheus.yml");
  run("promtool", "test", "rules", "rules.test.yml");
});

it.skipIf(skips("Alertmanager's routes", whatIsMissing("amtool"))).each([
  ["FleetrollClusterFailed", "critical", "pagerduty"],
  ["FleetrollClusterStalled", "warning", "mail"],
  ["FleetrollTest", "info", "pagerduty,mail"],
])("amtool routes %s, which is %s, to %s", (name, severity, receivers) => {
  const labels = [`alertname=${name}`, `severity=${severity}`];
  expect(run("amtool", "config", "routes", "test", "--config.file=alertmanager.yml", ...labels)).toBe(receivers);
});

it.each(rules)("$alert has a test and a runbook entry, and no silence hook matches it", ({ alert, annotations }) => {
  const cases = parse(read("rules.test.yml")).tests.flatMap((test) => test.alert_rule_test);
  const outcomes = cases.filter(({ alertname }) => alertname === alert).map((each) => each.exp_alerts.length);
  expect(outcomes).toEqual(expect.arrayContaining([0, 1]));
  const [page, anchor] = annotations.runbook.split("#");
  expect([anchor, read(`../../../${page}`)]).toEqual([alert.toLowerCase(), expect.stringContaining(`### ${alert}\n`)]);
  expect(alert).toMatch(new RegExp(`^${OWN_ALERT_PREFIX}`));
});

it("the rule for blocked clusters leaves out the waits that are no stall", () => {
  expect(/reason!~"(.*?)"/.exec(read("rules.yml"))[1].split("|").sort()).toEqual(REASONS.filter(isIntendedWait).sort());
});
