import { readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { parse } from "yaml";
import type { Cli, CliResult } from "./cli.ts";
import { scratchFolder } from "./processes.ts";

const WORKFLOW = new URL("../../examples/deploy/github-actions.yml", import.meta.url);

interface Runner {
  /** Its working folder is the repository. */
  cli: Cli;
  /** Where `fleetroll` and `kustomize` are. */
  path: string[];
  /** By the names that the workflow gives them, such as `vars.FLEETROLL_SERVER`. */
  settings: Record<string, string>;
}

/** Runs the example workflow's step of that name as GitHub would, with the variables that the workflow gives it. */
export async function runStep(
  name: "Diff" | "Apply",
  { cli, path, settings }: Runner,
): Promise<CliResult & { markdown?: string }> {
  const workflow = parse(readFileSync(WORKFLOW, "utf8"));
  const step = workflow.jobs[name.toLowerCase()].steps.find((each) => each.name === name);
  const filled = Object.entries<string>({ ...workflow.env, ...step.env }).map(([key, value]) => [
    key,
    value.replace(/\$\{\{ (\S+) \}\}/, (_expression, setting) => settings[setting] ?? ""),
  ]);
  const temp = scratchFolder();
  const env = { ...Object.fromEntries(filled), RUNNER_TEMP: temp, PATH: [...path, process.env.PATH].join(delimiter) };
  cli.command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c"];
  const result = await cli.run([step.run], { env });
  return name === "Diff" ? { ...result, markdown: readFileSync(join(temp, "diff.md"), "utf8") } : result;
}
