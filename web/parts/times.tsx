import type { VNode } from "preact";
import { SECOND } from "../../shared/time/clock.ts";
import { formatMoment, formatSpan, useNow } from "../live/time.ts";

/** "in 5m" or "5m ago", kept current. */
export function Relative({ at }: { at: string }): VNode {
  const ahead = Date.parse(at) - useNow();
  const text = ahead > 0 ? `in ${formatSpan(ahead)}` : `${formatSpan(-ahead)} ago`;
  return (
    <time dateTime={at} title={at}>
      {Math.abs(ahead) < SECOND ? "now" : text}
    </time>
  );
}

export function Countdown({ to }: { to: string }): VNode {
  return (
    <time dateTime={to} title={to}>
      {formatSpan(Date.parse(to) - useNow())}
    </time>
  );
}

export function Moment({ at }: { at: string }): VNode {
  return (
    <time dateTime={at} title={at}>
      {formatMoment(Date.parse(at))}
    </time>
  );
}
