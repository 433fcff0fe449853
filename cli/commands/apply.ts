import { type FileFlags, readResources } from "../input/read-resources.ts";
import { printResult, warn } from "../output/print.ts";
import { withLocations } from "../run-input.ts";
import { type PipelineFlags, warnIfIdle, withSession } from "../session.ts";

export async function apply(options: PipelineFlags & FileFlags): Promise<void> {
  const input = await readResources(options);
  warn(...input.warnings);
  return withSession(options, "create", async (session) => {
    const applied = await withLocations(input, session.api.apply({ resources: input.resources }));
    await printResult(options, applied, [
      ...applied.items.map(({ kind, name, result }) => `${kind} ${name} ${result}`),
      ...applied.notes,
    ]);
    warn(...applied.warnings);
    if (applied.items.some(({ kind }) => kind === "Upgrade")) warnIfIdle(session);
  });
}
