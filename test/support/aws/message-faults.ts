import { createHash } from "node:crypto";
import type { Fate } from "./event-source.ts";

/** The fate of a queue's nth message depends only on the seed and on n. `duplicate` and `drop` are shares of 1. */
export function seededFates(
  seed: number,
  { duplicate = 0, drop = 0, mostDrops = Number.POSITIVE_INFINITY },
): () => Fate {
  let [count, drops] = [0, 0];
  return () => {
    const chance = createHash("sha256").update(`${seed} ${count++}`).digest().readUInt32BE() / 2 ** 32;
    if (chance < duplicate) return "duplicate";
    return chance < duplicate + drop && drops++ < mostDrops ? "drop" : "deliver";
  };
}
