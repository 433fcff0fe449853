import { Argument, Command, Option } from "commander";
import { VERSION } from "../shared/product.ts";
import { maskUrls } from "../shared/secrets/mask.ts";
import { plainText } from "./output/print.ts";

// Every command, argument and flag. A command's code is imported only when it runs, so that each starts quickly.

export const LISTABLE_KINDS = [
  "clusters",
  "calendars",
  "plans",
  "secrets",
  "upgrades",
  "rollouts",
  "nodes",
  "events",
  "dead-letters",
] as const;
export const DELETABLE_KINDS = ["cluster", "calendar", "plan", "upgrade", "secret"] as const;
export const SHELLS = ["bash", "zsh", "fish"] as const;

const HELP_FOOTER = `
Example:
  fleetroll plan --to stable

Exit codes: 0 done; 1 bad input or usage; 2 --detailed-exitcode found work;
3 the rollout failed or was aborted, plan found a blocker, or rollback was refused;
4 --timeout ran out.`;

/** Takes a command's arguments and then its flags. It may resolve to an exit code. */
type Handler = (...parameters: never[]) => Promise<number | undefined> | Promise<void>;

function reasonOption(): Option {
  return new Option("--reason <text>", "why you are doing this, for the audit trail");
}

/** Commander's `Command`, with the flags that several commands share. */
class Subcommand extends Command {
  example(line: string): this {
    return this.addHelpText("after", `\nExample:\n  fleetroll ${line}`);
  }

  runs(load: () => Promise<Handler>): this {
    return this.action(async () => {
      const handler = await load();
      process.exitCode = await Reflect.apply(handler, undefined, [...this.processedArgs, this.optsWithGlobals()]);
    });
  }

  /** The choices are for help and completion. The command checks the value itself, and suggests the nearest choice. */
  choiceArgument(name: string, description: string, choices: readonly string[]): this {
    return this.addArgument(Object.assign(new Argument(name, description), { argChoices: [...choices] }));
  }

  repeatable(flags: string, description: string): this {
    const option = new Option(flags, `${description}; may be repeated`).default([], "none");
    return this.addOption(option.argParser((value, earlier: string[] = []) => [...earlier, value]));
  }

  withOutput(...more: string[]): this {
    const option = new Option("-o, --output <format>", "print data instead of text");
    return this.addOption(option.choices(["json", "yaml", ...more]));
  }

  withFiles(...moreFormats: string[]): this {
    return this.withOutput(...moreFormats)
      .repeatable("-f, --file <path>", "a file or folder of resources, or - for standard input")
      .option("-R, --recursive", "also read the subfolders of each folder")
      .repeatable("-k, --kustomize <folder>", "a kustomization, built by kustomize or kubectl from PATH")
      .repeatable("--set <NAME=value>", "fill ${NAME} in the files");
  }

  withPruning(): this {
    return this.option("--applyset <name>", "the set that these resources belong to")
      .option("--prune", "also delete what an earlier apply of that set stored, and these files lack")
      .option("--prune-clusters", "let --prune delete imported clusters, with their credentials");
  }

  withContexts(): this {
    return this.option(
      "--kubeconfig <path>",
      "a kubeconfig, or a folder of them (default: KUBECONFIG, or ~/.kube/config)",
    )
      .repeatable("--context <name>", "use this context instead of the current one")
      .option("--all-contexts", "use every context of the kubeconfig");
  }

  withNamespaces(): this {
    return this.repeatable("-n, --namespace <name>", "a namespace that your Plans are in, instead of system-upgrade");
  }

  withTimeout(): this {
    return this.option("--timeout <duration>", "give up with exit code 4 after this long, such as 30m");
  }

  withReason(): this {
    return this.withOutput().addOption(reasonOption());
  }

  withPreconditions(): this {
    return this.withReason()
      .option("--rollout <name>", "refuse if this is no longer the newest rollout")
      .option("--revision <revision>", "refuse if anything has changed since the status that gave this revision");
  }

  withRunInput(): this {
    return this.withFiles()
      .option("--to <version|channel>", "upgrade Kubernetes, with no Plan: v1.34.3, v1.34, stable or a URL")
      .withContexts()
      .option("--imported", "use every imported cluster instead of a kubeconfig's")
      .repeatable("--ignore <reason>", "override this blocker, or a freeze with Frozen, and record that");
  }
}

