/** Set by `.ci/nightly`. Tests that repeat one scenario many times run all their repetitions only then. */
export const NIGHTLY = process.env.FLEETROLL_TEST_NIGHTLY === "1";

/** Every case under `NIGHTLY`, and otherwise every second one. Successive rows of a matrix get alternate halves. */
export function halfByDay<Case>(cases: readonly Case[], row: number): Case[] {
  return cases.filter((_case, index) => NIGHTLY || (index + row) % 2 === 0);
}
