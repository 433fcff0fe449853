import { expect, it } from "vitest";
import { openHome } from "../../../../runtime/embedded/home/home.ts";
import { MAX_RECEIVES } from "../../../../shared/adapters/queue.ts";
import { expectRefusal } from "../../../cli/refusal.ts";
import type { Cli } from "../../../support/cli.ts";
import { useCli } from "../../../support/fixtures.ts";
import { listed, useServe } from "../../../support/serve.ts";

async function withDeadLetters(bodies: Record<string, string[]>): Promise<Cli> {
  const cli = useCli();
  const home = await openHome(cli.home, "create");
  for (const [queue, ofQueue] of Object.entries(bodies)) {
    await home.queue.send(ofQueue.map((body) => ({ queue, body })));
    for (let times = 0; times <= MAX_RECEIVES; times++) await home.queue.receive(queue, ofQueue.length, 0);
  }
  await home.close();
  return cli;
}

it("shows each body as one line of text, and says what it has cut", async () => {
  const [hostile, long] = ["\x1b[2Jred\nerror: no\u202e", `${"x".repeat(999)}😀${"y".repeat(5000)}`];
  const cli = await withDeadLetters({ notify: [hostile, long], sweep: Array(51).fill("{}") });
  const { stdout, stderr } = await cli.run(["get", "dead-letters", "notify"]);
  const bodies = stdout.split("\n").map((line) => line.replace(/^.*(QUEUE|notify) +/, ""));
  expect(bodies).toEqual(["BODY", "\\u001b[2Jred error: no\\u202e", `${"x".repeat(200)}…`, ""]);
  expect(stderr).toBe("");

  const all = await cli.json(["get", "dead-letters"]);
  expect(all).toMatchObject({ stderr: expect.stringContaining("cut short"), json: { truncated: true } });
  expect(all.json.items).toHaveLength(52);
  expect(all.json.items.filter(({ queue }) => queue === "notify")).toMatchObject([
    { body: hostile, truncated: false },
    { body: "x".repeat(999), truncated: true },
  ]);
  expectRefusal(await cli.run(["get", "dead-letters", "cluster-events"]), /no queue "cluster-events".*step-cluster/);
  expectRefusal(await cli.run(["get", "dead-letters", "--cluster", "edge"]), "name a queue");
});

it("redrives one queue or all, here and through --server, and records who and why", async () => {
  const step = JSON.stringify({ format: 1, type: "step-cluster", upgrade: "gone", cluster: "gone" });
  const notify = JSON.stringify({ format: 1, type: "notify", upgrade: "gone", delivery: "gone" });
  const cli = await withDeadLetters({ "step-cluster": Array(501).fill(step), notify: [notify] });
  const here = await cli.json(["redrive", "step-cluster"]);
  expect(here.json).toMatchObject({ moved: 500, warnings: [expect.stringContaining("Redrive again")] });
  expect(here.stderr).toContain("Nothing is working on this home");

  const served = await useServe({ cli });
  const env = { FLEETROLL_TOKEN: await served.tokenFor("operator") };
  expect((await served.remote(["get", "dead-letters"], env)).stdout.trim().split("\n")).toHaveLength(3);
  const message = "Sent back 1 dead letter of step-cluster and 1 dead letter of notify.";
  expect(await served.remote(["redrive", "--reason", "fixed"], env)).toMatchObject({ stdout: `${message}\n` });
  expect(await served.remote(["redrive"], env)).toMatchObject({ code: 0, stdout: "There are no dead letters.\n" });
  expect((await listed(cli, "events")).filter(({ type }) => type === "Redriven")).toMatchObject([
    { message: "Sent back 500 dead letters of step-cluster." },
    { message, by: "a-operator", note: "fixed" },
  ]);
});
