import { describe, expect, it } from "vitest";
import { without } from "../guards.ts";
import { AGENT_GUARDS } from "./guards.ts";
import { loadAgents } from "./load.ts";

const SEEDS = Array.from({ length: 40 }, (_, index) => index + 15);
/** Wide, so that a change which reshuffles every seed costs time and breaks nothing. */
const SEARCHED = 1000;

const whole = await loadAgents();

describe("the simulation with agents", () => {
  it("keeps every promise in a fixed range of seeds, which meet every fault of an agent", async () => {
    const failures = [];
    const { faults, totals } = await whole.runSeeds(SEEDS, (text) => failures.push(text), { agents: true });
    expect(failures.join("\n\n")).toBe("");
    expect(whole.AGENT_FAULTS.filter((name) => !faults[name])).toEqual([]);
    expect(totals.upgrades).toBeGreaterThan(2 * SEEDS.length);
  });

  it("tells a seed's story the same way whatever ran before it, though each token is new", async () => {
    const options = { agents: true, trace: true };
    const [seeds, afresh, lines] = [SEEDS.slice(0, 3), await loadAgents(), []];
    for (const seed of seeds) {
      const first = await whole.simulate(seed, options);
      expect(await afresh.simulate(seed, options)).toEqual(first);
      lines.push(first.trace.find(({ text }) => /agent\d+: Asked to/.test(text)));
    }
    expect(lines.filter(Boolean)).not.toEqual([]);
  });

  // Only one seed in hundreds needs the other guard, so that one is left to voyages.test.ts.
  const guard = AGENT_GUARDS.expiry;
  it(`finds ${guard.promise} broken without ${guard.name}`, async () => {
    const { simulate } = await loadAgents([without(guard)]);
    const options = { agents: true, only: guard.promise };
    const shows = ({ violations }) => violations.some(({ message }) => guard.harm.test(message));
    let seed = guard.seed;
    while (seed < guard.seed + SEARCHED && !shows(await simulate(seed, options))) seed++;
    expect(seed).toBeLessThan(guard.seed + SEARCHED);
    expect(shows(await whole.simulate(seed, options))).toBe(false);
    if (seed > guard.seed) console.info(`To save time, give "${guard.name}" the seed ${seed} in agents/guards.ts.`);
  });
});
