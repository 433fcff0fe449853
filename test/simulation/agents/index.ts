export { FAULTS, runSeeds, simulate } from "../index.ts";
export { AGENT_FAULTS } from "./faults.ts";
export { HOMES, voyage } from "./voyage.ts";
