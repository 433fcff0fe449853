import { expect, test } from "vitest";
import { parseDay, parseTimeOfDay, timeZoneSchema } from "../../../shared/model/calendar.ts";
import { parseImage } from "../../../shared/model/image.ts";

test("a day is named by two letters, three, its whole name or its number", () => {
  expect(["su", "Tue", "THURSDAY", "6"].map(parseDay)).toEqual([0, 2, 4, 6]);
  expect(["s", "7", "", "weekend"].map(parseDay)).toEqual([undefined, undefined, undefined, undefined]);
});

test.each([
  ["9:30", 34_200],
  ["21:30:15", 77_415],
  ["21", 75_600],
  ["09:30pm", 77_400],
  ["12am", 0],
  ["12PM", 43_200],
  ["24:00", undefined],
  ["13pm", undefined],
  ["9:60", undefined],
  ["9.30", undefined],
])("the time of day %s is second %s", (text, seconds) => expect(parseTimeOfDay(text)).toBe(seconds));

test.each(["UTC", "Etc/UTC", "Asia/Kolkata", "Asia/Calcutta", "US/Eastern", "CET"])("%s is a time zone", (zone) => {
  expect(timeZoneSchema.parse(zone)).toBe(zone);
});

test.each([
  ["Europe/Berln", "Europe/Berlin"],
  ["new york", "America/New_York"],
  ["BST", "IANA name"],
  ["+01:00", "IANA name"],
])("the time zone %s is refused, pointing to %s", (zone, words) => {
  expect(timeZoneSchema.safeParse(zone).error.issues[0].message).toContain(words);
});

test.each([
  ["busybox", { repository: "busybox", name: "busybox" }],
  ["host:5000/a/b", { repository: "host:5000/a/b", name: "b" }],
  ["host:5000/b:1.2@sha256:ab", { repository: "host:5000/b", name: "b", tag: "1.2", digest: "sha256:ab" }],
  ["a/b@sha256:ab", { repository: "a/b", name: "b", digest: "sha256:ab" }],
])("the image %s is split into its parts", (image, parts) => expect(parseImage(image)).toStrictEqual(parts));
