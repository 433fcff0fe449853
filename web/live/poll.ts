import { useEffect, useState } from "preact/hooks";
import { messageOf } from "../../shared/errors.ts";
import { MINUTE, SECOND } from "../../shared/time/clock.ts";
import { CallError } from "../api/call.ts";
import { useCaller } from "../shell/caller.ts";
import { SharedValue } from "./shared-value.ts";

const EVERY_MS = 2 * SECOND;
const METERED_EVERY_MS = 15 * SECOND;
/** A read that is hard for the server is repeated less often. */
const REST_PER_WORK = 8;
const GRACE_MS = 5 * SECOND;

export interface Freshness {
  readAt: number;
  /** The next answer is overdue from then on. */
  staleAt: number;
  problem?: string;
}

/** Of each poll that has something on the screen. */
export const freshness = new SharedValue(new Map<object, Freshness>());

const refreshes = new SharedValue(0);
document.addEventListener("visibilitychange", refreshAll);

export function refreshAll(): void {
  refreshes.set(refreshes.value + 1);
}

function report(poll: object, state: Freshness | undefined): void {
  const all = new Map(freshness.value);
  if (state) all.set(poll, state);
  else all.delete(poll);
  freshness.set(all);
}

export interface Polled<T> {
  data?: T;
  /** Only the first part has come. */
  partial?: boolean;
  /** Why there is nothing to show. */
  problem?: string;
}

type Read<T> = (onPart: (soFar: T) => void) => Promise<T>;

function startPolling<T>(read: Read<T>, everyMs: number, show: (polled: Polled<T>) => void): () => void {
  const poll = {};
  let [stopped, reading, again] = [false, false, false];
  let timer: ReturnType<typeof setTimeout> | undefined;
  let last: Freshness | undefined;

  async function readOnce(): Promise<number> {
    const began = Date.now();
    try {
      const data = await read((soFar) => !stopped && !last && show({ data: soFar, partial: true }));
      const took = Date.now() - began;
      const rest = Math.min(Math.max(everyMs, took * REST_PER_WORK), MINUTE);
      last = { readAt: began, staleAt: Date.now() + rest + 2 * took + GRACE_MS };
      if (!stopped) show({ data });
      return rest;
    } catch (error) {
      const [problem, gone] = [messageOf(error), error instanceof CallError && error.status === 404];
      last = last && !gone ? { ...last, staleAt: 0, problem } : undefined;
      if (!stopped && !last) show({ problem });
      return everyMs;
    }
  }

  async function turn(): Promise<void> {
    clearTimeout(timer);
    again = reading;
    if (reading || document.hidden) return;
    reading = true;
    const rest = await readOnce();
    reading = false;
    if (stopped) return;
    report(poll, last);
    timer = setTimeout(turn, again ? 0 : rest);
  }

  void turn();
  const stopListening = refreshes.listen(turn);
  return () => {
    stopped = true;
    clearTimeout(timer);
    stopListening();
    report(poll, undefined);
  };
}

/** Reads again and again while the page is visible. `read` must keep its identity for as long as it reads the same. */
export function usePoll<T>(read: Read<T>, slowness = 1): Polled<T> {
  const everyMs = (useCaller().metered ? METERED_EVERY_MS : EVERY_MS) * slowness;
  const [shown, setShown] = useState<{ of: Read<T>; polled: Polled<T> }>();
  useEffect(() => startPolling(read, everyMs, (polled) => setShown({ of: read, polled })), [read, everyMs]);
  return shown?.of === read ? shown.polled : {};
}
