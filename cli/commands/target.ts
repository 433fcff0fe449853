import { UserError } from "../../shared/errors.ts";
import { quoted } from "../../shared/text/wording.ts";

/** Reads `CLUSTER` or `CLUSTER/NODE`. */
export function parseTarget(text: string): { cluster: string; node?: string } {
  const [cluster, node, ...more] = text.split("/");
  if (!cluster || node === "" || more.length > 0)
    throw new UserError(`${quoted(text)} names no cluster or node; write CLUSTER or CLUSTER/NODE.`);
  return { cluster, node };
}
