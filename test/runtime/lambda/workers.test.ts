import { describe, expect, it } from "vitest";
import { MAX_HOPS } from "../../../runtime/lambda/loop-guard.ts";
import { enqueue, outgoing } from "../../../shared/state/transaction.ts";
import { HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { randomFrom } from "../../e2e/pipeline/faults.ts";
import { NEW, OLD, plan, upgrade } from "../../support/documents.ts";
import { useSandbox } from "../../support/sandbox-pipeline.ts";
import { Workers } from "./workers.ts";

async function useStoppedHome() {
  const sandbox = await useSandbox();
  await sandbox.home.stop();
  return sandbox;
}

describe("without watches", () => {
  it("a running Job is looked at often at first, and then less so", async () => {
    const { world, home } = await useStoppedHome();
    await world.addCluster({ name: "a", nodes: [{ name: "w1", roles: [], version: OLD }], jobMs: 10 * MINUTE });
    const workers = new Workers(world, home, { random: randomFrom(1) });
    await home.apply([plan("os", { upgrade: { image: "busybox" } }), upgrade("os", ["os"])]);
    const looksIn = async (ms) => {
      workers.handled.length = 0;
      await workers.runFor(ms);
      return workers.handled.filter(({ type }) => type === "step-cluster").length;
    };
    await looksIn(SECOND);
    const early = await looksIn(30 * SECOND);
    await looksIn(5 * MINUTE);
    const late = await looksIn(30 * SECOND);

    expect(late).toBeGreaterThan(0);
    expect(early).toBeGreaterThan(2 * late);
  });
});

describe("the guard against loops", () => {
  it("lets a rollout make more hops than any limit, with no wait between them, while clusters finish", async () => {
    const { world, home } = await useStoppedHome();
    const nodes = [{ name: "s1", roles: ["control-plane"], version: NEW }];
    for (let index = 0; index < 3; index++) await world.addCluster({ name: `c${index}`, nodes });
    const workers = new Workers(world, home, { random: randomFrom(1) });
    await workers.runFor(SECOND);
    const stages = ["c0", "c1", "c2"].map((name) => ({ name, clusters: { matchLabels: { "fleetroll/name": name } } }));
    await home.apply([plan("all"), upgrade("k3s", ["all"], { stages })]);
    // The chain comes in just short of the limit: only progress can carry it through three stages.
    const [first] = await home.home.queue.receive("resolve-channel", 1, HOUR);
    const body = JSON.stringify({ ...JSON.parse(first.body), hops: MAX_HOPS - 6 });
    await home.home.queue.send([{ queue: first.queue, body }]);
    await workers.runFor(SECOND);

    expect(await home.status("k3s")).toMatchObject({ phase: "Succeeded" });
    expect(workers.telemetry.counted).toEqual([]);
  });

  it.each([
    ["at once", 0],
    ["every second", SECOND],
  ])("ends a handler that sends itself a message %s, and says so", async (_name, delayMs) => {
    const { world, home } = await useStoppedHome();
    const message = { type: "notify", upgrade: "k3s", delivery: "1" };
    const handler = ({ queue }) => queue.send([outgoing(message, delayMs)]);
    const workers = new Workers(world, home, { random: randomFrom(1), handler });
    await enqueue(home.home, message);
    await workers.runFor(20 * MINUTE);

    expect(workers.handled.filter(({ type }) => type === "notify")).toHaveLength(MAX_HOPS);
    expect(workers.telemetry.counted).toEqual(["runaways"]);
    expect((await home.api.listEvents({})).items).toMatchObject([
      { type: "Warning", upgrade: "k3s", message: expect.stringContaining("notify was stopped after 500 messages") },
    ]);
  });

  it("keeps the sweep from starting the loop again for an hour, and no longer", async () => {
    const { world, home, ended } = await useSandbox();
    await world.addCluster({ name: "a", nodes: [{ name: "s1", roles: ["control-plane"], version: OLD }] });
    await home.apply([plan("all"), upgrade("k3s", ["all"], { stages: [{ name: "all", soak: "30m" }, { name: "b" }] })]);
    await world.runFor(10 * MINUTE);
    await home.stop();
    const handler = (context, message) => (message.type === "advance-rollout" ? enqueue(context, message) : undefined);
    const workers = new Workers(world, home, { random: randomFrom(1), handler });

    await workers.runFor(HOUR);
    expect(workers.telemetry.counted).toEqual(["runaways"]);
    await workers.runFor(HOUR);
    expect(workers.telemetry.counted).toEqual(["runaways", "runaways"]);
    await home.restart();
    expect(await ended("k3s")).toMatchObject({ phase: "Succeeded" });
  });

  it("leaves a poll alone, however long it goes on", async () => {
    const { world, home } = await useStoppedHome();
    const message = { type: "notify", upgrade: "k3s", delivery: "1" };
    const handler = ({ queue }) => queue.send([outgoing(message, 2 * SECOND)]);
    const workers = new Workers(world, home, { random: randomFrom(1), handler });
    await enqueue(home.home, message);
    await workers.runFor(20 * MINUTE);

    expect(workers.handled.length).toBeGreaterThan(MAX_HOPS);
    expect(workers.telemetry.counted).toEqual([]);
  });
});
