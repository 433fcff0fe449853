import { BAD_RELEASES, type BadRelease } from "./bad-release.ts";
import type { Dice } from "./dice.ts";

/** What kind of story a seed tells. Left to chance alone, few would have a canary, or be free of faults. */
export interface Plot {
  /** A canary cluster comes before the rest. */
  canaried: boolean;
  /** Nothing else goes wrong that could fail a good release. */
  calm: boolean;
  badRelease: BadRelease | undefined;
  /** It passes, and goes down while the next stage waits for its approval. */
  canaryDies: boolean;
}

export function plotOf(dice: Dice): Plot {
  const canaried = dice.chance(0.2);
  const badRelease = dice.maybe(canaried ? 0.5 : 0.12, dice.pick(Object.keys(BAD_RELEASES)));
  const canaryDies = canaried && !badRelease && dice.chance(0.25);
  return { canaried, calm: canaryDies || dice.chance(0.18), badRelease, canaryDies };
}
