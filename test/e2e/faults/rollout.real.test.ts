import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { plan, upgrade } from "../../support/documents.ts";
import { eventually, useCli, useSharedControlPlane } from "../../support/fixtures.ts";
import { SERVER } from "../../support/nodes.ts";
import { expectFinished, flagsFor } from "../../support/run.ts";
import { type Served, useServe } from "../../support/serve.ts";
import { namesIn, WITH_TOKEN } from "./commands.ts";
import { NO_DISK, useSmallDisk } from "./small-disk.ts";

const cluster = await useSharedControlPlane();
const { kubelet } = cluster;

const applyPlan = (served: Served, name: string) =>
  served.ask("POST", "/v1/apply", { body: { resources: [plan(name)] } });

async function expectEachOnce(nodes: string[]): Promise<void> {
  await eventually(() => expectFinished(cluster));
  const history = await cluster.history();
  expect(history.nodes("job-created", "upgrade")).toEqual(nodes);
  expect(history.nodes("cordon")).toEqual(nodes);
  expect(history.peakNodesDown()).toBe(1);
}

describe.skipIf(NO_DISK)("a disk that fills up in the middle of a rollout", () => {
  async function scene() {
    await kubelet.addNodes(SERVER, "w1");
    const cli = useCli();
    return { cli, disk: await useSmallDisk(cli), job: kubelet.script({ node: "s1", hold: true }) };
  }

  /** SQLite reuses its log's room, so the disk is full for it only when a write has to make that grow. */
  async function writeUntilRefused(served: Served) {
    const stored = [];
    for (;;) {
      const name = `plan-${String(stored.length).padStart(4, "0")}`;
      const reply = await applyPlan(served, name);
      if (reply.status !== 200) return { stored, reply };
      stored.push(name);
    }
  }

  it("is logged once by serve, which starts nothing, and goes on when there is room", async () => {
    const { cli, disk, job } = await scene();
    const served = await useServe({ cli, env: WITH_TOKEN });
    await served.import("edge", cluster.credential);
    await served.apply(plan("k3s"), upgrade("k3s", ["k3s"]));
    await job.reached();

    disk.fill();
    const { stored, reply } = await writeUntilRefused(served);
    job.release();
    await eventually(async () => {
      const { text } = await served.ask("GET", "/metrics");
      const failures = [...text.matchAll(/^fleetroll_handler_errors_total\S+ (\d+)$/gm)].map(([, amount]) => +amount);
      expect(Math.max(...failures)).toBeGreaterThan(1);
    });

    expect(reply.json.error).toMatchObject({ code: "unavailable", message: expect.stringMatching(/disk is full/) });
    expect((await cluster.history()).nodes("cordon")).toEqual(["s1"]);
    const errors = served.logs().filter(({ level, repeats }) => level === "error" && !repeats);
    expect(errors.map(({ message }) => message)).toEqual([expect.stringMatching(/disk is full\. Free some space/)]);
    disk.free();
    await served.until("k3s", { phase: "Succeeded" });
    await expectEachOnce(["s1", "w1"]);
    expect(namesIn((await served.ask("GET", "/v1/plans")).json.items)).toEqual(["k3s", ...stored]);
  });

  it("ends run, which finishes when it is started again", async () => {
    const { cli, disk, job } = await scene();
    const args = ["run", ...flagsFor(cli, cluster, plan("k3s"))];
    const run = cli.spawn(args);
    await job.reached();
    disk.fill();
    job.release();

    const { code, stderr } = await run.ended;
    expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(/error: .*disk is full.*\n$/) });
    disk.free();
    expect(await cli.run(args)).toMatchObject({ code: 0 });
    await expectEachOnce(["s1", "w1"]);
  });
});

it("after reset-key a rollout says what it lacks, and finishes once that is imported and applied again", async () => {
  await kubelet.addNodes(SERVER, "w1");
  const metadata = { name: "script", namespace: "system-upgrade" };
  const secret = { apiVersion: "v1", kind: "Secret", metadata, stringData: { a: "b" } };
  const first = await useServe();
  const { cli } = first;
  await first.import("edge", cluster.credential);
  await first.process.terminate();
  const documents = [secret, plan("k3s", { secrets: [{ name: "script" }] }), upgrade("k3s", ["k3s"])];
  expect(await cli.run(["apply", "-f", cli.write("all.yaml", ...documents)])).toMatchObject({ code: 0 });
  rmSync(join(cli.home, "key"));
  expect((await cli.json(["reset-key"])).json).toEqual({ clusters: ["edge"], secrets: ["system-upgrade/script"] });

  const served = await useServe({ cli });
  const untilItSays = (text) =>
    eventually(async () => expect((await served.ask("GET", "/v1/upgrades/k3s/status")).text).toMatch(text));
  await untilItSays(/"Unauthorized".*credential \\"edge\\" cannot be decrypted/);
  await served.import("edge", cluster.credential);
  await untilItSays(/Secret system-upgrade\/script: the stored copy cannot be decrypted/);
  await served.apply(secret);

  await served.until("k3s", { rollout: "k3s-1", phase: "Succeeded" });
  await expectEachOnce(["s1", "w1"]);
  expect(served.logs().filter(({ level }) => level === "error")).toEqual([]);
});
