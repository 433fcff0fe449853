import { describe, expect, it } from "vitest";
import { loadSimulation } from "./bundle.mjs";
import { PROMISES } from "./checker/contract.ts";
import { AGENT_GUARDS, findHarm, GUARDS } from "./guards.ts";

const { simulate } = await loadSimulation();

describe("the checker", () => {
  it("is tried on every promise", () => {
    expect([...new Set(GUARDS.map(({ promise }) => promise))]).toEqual(PROMISES);
  });

  for (const guard of GUARDS) {
    it(`finds ${guard.promise} broken without ${guard.name}`, async () => {
      expect(await findHarm(simulate, guard)).toBeDefined();
    });
  }

  // Only one seed in hundreds needs the agents' other guard. agents/scripted.test.ts covers both.
  it(`finds Calendar broken without ${AGENT_GUARDS.expiry.name}`, async () => {
    expect(await findHarm(simulate, { ...AGENT_GUARDS.expiry, seed: 34 }, { agents: true })).toBeDefined();
  });
});
