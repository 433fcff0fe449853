import { Argument, Command, Option } from "commander";
import { VERSION } from "../shared/product.ts";
import { maskUrls } from "../shared/secrets/mask.ts";
import { plainText } from "./output/print.ts";

// Every command, argument and flag. A command's code is imported only when it runs, so that each starts quickly.

export const LISTABLE_KINDS = ["clusters", "plans", "upgrades", "rollouts", "nodes", "events", "dead-letters"] as const;
export const DELETABLE_KINDS = ["cluster", "plan", "upgrade", "secret"] as const;
export const SHELLS = ["bash", "zsh", "fish"] as const;

const HELP_FOOTER = `
Example:
  fleetroll plan --to stable

Exit codes: 0 done; 1 bad input or usage; 2 plan --detailed-exitcode found work;
3 the rollout failed or was aborted, or plan found a blocker; 4 --timeout ran out.`;

/** Sets a command's action, which resolves to the exit code. It gets the arguments, with "" for each that is absent. */
type SetAction = (command: Command, action: (first: string, second: string) => Promise<number>) => void;

function addCommand(parent: Command, name: string, summary: string, example: string): Command {
  return parent.command(name).description(summary).addHelpText("after", `\nExample:\n  fleetroll ${example}`);
}

/** The choices are for help and completion. The command checks the value itself, and suggests the nearest choice. */
function choiceArgument(name: string, description: string, choices: readonly string[]): Argument {
  return Object.assign(new Argument(name, description), { argChoices: [...choices] });
}

function repeatable(flags: string, description: string): Option {
  return new Option(flags, `${description}; may be repeated`)
    .argParser((value, earlier: string[] = []) => [...earlier, value])
    .default([], "none");
}

function withOutput(command: Command): Command {
  return command.addOption(new Option("-o, --output <format>", "print data instead of text").choices(["json", "yaml"]));
}

function withFiles(command: Command): Command {
  return withOutput(command)
    .addOption(repeatable("-f, --file <path>", "a file or folder of resources, or - for standard input"))
    .addOption(repeatable("--set <NAME=value>", "fill ${NAME} in the files"));
}

function withContexts(command: Command): Command {
  return command
    .option("--kubeconfig <path>", "a kubeconfig, or a folder of them (default: KUBECONFIG, or ~/.kube/config)")
    .addOption(repeatable("--context <name>", "use this context instead of the current one"))
    .option("--all-contexts", "use every context of the kubeconfig");
}

function withNamespaces(command: Command): Command {
  return command.addOption(
    repeatable("-n, --namespace <name>", "a namespace that your Plans are in, instead of system-upgrade"),
  );
}

function withTimeout(command: Command): Command {
  return command.option("--timeout <duration>", "give up with exit code 4 after this long, such as 30m");
}

function withReason(command: Command): Command {
  return withOutput(command).option("--reason <text>", "why you are doing this, for the audit trail");
}

function withPreconditions(command: Command): Command {
  return withReason(command)
    .option("--rollout <name>", "refuse if this is no longer the newest rollout")
    .option("--revision <revision>", "refuse if anything has changed since the status that gave this revision");
}

function withRunInput(command: Command): Command {
  withFiles(command).option(
    "--to <version|channel>",
    "upgrade Kubernetes, with no Plan: v1.34.3, v1.34, stable or a URL",
  );
  return withContexts(command)
    .option("--imported", "use every imported cluster instead of a kubeconfig's")
    .addOption(repeatable("--ignore <reason>", "override this blocker, or a freeze with Frozen, and record that"));
}

function addDirectCommands(program: Command, on: SetAction): void {
  const demo = addCommand(program, "demo", "Upgrade a simulated fleet through the real pipeline", "demo --ui")
    .addOption(new Option("--ui", "keep a larger fleet upgrading, and serve its dashboard").conflicts("output"))
    .addOption(
      new Option("--listen <address>", "the dashboard's address (default: a free port)").implies({ ui: true }),
    );
  on(withOutput(demo), async () =>
    (await import("./commands/demo.ts"))[demo.opts().ui ? "demoUi" : "demo"](demo.optsWithGlobals()),
  );

  const validate = addCommand(
    program,
    "validate",
    "Check files, with no cluster and no network",
    "validate -f plans.yaml",
  );
  on(withFiles(validate), async () => (await import("./commands/validate.ts")).validate(validate.optsWithGlobals()));

  const plan = addCommand(
    program,
    "plan",
    "Show every node's steps and every blocker, and change nothing",
    "plan --to stable",
  );
  withRunInput(plan).option("--detailed-exitcode", "exit with 2 if there is work to do");
  on(plan, async () => (await import("./commands/plan.ts")).plan(plan.optsWithGlobals()));

  const run = addCommand(
    program,
    "run",
    "Upgrade clusters in the foreground; run it again to resume",
    "run --to stable --context edge-1",
  );
  on(withTimeout(withRunInput(run)), async () => (await import("./commands/run.ts")).run(run.optsWithGlobals()));
}

