import type { HandlerContext } from "../../shared/handler-context.ts";

/** One request to the API. */
export interface Call extends HandlerContext {
  /** Who made it, for the audit trail. */
  by: string;
}
