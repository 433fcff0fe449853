import { withOrder, withOutput } from "./flags.ts";
import { argument, type Registry } from "./registry.ts";

function steer(): Promise<typeof import("../commands/steer.ts")> {
  return import("../commands/steer.ts");
}

export function steeringCommands({ add, on }: Registry): void {
  const pause = add("pause [upgrade]", "Start no further node until resume", 'pause kubernetes --reason "incident 42"');
  withOrder(pause).option("--all", "every Upgrade, also those applied later");
  on(pause, async () => (await steer()).pause(pause.args[0], pause.optsWithGlobals()));

  const resume = add("resume [upgrade]", "Lift a pause", "resume kubernetes");
  withOrder(resume).option("--all", "lift pause --all");
  on(resume, async () => (await steer()).resume(resume.args[0], resume.optsWithGlobals()));

  const approve = add("approve <upgrade> <stage>", "Let a stage start", "approve kubernetes production");
  on(withOrder(approve), async () =>
    (await steer()).approve(argument(approve, 0), argument(approve, 1), approve.optsWithGlobals()),
  );

  for (const [action, summary] of [
    ["retry", "Try again what has failed, or was skipped or aborted"],
    ["skip", "Go on without a node, a cluster, every failed cluster or a stage"],
  ] as const) {
    const command = withOrder(add(`${action} <upgrade> [cluster[/node]]`, summary, `${action} run edge-1/worker-2`));
    if (action === "skip") command.option("--stage <name>", "go on past a stage that has verified nothing");
    on(command, async () =>
      (await steer()).retryOrSkip(action, argument(command, 0), command.args[1], command.optsWithGlobals()),
    );
  }

  const abort = add("abort <upgrade>", "End a rollout, and give back the nodes that are only cordoned", "abort run");
  on(withOrder(abort), async () => (await steer()).abort(argument(abort, 0), abort.optsWithGlobals()));

  const redrive = add("redrive [queue]", "Send dead letters back to their queues", "redrive step-cluster");
  withOutput(redrive).option("--reason <text>", "why, for the audit trail");
  on(redrive, async () =>
    (await import("../commands/dead-letters.ts")).redrive(redrive.args[0], redrive.optsWithGlobals()),
  );
}
