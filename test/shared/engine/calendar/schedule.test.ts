import fc from "fast-check";
import { afterEach, expect, it, vi } from "vitest";
import { lastScheduledTime, nextScheduledTime } from "../../../../shared/engine/calendar/schedule.ts";
import { firstReaches, STEP } from "./calendar-oracle.ts";

const t = Date.parse;
afterEach(() => vi.unstubAllEnvs());

it.each([
  ["0 2 * * sat", undefined, "2026-06-06T02:00Z", "2026-06-13T02:00Z"],
  ["0 2 * * sat", "Asia/Tokyo", "2026-06-01T00:00Z", "2026-06-06T02:00+09:00"],
  ["* * * * * *", undefined, "2026-06-01T00:00:00.999Z", "2026-06-01T00:00:01Z"],
  ["30 2 * * *", "Europe/Berlin", "2026-03-29T00:00Z", "2026-03-29T03:00+02:00"],
  ["*/30 2 * * sun", "Europe/Berlin", "2026-03-29T00:00Z", "2026-03-29T03:00+02:00"],
  ["30 2,14 * * *", "Europe/Berlin", "2026-10-25T02:30+02:00", "2026-10-25T14:30+01:00"],
  ["30 2 * * *", "Europe/Berlin", "2026-10-25T02:10+01:00", "2026-10-26T02:30+01:00"],
  ["30 23 * * sat", "America/Nuuk", "2026-03-28T12:00Z", "2026-03-29T00:00-01:00"],
  ["0 0 29 2 *", undefined, "2026-01-01T00:00Z", "2028-02-29T00:00Z"],
])("%s in %s after %s next fires at %s, whatever the machine's zone", (cron, timeZone, after, tick) => {
  vi.stubEnv("TZ", "America/New_York");
  expect(nextScheduledTime({ cron, timeZone }, t(after))).toBe(t(tick));
});

it("never fires on a day that does not exist", () => {
  expect(nextScheduledTime({ cron: "0 0 31 2 *" }, t("2026-01-01"))).toBeUndefined();
  expect(lastScheduledTime({ cron: "0 0 31 2 *" }, t("2026-01-01"), t("2036-01-01"))).toBeUndefined();
});

it("fires once for `at`", () => {
  const at = "2027-01-09T02:00:00Z";
  expect([nextScheduledTime({ at }, t(at) - 1), nextScheduledTime({ at }, t(at))]).toEqual([t(at), undefined]);
  expect([-1, 0, 1e9].map((late) => lastScheduledTime({ at }, 0, t(at) + late))).toEqual([undefined, t(at), t(at)]);
  expect(lastScheduledTime({ at }, t(at), t(at) + 1e9)).toBeUndefined();
});

it("finds the newest of a billion missed times", () => {
  const schedule = { cron: "* * * * * *", timeZone: "Europe/Berlin" };
  expect(lastScheduledTime(schedule, 0, t("2026-06-01T10:20:30.500Z"))).toBe(t("2026-06-01T10:20:30Z"));
});

it("agrees with brute force around changes of the clocks", () => {
  const zones = fc.constantFrom("Europe/Berlin", "America/Santiago", "Australia/Lord_Howe");
  const firsts = fc.constantFrom("2026-03-28", "2026-04-04", "2026-09-05", "2026-10-03", "2026-10-24");
  const hourSets = fc.subarray(["00", "01", "02", "03", "23"], { minLength: 1 });
  const minutes = fc.constantFrom("00", "30");
  fc.assert(
    fc.property(zones, firsts, hourSets, minutes, fc.nat(60), fc.nat(60), (timeZone, first, hours, minute, a, b) => {
      const schedule = { cron: `${minute} ${hours.join(",")} * * *`, timeZone };
      const after = t(first) + a * STEP;
      const now = after + b * STEP;
      const ticks = Array.from({ length: 120 }, (_, n) => after + (n + 1) * STEP).filter((time) =>
        hours.some((hour) => firstReaches(timeZone, time, `${hour}:${minute}:00`)),
      );
      expect(nextScheduledTime(schedule, after)).toBe(ticks[0]);
      expect(lastScheduledTime(schedule, after, now)).toBe(ticks.findLast((time) => time <= now));
    }),
    { seed: 5, numRuns: 400 },
  );
});
