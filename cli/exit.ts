import { UserError } from "../shared/errors.ts";

export const EXIT = {
  done: 0,
  badInput: 1,
  foundWork: 2,
  failed: 3,
  timedOut: 4,
  /** As a shell reports Ctrl-C. */
  interrupted: 130,
} as const;

/** `--timeout` ran out in the middle of a call. */
export class TimedOut extends UserError {}

/** An error with warnings to print after it. */
export class ErrorWithWarnings extends UserError {
  readonly warnings: string[];

  constructor(message: string, warnings: string[]) {
    super(message);
    this.warnings = warnings;
  }
}

const unfinished = new Set<Promise<unknown>>();

/** Keeps the process alive until `work` ends, even if nothing awaits it any more. */
export function finishBeforeExit<T>(work: Promise<T>): Promise<T> {
  unfinished.add(work);
  return work.finally(() => unfinished.delete(work));
}

export async function awaitUnfinishedWork(): Promise<void> {
  await Promise.allSettled(unfinished);
}
