import { spawnSync } from "node:child_process";
import { closeSync, existsSync, openSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { createProgram } from "../../cli/program.ts";
import { CLI_FILE } from "../support/cli.ts";
import { plan, upgrade } from "../support/documents.ts";
import { useCli } from "../support/fixtures.ts";
import { expectRefusal } from "./refusal.ts";

const COMMANDS = createProgram().commands.map((command) => command.name());

test("--version prints the package's version", async () => {
  const { version } = JSON.parse(readFileSync(new URL("../../package.json", import.meta.url), "utf8"));
  expect(await useCli().run(["--version"])).toMatchObject({ code: 0, stdout: `${version}\n`, stderr: "" });
});

test("--help lists every command and the exit codes; with no command, that is a usage error", async () => {
  const cli = useCli();
  const { code, stdout } = await cli.run(["--help"]);
  expect(code).toBe(0);
  for (const name of COMMANDS) expect(stdout).toContain(`\n  ${name} `);
  expect(stdout).toContain("Exit codes:");
  expect(await cli.run([])).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining("Usage:") });
});

test.skipIf(!existsSync("/dev/full"))("output that cannot be written is an error", () => {
  const full = openSync("/dev/full", "w");
  const { status, stderr } = spawnSync(process.execPath, [CLI_FILE, "manifest"], {
    stdio: ["ignore", full, "pipe"],
    encoding: "utf8",
  });
  closeSync(full);
  expect({ status, stderr }).toEqual({ status: 1, stderr: "error: The output could not be written (ENOSPC).\n" });
});

test.each([
  "URL",
  "status run -o URL",
  "status run --sever=URL",
  "status URL",
  "apply -f URL",
  "wait run --timeout URL",
])("%s does not repeat the URL's credentials in its error", async (words) => {
  const url = "https://ops:hunter2-login@example.com/a?token=hunter2-query";
  const { code, stderr } = await useCli().run(words.replace("URL", url).split(" "));
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(/^error: /) });
  expect(stderr).not.toContain("hunter2");
});

test.each([
  ["stats", "Did you mean status?"],
  ["help stats", "Did you mean status?"],
  ["run --frobnicate", "unknown option '--frobnicate'"],
  ["completion bsah", "Did you mean bash?"],
  ["completion csh-or-other", "Choose among bash, zsh, fish."],
  ["delete clsuter a", "Did you mean cluster?"],
  ["demo -o xml", "json, yaml"],
  ...["validate", "plan", "run", "apply"].flatMap((name) => [
    [name, name === "plan" || name === "run" ? "give --to VERSION" : "no file was named"],
    [`${name} -f absent.yaml`, "absent.yaml"],
    [`${name} -f bad.yaml`, /bad\.yaml:\d+.*concurrency/],
  ]),
  ["validate -f plan.yaml --set NAME", "NAME=value"],
  ["plan -f plan.yaml", "There is no kubeconfig"],
  ["run -f plan.yaml", "There is no kubeconfig"],
  ["run -f plan.yaml --imported --context a", "--imported means every imported cluster"],
  ["run -f plan.yaml --timeout soon", '"soon" is not a duration'],
  ["wait run --timeout 5", '"5" is not a duration'],
  ...["status", "wait", "retry", "skip", "abort"].map((name) => [name, "missing required argument 'upgrade'"]),
  ["status run other", "too many arguments"],
  ["explain", "missing required argument"],
  ["approve run", "missing required argument 'stage'"],
  ["delete plan", "Write either fleetroll delete KIND NAME or fleetroll delete -f FILE"],
  ["delete node w1", /Choose among clusters?, calendars?, plans?, upgrades?, secrets?/],
  ["get", "missing required argument 'kind'"],
  ["get nods", "Did you mean nodes?"],
  ["get clusters -l a=(", "is not valid"],
  ["retry run a/b/c", "write CLUSTER or CLUSTER/NODE"],
  ["skip run a/", "write CLUSTER or CLUSTER/NODE"],
  ["pause", "either fleetroll pause UPGRADE or fleetroll pause --all"],
  ["resume run --all", "either fleetroll resume UPGRADE or fleetroll resume --all"],
  ["pause --all --rollout run-1", "cannot go with --all"],
  ["status run --home=", "--home is empty"],
  ...[
    "status run",
    "wait run",
    "explain edge-1",
    "retry run",
    "skip run",
    "abort run",
    "pause run",
    "resume run",
    "approve run all",
    "delete plan agents",
    "run -f plan.yaml --imported",
  ].map((line) => [line, /There is no fleetroll state in .*fleetroll-home.*--home/]),
])("fleetroll %s is refused, and makes no home", async (line, expected) => {
  const cli = useCli();
  cli.write("plan.yaml", plan("agents"));
  cli.write("bad.yaml", plan("agents", { concurrency: "many" }));
  expectRefusal(await cli.run(line.split(" ")), expected);
  expect(existsSync(cli.home)).toBe(false);
});

test("validate and get need no home, and make none", async () => {
  const cli = useCli();
  const file = cli.write("plan.yaml", plan("agents"));
  expect(await cli.run(["validate", "-f", file])).toMatchObject({ code: 0, stdout: "Plan agents is valid\n" });
  expect(await cli.json(["get", "clusters"])).toMatchObject({ code: 0, json: { items: [] } });
  expect(existsSync(cli.home)).toBe(false);
});

test("every command that takes an Upgrade suggests the nearest", async () => {
  const cli = useCli();
  const file = cli.write("all.yaml", plan("agents"), upgrade("patches", ["agents"]));
  expect(await cli.run(["apply", "-f", file])).toMatchObject({ code: 0 });
  for (const line of [
    "status",
    "wait",
    "retry",
    "skip",
    "abort",
    "pause",
    "resume",
    "get upgrades",
    "delete upgrade",
  ]) {
    expectRefusal(await cli.run([...line.split(" "), "patchs"]), 'no Upgrade named "patchs". Did you mean patches?');
  }
  expectRefusal(await cli.run(["approve", "patchs", "all"]), "Did you mean patches?");
  expectRefusal(await cli.run(["status", "kubernetes"]), "To list them: fleetroll get upgrades");
});

test("a warning beside an error stays a warning", async () => {
  const cli = useCli();
  const file = cli.write("plans.yaml", plan("a"), plan("a"), plan("a", { concurrency: 2 }));
  const { code, stderr } = await cli.run(["validate", "-f", file]);
  expect([
    code,
    stderr
      .trimEnd()
      .split("\n")
      .map((line) => line.replace(/: \/.*/, "")),
  ]).toEqual([1, ["error", "warning"]]);
});

test("the examples are valid together", async () => {
  const examples = fileURLToPath(new URL("../../examples", import.meta.url));
  const { code, stderr } = await useCli().run(["validate", "-f", examples]);
  expect({ code, stderr: stderr.replace(/.*deploy: skipped this subfolder.*\n/, "") }).toEqual({ code: 0, stderr: "" });
});
