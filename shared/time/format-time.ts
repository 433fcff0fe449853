import { HOUR, MINUTE, SECOND } from "./clock.ts";

/** Making a formatter takes far longer than using one. There are only some hundreds of zones. */
const formatters = new Map<string, Intl.DateTimeFormat>();

function utcOffsetMs(instant: number, zone: string): number {
  // Loading the zones' data would slow the start of every command.
  if (zone === "UTC") return 0;
  const formatter =
    formatters.get(zone) ?? new Intl.DateTimeFormat("en", { timeZone: zone, timeZoneName: "longOffset" });
  formatters.set(zone, formatter);
  const [, sign, hours = 0, minutes = 0, seconds = 0] =
    /GMT([+-])(\d+):(\d+)(?::(\d+))?/.exec(formatter.format(instant)) ?? [];
  return (sign === "-" ? -1 : 1) * (Number(hours) * HOUR + Number(minutes) * MINUTE + Number(seconds) * SECOND);
}

/**
 * The one form in which people are shown a time, such as `Sat 2026-12-26 22:00 Europe/Berlin`. `time` is epoch
 * milliseconds, or an ISO time from the API. Seconds are left out when they are zero, unless times must line up.
 */
export function formatTime(time: number | string, zone = "UTC", seconds?: "always"): string {
  const instant = typeof time === "string" ? Date.parse(time) : time;
  const wallTime = new Date(instant + utcOffsetMs(instant, zone));
  const [date, clock = ""] = wallTime.toISOString().split("T");
  const length = seconds || wallTime.getUTCSeconds() > 0 ? "00:00:00".length : "00:00".length;
  return `${wallTime.toUTCString().slice(0, 3)} ${date} ${clock.slice(0, length)} ${zone}`;
}

/** For a column of times, or the lines of a log. */
export function formatTimestamp(time: number | string): string {
  return formatTime(time, "UTC", "always");
}
