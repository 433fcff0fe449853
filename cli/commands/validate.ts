import { rewrittenDates } from "../../shared/engine/calendar/rewritten-dates.ts";
import { type FileFlags, type ReadResources, readResources } from "../input/read-resources.ts";
import { type Format, print, printData, warn } from "../output/print.ts";

/** Only a warning, since the Plan may be stored already. */
function missingPlanWarnings({ resources, locate }: ReadResources): string[] {
  const plans = new Set(resources.filter(({ kind }) => kind === "Plan").map(({ metadata }) => metadata.name));
  return resources.flatMap((resource) => {
    if (resource.kind !== "Upgrade") return [];
    const { name } = resource.metadata;
    return (resource.spec.plans ?? []).flatMap((plan, index) => {
      if (plans.has(plan)) return [];
      const place = locate("Upgrade", name, ["spec", "plans", index]);
      return `${place}: Upgrade ${name} names the Plan ${plan}, which is not in these files; it must be stored already`;
    });
  });
}

/** The other commands get these warnings from the API. */
function dateWarnings({ resources, locate }: ReadResources): string[] {
  return resources.flatMap((resource) =>
    rewrittenDates(resource).map(
      ({ path, message }) => `${locate(resource.kind, resource.metadata.name, path)}: ${message}`,
    ),
  );
}

export async function validate({ output, ...flags }: FileFlags & { output?: Format }): Promise<void> {
  const input = await readResources(flags);
  warn(...input.warnings, ...missingPlanWarnings(input), ...dateWarnings(input));
  if (output) {
    const { redactResource } = await import("../../shared/secrets/urls.ts");
    await printData({ items: input.resources.map(redactResource) }, output);
  } else print(...input.resources.map(({ kind, metadata }) => `${kind} ${metadata.name} is valid`));
}