function addCommand(parent: Command, name: string, summary: string): Subcommand {
  const command = new Subcommand(name).copyInheritedSettings(parent).description(summary);
  parent.addCommand(command);
  return command;
}

function addDirectCommands(program: Command): void {
  addCommand(program, "demo", "Upgrade a simulated fleet through the real pipeline")
    .example("demo --ui")
    .addOption(new Option("--ui", "keep a larger fleet upgrading, and serve its dashboard").conflicts("output"))
    .addOption(new Option("--listen <address>", "the dashboard's address (default: a free port)").implies({ ui: true }))
    .withOutput()
    .runs(async () => (await import("./commands/demo.ts")).demo);

  addCommand(program, "validate", "Check files, with no cluster and no network")
    .example("validate -f plans.yaml")
    .withFiles()
    .runs(async () => (await import("./commands/validate.ts")).validate);

  addCommand(program, "plan", "Show every node's steps and every blocker, and change nothing")
    .example("plan --to stable")
    .withRunInput()
    .option("--details", "for a fleet, list every cluster after the summary")
    .option("--detailed-exitcode", "exit with 2 if there is work to do")
    .runs(async () => (await import("./commands/plan.ts")).plan);

  addCommand(program, "run", "Upgrade clusters in the foreground; run it again to resume")
    .example("run --to stable --context edge-1")
    .withRunInput()
    .withTimeout()
    .runs(async () => (await import("./commands/run.ts")).run);
}

function addClusterCommands(program: Command): void {
  const viaAgent = new Option(
    "--agent",
    "the cluster connects through an agent: print a token for it, which replaces any earlier one",
  ).conflicts(["kubeconfig", "context", "allContexts", "apiServer", "serviceAccount", "namespace"]);
  const importing = addCommand(program, "import", "Add clusters, or renew their credentials")
    .example("import --kubeconfig stores/ --label ring=production")
    .argument("[name]", "the cluster's name (default: from its context or its file)")
    .withOutput()
    .withContexts()
    .withNamespaces()
    .repeatable("--label <key=value>", "a label for selectors to match")
    .option("--time-zone <zone>", "the cluster's zone, for windows and freezes, such as Europe/Berlin")
    .option("--api-server <url>", "reach the cluster here, instead of at the kubeconfig's address")
    .option("--service-account", "use the kubeconfig once to create fleetroll's own account, and keep only its token")
    .addOption(viaAgent)
    .option("--grace <duration>", "with --agent: how long the previous token keeps working");
  importing.runs(async () => {
    const { agent, grace } = importing.opts();
    if (!agent && grace !== undefined)
      importing.error("error: --grace is for the token of an agent, and needs --agent");
    return (await import("./commands/import.ts"))[agent ? "importAgent" : "importClusters"];
  });

  addCommand(program, "label", "Set or remove a cluster's labels")
    .example("label store-17 ring=canary legacy-")
    .argument("<cluster>", "the cluster's name")
    .argument("<labels...>", "key=value to set one, key- to remove one")
    .withReason()
    .runs(async () => (await import("./commands/label.ts")).label);

  const forAgent = (flags: string, help: string): Option => new Option(flags, help).implies({ agent: true });
  addCommand(program, "manifest", "Print the minimal RBAC that fleetroll needs in a cluster")
    .example("manifest | kubectl apply -f -")
    .option("--agent", "print the agent's Deployment too, for a cluster that cannot be reached from outside")
    .addOption(forAgent("--image <image>", "the agent's image"))
    .addOption(forAgent("--cluster <name>", "the agent's cluster (default: from its Secret, as --server is)"))
    .withOutput()
    .withNamespaces()
    .runs(async () => (await import("./commands/manifest.ts")).manifest);

  addCommand(program, "agent", "Run inside a cluster, and connect out to its pipeline")
    .example("agent --server https://fleetroll.example.com:7600 --cluster ship-7")
    .requiredOption(
      "--cluster <name>",
      "the name that the cluster was imported with; its token goes in FLEETROLL_TOKEN",
    )
    .option("--kubeconfig <file>", "use this kubeconfig instead of the pod's service account")
    .runs(async () => (await import("./commands/agent.ts")).agent);

  addCommand(program, "diff", "Show each field that apply would change, and what follows from it")
    .example("diff -f fleet/ --prune --applyset fleet")
    .withFiles("markdown")
    .withPruning()
    .option("--detailed-exitcode", "exit with 2 if anything would change")
    .runs(async () => (await import("./commands/diff.ts")).diff);

  addCommand(program, "forecast", "Show when each stage will start and end, and change nothing")
    .example("forecast kubernetes --approval-time 1d")
    .argument("[upgrade]", "the Upgrade's name; with files, the default is those in them")
    .withFiles()
    .option("--node-time <duration>", "one node's whole upgrade (default: as long as nodes have taken)")
    .option("--approval-time <duration>", "how long each approval takes (default: no time)")
    .runs(async () => (await import("./commands/forecast.ts")).forecast);

  addCommand(program, "apply", "Store Plans, Secrets, Clusters, Calendars and Upgrades")
    .example("apply -f fleet/")
    .withFiles()
    .withPruning()
    .addOption(reasonOption())
    .runs(async () => (await import("./commands/apply.ts")).apply);

  addCommand(program, "delete", "Remove a cluster, calendar, plan, upgrade or secret, or what files name")
    .example("delete upgrade kubernetes")
    .choiceArgument("[kind]", "the kind of resource, unless -f or -k is given", DELETABLE_KINDS)
    .argument("[name]", "the resource's name")
    .withFiles()
    .option("--ignore-not-found", "with files: leave out what is not stored, instead of deleting nothing")
    .addOption(reasonOption())
    .runs(async () => (await import("./commands/delete.ts")).deleteResource);
}

