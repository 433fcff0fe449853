import fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { realTimeline, virtualTimeline } from "../../sandbox/timeline.ts";
import { DAY } from "../../shared/time/clock.ts";

afterEach(() => vi.useRealTimers());

test("a virtual timeline runs what is not cancelled at its own time, ties in the order asked", () => {
  const timers = fc.array(fc.record({ ms: fc.nat(20), cancelled: fc.boolean() }), { size: "large" });
  fc.assert(
    fc.property(timers, fc.nat(25), (asked, until) => {
      const timeline = virtualTimeline(100);
      const ran = [];
      for (const [index, { ms, cancelled }] of asked.entries()) {
        const cancel = timeline.after(ms, () => ran.push([timeline.now(), index]));
        if (cancelled) cancel();
      }
      timeline.advanceTo(100 + until);
      const due = asked.flatMap(({ ms, cancelled }, index) => (cancelled ? [] : [[100 + ms, index]]));
      due.sort(([a], [b]) => a - b);
      expect(ran).toEqual(due.filter(([at]) => at <= 100 + until));
      expect([timeline.now(), timeline.nextAt()]).toEqual([100 + until, due[ran.length]?.[0]]);
    }),
    { seed: 1 },
  );
});

test("a virtual timeline runs what callbacks add on the way, and never goes back", () => {
  const timeline = virtualTimeline(0);
  const ran = [];
  timeline.after(5, () => timeline.after(-1, () => timeline.after(3, () => ran.push(timeline.now()))));
  timeline.advanceTo(10);
  timeline.advanceTo(2);
  expect([ran, timeline.now()]).toEqual([[8], 10]);
});

test("a real timeline waits longer than one timer can, and can be cancelled meanwhile", () => {
  vi.useFakeTimers();
  const [kept, dropped] = [vi.fn(), vi.fn()];
  realTimeline().after(40 * DAY, kept);
  const cancel = realTimeline().after(40 * DAY, dropped);
  vi.advanceTimersByTime(40 * DAY - 1);
  expect(kept).not.toHaveBeenCalled();
  cancel();
  vi.advanceTimersByTime(1);
  expect([kept.mock.calls.length, dropped.mock.calls.length]).toEqual([1, 0]);
});
