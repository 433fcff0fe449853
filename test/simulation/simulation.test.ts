import { describe, expect, it } from "vitest";
import { NIGHTLY } from "../support/nightly.ts";
import { loadFreshSimulation, loadSimulation } from "./bundle.mjs";

const firstSeeds = (length: number): number[] => Array.from({ length }, (_, index) => index + 1);
const SEEDS = firstSeeds(NIGHTLY ? 450 : 40);

const simulation = await loadSimulation();

async function run(seeds: number[], options = {}) {
  const failures = [];
  const summary = await simulation.runSeeds(seeds, (text) => failures.push(text), options);
  expect(failures.join("\n\n")).toBe("");
  return summary;
}

describe("the simulation", () => {
  it(`keeps every promise in a fixed range of seeds, which meet ${NIGHTLY ? "every fault" : "most faults"}`, async () => {
    const { faults, totals } = await run(SEEDS);
    const unmet = simulation.FAULTS.filter((name) => !faults[name]);
    if (NIGHTLY) expect(unmet).toEqual([]);
    else expect(unmet.length).toBeLessThan(simulation.FAULTS.length / 2);
    expect(totals.upgrades).toBeGreaterThan(2 * SEEDS.length);
  });

  it("keeps every promise through reverts and rollbacks", async () => {
    const seeds = firstSeeds(NIGHTLY ? 200 : 16);
    const { faults, totals } = await run(seeds, { theme: "going-back" });
    expect(totals.reverts).toBeGreaterThan(seeds.length / 10);
    expect(totals.rollbacks).toBeGreaterThan(seeds.length / 4);
    if (NIGHTLY) expect(simulation.GOING_BACK_FAULTS.filter((name) => !faults[name])).toEqual([]);
  });

  it("keeps every promise while it patches the OS", async () => {
    const seeds = firstSeeds(NIGHTLY ? 60 : 5);
    const { totals } = await run(seeds, { theme: "os" });
    expect(totals.patches).toBeGreaterThan(seeds.length);
    expect(totals.reboots).toBeGreaterThan(seeds.length / 2);
  });

  it("keeps every promise under Calendars, holds and expedites", async () => {
    const { faults, reasons } = await run(firstSeeds(NIGHTLY ? 150 : 10), { theme: "exceptions" });
    expect(Object.keys(faults)).toEqual(expect.arrayContaining(["userAppliesCalendar", "userHolds", "userExpedites"]));
    expect(Object.keys(reasons)).toEqual(expect.arrayContaining(["Held", "Frozen"]));
  });

  it("keeps every promise, and the rules of hooks", async () => {
    const { faults, reasons } = await run(firstSeeds(NIGHTLY ? 150 : 10), { theme: "hooks" });
    expect(Object.keys(faults)).toEqual(expect.arrayContaining(["hookRefused", "hookAnswerLost", "crashAfterHook"]));
    expect(Object.keys(reasons)).toEqual(expect.arrayContaining(["HookRunning", "HookFailed"]));
  });

  it("ends within 5% of its forecast, made at the start or half-way", async () => {
    for (const seed of NIGHTLY ? firstSeeds(20) : [2, 11]) {
      const comparison = await simulation.compareForecast(seed);
      expect(simulation.isWithinTolerance(comparison), JSON.stringify(comparison)).toBe(true);
      expect(comparison.halfWay).toBeDefined();
    }
  });

  it("keeps every promise in the seeds that once failed", () =>
    run([102_424, 107_776, 208_103, 209_981, 503_512, 503_639]));

  it("runs a seed the same way whatever ran before it, and whether or not it is traced", async () => {
    const seeds = SEEDS.slice(0, NIGHTLY ? 8 : 3);
    const first = new Map();
    for (const seed of seeds) first.set(seed, await simulation.simulate(seed, { trace: true }));
    expect(new Set([...first.values()].map(({ trace }) => JSON.stringify(trace))).size).toBe(seeds.length);

    const fresh = await loadFreshSimulation();
    for (const seed of seeds.toReversed()) {
      expect(await fresh.simulate(seed, { trace: true })).toEqual(first.get(seed));
      expect(await fresh.simulate(seed)).toEqual({ ...first.get(seed), trace: [] });
    }
  });
});