function addPipelineCommands(program: Command): void {
  addCommand(program, "serve", "Run the pipeline, the HTTP API and the dashboard")
    .example("serve --listen :7600 --tls-cert cert.pem --tls-key key.pem")
    .option("--listen <address>", "the host and port to listen on", "127.0.0.1:7600")
    .option("--tls-cert <file>", "serve HTTPS with this certificate, in PEM")
    .option("--tls-key <file>", "the certificate's private key, in PEM")
    .option("--external-url <url>", "where people reach the dashboard, for links in alerts (default: from --listen)")
    .option("--retention <duration>", "how long to keep events and old rollouts; the home remembers it (at first: 90d)")
    .runs(async () => (await import("./commands/serve.ts")).serve);

  const token = addCommand(program, "token", "Create, list and revoke tokens for the HTTP API");
  token.example("token create ci --role operator");
  const role = new Option("--role <role>", "what the token may do").choices(["viewer", "operator", "admin"]);
  addCommand(token, "create", "Create a token, and print it once")
    .example("token create ci --role operator")
    .argument("<name>", "a name for the token, which the audit trail shows")
    .addOption(role.makeOptionMandatory())
    .withOutput()
    .runs(async () => (await import("./commands/token.ts")).createToken);

  addCommand(token, "list", "List tokens, without their values")
    .example("token list")
    .withOutput()
    .runs(async () => (await import("./commands/token.ts")).listTokens);

  addCommand(token, "revoke", "Revoke a token at once")
    .example("token revoke ci")
    .argument("<name>", "the token's name, or with --agent the cluster's")
    .option("--agent", "revoke the token of that cluster's agent")
    .withOutput()
    .runs(async () => (await import("./commands/token.ts")).revokeToken);

  const notify = addCommand(program, "notify", "Test an Upgrade's notifications").example("notify test kubernetes");
  addCommand(notify, "test", "Send a test to each receiver, and exit with 3 if one does not accept it")
    .example("notify test kubernetes")
    .argument("<upgrade>", "the Upgrade's name")
    .withReason()
    .runs(async () => (await import("./commands/notify.ts")).testNotifications);

  addCommand(program, "reset-key", "Make a pipeline usable again after its key was lost")
    .example("reset-key")
    .withOutput()
    .option("--table <name>", "the DynamoDB table of a pipeline on AWS, instead of a home")
    .option("--key <arn>", "the KMS key that is to replace the lost one")
    .runs(async () => (await import("./commands/reset-key.ts")).resetKey);

  for (const [name, summary, file] of [
    ["backup", "Write the whole state to a file, encrypted with a passphrase", "the file to write"],
    ["restore", "Fill an empty pipeline from a backup, and leave it paused", "the backup to read"],
  ] as const) {
    addCommand(program, name, summary)
      .example(`${name} fleet.backup`)
      .argument("<file>", file)
      .withOutput()
      .option(
        "--passphrase-file <file>",
        "read the passphrase from this file (default: FLEETROLL_PASSPHRASE, or a prompt)",
      )
      .option("--table <name>", "the DynamoDB table of a pipeline on AWS, instead of a home")
      .option("--key <arn>", "with --table: that pipeline's KMS key")
      .runs(async () => (await import("./commands/backup.ts"))[name]);
  }
}

