import { Command } from "commander";
import { VERSION } from "../shared/product.ts";
import { maskUrls } from "../shared/secrets/mask.ts";
import { plainText } from "./output/plain-text.ts";
import { offering, SHELLS } from "./program/choices.ts";
import { directCommands } from "./program/direct.ts";
import { fleetCommands } from "./program/fleet.ts";
import { lookingCommands } from "./program/looking.ts";
import { argument, type Registry } from "./program/registry.ts";
import { steeringCommands } from "./program/steering.ts";

const GROUPS = {
  "One cluster, or a few:": directCommands,
  "A fleet:": fleetCommands,
  "Looking:": lookingCommands,
  "Steering:": steeringCommands,
};

const AFTERWORD = `
Example:
  fleetroll plan --to stable

Exit codes: 0 done; 1 bad input or usage; 2 plan --detailed-exitcode found work;
3 the rollout failed or was aborted, or plan found a blocker; 4 --timeout ran out.`;

/** `done` is told the exit code of the command that ran. */
export function programOf(done: (code: number) => void): Command {
  const program = new Command("fleetroll")
    .description("Upgrades the nodes of Kubernetes clusters from outside them, and always says why it is waiting.")
    .version(VERSION)
    .option("--home <folder>", "where state is kept (default: FLEETROLL_HOME, or ~/.local/state/fleetroll)")
    .option(
      "--server <url>",
      "a remote pipeline instead, with FLEETROLL_TOKEN or AWS credentials (default: FLEETROLL_SERVER)",
    )
    .option("-y, --yes", "ask no questions")
    // Names alone keep the list of commands narrow enough to wrap.
    .configureHelp({ showGlobalOptions: true, subcommandTerm: (command) => command.name() })
    // Commander repeats the word that it refuses, which may be a URL with a login.
    .configureOutput({ outputError: (text, write) => write(plainText(maskUrls(text))) })
    .showHelpAfterError("(add --help to see how it is used)")
    .addHelpText("after", AFTERWORD);
  const registry: Registry = {
    add: (usage, summary, example, parent = program) =>
      parent.command(usage).description(summary).addHelpText("after", `\nExample:\n  fleetroll ${example}`),
    on: (command, work) => void command.action(async () => done(await work(command))),
  };
  for (const [heading, register] of Object.entries(GROUPS)) {
    program.commandsGroup(heading);
    register(registry);
  }
  program.commandsGroup("Help:");
  const completion = registry.add(
    "completion <shell>",
    "Print the completion script for bash, zsh or fish",
    "completion fish > ~/.config/fish/completions/fleetroll.fish",
  );
  registry.on(offering(completion, SHELLS), async () =>
    (await import("./commands/completion.ts")).completion(program, argument(completion, 0)),
  );
  return program.helpCommand("help [command]", "Show how a command is used");
}

/** For `help TYPO` Commander prints the whole help. For the typo alone it suggests the nearest command. */
export function wordsFor(program: Command, words: string[]): string[] {
  const [first, topic = "help"] = words;
  const known = ["help", ...program.commands.flatMap((command) => [command.name(), ...command.aliases()])];
  return first === "help" && !topic.startsWith("-") && !known.includes(topic) ? [topic] : words;
}
