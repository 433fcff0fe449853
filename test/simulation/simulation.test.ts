import { describe, expect, it } from "vitest";
import { loadSimulation } from "./bundle.mjs";

const SEEDS = Array.from({ length: 450 }, (_, index) => index + 1);

const simulation = await loadSimulation();

async function run(seeds: number[]) {
  const failures = [];
  const summary = await simulation.runSeeds(seeds, (text) => failures.push(text));
  expect(failures.join("\n\n")).toBe("");
  return summary;
}

describe("the simulation", () => {
  it("keeps every promise in a fixed range of seeds, which between them meet every fault", async () => {
    const { faults, totals } = await run(SEEDS);
    expect(simulation.FAULTS.filter((name) => !faults[name])).toEqual([]);
    expect(totals.upgrades).toBeGreaterThan(2 * SEEDS.length);
  });

  it("keeps every promise in the seeds that once failed", () => run([102_424, 107_776, 208_103, 209_981]));

  it("tells a seed's story the same way whatever ran before it, and whether or not it is traced", async () => {
    const seeds = SEEDS.slice(0, 8);
    const first = new Map();
    for (const seed of seeds) first.set(seed, await simulation.simulate(seed, { trace: true }));
    expect(new Set([...first.values()].map(({ trace }) => JSON.stringify(trace))).size).toBe(seeds.length);

    const afresh = await loadSimulation();
    for (const seed of seeds.toReversed()) {
      expect(await afresh.simulate(seed, { trace: true })).toEqual(first.get(seed));
      expect(await afresh.simulate(seed)).toEqual({ ...first.get(seed), trace: [] });
    }
  });
});
