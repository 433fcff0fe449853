import { isAnalysisDue } from "../../shared/engine/rollout/analysis.ts";
import type { Message } from "../../shared/model/messages.ts";
import { readStateCounts } from "../../shared/state/cluster-rollouts.ts";
import { keys } from "../../shared/state/keys.ts";
import { ANALYSIS } from "../../shared/state/record-types.ts";
import { liveUpgrades, newestRollout } from "../../shared/state/rollouts.ts";
import type { State } from "../../shared/state/transaction.ts";

/** Only the sweep asks for an analysis, so a rollout gets at most one a minute however fast it moves. */
export async function dueAnalyses(state: State): Promise<Message[]> {
  const { table, clock } = state;
  const messages: Message[] = [];
  for (const upgrade of await liveUpgrades(table)) {
    const rollout = await newestRollout(state, upgrade);
    if (!rollout || rollout.enrolling) continue;
    const context = { now: clock.now(), upgrade, rollout, stateCounts: await readStateCounts(table, rollout) };
    if (isAnalysisDue(context, await table.get(ANALYSIS, keys.analysis(rollout.upgrade))))
      messages.push({ type: "analyse-rollout", upgrade: rollout.upgrade });
  }
  return messages;
}
