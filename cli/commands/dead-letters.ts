import { UserError } from "../../shared/errors.ts";
import type { DeadLetterItem } from "../../shared/model/api/items.ts";
import { escapeControls } from "../../shared/text/escape-controls.ts";
import { EXIT } from "../exit.ts";
import { printData } from "../output/data.ts";
import { print, say, warn } from "../output/messages.ts";
import type { Format } from "../output/statuses.ts";
import { tableOf } from "../output/table.ts";
import { type Whereabouts, warnIfIdle, withSession } from "../session.ts";

type Options = Whereabouts & { output?: Format };

const MAX_CHARACTERS = 200;

/** A control character is shown and not dropped, since it may be why the message failed. */
function bodyText({ body, truncated }: DeadLetterItem): string {
  const characters = [...body];
  const cut = truncated || characters.length > MAX_CHARACTERS;
  return `${escapeControls(characters.slice(0, MAX_CHARACTERS).join(""))}${cut ? "…" : ""}`;
}

export async function getDeadLetters(
  queue: string | undefined,
  options: Options & { selector?: string; cluster?: string },
): Promise<number> {
  if (options.selector !== undefined || options.cluster !== undefined)
    throw new UserError("Dead letters have no labels and no cluster. To see fewer, name a queue.");
  const list = await withSession(options, "existing-or-empty", ({ api }) => api.listDeadLetters({ queue }));
  const rows = list.items.map((item) => [item.sentAt.replace(/\.\d+Z$/, "Z"), item.queue, bodyText(item)]);
  if (options.output) await printData(list, options.output);
  else if (rows.length > 0) print(...tableOf(["SENT", "QUEUE", "BODY"], rows));
  else say("No dead letters found.");
  if (list.truncated) warn("The list is cut short: a queue has more dead letters than these.");
  return EXIT.done;
}

export function redrive(queue: string | undefined, options: Options & { reason?: string }): Promise<number> {
  return withSession(options, "existing", async (session) => {
    const receipt = await session.api.redrive({ queue, reason: options.reason });
    if (options.output) await printData(receipt, options.output);
    else print(receipt.message);
    warn(...receipt.warnings);
    if (receipt.moved > 0) warnIfIdle(session);
    return EXIT.done;
  });
}
