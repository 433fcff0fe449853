import { isAnalysisDue } from "../../shared/engine/rollout/analysis.ts";
import { analyse } from "../../shared/state/analysis.ts";
import { keys } from "../../shared/state/keys.ts";
import { ANALYSIS, UPGRADE } from "../../shared/state/record-types.ts";
import { loadRolloutContext, newestRollout } from "../../shared/state/rollouts.ts";
import { putRecord, type State } from "../../shared/state/transaction.ts";

/** Reads all clusters of a large rollout, and stores what `status` says of them. No decision depends on it. */
export async function analyseRollout(state: State, { upgrade: name }: { upgrade: string }): Promise<void> {
  const stored = await state.table.get(ANALYSIS, keys.analysis(name));
  const upgrade = await state.table.get(UPGRADE, keys.upgrade(name));
  const rollout = upgrade && (await newestRollout(state, upgrade));
  if (!upgrade || !rollout) return;
  const context = await loadRolloutContext(state, upgrade, rollout);
  // A conflict means that another handler has just done the same.
  if (isAnalysisDue(context, stored)) await putRecord(state, ANALYSIS, await analyse(state, context), stored);
}
