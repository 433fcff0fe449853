import type { Home } from "../runtime/embedded/home/home.ts";
import { type HomeLock, lockHolder, tryLock } from "../runtime/embedded/home/lock.ts";
import { Sleeper } from "../runtime/embedded/sleeper.ts";
import { say } from "./output/messages.ts";

const POLL_MS = 200;

export type LockResult = HomeLock | "served" | "timed-out" | "interrupted";

/** Another `run` is waited for, since this one's files would replace its own. A `serve` does the work for both. */
export async function waitForLock({ path }: Home, deadline = Infinity): Promise<LockResult> {
  const sleeper = new Sleeper();
  let interrupted = false;
  const interrupt = (): void => {
    interrupted = true;
    sleeper.wake();
  };
  process.once("SIGINT", interrupt).once("SIGTERM", interrupt);
  try {
    for (let first = true; !interrupted; first = false) {
      const lock = tryLock(path, "run");
      if (lock) return lock;
      const holder = lockHolder(path);
      if (holder?.command === "serve") return "served";
      const which = holder ? ` (${holder.command}, process ${holder.pid})` : "";
      if (first) say(`Another fleetroll${which} is working in ${path}. Waiting for it to end.`);
      if (Date.now() >= deadline) return "timed-out";
      await sleeper.sleep(POLL_MS);
    }
    return "interrupted";
  } finally {
    process.off("SIGINT", interrupt).off("SIGTERM", interrupt);
  }
}
