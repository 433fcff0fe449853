import type { Argument, Command, Option } from "commander";
import { createProgram } from "../../cli/program.ts";
import { code, fenced, list, page, wrap } from "./markdown.ts";

/** Help is written for a terminal, so its flags and placeholders are not marked as code yet. */
function sentence(help: string): string {
  const marked = help.replace(/--[a-z-]+|\$\{\w+\}|FLEETROLL_\w+|KUBECONFIG|~\/[\w./]+/g, code);
  return `${marked.replace(/^[a-z]/, (first) => first.toUpperCase())}.`;
}

function describeValue({ description, argChoices }: Argument | Option): string {
  return sentence(description) + (argChoices ? ` One of ${argChoices.map(code).join(", ")}.` : "");
}

function describeOption(option: Option): string {
  const byDefault = typeof option.defaultValue === "string" ? ` Default: ${code(option.defaultValue)}.` : "";
  return `${code(option.flags)}: ${describeValue(option)}${byDefault}${option.mandatory ? " Required." : ""}`;
}

function usageOf(argument: Argument): string {
  return argument.required ? `<${argument.name()}>` : `[${argument.name()}]`;
}

/** Commander keeps the text after a command's help in a listener, so it has to be printed to be read. */
function exampleOf(command: Command): string {
  let help = "";
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  return /Example:\n\s*(.+)/.exec(help)?.[1] ?? "";
}

function describeCommand(command: Command, prefix = ""): string[] {
  const name = prefix + command.name();
  if (command.commands.length > 0) return command.commands.flatMap((each) => describeCommand(each, `${name} `));
  return [
    `### ${name}`,
    wrap(sentence(command.description())),
    fenced("sh", exampleOf(command)),
    list([
      ...command.registeredArguments.map((argument) => `${code(usageOf(argument))}: ${describeValue(argument)}`),
      ...command.options.map(describeOption),
    ]),
  ];
}

export function commandsPage(): string {
  const program = createProgram();
  const groups = new Set(program.commands.map((command) => command.helpGroup()));
  return page("Commands", "cli/program.ts", [
    "[The command line](command-line.md) covers what the commands share: the home, runs, output and exit codes.",
    "## Flags of every command",
    list(program.options.map(describeOption)),
    ...[...groups].flatMap((group) => [
      `## ${group.replace(/:$/, "")}`,
      ...program.commands.filter((command) => command.helpGroup() === group).flatMap((each) => describeCommand(each)),
    ]),
  ]);
}
