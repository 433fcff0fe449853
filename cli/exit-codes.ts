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
