import { describe, expect, it } from "vitest";
import { HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { upgrade } from "../../support/documents.ts";
import { useSandbox } from "../../support/sandbox-pipeline.ts";
import { injectFaults, randomFrom } from "./faults.ts";
import { addCluster, DOCUMENTS, expectUnharmed, peak } from "./unharmed.ts";

const SEEDS = Array.from({ length: Number(process.env.FLEETROLL_TEST_SEEDS ?? 12) }, (_, index) => index + 1);

describe("with handlers that crash, and messages that are lost, doubled and late", () => {
  it.each(SEEDS)("a fleet is upgraded once and within its budgets (seed %i)", async (seed) => {
    const random = randomFrom(seed);
    const { world, home, ended } = await useSandbox();
    const clusters = [];
    for (const name of ["a", "b", "c"]) clusters.push(await addCluster(world, name, random));
    const stopFaults = await injectFaults(home, random, 0.08);
    await home.apply([
      ...DOCUMENTS,
      upgrade("k3s", ["servers", "workers"], { stages: [{ name: "all", concurrency: 2 }] }),
    ]);
    for (let order = 0; order < 6; order++) {
      await world.runFor(Math.floor(random() * 3 * MINUTE));
      await home.api[order % 2 === 0 ? "pause" : "resume"]({ upgrade: "k3s" });
    }
    await world.runFor(20 * MINUTE);
    stopFaults();

    expect(await ended("k3s")).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 3 }, inProgress: 0 });
    for (const cluster of clusters) expectUnharmed(cluster);
    expect(
      peak(clusters.flatMap(({ name, history }) => history.map((entry) => ({ ...entry, owner: name })))),
    ).toBeLessThanOrEqual(2);
  });

  it.each(SEEDS)("two homes share one cluster, and either finishes what the other began (seed %i)", async (seed) => {
    const random = randomFrom(seed);
    const { world, home, ended } = await useSandbox();
    const rival = await world.addHome();
    const cluster = await addCluster(world, "edge", random);
    const stops = [await injectFaults(home, random, 0.05), await injectFaults(rival, random, 0.05)];
    for (const each of [rival, home]) await each.apply([...DOCUMENTS, upgrade("k3s", ["servers", "workers"])]);
    await world.runFor(Math.floor(random() * 4 * MINUTE));
    await rival.stop();
    await world.runFor(5 * MINUTE);
    for (const stop of stops) stop();

    expect(await ended("k3s")).toMatchObject({ phase: "Succeeded" });
    await rival.restart();
    await world.runUntil(async () => (await rival.status("k3s")).ended, HOUR);
    expect(await rival.status("k3s")).toMatchObject({ phase: "Succeeded" });
    expectUnharmed(cluster);
  });
});
