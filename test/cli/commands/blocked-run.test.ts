import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { plan, upgrade } from "../../support/documents.ts";
import { useCli } from "../../support/fixtures.ts";
import { expectRefusal } from "../refusal.ts";

/** A user whose one cluster refuses every request, so that a rollout stays Blocked for as long as a test needs. */
async function turnedAway() {
  const server = createServer((_request, response) => response.writeHead(401).end()).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server, "listening");
  const cli = useCli();
  const kubeconfig = cli.write("edge-1.yaml", {
    clusters: [{ name: "default", cluster: { server: `http://127.0.0.1:${server.address().port}` } }],
    users: [{ name: "default", user: {} }],
    contexts: [{ name: "default", context: { cluster: "default", user: "default" } }],
  });
  return { cli, input: ["-f", cli.write("plan.yaml", plan("agents")), "--kubeconfig", kubeconfig] };
}

async function blockedRun() {
  const { cli, input } = await turnedAway();
  const running = cli.spawn(["run", ...input]);
  await running.waitFor("edge-1: Blocked (Unauthorized)");
  return { cli, input, running };
}

test("plan exits with 3 on a blocker", async () => {
  const { cli, input } = await turnedAway();
  const { code, stdout } = await cli.run(["plan", ...input, "--detailed-exitcode"]);
  expect({ code, stdout }).toEqual({ code: 3, stdout: expect.stringContaining("Unauthorized") });
});

test("Ctrl-C exits with 130, and running again resumes the same rollout until --timeout gives 4", async () => {
  const { cli, input, running } = await blockedRun();
  expect(await running.interrupt()).toMatchObject({
    code: 130,
    stderr: expect.stringContaining("To resume, run the same command again."),
  });
  expect(await cli.json(["run", ...input, "--timeout", "1s"])).toMatchObject({ code: 4, json: { ended: false } });
  expect((await cli.json(["get", "rollouts"])).json).toMatchObject({ items: [{ name: "run-1" }] });
});

test("beside a run, others read, a second run waits, and an abort ends it with 3", async () => {
  const { cli, input, running } = await blockedRun();
  const blocked = { phase: "Blocked", reason: "Unauthorized" };
  expect(await cli.json(["status", "run"])).toMatchObject({ code: 0, json: { clusters: [blocked] } });
  expect(await cli.json(["explain", "edge-1"])).toMatchObject({ code: 0, json: blocked });
  expect(await cli.json(["wait", "run", "--timeout", "0s"])).toMatchObject({ code: 4, json: { ended: false } });
  expect(await cli.run(["run", ...input, "--timeout", "0s"])).toMatchObject({
    code: 4,
    stderr: expect.stringMatching(/Another fleetroll \(run, process \d+\).*nothing was applied/is),
  });

  expectRefusal(await cli.run(["abort", "run", "--rollout", "run-0"]), "not the newest rollout");
  expect(await cli.run(["abort", "run"])).toMatchObject({ code: 0 });
  expect(await running.ended).toMatchObject({ code: 3, stdout: expect.stringContaining("Aborted") });
  expect(await cli.run(["wait", "run"])).toMatchObject({ code: 3 });
  expect(await cli.run(["status", "run"])).toMatchObject({ code: 0 });
});

test("every command that takes a cluster suggests the nearest", async () => {
  const { cli } = await blockedRun();
  for (const line of ["explain", "retry run", "skip run", "get clusters", "get nodes --cluster", "delete cluster"]) {
    expectRefusal(await cli.run([...line.split(" "), "edge1"]), 'no Cluster named "edge1". Did you mean edge-1?');
  }
});

test("a run whose name is taken says its own, which other commands reach", async () => {
  const { cli, input } = await turnedAway();
  await cli.run(["apply", "-f", cli.write("fleet.yaml", plan("agents"), upgrade("run", ["agents"]))]);
  expect(
    await cli.json(["run", ...input, "--ignore", "Frozen", "--ignore", "LocalData", "--timeout", "1s"]),
  ).toMatchObject({
    code: 4,
    stderr: expect.stringContaining("this run is Upgrade run2"),
    json: { upgrade: "run2" },
  });
  const { json } = await cli.json(["get", "events", "run2"]);
  expect(json.items[0].message).toContain("--ignore Frozen --ignore LocalData");
});

test("--ignore of what cannot be ignored is refused with the reasons that can", async () => {
  const { cli, input } = await turnedAway();
  expect(await cli.run(["run", ...input, "--ignore", "frozen"])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/"frozen" cannot be ignored. Did you mean Frozen\?.*DisruptionBudget/),
  });
});
