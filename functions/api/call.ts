import type { Context } from "../../shared/handler-context.ts";

/** One request to the API. */
export interface Call extends Context {
  /** Who made it, for the audit trail. */
  by: string;
}
