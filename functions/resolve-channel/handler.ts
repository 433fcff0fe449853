import type { WebContext } from "../../shared/handler-context.ts";
import { resolveTarget } from "../../shared/resolve/resolve-target.ts";

/** The work is in shared/resolve, because `api` also resolves targets: for a preview, and before some commands. */
export function resolveChannel(context: WebContext, message: { upgrade: string; cluster?: string }): Promise<void> {
  return resolveTarget(context, message);
}
