import * as z from "zod";
import { nearest } from "../text/suggest.ts";
import { quoted } from "../text/wording.ts";
import { SECOND } from "../time/clock.ts";
import { formatTime } from "../time/format-time.ts";
import { closedObject, described, durationOfAtLeast, nonEmptyString, optional, refuse } from "./fields.ts";
import { OWN_API_VERSION, ownMetadataSchema, withoutServerFields } from "./metadata.ts";
import { refinedString } from "./names.ts";
import { requiredSelector } from "./selector.ts";

/** ICU knows more three-letter zones than IANA does, and they mislead: its BST is Bangladesh. */
const IANA_ABBREVIATIONS = /^(UTC|UCT|GMT|CET|EET|MET|WET|EST|MST|HST|PRC|ROC|ROK)$/i;

let listed: Set<string> | undefined;

function listedZones(): Set<string> {
  listed ??= new Set(["UTC", ...Intl.supportedValuesOf("timeZone")]);
  return listed;
}

/** Such as Asia/Kolkata, which thousands of clusters may have. */
const otherNames = new Set<string>();
const MAX_OTHER_NAMES = 1000;

function isTimeZone(name: string): boolean {
  // The list is much cheaper than a formatter, but has only one name for each zone.
  if (name === "UTC" || listedZones().has(name) || otherNames.has(name)) return true;
  if (!/^[A-Za-z]/.test(name) || (name.length === 3 && !IANA_ABBREVIATIONS.test(name))) return false;
  try {
    new Intl.DateTimeFormat("en", { timeZone: name });
    if (otherNames.size < MAX_OTHER_NAMES) otherNames.add(name);
    return true;
  } catch {
    return false;
  }
}

function nearestZone(name: string): string | undefined {
  const typed = name.replaceAll(" ", "_");
  const zones = [...listedZones()].filter((zone) => zone.includes("/"));
  return zones.find((zone) => zone.toLowerCase().endsWith(`/${typed.toLowerCase()}`)) ?? nearest(typed, zones);
}

export const timeZoneSchema = z.string().refine(isTimeZone, {
  error: ({ input }) => {
    const meant = nearestZone(String(input));
    const remedy = meant ? `did you mean "${meant}"?` : "use an IANA name such as Europe/Berlin or UTC";
    return `${quoted(input)} is not a time zone; ${remedy}`;
  },
});

const DAYS = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];

/** 0 is Sunday. Takes `su`, `sun`, `sunday` and `0`, in any case. */
export function parseDay(text: string): number | undefined {
  const typed = text.toLowerCase();
  const day = DAYS.findIndex((name, index) => [name, name.slice(0, 2), name.slice(0, 3), `${index}`].includes(typed));
  return day < 0 ? undefined : day;
}

/** Seconds after midnight. Takes `9:30`, `21:30:15`, `21`, `09:30pm` and `9pm`. */
export function parseTimeOfDay(text: string): number | undefined {
  const match = /^(\d{1,2})(?::([0-5]\d)(?::([0-5]\d))?)? ?(am|pm)?$/.exec(text.toLowerCase());
  if (!match) return undefined;
  const [, hours, minutes = 0, seconds = 0, half] = match;
  if (Number(hours) > (half ? 12 : 23)) return undefined;
  const hour = half ? (Number(hours) % 12) + (half === "pm" ? 12 : 0) : Number(hours);
  return hour * 3600 + Number(minutes) * 60 + Number(seconds);
}

/** A day that exists, written YYYY-MM-DD. */
export function isDate(text: string): boolean {
  if (!/^\d{4}-\d\d-\d\d$/.test(text)) return false;
  const midnight = new Date(text);
  return !Number.isNaN(midnight.getTime()) && midnight.toISOString().startsWith(text);
}

