/** Set by `.ci/nightly`. Tests that repeat one scenario many times run all their repetitions only then. */
export const NIGHTLY = process.env.FLEETROLL_TEST_NIGHTLY === "1";
