import * as z from "zod";
import { nearest } from "../text/suggest.ts";
import { quoted } from "../text/wording.ts";

/** ICU knows more three-letter zones than IANA does, and they mislead: its BST is Bangladesh. */
const IANA_ABBREVIATIONS = /^(UTC|UCT|GMT|CET|EET|MET|WET|EST|MST|HST|PRC|ROC|ROK)$/i;

let listed: Set<string> | undefined;

function listedZones(): Set<string> {
  listed ??= new Set(["UTC", ...Intl.supportedValuesOf("timeZone")]);
  return listed;
}

function isTimeZone(name: string): boolean {
  // The list is much cheaper than a formatter, but has only one name for each zone.
  if (name === "UTC" || listedZones().has(name)) return true;
  if (!/^[A-Za-z]/.test(name) || (name.length === 3 && !IANA_ABBREVIATIONS.test(name))) return false;
  try {
    new Intl.DateTimeFormat("en", { timeZone: name });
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
