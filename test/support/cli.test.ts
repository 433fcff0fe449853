import { expect, it, vi } from "vitest";

const STAND_IN = `
if (process.argv[2] === "wait") {
  process.on("SIGINT", () => process.exit(130));
  console.error("waiting");
  setInterval(() => {}, 1000);
} else {
  console.log(JSON.stringify({ env: process.env, stdin: require("node:fs").readFileSync(0, "utf8") }));
  process.exitCode = 3;
}`;

const { Cli } = await import("./cli.ts");
vi.stubEnv("FLEETROLL_TEST_CLI", new Cli().write("stand-in.cjs", STAND_IN));
vi.stubEnv("KUBECONFIG", "/the/users/own");
vi.resetModules();
const { useCli } = await import("./fixtures.ts");

it("runs a command with its own home and nothing of the user's environment", async () => {
  const cli = useCli();
  const { code, json } = await cli.json(["show"], { stdin: "input", env: { NO_COLOR: "1" } });
  expect(code).toBe(3);
  expect(json).toMatchObject({ stdin: "input", env: { HOME: cli.folder, FLEETROLL_HOME: cli.home, NO_COLOR: "1" } });
  expect(json.env).not.toHaveProperty("KUBECONFIG");
});

it("waits for a command's output, and interrupts or kills it", async () => {
  const cli = useCli();
  const [first, second] = [cli.spawn(["wait"]), cli.spawn(["wait"])];
  await Promise.all([first.waitFor("waiting"), second.waitFor(/wait/)]);
  expect(await first.interrupt()).toMatchObject({ code: 130, stderr: "waiting\n" });
  expect(await second.kill()).toMatchObject({ code: null, signal: "SIGKILL" });
  await expect(first.waitFor("finished")).rejects.toThrow("did not print finished");
});
