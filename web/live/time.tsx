import type { VNode } from "preact";
import { DAY, HOUR, MINUTE, SECOND } from "../../shared/time/clock.ts";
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

/** In the browser's zone, and with the day unless that is today. */
export function formatMoment(at: number, seconds = false): string {
  const today = new Date(at).toDateString() === new Date(serverNow()).toDateString();
  return new Date(at).toLocaleString(undefined, {
    ...(!today && { weekday: "short", day: "numeric", month: "short" }),
    hour: "2-digit",
    minute: "2-digit",
    second: seconds ? "2-digit" : undefined,
  });
}

function Time({ at, text }: { at: string; text: string }): VNode {
  return (
    <time dateTime={at} title={at}>
      {text}
    </time>
  );
}

/** "in 5m" or "5m ago", kept current. */
export function Relative({ at }: { at: string }): VNode {
  const ahead = Date.parse(at) - useNow();
  const text = ahead > 0 ? `in ${formatElapsed(ahead)}` : `${formatElapsed(-ahead)} ago`;
  return <Time at={at} text={Math.abs(ahead) < SECOND ? "now" : text} />;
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
