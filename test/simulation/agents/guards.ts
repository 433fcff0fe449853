import type { Guard } from "../guards.ts";

/** What keeps an agent from carrying out an action that is late. */
export const AGENT_GUARDS: Record<"expiry" | "basis", Guard> = {
  expiry: {
    promise: "Calendar",
    name: "the agent's look at an action's expiry",
    cuts: [["../../cli/agent/agent.ts", "sentAt + withinMs", "Infinity"]],
    harm: /after it had expired|after a pause was stored/,
    seed: 24,
  },
  basis: {
    promise: "Calendar",
    name: "the last look for a pause, at the hand-over",
    cuts: [["../../functions/agent/hand-over.ts", "if (!basis) return true;", "return true;"]],
    harm: /after a pause was stored/,
    seed: 471,
  },
};