function addReportCommands(program: Command): void {
  const report = addCommand(program, "report", "Report what runs where, or what a rollout did");
  report.example("report versions -o csv");
  addCommand(report, "versions", "List each cluster's and node's version, OS and kernel, with the end of support")
    .example("report versions -l ring=production -o csv")
    .withOutput("csv", "markdown")
    .option("-l, --selector <selector>", "only the clusters with these labels")
    .runs(async () => (await import("./commands/report-versions.ts")).reportVersions);

  addCommand(report, "rollout", "List what a rollout changed, who approved it, and what was overridden")
    .example("report rollout kubernetes-3 -o markdown")
    .argument("<name>", "a rollout's name, or an Upgrade's for its newest rollout")
    .withOutput("csv", "markdown")
    .runs(async () => (await import("./commands/report-rollout.ts")).reportRollout);

  const support = addCommand(program, "support-table", "Show or replace the dates on which support for versions ends");
  support.example("support-table show > support.yaml");
  addCommand(support, "show", "Print the support table that is in use, as YAML")
    .example("support-table show > support.yaml")
    .withOutput()
    .runs(async () => (await import("./commands/support-table.ts")).show);

  addCommand(support, "set", "Replace the support table")
    .example("support-table set support.yaml")
    .argument("<file>", "the new table, or - for standard input")
    .withReason()
    .runs(async () => (await import("./commands/support-table.ts")).set);

  addCommand(support, "reset", "Go back to the built-in support table")
    .example("support-table reset")
    .withReason()
    .runs(async () => (await import("./commands/support-table.ts")).reset);
}

function addInspectionCommands(program: Command): void {
  addCommand(program, "status", "Show an Upgrade's newest rollout, or an older one")
    .example("status run --watch")
    .example("status kubernetes --rollout kubernetes-3")
    .argument("<upgrade>", "the Upgrade's name")
    .withOutput()
    .option("--rollout <name>", "show this rollout instead of the newest")
    .option("-w, --watch", "follow the rollout until it ends")
    .runs(async () => (await import("./commands/status.ts")).status);

  addCommand(program, "wait", "Wait for an Upgrade's newest rollout to end")
    .example("wait kubernetes --timeout 2h")
    .argument("<upgrade>", "the Upgrade's name")
    .withOutput()
    .withTimeout()
    .runs(async () => (await import("./commands/status.ts")).wait);

  addCommand(program, "explain", "Say why a cluster or a node is, or is not, being upgraded")
    .example("explain edge-1/worker-2")
    .argument("<cluster[/node]>", "a cluster, or one of its nodes")
    .withOutput()
    .runs(async () => (await import("./commands/status.ts")).explain);

  addCommand(program, "get", "List resources, rollouts, nodes, events or dead letters")
    .example("get clusters -l ring=canary")
    .choiceArgument("<kind>", "what to list", LISTABLE_KINDS)
    .argument("[name]", "only the one with this name; for rollouts and events an Upgrade's, for dead-letters a queue's")
    .withOutput()
    .option("-l, --selector <selector>", "only those with these labels; for nodes, their cluster's labels")
    .option("--cluster <name>", "only those of this cluster")
    .option("--since <time>", "for events: from this long ago, such as 24h, or from this day (in UTC) or instant")
    .option("--until <time>", "for events: up to this long ago, through this day, or up to this instant")
    .runs(async () => (await import("./commands/get.ts")).get);

  addReportCommands(program);

  addCommand(program, "ui", "Show a pipeline's dashboard on this machine")
    .example("ui --server https://fleetroll.example.com:7600")
    .option("--listen <address>", "the loopback address or port to listen on", "127.0.0.1:7601")
    .runs(async () => (await import("./commands/ui.ts")).ui);
}

