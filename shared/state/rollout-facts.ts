import { type Assessment, mayAllBeNewer, type RolloutFacts } from "../engine/rollout/assess.ts";
import { whyOfClusterRollout } from "../engine/rollout/cluster-condition.ts";
import { stagesOf } from "../engine/strategy.ts";
import type { Condition } from "../model/reasons.ts";
import type { ClusterRollout } from "../model/records/cluster-rollout.ts";
import type { Rollout } from "../model/records/rollout.ts";
import type { UpgradeRecord } from "../model/records/upgrade-record.ts";
import { readClusterRollouts, readSlots, readStateCounts } from "./cluster-rollouts.ts";
import { keys } from "./keys.ts";
import { ROLLOUT } from "./record-types.ts";
import type { State } from "./transaction.ts";

const PAGE = 100;

export async function newestRollout({ table }: State, upgrade: UpgradeRecord): Promise<Rollout | undefined> {
  if (upgrade.newest <= upgrade.buried) return undefined;
  return table.get(ROLLOUT, keys.rollout(upgrade.resource.metadata.name, upgrade.newest));
}

/** What the first skipped cluster says, if all of them were skipped because every node is newer than the target. */
async function whyAllNewer({ table }: State, upgrade: UpgradeRecord, rollout: Rollout): Promise<Condition | undefined> {
  let example: Condition | undefined;
  for (const { name: stage } of stagesOf(upgrade.resource.spec)) {
    let after: string | undefined;
    do {
      const { clusterRollouts, next } = await readClusterRollouts(table, rollout, {
        standing: "skipped",
        stage,
        limit: PAGE,
        after,
      });
      if (clusterRollouts.some(({ planned, dropped }) => dropped || !planned?.verdict?.allNewer)) return undefined;
      example ??= clusterRollouts[0]?.why;
      after = next;
    } while (after !== undefined);
  }
  return example;
}

export async function loadFacts(state: State, upgrade: UpgradeRecord, rollout: Rollout): Promise<RolloutFacts> {
  // Slots first: a cluster that fails in between then counts twice, and never as a free slot with no failure.
  const slots = await readSlots(state.table, rollout);
  const stateCounts = await readStateCounts(state.table, rollout);
  const allNewer = mayAllBeNewer(upgrade, rollout, stateCounts)
    ? await whyAllNewer(state, upgrade, rollout)
    : undefined;
  return { now: state.clock.now(), upgrade, rollout, stateCounts, slots, allNewer };
}

/** The rollout's own reason, or else that of the cluster that holds it up. */
export async function reasonOf(
  { table }: State,
  { upgrade, rollout }: RolloutFacts,
  { why, culprit }: Pick<Assessment, "why" | "culprit">,
): Promise<{ why?: Condition; clusterRollout?: ClusterRollout }> {
  if (why || !culprit) return { why };
  const [clusterRollout] = (await readClusterRollouts(table, rollout, { ...culprit, limit: 1 })).clusterRollouts;
  const own = clusterRollout && whyOfClusterRollout(upgrade, rollout, clusterRollout);
  if (!clusterRollout || !own)
    return { why: { reason: "InProgress", message: `Stage ${culprit.stage} is moving on.` } };
  const named = own.message.includes(`luster ${clusterRollout.cluster} `);
  return {
    why: { reason: own.reason, message: named ? own.message : `${clusterRollout.cluster}: ${own.message}` },
    clusterRollout,
  };
}
