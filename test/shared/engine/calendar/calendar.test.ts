import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { calendarAt } from "../../../../shared/engine/calendar/calendar.ts";
import { wallTimeAt } from "../../../../shared/engine/calendar/wall-clock.ts";
import { clockAt, STEP, verdictAt } from "./calendar-oracle.ts";

const DAY = 86_400_000;
const ZONES = ["UTC", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Asia/Kolkata", "Africa/Casablanca"];
const t = Date.parse;
const at = (time, parts) => calendarAt({ cluster: {}, upgrade: {}, ...parts }, t(time));
const berlin = (spec) => ({ cluster: { timeZone: "Europe/Berlin", ...spec } });
const saturdayNight = { days: ["sat"], start: "22:00", duration: "6h" };
const holiday = { name: "holiday", from: "2026-12-20", to: "2027-01-03", reason: "sales" };

it("is open for good without windows or freezes, and with windows that leave no gap", () => {
  expect(at("2026-06-01T00:00Z", { cluster: { windows: [] } })).toEqual({ open: true });
  expect(at("2026-06-01T00:00Z", { cluster: { windows: [{ start: "9", duration: "1d" }] } })).toEqual({ open: true });
});

describe("a window", () => {
  it("runs past midnight, in the Cluster's zone", () => {
    const parts = { ...berlin(), upgrade: { windows: [saturdayNight] } };
    expect(at("2026-06-07T01:00Z", parts)).toEqual({ open: true, until: t("2026-06-07T04:00+02:00") });
    expect(at("2026-06-07T02:00Z", parts)).toEqual({
      open: false,
      reason: "OutsideWindow",
      opensAt: t("2026-06-13T22:00+02:00"),
      message:
        "Outside the Upgrade's window (sat from 22:00 for 6h, Europe/Berlin). Nodes can start from Sat 2026-06-13 22:00 Europe/Berlin.",
    });
  });

  it("opens when the clocks jump past its start, and once when they repeat it", () => {
    const parts = berlin({ windows: [{ start: "02:30", duration: "15m" }] });
    expect(at("2026-03-29T00:00Z", parts).opensAt).toBe(t("2026-03-29T03:00+02:00"));
    expect(at("2026-10-25T00:00Z", parts).opensAt).toBe(t("2026-10-25T02:30+02:00"));
    expect(at("2026-10-25T01:00Z", parts).opensAt).toBe(t("2026-10-26T02:30+01:00"));
  });

  it("finds the weeks of the year in which two zones' windows meet", () => {
    const upgrade = { windows: [{ start: "09:00", duration: "1h", timeZone: "America/New_York" }] };
    const parts = { ...berlin({ windows: [{ start: "14:00", duration: "1h" }] }), upgrade };
    expect(at("2026-04-01T00:00Z", parts).opensAt).toBe(t("2026-10-25T14:00+01:00"));
  });

  it("names windows that never meet", () => {
    const upgrade = { windows: [{ ...saturdayNight, days: ["mon"] }] };
    expect(at("2026-06-01T00:00Z", { ...berlin({ windows: [saturdayNight] }), upgrade })).toEqual({
      open: false,
      reason: "WindowNeverOpens",
      message: expect.stringMatching(/Cluster's window \(sat.* and the Upgrade's window \(mon.* never open together/),
    });
  });
});

describe("a Plan's window", () => {
  const planWindow = { days: ["sat"], startTime: "10pm", endTime: "06:00" };

  it("wraps within its own day, includes its last second, and ignores the Cluster's zone", () => {
    expect(at("2026-06-06T06:00:00.999Z", { ...berlin(), planWindow }).until).toBe(t("2026-06-06T06:00:01Z"));
    expect(at("2026-06-06T23:00Z", { ...berlin(), planWindow }).until).toBe(t("2026-06-07T00:00Z"));
  });

  it("never opens without days", () => {
    expect(at("2026-06-06T23:00Z", { planWindow: { ...planWindow, days: undefined } })).toMatchObject({
      reason: "WindowNeverOpens",
      message: expect.stringContaining("Give it days"),
    });
  });
});

describe("a freeze", () => {
  it("holds whole local days, with one message throughout", () => {
    const parts = { ...berlin({ windows: [saturdayNight] }), upgrade: { freezes: [holiday] } };
    for (const time of ["2026-12-19T23:00Z", "2026-12-26T22:00Z", "2027-01-03T22:59:59Z"]) {
      expect(at(time, parts)).toEqual({
        open: false,
        reason: "Frozen",
        opensAt: t("2027-01-09T22:00+01:00"),
        relievedAt: t("2027-01-04T00:00+01:00"),
        message: `Blocked by the Upgrade's freeze "holiday" from 2026-12-20 to 2027-01-03 (sales). Nodes can start from Sat 2027-01-09 22:00 Europe/Berlin.`,
      });
    }
  });

  it.each([
    ["2031-01-01", "2031-01-04T21:00Z"],
    ["9999-12-31", "+010000-01-01T21:00Z"],
  ])("is looked past even when it lasts to %s", (to, opens) => {
    const parts = berlin({ windows: [saturdayNight], freezes: [{ ...holiday, to }] });
    expect(at("2027-01-01T00:00Z", parts).opensAt).toBe(t(opens));
  });

  const kustomized = { from: "2027-12-20T00:00:00Z", to: "2027-12-30T00:00:00Z" };

  it.each([
    ["Pacific/Auckland", kustomized, "2027-12-20T00:00+13:00", "2027-12-31T00:00+13:00"],
    ["America/Los_Angeles", kustomized, "2027-12-20T00:00Z", "2027-12-31T00:00-08:00"],
    ["UTC", { ...kustomized, timeZone: "Asia/Tokyo" }, "2027-12-20T00:00+09:00", "2027-12-31T00:00+09:00"],
    ["America/Lima", { ...kustomized, from: kustomized.to }, "2027-12-30T00:00-05:00", "2027-12-31T00:00-05:00"],
    ["Asia/Tokyo", { ...kustomized, to: "2027-12-29T23:59:59Z" }, "2027-12-20T00:00Z", "2027-12-29T23:59:59Z"],
  ])("is read as days too only between two midnights UTC: in %s, %j", (timeZone, freeze, start, end) => {
    const freezes = [freeze];
    for (const parts of [{ cluster: { timeZone, freezes } }, { cluster: { timeZone }, upgrade: { freezes } }]) {
      expect(at("2027-12-01T00:00Z", parts)).toEqual({ open: true, until: t(start) });
      expect(at(start, parts)).toMatchObject({ reason: "Frozen", opensAt: t(end) });
    }
  });

  it("is lifted by an override that names it, until the override ends", () => {
    const override = { freezes: ["holiday"], until: "2026-12-24T06:00:00Z", reason: "fix" };
    const parts = { cluster: { freezes: [holiday] }, upgrade: { override } };
    expect(at("2026-12-23T00:00Z", parts)).toEqual({ open: true, until: t(override.until) });
    expect(at(override.until, parts).reason).toBe("Frozen");
  });
});

it.each([...ZONES, "America/Nuuk", "Africa/Cairo", "Asia/Gaza"])("reads the clocks of %s as Intl does", (zone) => {
  for (let time = t("2026-01-01"); time < t("2029-01-01"); time += DAY) {
    const { date, clock } = clockAt(zone, time);
    expect(wallTimeAt(zone, time)).toBe(t(`${date}T${clock}Z`));
  }
});

// Each is a few days before the clocks change in some of the zones.
it.each(["2026-02-12", "2026-03-26", "2026-04-02", "2026-09-03", "2026-10-01", "2026-10-22"])(
  "agrees with brute force in the weeks after %s",
  (first) => {
    const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
    const iso = (step) => new Date(t(first) + step * STEP).toISOString();
    const timeZone = maybe(fc.constantFrom(...ZONES));
    const days = fc.subarray([..."0123456"], { minLength: 1 });
    const start = fc.oneof(fc.nat(7), fc.nat(47)).map((step) => iso(step).slice(11, 19));
    const endTime = start.map((text) => text.replace(":00:00", ":29:59").replace(":30:00", ":59:59"));
    const duration = fc.integer({ min: 1, max: 60 }).map((steps) => `${steps / 2}h`);
    const freeze = fc
      .tuple(fc.constantFrom("a", "b"), fc.nat(300), fc.nat(150), fc.constantFrom(10, 24), timeZone)
      .map(([name, from, steps, length, timeZone]) => {
        return { name, timeZone, from: iso(from).slice(0, length), to: iso(from + steps).slice(0, length) };
      });
    const both = {
      windows: fc.array(fc.record({ days: maybe(days), start, duration, timeZone }), { maxLength: 2 }),
      freezes: fc.array(freeze, { maxLength: 1 }),
    };
    const override = fc.record({
      freezes: fc.subarray(["a", "b"]),
      windows: fc.boolean(),
      until: fc.nat(300).map(iso),
    });
    const calendars = fc.record({
      cluster: fc.record({ ...both, timeZone }),
      upgrade: fc.record({ ...both, override: maybe(override) }),
      planWindow: maybe(fc.record({ days, startTime: start, endTime, timeZone })),
    });
    fc.assert(
      fc.property(calendars, fc.nat(240), fc.nat(STEP - 1), (calendar, step, late) => {
        const now = t(iso(step));
        const verdict = verdictAt(calendar, now);
        const state = calendarAt(calendar, now + late);
        const limit = now + 21 * DAY;
        let change = now;
        while (change < limit && (verdictAt(calendar, change) === "open") === state.open) change += STEP;
        expect(state.open).toBe(verdict === "open");
        expect(Math.min(state.until ?? state.opensAt ?? limit, limit)).toBe(change);
        if (state.opensAt !== undefined) expect(state.reason).toBe(verdict);
      }),
      { seed: t(first) / DAY, numRuns: 150 },
    );
  },
);
