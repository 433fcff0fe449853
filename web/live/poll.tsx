import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../shared/errors.ts";
import { MINUTE, SECOND } from "../../shared/time/clock.ts";
import { CallError, useCaller } from "../api.ts";
import { SharedValue, useShared } from "./shared-value.ts";
import { formatElapsed, useNow } from "./time.tsx";

const INTERVAL_MS = 2 * SECOND;
const METERED_INTERVAL_MS = 15 * SECOND;
/** A slow read is repeated less often, to spare the server. */
const PAUSE_PER_READ_TIME = 8;
const GRACE_MS = 5 * SECOND;

interface Freshness {
  readAt: number;
  /** When the next response is overdue. */
  staleAt: number;
  problem?: string;
}

/** One entry for each poll whose data is on the screen. */
const freshness = new SharedValue(new Map<object, Freshness>());

const refreshes = new SharedValue(0);
document.addEventListener("visibilitychange", refreshAll);

export function refreshAll(): void {
  refreshes.set(refreshes.value + 1);
}

function report(id: object, state: Freshness | undefined): void {
  const all = new Map(freshness.value);
  if (state) all.set(id, state);
  else all.delete(id);
  freshness.set(all);
}

export interface Polled<T> {
  data?: T;
  /** Only the first pages have arrived. */
  partial?: boolean;
  /** Why there is nothing to show. */
  problem?: string;
}

type Read<T> = (onPartial: (loaded: T) => void) => Promise<T>;

interface Poller {
  /** Reads again as soon as the server has had its rest from the last read. */
  hurry(): void;
  stop(): void;
}

function startPolling<T>(read: Read<T>, intervalMs: number, show: (polled: Polled<T>) => void): Poller {
  const id = {};
  let [stopped, reading, again, hurried] = [false, false, false, false];
  let timer: ReturnType<typeof setTimeout> | undefined;
  let last: Freshness | undefined;
  let restedAt = 0;

  async function readOnce(): Promise<number> {
    const startedAt = Date.now();
    try {
      const data = await read((loaded) => !stopped && !last && show({ data: loaded, partial: true }));
      const took = Date.now() - startedAt;
      const restMs = Math.min(took * PAUSE_PER_READ_TIME, MINUTE);
      const pauseMs = Math.max(intervalMs, restMs);
      restedAt = Date.now() + restMs;
      last = { readAt: startedAt, staleAt: Date.now() + pauseMs + 2 * took + GRACE_MS };
      if (!stopped) show({ data });
      return hurried ? restMs : pauseMs;
    } catch (error) {
      const [problem, gone] = [messageOf(error), error instanceof CallError && error.status === 404];
      last = last && !gone ? { ...last, staleAt: 0, problem } : undefined;
      if (!stopped && !last) show({ problem });
      return Math.min(intervalMs, METERED_INTERVAL_MS);
    }
  }

  async function poll(): Promise<void> {
    clearTimeout(timer);
    again = reading;
    if (reading || document.hidden) return;
    [reading, hurried] = [true, false];
    const pauseMs = await readOnce();
    reading = false;
    if (stopped) return;
    report(id, last);
    timer = setTimeout(poll, again ? 0 : pauseMs);
  }

  void poll();
  const stopListening = refreshes.listen(poll);
  return {
    hurry() {
      hurried = true;
      if (reading) return;
      clearTimeout(timer);
      timer = setTimeout(poll, restedAt - Date.now());
    },
    stop() {
      stopped = true;
      clearTimeout(timer);
      stopListening();
      report(id, undefined);
    },
  };
}

/**
 * Polls while the page is visible. Memoise `read`: a new function starts a new poll, with no data. A change of
 * `trigger` brings the next read forward.
 */
export function usePoll<T>(read: Read<T>, intervalFactor = 1, trigger = ""): Polled<T> {
  const intervalMs = (useCaller().metered ? METERED_INTERVAL_MS : INTERVAL_MS) * intervalFactor;
  const [shown, setShown] = useState<{ of: Read<T>; polled: Polled<T> }>();
  const poller = useRef<Poller | undefined>(undefined);
  // Before the next effect, so that it finds no poller to hurry at the start.
  useEffect(() => poller.current?.hurry(), [trigger]);
  useEffect(() => {
    poller.current = startPolling(read, intervalMs, (polled) => setShown({ of: read, polled }));
    return () => {
      poller.current?.stop();
      poller.current = undefined;
    };
  }, [read, intervalMs]);
  return shown?.of === read ? shown.polled : {};
}

function useStalest(): { polling: boolean; stalest?: Freshness } {
  useNow();
  const all = [...useShared(freshness).values()];
  const [stalest] = all.filter(({ staleAt }) => staleAt <= Date.now()).sort((a, b) => a.readAt - b.readAt);
  return { polling: all.length > 0, stalest };
}

export function LiveIndicator(): VNode {
  const { polling, stalest } = useStalest();
  return <span class={`live ${stalest ? "Blocked" : "Succeeded"}`}>{polling && (stalest ? "Stale" : "Live")}</span>;
}

export function StaleBanner(): VNode | null {
  const { stalest } = useStalest();
  if (!stalest) return null;
  return (
    <p class="notice Blocked stale">
      <span role="alert">
        <strong>This page is stale.</strong> {stalest.problem ?? "The server has yet to answer."}
      </span>{" "}
      What you see is {formatElapsed(Date.now() - stalest.readAt)} old. It catches up by itself.
    </p>
  );
}
