/**
 * How long any test or hook may take. It only ends one that hangs, and is no measure of speed: a test that takes two
 * minutes alone takes over ten on a slow machine whose two cores it shares with the rest of the suite.
 */
const HANG_MS = 30 * 60_000;

/**
 * How long one wait inside a test may take, which is no measure of speed either. It stays under the five minutes after
 * which the product checks again unasked, so that a missed change still fails its test.
 */
export const WAIT_MS = 4 * 60_000;

export const patience = { testTimeout: HANG_MS, hookTimeout: HANG_MS };
