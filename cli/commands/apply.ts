import { EXIT } from "../exit.ts";
import { readResources } from "../input/read-resources.ts";
import { printData } from "../output/data.ts";
import { print, warn } from "../output/messages.ts";
import type { Format } from "../output/statuses.ts";
import { type Whereabouts, warnIfIdle, withSession } from "../session.ts";
import { located } from "./resources.ts";

export interface ApplyOptions extends Whereabouts {
  file: string[];
  set: string[];
  output?: Format;
}

export async function apply(options: ApplyOptions): Promise<number> {
  const input = await readResources({ files: options.file, set: options.set });
  warn(...input.warnings);
  return withSession(options, "create", async (session) => {
    const applied = await located(input, session.api.apply({ resources: input.resources }));
    if (options.output) await printData(applied, options.output);
    else print(...applied.items.map(({ kind, name, result }) => `${kind} ${name} ${result}`), ...applied.notes);
    warn(...applied.warnings);
    if (applied.items.some(({ kind }) => kind === "Upgrade")) warnIfIdle(session);
    return EXIT.done;
  });
}
