import { type Command, Option } from "commander";
import { repeated, withContexts, withFiles, withOutput, withTimeout } from "./flags.ts";
import type { Registry } from "./registry.ts";

function withClusters(command: Command): Command {
  withFiles(command).option(
    "--to <version|channel>",
    "upgrade Kubernetes, with no Plan: v1.34.3, v1.34, stable or a URL",
  );
  return withContexts(command)
    .option("--imported", "every imported cluster, instead of a kubeconfig's")
    .addOption(
      repeated("--ignore <reason>", "override this blocker, or with Frozen a freeze, on the record; may be repeated"),
    );
}

export function directCommands({ add, on }: Registry): void {
  const demo = add("demo", "Upgrade a simulated fleet through the real pipeline", "demo --ui")
    .addOption(new Option("--ui", "keep a larger fleet rolling, to click around in the dashboard").conflicts("output"))
    .addOption(new Option("--listen <address>", "where the dashboard is (default: a free port)").implies({ ui: true }));
  on(withOutput(demo), async () =>
    demo.opts().ui
      ? (await import("../commands/demo-ui.ts")).demoUi(demo.optsWithGlobals())
      : (await import("../commands/demo.ts")).demo(demo.optsWithGlobals()),
  );

  const validate = add("validate", "Check files, with no cluster and no network", "validate -f plans.yaml");
  on(withFiles(validate), async () => (await import("../commands/validate.ts")).validate(validate.optsWithGlobals()));

  const plan = add("plan", "Show every node's steps and every blocker, and change nothing", "plan --to stable");
  withClusters(plan).option("--detailed-exitcode", "exit with 2 if there is work to do");
  on(plan, async () => (await import("../commands/plan.ts")).plan(plan.optsWithGlobals()));

  const run = add(
    "run",
    "Upgrade clusters in the foreground; run again, it resumes",
    "run --to stable --context edge-1",
  );
  on(withTimeout(withClusters(run)), async () => (await import("../commands/run.ts")).run(run.optsWithGlobals()));
}
