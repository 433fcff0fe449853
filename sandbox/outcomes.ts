import type { Outcome } from "../shared/model/actions.ts";
import type { Refusal } from "../shared/model/observations.ts";

export const DONE: Outcome = Object.freeze({ result: "done" });
export const STALE: Outcome = Object.freeze({ result: "stale" });

export function refused(refusal: Refusal): Outcome {
  return { result: "refused", ...refusal };
}
