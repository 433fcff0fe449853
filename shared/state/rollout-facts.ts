import { type Assessment, mayAllBeNewer, type RolloutFacts } from "../engine/rollout/assess.ts";
import { whyOfMember } from "../engine/rollout/member-why.ts";
import { stagesOf } from "../engine/strategy.ts";
import type { Why } from "../model/reasons.ts";
import type { Member } from "../model/records/cluster-rollout.ts";
import type { Rollout } from "../model/records/rollout.ts";
import type { UpgradeRecord } from "../model/records/upgrade-record.ts";
import { readMembers, readSlots, readTally } from "./cluster-rollouts.ts";
import { keys } from "./keys.ts";
import { ROLLOUT } from "./kinds.ts";
import type { State } from "./transaction.ts";

const PAGE = 100;

export async function newestRollout({ table }: State, upgrade: UpgradeRecord): Promise<Rollout | undefined> {
  if (upgrade.newest <= upgrade.buried) return undefined;
  return table.get(ROLLOUT, keys.rollout(upgrade.resource.metadata.name, upgrade.newest));
}

/** What the first skipped cluster says, if all of them were skipped because every node is newer than the target. */
async function whyAllNewer({ table }: State, upgrade: UpgradeRecord, rollout: Rollout): Promise<Why | undefined> {
  let example: Why | undefined;
  for (const { name: stage } of stagesOf(upgrade.resource.spec)) {
    let after: string | undefined;
    do {
      const { members, next } = await readMembers(table, rollout, { standing: "skipped", stage, limit: PAGE, after });
      if (members.some(({ planned, dropped }) => dropped || !planned?.verdict?.allNewer)) return undefined;
      example ??= members[0]?.why;
      after = next;
    } while (after !== undefined);
  }
  return example;
}

export async function loadFacts(state: State, upgrade: UpgradeRecord, rollout: Rollout): Promise<RolloutFacts> {
  // Slots first: a cluster that fails in between then counts twice, and never as a free slot with no failure.
  const slots = await readSlots(state.table, rollout);
  const tally = await readTally(state.table, rollout);
  const allNewer = mayAllBeNewer(upgrade, rollout, tally) ? await whyAllNewer(state, upgrade, rollout) : undefined;
  return { now: state.clock.now(), upgrade, rollout, tally, slots, allNewer };
}

/** The rollout's own reason, or else that of the cluster that holds it up. */
export async function reasonOf(
  { table }: State,
  { upgrade, rollout }: RolloutFacts,
  { why, culprit }: Pick<Assessment, "why" | "culprit">,
): Promise<{ why?: Why; member?: Member }> {
  if (why || !culprit) return { why };
  const [member] = (await readMembers(table, rollout, { ...culprit, limit: 1 })).members;
  const own = member && whyOfMember(upgrade, rollout, member);
  if (!member || !own) return { why: { reason: "InProgress", message: `Stage ${culprit.stage} is moving on.` } };
  const named = own.message.includes(`luster ${member.cluster} `);
  return { why: { reason: own.reason, message: named ? own.message : `${member.cluster}: ${own.message}` }, member };
}
