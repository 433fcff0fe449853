import { Command } from "commander";
import { VERSION } from "../shared/model/product.ts";
import { withContexts, withFiles, withOrder, withOutput } from "./flags.ts";

// Each command's code is loaded when it is run, so that help and `validate` start fast.

const TIMEOUT = ["--timeout <duration>", "give up with exit code 4 after this long, such as 30m"] as const;
const IMPORTED = ["--imported", "every imported cluster, instead of a kubeconfig's"] as const;

const EXIT_CODES = `
Exit codes: 0 done; 1 bad input or usage; 2 plan --detailed-exitcode found work;
3 the rollout failed or was aborted, or plan found a blocker; 4 --timeout ran out.`;

interface Registry {
  add(usage: string, summary: string, example: string): Command;
  /** Has the command run this, with the global flags among its own. */
  run(command: Command, work: (command: Command) => Promise<number>): void;
}

function oneCluster({ add, run }: Registry): void {
  run(withOutput(add("demo", "Upgrade a simulated fleet through the real pipeline", "demo")), async (command) =>
    (await import("./commands/demo.ts")).demo(command.optsWithGlobals()),
  );
  run(
    withFiles(add("validate", "Check files, with no cluster and no network", "validate -f plans.yaml")),
    async (command) => (await import("./commands/validate.ts")).validate(command.optsWithGlobals()),
  );
  run(
    withContexts(
      withFiles(add("plan", "Show every node's steps and every blocker, and change nothing", "plan -f plans.yaml")),
    )
      .option(...IMPORTED)
      .option("--detailed-exitcode", "exit with 2 if there is work to do"),
    async (command) => (await import("./commands/plan.ts")).plan(command.optsWithGlobals()),
  );
  run(
    withContexts(
      withFiles(
        add("run", "Upgrade clusters in the foreground; run again, it resumes", "run -f plans.yaml --context edge-1"),
      ),
    )
      .option(...IMPORTED)
      .option(...TIMEOUT),
    async (command) => (await import("./commands/run.ts")).run(command.optsWithGlobals()),
  );
}

function fleet({ add, run }: Registry): void {
  run(withFiles(add("apply", "Store Plans, Secrets, Clusters and Upgrades", "apply -f fleet/")), async (command) =>
    (await import("./commands/apply.ts")).apply(command.optsWithGlobals()),
  );
  run(
    withOutput(
      add("delete <kind> <name>", "Remove a cluster, plan, upgrade or secret", "delete upgrade kubernetes"),
    ).option("--reason <text>", "why, for the audit trail"),
    async (command) =>
      (await import("./commands/delete.ts")).deleteResource(
        argument(command, 0),
        argument(command, 1),
        command.optsWithGlobals(),
      ),
  );
}

function reading({ add, run }: Registry): void {
  run(
    withOutput(add("status <upgrade>", "Show an Upgrade's newest rollout", "status run --watch")).option(
      "-w, --watch",
      "follow it until it ends",
    ),
    async (command) => (await import("./commands/status.ts")).status(argument(command, 0), command.optsWithGlobals()),
  );
  run(
    withOutput(
      add("wait <upgrade>", "Wait for an Upgrade's newest rollout to end", "wait kubernetes --timeout 2h"),
    ).option(...TIMEOUT),
    async (command) => (await import("./commands/status.ts")).wait(argument(command, 0), command.optsWithGlobals()),
  );
  run(
    withOutput(
      add(
        "explain <cluster[/node]>",
        "Say why a cluster or a node is, or is not, being upgraded",
        "explain edge-1/worker-2",
      ),
    ),
    async (command) => (await import("./commands/explain.ts")).explain(argument(command, 0), command.optsWithGlobals()),
  );
  run(
    withOutput(
      add(
        "get <kind> [name]",
        "List clusters, plans, upgrades, rollouts, nodes or events",
        "get clusters -l ring=canary",
      ),
    )
      .option("-l, --selector <selector>", "only those with these labels; for nodes, their cluster's")
      .option("--cluster <name>", "only those of this cluster"),
    async (command) =>
      (await import("./commands/get.ts")).get(argument(command, 0), command.args[1], command.optsWithGlobals()),
  );
}

function steering({ add, run }: Registry): void {
  const steer = (): Promise<typeof import("./commands/steer.ts")> => import("./commands/steer.ts");
  run(
    withOrder(
      add("pause [upgrade]", "Start no further node until resume", 'pause kubernetes --reason "incident 42"'),
    ).option("--all", "every Upgrade, also those applied later"),
    async (command) => (await steer()).pause(command.args[0], command.optsWithGlobals()),
  );
  run(
    withOrder(add("resume [upgrade]", "Lift a pause", "resume kubernetes")).option("--all", "lift pause --all"),
    async (command) => (await steer()).resume(command.args[0], command.optsWithGlobals()),
  );
  run(
    withOrder(add("approve <upgrade> <stage>", "Let a stage start", "approve kubernetes production")),
    async (command) => (await steer()).approve(argument(command, 0), argument(command, 1), command.optsWithGlobals()),
  );
  run(
    withOrder(
      add(
        "retry <upgrade> [cluster[/node]]",
        "Try again what has failed, or was skipped or aborted",
        "retry run edge-1/worker-2",
      ),
    ),
    async (command) =>
      (await steer()).retryOrSkip("retry", argument(command, 0), command.args[1], command.optsWithGlobals()),
  );
  run(
    withOrder(
      add(
        "skip <upgrade> [cluster[/node]]",
        "Go on without a node, a cluster, or every failed cluster",
        "skip run edge-1/worker-2",
      ),
    ),
    async (command) =>
      (await steer()).retryOrSkip("skip", argument(command, 0), command.args[1], command.optsWithGlobals()),
  );
  run(
    withOrder(add("abort <upgrade>", "End a rollout, and give back the nodes that are only cordoned", "abort run")),
    async (command) => (await steer()).abort(argument(command, 0), command.optsWithGlobals()),
  );
}

/** One that commander has made sure of. */
function argument(command: Command, index: number): string {
  return command.args[index] ?? "";
}

/** `done` is told the exit code of the command that ran. */
export function programOf(done: (code: number) => void): Command {
  const program = new Command("fleetroll")
    .description("Upgrades the nodes of Kubernetes clusters from outside them, and always says why it is waiting.")
    .version(VERSION)
    .option("--home <folder>", "where state is kept (default: FLEETROLL_HOME, or ~/.local/state/fleetroll)")
    .option("-y, --yes", "ask no questions")
    .configureHelp({ showGlobalOptions: true })
    .showHelpAfterError("(add --help to see how it is used)")
    .addHelpText("after", EXIT_CODES);
  const registry: Registry = {
    add: (usage, summary, example) =>
      program.command(usage).description(summary).addHelpText("after", `\nExample:\n  fleetroll ${example}`),
    run: (command, work) => void command.action(async () => done(await work(command))),
  };
  const groups = {
    "One cluster, or a few:": oneCluster,
    "A fleet:": fleet,
    "Looking:": reading,
    "Steering:": steering,
  };
  for (const [heading, register] of Object.entries(groups)) {
    program.commandsGroup(heading);
    register(registry);
  }
  return program.commandsGroup("Help:").helpCommand("help [command]", "Show how a command is used");
}
