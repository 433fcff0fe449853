import { UserError } from "../errors.ts";
import type { Input } from "../model/api/operations.ts";
import { FROM_RUN_ANNOTATION } from "../model/labels.ts";
import type { Resource } from "../model/resource.ts";

// What the command and the server both check of an apply's input, before either reads the store.

export function isFromRun({ metadata }: Resource): boolean {
  return metadata.annotations?.[FROM_RUN_ANNOTATION] !== undefined;
}

export type PruneInput = Pick<Input<"apply">, "resources" | "applySet" | "prune" | "pruneClusters" | "run">;

/** Call it with the resources that will be stored, so without those that belong to a run. */
export function checkPruneFlags({ resources, applySet, prune, pruneClusters, run }: PruneInput): void {
  if (run && (applySet !== undefined || prune))
    throw new UserError("A run's resources are in no set, and it prunes nothing.");
  if (pruneClusters && !prune)
    throw new UserError("--prune-clusters only widens --prune. Add --prune --applyset NAME.");
  if (prune && applySet === undefined)
    throw new UserError("--prune needs --applyset NAME, so that it deletes only what an apply of that set has stored.");
  if (prune && resources.length === 0) {
    throw new UserError(
      `There are no resources to apply, so --prune would delete all of the set ${applySet}. To delete resources: fleetroll delete -f FILE`,
    );
  }
}