/** With its offset, so that `Date.parse` reads it the same everywhere. */
function isInstant(text: string): boolean {
  const shaped = /^.{10}T([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$/.test(text);
  return shaped && isDate(text.slice(0, 10));
}

/** What kustomize, and other tools that rewrite YAML, make of a date without quotes. */
export function isMidnightUtc(text: string): boolean {
  return /^\d{4}-\d\d-\d\dT00:00(:00(\.0+)?)?(Z|[+-]00:00)$/.test(text);
}

/** Both ends are midnight UTC, so they may be dates that a tool has rewritten as instants. */
export function mayBeDays({ from, to }: Pick<Freeze, "from" | "to">): boolean {
  return isMidnightUtc(from) && isMidnightUtc(to);
}

/** A freeze's two ends, for people. Days stay as they were written, and so does midnight UTC, which may mean one. */
export function formatFreezeDates(freeze: Freeze, zone?: string): string {
  const shownIn = mayBeDays(freeze) ? "UTC" : (freeze.timeZone ?? zone);
  return [freeze.from, freeze.to].map((end) => (isDate(end) ? end : formatTime(end, shownIn))).join(" to ");
}

/** `date` and databases put a space for the T, and may leave the colon out of the offset. */
function asRfc3339(text: string): string {
  const standard = text
    .toUpperCase()
    .replace(
      /^(.{10})[T ]([\d:.]+) ?(Z|[+-]\d\d):?(\d\d)?$/,
      (_all: string, day: string, time: string, zone: string, minutes = "00") =>
        `${day}T${time}${zone === "Z" && minutes === "00" ? zone : `${zone}:${minutes}`}`,
    );
  return isInstant(standard) ? standard : text;
}

export const daySchema = refinedString(
  (text) => parseDay(text) !== undefined,
  "is not a day; write one like sat or saturday, or 0 (Sunday) to 6",
).toLowerCase();

export const timeOfDaySchema = refinedString(
  (text) => parseTimeOfDay(text) !== undefined,
  "is not a time of day; write one like 21:30 or 9:30pm, from 00:00 to 23:59:59",
);

function timeSchema(test: (text: string) => boolean, complaint: string): z.ZodType<string, string> {
  return z.string().overwrite(asRfc3339).pipe(refinedString(test, complaint));
}

export const instantSchema = timeSchema(
  isInstant,
  "is not an instant; write YYYY-MM-DDThh:mm:ssZ, or an offset such as +01:00 for the Z",
);

/** Opens at `start` on each of `days`, or on every day without them. */
export const windowSchema = closedObject({
  days: optional(
    z.array(daySchema).min(1, "is empty, so the window would never open; leave it out for every day"),
    "The days on which it opens, such as `sat`. Without it, every day.",
  ),
  start: described(timeOfDaySchema, "A time of day, such as `22:00`."),
  duration: described(durationOfAtLeast(SECOND), "Elapsed time, which may cross midnight."),
  timeZone: optional(timeZoneSchema, "Without it, each cluster's own."),
});

export const dayOrInstantSchema = timeSchema(
  (text) => isDate(text) || isInstant(text),
  "is not a date; write YYYY-MM-DD, or an instant as YYYY-MM-DDThh:mm:ssZ",
);

/** Two whole days, both included, or two instants. */
export const freezeSchema = closedObject({
  name: optional(nonEmptyString, "For an `override` to refer to."),
  from: described(dayOrInstantSchema, "The first day, in quotes, or an instant."),
  to: described(dayOrInstantSchema, "The last day, which is included, or an instant."),
  timeZone: optional(timeZoneSchema, "Without it, each cluster's own."),
  scope: optional(z.enum(["all", "minor"]), "`minor` stops only a change of Kubernetes' minor version.", "all"),
  reason: optional(z.string(), "Shown while the freeze holds."),
}).superRefine(({ from, to }, context) => {
  if (context.issues.length > 0) return;
  if (isDate(from) !== isDate(to))
    refuse(context, ["to"], "write both from and to as days, in quotes, or both as instants");
  else if (Date.parse(to) < Date.parse(from)) refuse(context, ["to"], `is before from (${from}); swap them`);
});

export const calendarSpecSchema = closedObject({
  clusters: described(
    requiredSelector("is missing; add a label selector, or clusters: {} for every cluster"),
    "The clusters that it binds. `{}` selects all.",
  ),
  windows: optional(z.array(windowSchema), "Nodes start only while one of these is open."),
  freezes: optional(z.array(freezeSchema), "No node starts during one of these."),
});

export const calendarSchema = z.preprocess(
  withoutServerFields,
  closedObject({
    apiVersion: z.literal(OWN_API_VERSION),
    kind: z.literal("Calendar"),
    metadata: ownMetadataSchema,
    spec: calendarSpecSchema,
  }),
);

export type Calendar = z.output<typeof calendarSchema>;
export type Window = z.output<typeof windowSchema>;
export type Freeze = z.output<typeof freezeSchema>;
