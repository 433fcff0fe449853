import { mayBeDays } from "../../model/calendar.ts";
import { type FieldPath, formatPath } from "../../model/issues.ts";
import type { Resource } from "../../model/resource.ts";
import { quoted } from "../../text/wording.ts";

// Separate from advice.ts, so that `validate` does not load the libraries for time zones.

/** Warns of fields that may have been plain dates before kustomize rewrote them, and says how each is read. */
export function rewrittenDates(resource: Resource): { path: FieldPath; message: string }[] {
  if (resource.kind === "Plan" || resource.kind === "Secret") return [];
  const subject = `${resource.kind} ${resource.metadata.name}`;
  const cause = "at midnight UTC, which is what kustomize makes of a date without quotes";
  const freezes = (resource.spec?.freezes ?? []).flatMap((freeze, index) => {
    if (!mayBeDays(freeze)) return [];
    const [from, to] = [freeze.from, freeze.to].map((edge) => edge.slice(0, 10));
    const called = freeze.name === undefined ? `from ${from}` : quoted(freeze.name);
    const zone = freeze.timeZone ?? `${resource.kind === "Cluster" ? "the" : "each"} cluster's zone`;
    return {
      path: ["spec", "freezes", index],
      message: `The freeze ${called} of ${subject} begins and ends ${cause}. It holds between those instants, and also on the whole days in ${zone}. For the days alone, write from: "${from}" and to: "${to}", with the quotes. For instants alone, end it at 23:59:59Z.`,
    };
  });
  if (resource.kind !== "Upgrade") return freezes;
  const { schedule, override } = resource.spec;
  const instants = [
    { path: ["spec", "schedule", "at"], text: schedule?.at },
    { path: ["spec", "override", "until"], text: override?.until },
  ].flatMap(({ path, text }) => {
    if (!text?.endsWith("T00:00:00Z")) return [];
    const remedy = `If a day was meant, write its time and offset. If midnight UTC was, write "${text.slice(0, 16)}Z".`;
    const message = `The ${formatPath(path)} of ${subject} is ${cause}. It is read as that instant. ${remedy}`;
    return { path, message };
  });
  return [...freezes, ...instants];
}
