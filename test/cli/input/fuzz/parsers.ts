// Each parser, with what uses its result, and the pieces from which text that nearly fits it is made.

import { expect } from "vitest";
import {
  describeUnfilled,
  fillPlaceholders,
  hideBraces,
  parseVariables,
  showBraces,
} from "../../../../cli/input/placeholders.ts";
import { calendarAt } from "../../../../shared/engine/calendar/calendar.ts";
import { lastScheduledTime, nextScheduledTime } from "../../../../shared/engine/calendar/schedule.ts";
import { formatSelector, parseSelector } from "../../../../shared/engine/selectors.ts";
import { UserError } from "../../../../shared/errors.ts";
import { freezeSchema, windowSchema } from "../../../../shared/model/calendar.ts";
import { isImage, parseImage } from "../../../../shared/model/image.ts";
import { selectorSchema } from "../../../../shared/model/selector.ts";
import { upgradeSchema } from "../../../../shared/model/upgrade.ts";
import {
  compareToTarget,
  compareVersions,
  displayForm,
  parseVersion,
  tagForm,
} from "../../../../shared/model/version.ts";
import { formatDuration, parseDuration } from "../../../../shared/time/duration.ts";
import { upgrade } from "../../../support/documents.ts";

export interface Parser {
  /** Texts that it accepts. */
  samples: string[];
  pieces: string[];
  /** False if the text is refused. Throws if anything else goes wrong. */
  accepts(text: string): boolean;
}

const NOW = Date.parse("2027-03-27T12:00:00Z");
const words = (text: string) => text.split(" ");

function unlessRefused<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch (error) {
    if (error instanceof UserError) return undefined;
    throw error;
  }
}

function calendarWorks(kind: "windows" | "freezes", value: object): boolean {
  const { data } = (kind === "windows" ? windowSchema : freezeSchema).safeParse(value);
  if (!data) return false;
  const state = calendarAt({ cluster: {}, upgrade: { [kind]: [data] } }, NOW);
  expect((state.open ? state.until : state.opensAt) ?? Infinity).toBeGreaterThan(NOW);
  expect(state.message ?? "").not.toMatch(/NaN|undefined|Invalid/);
  return true;
}

function scheduleWorks(schedule: object): boolean {
  const { data } = upgradeSchema.safeParse(upgrade("u", ["p"], { schedule }));
  if (!data) return false;
  const tick = nextScheduledTime(data.spec.schedule, NOW);
  if (tick === undefined) return true;
  expect(tick).toBeGreaterThan(NOW);
  expect(lastScheduledTime(data.spec.schedule, NOW, tick)).toBe(tick);
  return true;
}

const window = (fields: object) => calendarWorks("windows", { start: "2:30", duration: "1h", ...fields });
const INSTANT = words("0 1 9 00 12 31 0000 9999 2027 - : T Z z + . 02-29 +23:59");

