import { clusterName } from "../../runtime/agent/config.ts";
import { UserError } from "../../shared/errors.ts";
import { quoted } from "../../shared/text/wording.ts";
import { parseDuration } from "../../shared/time/duration.ts";
import { EXIT } from "../exit.ts";
import { printData } from "../output/data.ts";
import { print, say, warn } from "../output/messages.ts";
import type { Format } from "../output/statuses.ts";
import { type Whereabouts, withSession } from "../session.ts";
import { labelsFrom } from "./import-flags.ts";

export async function importAgent(
  given: string | undefined,
  options: Whereabouts & { label: string[]; grace?: string; output?: Format },
): Promise<number> {
  const { grace, output } = options;
  if (given === undefined) throw new UserError("--agent needs the cluster's name: fleetroll import NAME --agent");
  if (grace !== undefined && parseDuration(grace) === undefined)
    throw new UserError(`--grace ${quoted(grace)} is not a duration; write one like 12h or 7d.`);
  const input = { name: clusterName(given), labels: labelsFrom(options.label), grace };
  const { name, token, warnings } = await withSession(options, "create", ({ api }) => api.importAgent(input));
  if (output) await printData({ name, token }, output);
  else print(token);
  say(`That is the token of the agent of cluster ${name}. Only its hash is kept, so it is not shown again.`);
  if (warnings.length > 0) warn(...warnings);
  else say(`To install the agent there: fleetroll manifest --agent --image IMAGE`);
  return EXIT.done;
}
