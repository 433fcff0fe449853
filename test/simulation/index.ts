// What the tests get from the bundle.

export { AGENT_FAULTS } from "./agents/faults.ts";
export { GOING_BACK_FAULTS } from "./faults/going-back.ts";
export { compareForecast, isWithinTolerance } from "./forecast.ts";
export { FAULTS, runSeeds } from "./report.ts";
export { runScripted } from "./scripted.ts";
export { simulate } from "./simulate.ts";
