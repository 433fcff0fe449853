import type { Outcome } from "../shared/model/actions.ts";
import type { Refusal } from "../shared/model/observations.ts";

export const DONE: Outcome = Object.freeze({ result: "done" });
export const STALE: Outcome = Object.freeze({ result: "stale" });

/** As on a real link, "not found" means look again, also when what is missing is the namespace. */
export function refused(refusal: Refusal): Outcome {
  return refusal.status === 404 ? STALE : { result: "refused", ...refusal };
}