function addClusterCommands(program: Command, on: SetAction): void {
  const importing = addCommand(
    program,
    "import",
    "Add clusters, or renew their credentials",
    "import --kubeconfig stores/ --label ring=production",
  ).argument("[name]", "the cluster's name (default: from its context or its file)");
  const kubeconfigFlags = ["kubeconfig", "context", "allContexts", "apiServer", "serviceAccount", "namespace"];
  withNamespaces(withContexts(withOutput(importing)))
    .addOption(repeatable("--label <key=value>", "a label for selectors to match"))
    .option("--api-server <url>", "reach the cluster here, instead of at the kubeconfig's address")
    .option("--service-account", "use the kubeconfig once to create fleetroll's own account, and keep only its token")
    .addOption(
      new Option(
        "--agent",
        "the cluster connects through an agent: print a token for it, which replaces any earlier one",
      ).conflicts(kubeconfigFlags),
    )
    .option("--grace <duration>", "with --agent: how long the previous token keeps working");
  on(importing, async () => {
    const { agent, grace } = importing.opts();
    if (!agent && grace !== undefined)
      importing.error("error: --grace is for the token of an agent, and needs --agent");
    const commands = await import("./commands/import.ts");
    return commands[agent ? "importAgent" : "importClusters"](importing.args[0], importing.optsWithGlobals());
  });

  const manifest = addCommand(
    program,
    "manifest",
    "Print the minimal RBAC that fleetroll needs in a cluster",
    "manifest | kubectl apply -f -",
  )
    .option("--agent", "print the agent's Deployment too, for a cluster that cannot be reached from outside")
    .addOption(new Option("--image <image>", "the agent's image").implies({ agent: true }))
    .addOption(
      new Option("--cluster <name>", "the agent's cluster (default: from its Secret, as --server is)").implies({
        agent: true,
      }),
    );
  on(withNamespaces(withOutput(manifest)), async () =>
    (await import("./commands/manifest.ts")).manifest(manifest.optsWithGlobals()),
  );

  const agent = addCommand(
    program,
    "agent",
    "Run inside a cluster, and connect out to its pipeline",
    "agent --server https://fleetroll.example.com:7600 --cluster ship-7",
  )
    .requiredOption(
      "--cluster <name>",
      "the name that the cluster was imported with; its token goes in FLEETROLL_TOKEN",
    )
    .option("--kubeconfig <file>", "use this kubeconfig instead of the pod's service account");
  on(agent, async () => (await import("./commands/agent.ts")).agent(agent.optsWithGlobals()));
}

function addResourceCommands(program: Command, on: SetAction): void {
  const apply = addCommand(program, "apply", "Store Plans, Secrets, Clusters and Upgrades", "apply -f fleet/");
  on(withFiles(apply), async () => (await import("./commands/apply.ts")).apply(apply.optsWithGlobals()));

  const deleting = addCommand(
    program,
    "delete",
    "Remove a cluster, plan, upgrade or secret",
    "delete upgrade kubernetes",
  )
    .addArgument(choiceArgument("<kind>", "the kind of resource", DELETABLE_KINDS))
    .argument("<name>", "the resource's name");
  on(withReason(deleting), async (kind, name) =>
    (await import("./commands/delete.ts")).deleteResource(kind, name, deleting.optsWithGlobals()),
  );
}

function addServerCommands(program: Command, on: SetAction): void {
  const serve = addCommand(
    program,
    "serve",
    "Run the pipeline, the HTTP API and the dashboard",
    "serve --listen :7600 --tls-cert cert.pem --tls-key key.pem",
  )
    .option("--listen <address>", "the host and port to listen on", "127.0.0.1:7600")
    .option("--tls-cert <file>", "serve HTTPS with this certificate, in PEM")
    .option("--tls-key <file>", "the certificate's private key, in PEM")
    .option(
      "--retention <duration>",
      "how long to keep events and old rollouts; the home remembers it (at first: 90d)",
    );
  on(serve, async () => (await import("./commands/serve.ts")).serve(serve.optsWithGlobals()));

  const load = (): Promise<typeof import("./commands/token.ts")> => import("./commands/token.ts");
  const token = addCommand(
    program,
    "token",
    "Create, list and revoke tokens for the HTTP API",
    "token create ci --role operator",
  );
  const create = addCommand(token, "create", "Create a token, and print it once", "token create ci --role operator")
    .argument("<name>", "a name for the token, which the audit trail shows")
    .addOption(
      new Option("--role <role>", "what the token may do")
        .choices(["viewer", "operator", "admin"])
        .makeOptionMandatory(),
    );
  on(withOutput(create), async (name) => (await load()).createToken(name, create.optsWithGlobals()));

  const list = addCommand(token, "list", "List tokens, without their values", "token list");
  on(withOutput(list), async () => (await load()).listTokens(list.optsWithGlobals()));

  const revoke = addCommand(token, "revoke", "Revoke a token at once", "token revoke ci")
    .argument("<name>", "the token's name, or with --agent the cluster's")
    .option("--agent", "revoke the token of that cluster's agent");
  on(withOutput(revoke), async (name) => (await load()).revokeToken(name, revoke.optsWithGlobals()));
}

