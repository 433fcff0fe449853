import fc from "fast-check";
import { expect, it } from "vitest";
import { nearMisses, runs } from "./near-misses.ts";
import { PARSERS } from "./parsers.ts";

it.each(Object.keys(PARSERS))("%s: any text is refused, or gives a value that works", (name) => {
  const { samples, pieces, accepts } = PARSERS[name];
  expect(samples.filter((sample) => !accepts(sample))).toEqual([]);
  const verdicts = new Set();
  fc.assert(
    fc.property(nearMisses(samples, pieces), (text) => void verdicts.add(accepts(text))),
    runs(300),
  );
  expect(verdicts).toEqual(new Set([true, false]));
});
