import { LRUCache } from "lru-cache";
import { HomeFault } from "../../../shared/adapters/sqlite/faults.ts";
import { messageOf } from "../../../shared/errors.ts";
import { type Clock, MINUTE } from "../../../shared/time/clock.ts";
import type { log } from "./log.ts";

const MAX_REMEMBERED = 1000;

export type FailureLog = (what: string, error: unknown, fields?: object) => void;

/** Logs the same failure once a minute, with how often it came in between: the log may be on the disk that is full. */
export function failureLog(clock: Clock, write: typeof log): FailureLog {
  const said = new LRUCache<string, { at: number; repeats: number }>({ max: MAX_REMEMBERED });
  return (what, error, fields = {}) => {
    const message = `${what}: ${messageOf(error)}`;
    const key = error instanceof HomeFault ? error.message : message + JSON.stringify(fields);
    const [last, now] = [said.get(key), clock.now()];
    if (last && now >= last.at && now < last.at + MINUTE) {
      last.repeats++;
      return;
    }
    said.set(key, { at: now, repeats: 0 });
    write("error", message, { ...fields, repeats: last?.repeats || undefined });
  };
}
