import { type Command, Option } from "commander";

// Flags that several commands share.

function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function repeated(flags: string, description: string): Option {
  return new Option(flags, description).argParser(collect).default([], "none");
}

export function withOutput(command: Command): Command {
  return command.addOption(new Option("-o, --output <format>", "print data instead of text").choices(["json", "yaml"]));
}

export function withFiles(command: Command): Command {
  return withOutput(command)
    .addOption(repeated("-f, --file <path>", "a file, a folder, or - for standard input; may be repeated"))
    .addOption(repeated("--set <NAME=value>", "fill ${NAME} in the files; may be repeated"));
}

export function withContexts(command: Command): Command {
  return command
    .option("--kubeconfig <path>", "a kubeconfig, or a folder of them (default: KUBECONFIG, or ~/.kube/config)")
    .addOption(repeated("--context <name>", "instead of the current context; may be repeated"))
    .option("--all-contexts", "every context of the kubeconfig");
}

export function withOrder(command: Command): Command {
  return withOutput(command)
    .option("--reason <text>", "why, for the audit trail")
    .option("--rollout <name>", "refuse if this is no longer the newest rollout")
    .option("--revision <revision>", "refuse if anything has changed since the status that gave this revision");
}

export function withTimeout(command: Command): Command {
  return command.option("--timeout <duration>", "give up with exit code 4 after this long, such as 30m");
}

export function withNamespaces(command: Command): Command {
  return command.addOption(
    repeated(
      "-n, --namespace <name>",
      "a namespace that your Plans are in, instead of system-upgrade; may be repeated",
    ),
  );
}