function addBackupCommands(program: Command, on: SetAction): void {
  const resetKey = addCommand(program, "reset-key", "Make a home usable again after its key was lost", "reset-key");
  on(withOutput(resetKey), async () => (await import("./commands/reset-key.ts")).resetKey(resetKey.optsWithGlobals()));

  for (const [name, summary, file] of [
    ["backup", "Write the whole state to a file, encrypted with a passphrase", "the file to write"],
    ["restore", "Fill an empty pipeline from a backup, and leave it paused", "the backup to read"],
  ] as const) {
    const command = withOutput(addCommand(program, name, summary, `${name} fleet.backup`))
      .argument("<file>", file)
      .option(
        "--passphrase-file <file>",
        "read the passphrase from this file (default: FLEETROLL_PASSPHRASE, or a prompt)",
      )
      .option("--table <name>", "the DynamoDB table of a pipeline on AWS, instead of a home")
      .option("--key <arn>", "with --table: that pipeline's KMS key");
    on(command, async (path) => (await import("./commands/backup.ts"))[name](path, command.optsWithGlobals()));
  }
}

function addInspectionCommands(program: Command, on: SetAction): void {
  const load = (): Promise<typeof import("./commands/status.ts")> => import("./commands/status.ts");
  const status = addCommand(program, "status", "Show an Upgrade's newest rollout", "status run --watch").argument(
    "<upgrade>",
    "the Upgrade's name",
  );
  withOutput(status).option("-w, --watch", "follow the rollout until it ends");
  on(status, async (upgrade) => (await load()).status(upgrade, status.optsWithGlobals()));

  const wait = addCommand(
    program,
    "wait",
    "Wait for an Upgrade's newest rollout to end",
    "wait kubernetes --timeout 2h",
  ).argument("<upgrade>", "the Upgrade's name");
  on(withTimeout(withOutput(wait)), async (upgrade) => (await load()).wait(upgrade, wait.optsWithGlobals()));

  const explain = addCommand(
    program,
    "explain",
    "Say why a cluster or a node is, or is not, being upgraded",
    "explain edge-1/worker-2",
  ).argument("<cluster[/node]>", "a cluster, or one of its nodes");
  on(withOutput(explain), async (target) => (await load()).explain(target, explain.optsWithGlobals()));

  const get = addCommand(
    program,
    "get",
    "List clusters, plans, upgrades, rollouts, nodes, events or dead-letters",
    "get clusters -l ring=canary",
  )
    .addArgument(choiceArgument("<kind>", "what to list", LISTABLE_KINDS))
    .argument(
      "[name]",
      "only the one with this name; for rollouts and events an Upgrade's, for dead-letters a queue's",
    );
  withOutput(get)
    .option("-l, --selector <selector>", "only those with these labels; for nodes, their cluster's labels")
    .option("--cluster <name>", "only those of this cluster");
  on(get, async (kind) => (await import("./commands/get.ts")).get(kind, get.args[1], get.optsWithGlobals()));

  const ui = addCommand(
    program,
    "ui",
    "Show a pipeline's dashboard on this machine",
    "ui --server https://fleetroll.example.com:7600",
  ).option("--listen <address>", "the loopback address or port to listen on", "127.0.0.1:7601");
  on(ui, async () => (await import("./commands/ui.ts")).ui(ui.optsWithGlobals()));
}

