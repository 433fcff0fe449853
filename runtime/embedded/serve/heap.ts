import { setFlagsFromString } from "node:v8";
import { SECOND } from "../../../shared/time/clock.ts";

/** Three quarters of the 512 MB that `serve` should fit in. Past it, a fifth of the speed is traded for room. */
const TIGHT_BYTES = 384_000_000;
const CHECK_MS = 2 * SECOND;

/** On a machine with memory to spare, V8 lets the heap grow to four times what is live before it collects. */
export function keepHeapSmall(): void {
  const adjust = (): void =>
    setFlagsFromString(`--heap-growing-percent=${process.memoryUsage.rss() < TIGHT_BYTES ? 100 : 50}`);
  adjust();
  setInterval(adjust, CHECK_MS).unref();
}
