import fc from "fast-check";
import { expect, test } from "vitest";
import { durationMs, formatDuration, parseDuration } from "../../../shared/time/duration.ts";

test.each([
  ["0", 0],
  ["1h30m", 5_400_000],
  ["1.1h", 3_960_000],
  [".5s", 500],
  ["2d", 172_800_000],
  ["1500µs", 2],
  ["1ns", 1],
])("the duration %s is %i ms", (text, ms) => expect(parseDuration(text)).toBe(ms));

test.each(["", "10", "1h30", "1 h", "-1s", "1H", "h", "1w", "9999999h"])("%j is no duration", (text) => {
  expect(parseDuration(text)).toBeUndefined();
});

test("a number is nanoseconds, and only an absent duration falls back", () => {
  expect([durationMs(2e9), durationMs("0s", 5), durationMs(0, 5), durationMs(undefined, 5)]).toEqual([2000, 0, 0, 5]);
});

test("a formatted duration is short, and reads back as the same", () => {
  expect([0, 250, 59_600, 5_400_000].map(formatDuration)).toEqual(["0s", "250ms", "1m", "1h30m"]);
  const readsBack = (seconds) => parseDuration(formatDuration(seconds * 1000)) === seconds * 1000;
  fc.assert(fc.property(fc.nat(), readsBack), { seed: 1 });
});