export const PARSERS: Record<string, Parser> = {
  durations: {
    samples: ["1h30m", "0.5s", "+2d", "106751d"],
    pieces: words("0 1 9 999999 . + - e ns us µs ms s m h d"),
    accepts(text) {
      const ms = parseDuration(text);
      if (ms === undefined) return false;
      expect(Number.isSafeInteger(ms) && ms >= 0).toBe(true);
      expect(Math.abs(parseDuration(formatDuration(ms)) - ms)).toBeLessThanOrEqual(500);
      window({ duration: text });
      return true;
    },
  },
  versions: {
    samples: ["v1.34.1+k3s1", "v1.33.0-rc.1+rke2r2", "v1.30.2-eks-1552ad0"],
    pieces: words("v 0 1 999999999 . .1 - + rc alpha k3s rke2r a"),
    accepts(text) {
      const version = parseVersion(text);
      if (!version) return false;
      for (const form of [text, tagForm(text), displayForm(tagForm(text))]) {
        expect(parseVersion(form)).toMatchObject({ major: version.major, minor: version.minor, patch: version.patch });
      }
      expect(compareVersions(version, version)).toBe(0);
      expect(compareToTarget(text, text)).toBe("same");
      return true;
    },
  },
  selectors: {
    samples: ["a=b,c!=d", "example.com/ring in (a, b),!x", 'a notin (""),b'],
    pieces: [" ", ...words('a in notin ( ) , = != ! " / . - {} __proto__')],
    accepts(text) {
      const selector = unlessRefused(() => parseSelector(text));
      if (!selector) return false;
      expect(parseSelector(formatSelector(selectorSchema.parse(selector)))).toEqual(selector);
      return true;
    },
  },
  placeholders: {
    samples: ["${A}", "x${B:=c}y${A:-d}", "a$"],
    pieces: words("$ ${ { } A B : := :- = $& $1 constructor \ufdd0 \ufdd1 $\ufdd0"),
    accepts(text) {
      const settings = parseVariables(["A=$&"]);
      unlessRefused(() => parseVariables([text]));
      expect(hideBraces(text)).toHaveLength(text.length);
      const shown = showBraces(hideBraces(text));
      if (!text.includes("\ufdd0")) expect(shown.replaceAll("\ufdd1", "}")).toBe(text.replaceAll("\ufdd1", "}"));
      expect(fillPlaceholders(text, new Map(), false)).toBe(text);
      return describeUnfilled(fillPlaceholders(text, settings, true), settings) === undefined;
    },
  },
  "image names": {
    samples: ["rancher/k3s-upgrade:v1", `[::1]:5000/a__b@sha256:${"a".repeat(64)}`],
    pieces: words("a A 0 / : @ . _ - -- [ ]"),
    accepts(text) {
      const { repository, tag, digest } = parseImage(text);
      expect(repository + (tag === undefined ? "" : `:${tag}`) + (digest === undefined ? "" : `@${digest}`)).toBe(text);
      return isImage(text);
    },
  },
  "a window's start": {
    samples: ["9:30pm", "23:59:59", "0"],
    pieces: [" ", ...words("0 1 12 24 59 60 : am PM")],
    accepts: (start) => window({ start, timeZone: "Europe/Berlin" }),
  },
  "a window's days": {
    samples: ["sat,0", "Sunday,mo"],
    pieces: words("su mon day 0 6 7 , -"),
    accepts: (days) => window({ days: days.split(",") }),
  },
  "time zones": {
    samples: ["Europe/Berlin", "utc", "Etc/GMT+12", "US/Pacific", "EST5EDT"],
    pieces: words(
      "Etc/ GMT UTC SystemV/ AST4 Factory Unknown US/ Pacific-New Canada/East-Saskatchewan + - 0 1 / _ Z [ ]",
    ),
    accepts: (timeZone) => window({ timeZone }) && scheduleWorks({ cron: "30 2 * * *", timeZone }),
  },
  freezes: {
    samples: ["2027-01-01/2027-12-31", "0000-01-01/9999-12-31", "2027-01-01T00:00Z/9999-12-31 23:59:59.9 -2359"],
    pieces: INSTANT,
    accepts(text) {
      const [from, to] = text.split("/");
      return calendarWorks("freezes", { from, to, timeZone: "Pacific/Kiritimati" });
    },
  },
  instants: {
    samples: ["2027-06-01T02:00:00Z", "2028-02-29 02:00:00.5 +0100"],
    pieces: INSTANT,
    accepts: (at) => scheduleWorks({ at }),
  },
  "cron expressions": {
    samples: ["0 2 * * sat", "*/5 1-3 L * ?", "0 0 0 29 2 1#5", "0 0 0 15W * * 2030", "@daily", "0 0 31 2 +mon"],
    pieces: [" ", " *", ...words("* ? / , - # + : L W 0 1 5 31 60 9999 jan sun @")],
    accepts: (cron) => scheduleWorks({ cron, timeZone: "Europe/Berlin" }),
  },
};
