import type { VNode } from "preact";
import { DAY, HOUR, MINUTE, SECOND } from "../../shared/time/clock.ts";
import { formatTime } from "../../shared/time/format-time.ts";
import { SharedValue, useShared } from "./shared-value.ts";

/** A smaller difference is noise: a Date header has whole seconds, and takes time to arrive. */
const MIN_SKEW_MS = 5 * SECOND;
const UNITS: [name: string, ms: number][] = [
  ["d", DAY],
  ["h", HOUR],
  ["m", MINUTE],
  ["s", SECOND],
];

let offsetMs = 0;
const tick = new SharedValue(0);
setInterval(() => tick.set(tick.value + 1), SECOND);

/** Countdowns use the server's clock, because the browser's may be wrong. */
export function noteServerTime(date: string | null): void {
  const difference = Date.parse(date ?? "") - Date.now();
  if (Math.abs(difference - offsetMs) > MIN_SKEW_MS) offsetMs = difference;
}

export function serverNow(): number {
  return Date.now() + offsetMs;
}

/** Re-renders the component every second. */
export function useNow(): number {
  useShared(tick);
  return serverNow();
}

/** In its two largest units. */
export function formatElapsed(ms: number): string {
  const whole = Math.max(0, Math.round(ms / SECOND) * SECOND);
  const index = UNITS.findIndex(([, size]) => whole >= size);
  const [large, small] = [UNITS[index], UNITS[index + 1]];
  if (!large) return "0s";
  const rest = small ? Math.floor((whole % large[1]) / small[1]) : 0;
  return `${Math.floor(whole / large[1])}${large[0]}${rest > 0 ? ` ${rest}${small?.[0]}` : ""}`;
}

const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** In the browser's zone, to the minute unless `seconds` are asked for. */
export function formatMoment(at: number, seconds?: "always"): string {
  return formatTime(seconds ? at : at - (at % MINUTE), ZONE, seconds);
}

/** "in 5m" or "5m ago". */
export function formatRelative(at: string, now: number): string {
  const ahead = Date.parse(at) - now;
  if (Math.abs(ahead) < SECOND) return "now";
  return ahead > 0 ? `in ${formatElapsed(ahead)}` : `${formatElapsed(-ahead)} ago`;
}

function Time({ at, text }: { at: string; text: string }): VNode {
  return (
    <time dateTime={at} title={formatMoment(Date.parse(at), "always")}>
      {text}
    </time>
  );
}

export function Relative({ at }: { at: string }): VNode {
  return <Time at={at} text={formatRelative(at, useNow())} />;
}

export function Countdown({ to }: { to: string }): VNode {
  return (
    <strong>
      <Time at={to} text={formatElapsed(Date.parse(to) - useNow())} />
    </strong>
  );
}

export function Moment({ at }: { at: string }): VNode {
  return (
    <strong>
      <Time at={at} text={formatMoment(Date.parse(at))} />
    </strong>
  );
}

/** A time, with how far ahead it is. */
export function Upcoming({ at }: { at: string }): VNode {
  const now = useNow();
  return (
    <>
      <Moment at={at} /> {Date.parse(at) > now && <span class="quiet whole">({formatRelative(at, now)})</span>}
    </>
  );
}