function addControlCommands(program: Command, on: SetAction): void {
  const load = (): Promise<typeof import("./commands/control.ts")> => import("./commands/control.ts");
  for (const [name, summary, example, all] of [
    [
      "pause",
      "Start no further node until resume",
      'kubernetes --reason "incident 42"',
      "pause every Upgrade, including those applied later",
    ],
    ["resume", "End a pause", "kubernetes", "end a pause --all"],
  ] as const) {
    const command = addCommand(program, name, summary, `${name} ${example}`).argument(
      "[upgrade]",
      "the Upgrade's name, unless --all is given",
    );
    withPreconditions(command).option("--all", all);
    on(command, async () => (await load())[name](command.args[0], command.optsWithGlobals()));
  }

  const approve = addCommand(program, "approve", "Let a stage start", "approve kubernetes production")
    .argument("<upgrade>", "the Upgrade's name")
    .argument("<stage>", "the stage to approve");
  on(withPreconditions(approve), async (upgrade, stage) =>
    (await load()).approve(upgrade, stage, approve.optsWithGlobals()),
  );

  for (const [name, summary] of [
    ["retry", "Try again what has failed, or was skipped or aborted"],
    ["skip", "Continue without a node, a cluster, every failed cluster or a stage"],
  ] as const) {
    const command = withPreconditions(addCommand(program, name, summary, `${name} run edge-1/worker-2`))
      .argument("<upgrade>", "the Upgrade's name")
      .argument("[cluster[/node]]", `${name} only this cluster or node`);
    if (name === "skip") command.option("--stage <name>", "continue past a stage that has verified nothing");
    on(command, async (upgrade) =>
      (await load()).retryOrSkip(name, upgrade, command.args[1], command.optsWithGlobals()),
    );
  }

  const abort = addCommand(
    program,
    "abort",
    "End a rollout, and uncordon the nodes whose upgrade has not started",
    "abort run",
  ).argument("<upgrade>", "the Upgrade's name");
  on(withPreconditions(abort), async (upgrade) => (await load()).abort(upgrade, abort.optsWithGlobals()));

  const redrive = addCommand(
    program,
    "redrive",
    "Send dead letters back to their queues",
    "redrive step-cluster",
  ).argument("[queue]", "only the dead letters of this queue");
  on(withReason(redrive), async () => (await load()).redrive(redrive.args[0], redrive.optsWithGlobals()));
}

function addCompletionCommand(program: Command, on: SetAction): void {
  const completion = addCommand(
    program,
    "completion",
    "Print the completion script for bash, zsh or fish",
    "completion fish > ~/.config/fish/completions/fleetroll.fish",
  ).addArgument(choiceArgument("<shell>", "the shell to print it for", SHELLS));
  on(completion, async (shell) => (await import("./commands/completion.ts")).completion(program, shell));
}

const COMMAND_GROUPS = {
  "One cluster, or a few:": [addDirectCommands],
  "A fleet:": [addClusterCommands, addResourceCommands, addServerCommands, addBackupCommands],
  "Inspect:": [addInspectionCommands],
  "Control a rollout:": [addControlCommands],
  "Help:": [addCompletionCommand],
};

/** `onExitCode` is called with the exit code of the command that ran. */
export function createProgram(onExitCode: (code: number) => void): Command {
  const program = new Command("fleetroll")
    .description("Upgrades the nodes of Kubernetes clusters from outside them, and always says why it is waiting.")
    .version(VERSION)
    .option("--home <folder>", "where state is kept (default: FLEETROLL_HOME, or ~/.local/state/fleetroll)")
    .option(
      "--server <url>",
      "use a remote pipeline instead, with FLEETROLL_TOKEN or AWS credentials (default: FLEETROLL_SERVER)",
    )
    .option("-y, --yes", "do not ask for confirmation")
    // Names alone keep the list of commands narrow enough to wrap.
    .configureHelp({ showGlobalOptions: true, subcommandTerm: (command) => command.name() })
    // Commander repeats the word that it refuses, which may be a URL with a password.
    .configureOutput({ outputError: (text, write) => write(plainText(maskUrls(text))) })
    .showHelpAfterError("(add --help to see how it is used)")
    .addHelpText("after", HELP_FOOTER);
  const on: SetAction = (command, action) =>
    void command.action(async () => onExitCode(await action(command.args[0] ?? "", command.args[1] ?? "")));
  for (const [heading, parts] of Object.entries(COMMAND_GROUPS)) {
    program.commandsGroup(heading);
    for (const addCommands of parts) addCommands(program, on);
  }
  return program.helpCommand("help [command]", "Show how a command is used");
}

/** Drops `help` from `help TYPO`, for which Commander would print the whole help instead of the nearest command. */
export function withoutHelpForTypo(program: Command, args: string[]): string[] {
  const [first, topic = "help"] = args;
  const known = ["help", ...program.commands.flatMap((command) => [command.name(), ...command.aliases()])];
  return first === "help" && !topic.startsWith("-") && !known.includes(topic) ? [topic] : args;
}
