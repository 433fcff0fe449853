import { expect, test } from "vitest";
import { backoffMs } from "../../../shared/time/backoff.ts";

test("the delay doubles with each retry, up to its maximum", () => {
  const delays = [0, 1, 2, 3, 2000].map((retry) => backoffMs(retry, { firstMs: 100, maxMs: 500 }));
  expect(delays).toEqual([100, 200, 400, 500, 500]);
});

test("jitter only shortens the delay, by the given source of randomness", () => {
  const delays = [0, 0.5, 1].map((random) => backoffMs(1, { firstMs: 100, jitter: 0.5 }, () => random));
  expect(delays).toEqual([100, 150, 200]);
});
