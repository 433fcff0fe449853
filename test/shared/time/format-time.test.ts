import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { formatTime, formatTimestamp } from "../../../shared/time/format-time.ts";
import { ROOT, read } from "../../docs/pages.ts";

test.each([
  ["2027-01-04T12:00:00.000Z", undefined, "Mon 2027-01-04 12:00 UTC"],
  ["2027-01-04T12:00:07.900Z", undefined, "Mon 2027-01-04 12:00:07 UTC"],
  ["2027-01-04T00:30:00+01:00", undefined, "Sun 2027-01-03 23:30 UTC"],
  ["2027-01-04T23:30:00Z", "Europe/Berlin", "Tue 2027-01-05 00:30 Europe/Berlin"],
  ["2027-07-04T23:30:00Z", "Europe/Berlin", "Mon 2027-07-05 01:30 Europe/Berlin"],
  ["2027-01-04T12:00:00Z", "Europe/London", "Mon 2027-01-04 12:00 Europe/London"],
  ["2027-01-04T12:00:00Z", "Asia/Kathmandu", "Mon 2027-01-04 17:45 Asia/Kathmandu"],
  ["2027-01-04T02:00:00Z", "America/St_Johns", "Sun 2027-01-03 22:30 America/St_Johns"],
])("%s in %s reads as %s", (time, zone, text) => {
  expect([formatTime(time, zone), formatTime(Date.parse(time), zone)]).toEqual([text, text]);
});

test("timestamps line up", () => {
  expect(formatTimestamp("2027-01-04T12:00:00Z")).toBe("Mon 2027-01-04 12:00:00 UTC");
});

/** An ISO time inside a sentence, a part of one, or a date in the form of the machine's locale. */
const OTHER_FORMS =
  /\$\{(isoTime|timeOf)\(|toISOString\(\)\}|\\d\+Z\$|\.to(Locale)?(Date|Time|UTC)String\(|\)\.toLocaleString\(/;

test("no source file words a time in another form", () => {
  const files = ["cli", "functions", "runtime", "shared"].flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true, encoding: "utf8" }).map((file) => join(folder, file)),
  );
  const offenders = files.filter((file) => file.endsWith(".ts") && OTHER_FORMS.test(read(file)));
  expect(offenders).toEqual([join("shared", "time", "format-time.ts")]);
});
