import { setFlagsFromString } from "node:v8";
import { escapeControls } from "../shared/text/escape-controls.ts";
import { SECOND } from "../shared/time/clock.ts";

// For the long-running commands, `serve` and `agent`.

export type Log = typeof log;

export function log(level: "info" | "warn" | "error", message: string, fields: object = {}): void {
  process.stderr.write(
    `${escapeControls(JSON.stringify({ time: new Date().toISOString(), level, message, ...fields }))}\n`,
  );
}

/** Three quarters of the 512 MB that `serve` should fit in. Past it, a smaller heap costs a fifth of the speed. */
const TIGHT_BYTES = 384_000_000;
const CHECK_MS = 2 * SECOND;

/** On a machine with memory to spare, V8 lets the heap grow to four times what is live before it collects. */
export function keepHeapSmall(): void {
  const adjust = (): void =>
    setFlagsFromString(`--heap-growing-percent=${process.memoryUsage.rss() < TIGHT_BYTES ? 100 : 50}`);
  adjust();
  setInterval(adjust, CHECK_MS).unref();
}

/** Resolves with the name of the first SIGTERM or SIGINT. */
export function untilSignal(): Promise<string> {
  return new Promise((resolve) => process.once("SIGTERM", resolve).once("SIGINT", resolve));
}
