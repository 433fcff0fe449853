import { EXIT } from "../exit.ts";
import { printData } from "../output/data.ts";
import { explainText } from "../output/explain-text.ts";
import { print } from "../output/messages.ts";
import type { Format } from "../output/statuses.ts";
import { type Whereabouts, warnIfIdle, withSession } from "../session.ts";
import { parseTarget } from "./target.ts";

export function explain(target: string, options: Whereabouts & { output?: Format }): Promise<number> {
  return withSession(options, "existing", async (session) => {
    const explanation = await session.api.explain(parseTarget(target));
    if (options.output) await printData(explanation, options.output);
    else print(...explainText(explanation));
    if (explanation.upgrades.some(({ nextCheckAt }) => nextCheckAt !== undefined)) warnIfIdle(session);
    return EXIT.done;
  });
}
