import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { DeadlinePassed, finishesWithin, withDeadline } from "../../../shared/time/deadline.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const never = () => new Promise(() => {});

test("work that hangs is aborted and rejected at the deadline", async () => {
  const work = vi.fn(never);
  const result = withDeadline(1000, undefined, work).catch((error) => error);
  await vi.advanceTimersByTimeAsync(999);
  expect(work.mock.calls[0][0].aborted).toBe(false);
  await vi.advanceTimersByTimeAsync(1);
  expect(work.mock.calls[0][0].aborted).toBe(true);
  expect(await result).toBeInstanceOf(DeadlinePassed);
});

test("an infinite deadline does not pass at once, and the parent's abort gives its own reason", async () => {
  const parent = new AbortController();
  const result = withDeadline(Number.POSITIVE_INFINITY, parent.signal, never).catch((error) => error);
  await vi.advanceTimersByTimeAsync(1000);
  parent.abort("closed");
  expect(await result).toBe("closed");
  expect(vi.getTimerCount()).toBe(0);
});

test("finishesWithin tells finished work from late work, and passes an error on", async () => {
  expect(await finishesWithin(1000, Promise.resolve())).toBe(true);
  await expect(finishesWithin(1000, Promise.reject(new Error("broken")))).rejects.toThrow("broken");
  const late = finishesWithin(1000, never());
  await vi.advanceTimersByTimeAsync(1000);
  expect(await late).toBe(false);
});