function addControlCommands(program: Command): void {
  const add = (
    name: "pause" | "resume" | "approve" | "retry" | "skip" | "abort" | "expedite",
    summary: string,
  ): Subcommand =>
    addCommand(program, name, summary)
      .withPreconditions()
      .runs(async () => (await import("./commands/control.ts"))[name]);

  add("pause", "Start no further node until resume")
    .example('pause kubernetes --reason "incident 42"')
    .argument("[upgrade]", "the Upgrade's name, unless --all is given")
    .option("--all", "pause every Upgrade, including those applied later");

  add("resume", "End a pause")
    .example("resume kubernetes")
    .argument("[upgrade]", "the Upgrade's name, unless --all is given")
    .option("--all", "end a pause --all");

  add("approve", "Let a stage start")
    .example("approve kubernetes production")
    .argument("<upgrade>", "the Upgrade's name")
    .argument("<stage>", "the stage to approve");

  add("retry", "Try again what has failed, or was skipped or aborted")
    .example("retry run edge-1/worker-2")
    .argument("<upgrade>", "the Upgrade's name")
    .argument("[cluster[/node]]", "retry only this cluster or node");

  add("skip", "Continue without a node, a cluster, every failed cluster or a stage")
    .example("skip run edge-1/worker-2")
    .argument("<upgrade>", "the Upgrade's name")
    .argument("[cluster[/node]]", "skip only this cluster or node")
    .option("--stage <name>", "continue past a stage that has verified nothing");

  add("expedite", "Upgrade one cluster now, ahead of its stage")
    .example('expedite kubernetes store-17 --reason "needs the fix"')
    .argument("<upgrade>", "the Upgrade's name")
    .argument("<cluster>", "the cluster to take")
    .option("--ignore-calendar", "also lift its windows and freezes, for a day at most; needs an admin");

  addCommand(program, "hold", "Keep a cluster on its version, without holding back its stage")
    .example('hold store-17 --until 2030-02-01 --reason "refit"')
    .argument("<cluster>", "the cluster's name")
    .requiredOption("--until <date>", "the last day, in the cluster's zone, as YYYY-MM-DD; or an instant")
    .withReason()
    .runs(async () => (await import("./commands/control.ts")).hold);

  addCommand(program, "unhold", "End a cluster's hold")
    .example("unhold store-17")
    .argument("<cluster>", "the cluster's name")
    .withReason()
    .runs(async () => (await import("./commands/control.ts")).unhold);

  add("abort", "End a rollout, and uncordon the nodes whose upgrade has not started")
    .example("abort run")
    .argument("<upgrade>", "the Upgrade's name");

  addCommand(program, "rollback", "Stop a release, and return its nodes to the versions that they had")
    .example("rollback kubernetes --dry-run")
    .argument("<upgrade>", "the Upgrade's name")
    .argument("[cluster[/node]]", "take back only this cluster or node")
    .withPreconditions()
    .option("--dry-run", "show every node's steps, and change nothing")
    .repeatable("--ignore <reason>", "with Frozen, go ahead during a freeze")
    .option("--timeout <duration>", "where this command does the work: give up with exit code 4 after this long")
    .runs(async () => (await import("./commands/rollback.ts")).rollback);

  addCommand(program, "redrive", "Send dead letters back to their queues")
    .example("redrive step-cluster")
    .argument("[queue]", "only the dead letters of this queue")
    .withReason()
    .runs(async () => (await import("./commands/control.ts")).redrive);
}

export function createProgram(): Command {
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
  addDirectCommands(program.commandsGroup("One cluster, or a few:"));
  addClusterCommands(program.commandsGroup("A fleet:"));
  addPipelineCommands(program);
  addInspectionCommands(program.commandsGroup("Inspect:"));
  addControlCommands(program.commandsGroup("Control a rollout:"));
  addCommand(program.commandsGroup("Help:"), "completion", "Print the completion script for bash, zsh or fish")
    .example("completion fish > ~/.config/fish/completions/fleetroll.fish")
    .choiceArgument("<shell>", "the shell to print it for", SHELLS)
    .action(async (shell: string) => (await import("./commands/completion.ts")).completion(program, shell));
  return program.helpCommand("help [command]", "Show how a command is used");
}

/** Drops `help` from `help TYPO`, for which Commander would print the whole help instead of the nearest command. */
export function withoutHelpForTypo(program: Command, args: string[]): string[] {
  const [first, topic = "help"] = args;
  const known = ["help", ...program.commands.flatMap((command) => [command.name(), ...command.aliases()])];
  return first === "help" && !topic.startsWith("-") && !known.includes(topic) ? [topic] : args;
}
