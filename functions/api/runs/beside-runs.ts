import type { Call } from "../../../shared/handler-context.ts";
import type { Input, Output } from "../../../shared/model/api/operations.ts";
import { FROM_RUN_ANNOTATION } from "../../../shared/model/labels.ts";
import type { Resource } from "../../../shared/model/resource.ts";
import { listOf } from "../../../shared/text/wording.ts";
import { applyWithSealedUrls } from "../apply/urls.ts";
import { retiringClusters, wakeRuns } from "./upkeep.ts";

export function isFromRun({ metadata }: Resource): boolean {
  return metadata.annotations?.[FROM_RUN_ANNOTATION] !== undefined;
}

/** `apply`, in a home that may have runs. What `get` has listed of those does not become standing by it. */
export async function applyBesideRuns(call: Call, input: Input<"apply">): Promise<Output<"apply">> {
  const exported = input.run ? [] : input.resources.filter(isFromRun);
  const resources = input.run ? input.resources : input.resources.filter((resource) => !isFromRun(resource));
  const applied = await retiringClusters(call, () => applyWithSealedUrls(call, { ...input, resources }));
  if (!input.run && !input.dryRun && applied.items.some(({ result }) => result !== "unchanged")) await wakeRuns(call);
  if (exported.length === 0) return applied;
  const names = listOf(exported.map(({ kind, metadata }) => `${kind} ${metadata.name}`));
  const items = exported.map(({ kind, metadata }) => ({ kind, name: metadata.name, result: "unchanged" as const }));
  const note = `Left out, as belonging to fleetroll run: ${names}. To apply one all the same, remove its annotation ${FROM_RUN_ANNOTATION}.`;
  return { ...applied, items: [...applied.items, ...items], notes: [...applied.notes, note] };
}
