import type { Command } from "commander";
import { expect, test } from "vitest";
import { createProgram } from "../../cli/program.ts";

const below = (command: Command): Command[] => [command, ...command.commands.flatMap(below)];
const pathOf = (command: Command): string[] => (command.parent ? [...pathOf(command.parent), command.name()] : []);
const LINES = below(createProgram()).map((command) => ["fleetroll", ...pathOf(command)].join(" "));

/** Parses a command line as fleetroll does, and carries nothing out. */
function parse(line: string): { ran?: string; printed: string } {
  const result = { ran: undefined, printed: "" };
  const print = (text) => {
    result.printed += text;
  };
  const program = createProgram();
  for (const command of below(program)) {
    command.exitOverride().configureOutput({ writeOut: print, writeErr: print });
    if (command.commands.length > 0) continue;
    command.action(() => {
      result.ran = ["fleetroll", ...pathOf(command)].join(" ");
    });
  }
  try {
    program.parse(line.match(/"[^"]*"|\S+/g).slice(1), { from: "user" });
  } catch (error) {
    if (!error.code?.startsWith("commander.")) throw error;
  }
  return result;
}

test("the walk reaches the top, and commands of commands", () => {
  expect(LINES).toEqual(expect.arrayContaining(["fleetroll", "fleetroll run", "fleetroll token create"]));
});

test.each(LINES)("%s --help has an example of itself, which fleetroll accepts", (line) => {
  const [, example] = /^Example:\n {2}(fleetroll [^|>\n]+)/m.exec(parse(`${line} --help`).printed) ?? [];
  expect(example).toBeDefined();
  const { ran, printed } = parse(example);
  expect(printed).toBe("");
  expect(`${ran} `.startsWith(`${line} `)).toBe(true);
});

test("every command, argument and flag has a description", () => {
  const parts = below(createProgram()).flatMap((command) => [
    [command.name(), command.description()],
    ...[...command.registeredArguments, ...command.options].map((each) => [each.name(), each.description]),
  ]);
  expect(parts.filter(([, description]) => !description)).toEqual([]);
});

test.each(LINES.slice(1))("%s refuses an unknown flag", (line) => {
  const { ran, printed } = parse(`${line} --frobnicate`);
  expect(ran).toBeUndefined();
  expect(printed).toMatch(/^error: (unknown option '--frobnicate'|required option)/);
});

test.each([
  ["aprove run all", "approve"],
  ["token revok ci", "revoke"],
  ["run --kubconfig x", "--kubeconfig"],
  ["token list --sever x", "--server"],
  ["--hoem x get clusters", "--home"],
])("fleetroll %s suggests %s", (line, meant) => {
  expect(parse(`fleetroll ${line}`)).toEqual({ printed: expect.stringContaining(`Did you mean ${meant}?`) });
});
