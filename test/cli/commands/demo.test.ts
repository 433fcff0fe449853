import { readdirSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { statusSchema } from "../../../shared/model/api/views.ts";
import { Cli, type CliResult } from "../../support/cli.ts";

const cli = new Cli();
let text: CliResult;
let data: CliResult & { json: unknown };

// The demo runs in real time, so both forms run side by side.
beforeAll(async () => {
  [text, data] = await Promise.all([cli.run(["demo"]), cli.json(["demo"])]).finally(() => cli.stop());
});

test("it succeeds, and says first and last that the fleet is simulated", () => {
  expect(text).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Upgrade demo, rollout demo-1: Succeeded/) });
  const lines = text.stderr.trim().split("\n");
  expect([lines.at(0), lines.at(-1)]).toEqual(Array(2).fill(expect.stringContaining("simulated")));
});

test("it shows which cluster is blocked and why, and then that it goes on", () => {
  expect(text.stderr).toMatch(/store-02\/worker-1 .*DisruptionBudget.*shop\/till-7d9f/);
  expect(text.stderr).toMatch(/store-02: Blocked \(DisruptionBudget\).*loosens the budget.*store-02: Succeeded/s);
});

test("in a pipe it writes no escape sequence", () => {
  expect(text.stdout + text.stderr).not.toContain("\x1b");
});

test("it writes nothing to HOME or the working folder", () => {
  expect(readdirSync(cli.folder)).toEqual([]);
});

test("-o json prints one status, in which every node is upgraded", () => {
  expect(data.code).toBe(0);
  expect(data.stdout.trim()).not.toContain("\n");
  const status = statusSchema.strict().parse(data.json);
  expect(status).toMatchObject({ phase: "Succeeded", ended: true, counts: { Succeeded: 5 } });
  const nodes = status.clusters.flatMap((cluster) => cluster.nodes);
  expect(nodes).toMatchObject(Array(15).fill({ phase: "Succeeded", from: "v1.33.4+k3s1", to: "v1.34.1+k3s1" }));
});
