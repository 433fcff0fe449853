import { memoryHome } from "../../runtime/embedded/home/home.ts";
import { SECOND, systemClock } from "../../shared/time/clock.ts";
import { type Fleet, rollOut } from "./scenario.ts";

/** What DynamoDB gives one partition in a second. */
export const PARTITION_LIMITS = { read: 3000, write: 1000 };

export type Peaks = Record<keyof typeof PARTITION_LIMITS, number>;

/** For each kind of partition key, the most units that any one such key was billed for in one second of a rollout. */
export async function busiestSeconds(size: Fleet): Promise<Map<string, Peaks>> {
  const peaks = new Map<string, Peaks>();
  let second = 0;
  let used = new Map<string, number>();
  const home = memoryHome(systemClock);
  await rollOut(size, { store: home.store }, {}, (stack) => {
    stack.onUse = (partition, kind, units) => {
      const now = Math.floor(stack.now() / SECOND);
      if (now !== second) [second, used] = [now, new Map()];
      const sum = (used.get(`${kind} ${partition}`) ?? 0) + units;
      used.set(`${kind} ${partition}`, sum);
      const family = partition.replace(/#.*/, "#…");
      const peak = peaks.get(family) ?? { read: 0, write: 0 };
      peaks.set(family, { ...peak, [kind]: Math.max(peak[kind], sum) });
    };
  });
  await home.close();
  return peaks;
}
