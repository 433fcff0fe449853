import fc from "fast-check";
import { expect, it } from "vitest";
import { firstOpening } from "../../../../shared/engine/calendar/gates.ts";
import { trimEnd } from "../../../../shared/text/wording.ts";
import { runs } from "./near-misses.ts";

const every = (period, offset, length) => (time) => {
  const start = (Math.floor((time - offset - length) / period) + 1) * period + offset;
  return { start, end: start + length };
};

it("a walk through many windows asks each for its next opening only when the last has ended", () => {
  let asked = 0;
  const windows = Array.from({ length: 1000 }, (_, offset) => (time) => {
    asked++;
    return every(1000, offset, 1)(time);
  });
  const opening = firstOpening(windows);
  let time = 0;
  for (let step = 0; step < 5000; step++) time = opening(time).end;
  expect(time).toBe(5000);
  expect(asked).toBeLessThanOrEqual(1000 + 5000);
});

it("the first opening is that of asking every window, in whatever order the times come", () => {
  const window = fc.tuple(fc.integer({ min: 1, max: 50 }), fc.nat(50), fc.integer({ min: 1, max: 80 }));
  fc.assert(
    fc.property(fc.array(window, { minLength: 1 }), fc.array(fc.nat(300)), (shapes, times) => {
      const windows = shapes.map((shape) => every(...shape));
      const opening = firstOpening(windows);
      for (const time of [...times, ...times.toSorted((a, b) => a - b)]) {
        const spans = windows.map((each) => each(time));
        const earliest = Math.min(...spans.map(({ start }) => start));
        expect(spans.filter(({ start }) => start === earliest)).toContainEqual(opening(time));
      }
    }),
    runs(100),
  );
});

it("trimming leaves a long run that is not at the end", () => {
  const inner = `a${"/".repeat(250_000)}b`;
  expect([`${inner}//`, "//", "", "a\r\n"].map((text) => trimEnd(text, "/\r\n"))).toEqual([inner, "", "", "a"]);
});
