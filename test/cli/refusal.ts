import { expect } from "vitest";
import type { CliResult } from "../support/cli.ts";

/** Exit 1, no data, and a message that is meant for the user. */
export function expectRefusal({ code, stdout, stderr }: CliResult, message: string | RegExp): void {
  expect({ code, stdout }).toEqual({ code: 1, stdout: "" });
  expect(stderr).toMatch(/^error: /);
  expect(stderr).toMatch(message);
  expect(stderr).not.toMatch(/^\s+at |a bug in fleetroll/m);
}
