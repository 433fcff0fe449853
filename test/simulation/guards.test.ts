import { describe, expect, it } from "vitest";
import { loadSimulation } from "./bundle.mjs";
import { PROMISES } from "./checker/contract.ts";
import { AGENT_GUARDS, findHarm, GUARDS } from "./guards.ts";
import { PATCH_BEHIND, SCRIPTED_GUARDS } from "./scripted-guards.ts";

const { simulate, runScripted } = await loadSimulation();

describe("the checker", () => {
  it("is tried on every promise", () => {
    expect([...new Set(GUARDS.map(({ promise }) => promise))]).toEqual(PROMISES);
  });

  for (const guard of GUARDS) {
    it(`finds ${guard.promise} broken without ${guard.name}`, async () => {
      expect(await findHarm(simulate, guard)).toBeDefined();
    });
  }

  for (const { promise, name, from = PATCH_BEHIND, script, sabotage, harm } of SCRIPTED_GUARDS) {
    it(`finds ${promise} broken without ${name}`, async () => {
      const nodes = [
        { name: "s1", roles: ["control-plane", "etcd"], version: from, lease: true },
        { name: "w1", version: from, lease: true },
      ];
      const setup = { runtime: "embedded", clusters: [{ name: "c1", nodes }] };
      expect(await runScripted(setup, script)).toEqual([]);
      expect(await runScripted({ ...setup, sabotage }, script)).toContainEqual({
        promise,
        message: expect.stringMatching(harm),
      });
    });
  }

  // Only one seed in hundreds needs the agents' other guard. agents/scripted.test.ts covers both.
  it(`finds Calendar broken without ${AGENT_GUARDS.expiry.name}`, async () => {
    expect(await findHarm(simulate, { ...AGENT_GUARDS.expiry, seed: 34 }, { agents: true })).toBeDefined();
  });
});
