import { join } from "node:path";
import { expect } from "vitest";
import { connect } from "../../../shared/adapters/sqlite/connection.ts";
import type { Cli, CliResult } from "../../support/cli.ts";
import { plan } from "../../support/documents.ts";

/** For a `serve` whose home the test cannot read by its usual path. */
export const WITH_TOKEN = { FLEETROLL_TOKEN: "the-admin-token-of-this-test" };
export const SERVE = ["serve", "--listen", "127.0.0.1:0"];

/** One line, so no stack trace, and not the one for a fault of fleetroll's own. */
export function expectRefusal({ code, stderr }: CliResult, remedy: RegExp): void {
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(/^error: .*\n$/) });
  expect(stderr).toMatch(remedy);
}

export function applyPlans(cli: Cli, ...names: string[]): Promise<CliResult> {
  return cli.run(["apply", "-f", cli.write("plans.yaml", ...names.map((name) => plan(name)))]);
}

export const namesIn = (items) => items.map(({ metadata }) => metadata.name);

export function alter(cli: Cli, statement: string): void {
  const connection = connect(join(cli.home, "fleetroll.db"));
  connection.script(statement);
  connection.close();
}
