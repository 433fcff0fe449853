import type { StageState } from "../../shared/engine/rollout/assess-stage.ts";
import { woken } from "../../shared/engine/rollout/enrolment.ts";
import { afterMoving } from "../../shared/engine/rollout/pacing.ts";
import { chunksOf } from "../../shared/model/chunks.ts";
import type { Message } from "../../shared/model/messages.ts";
import type { Member, Standing } from "../../shared/model/records/cluster-rollout.ts";
import { type Rollout, slotPool } from "../../shared/model/records/rollout.ts";
import { MEMBERS_PER_BATCH, putMember, readMembers } from "../../shared/state/cluster-rollouts.ts";
import { keys } from "../../shared/state/keys.ts";
import { CLAIM, ROLLOUT } from "../../shared/state/kinds.ts";
import { Batch, nudge, paceOf, type State } from "../../shared/state/transaction.ts";

export const WAKE_PAGE = 20 * MEMBERS_PER_BATCH;

function stepOf({ upgrade, cluster }: Member): Message {
  return { type: "step-cluster", upgrade, cluster };
}

/** Sends the next page of a stage's waiting clusters to be looked at. */
export async function wakeStage(
  state: State,
  rollout: Rollout,
  { name, counts }: StageState,
  limit: number,
): Promise<void> {
  const standing = counts.halted ? "halted" : "waiting";
  const { members } = await readMembers(state.table, rollout, { standing, stage: name, limit });
  await Promise.all(
    chunksOf(members, MEMBERS_PER_BATCH).map((chunk) => {
      const batch = new Batch(state);
      for (const member of chunk) {
        putMember(batch, woken(member, state.clock.now(), "looking"), member);
        batch.send(stepOf(member));
      }
      return batch.commit();
    }),
  );
}

/**
 * Gives slots to the first clusters that are ready, by name. The write is conditional on the rollout and changes it,
 * so of two handlers that counted the same free slots, one wins. False if there was nobody to admit.
 */
export async function admit(state: State, rollout: Rollout, stage: string, free: number): Promise<boolean> {
  const { table, clock } = state;
  const limit = Math.min(free, MEMBERS_PER_BATCH);
  const { members } = await readMembers(table, rollout, { standing: "ready", stage, limit });
  const claims = await Promise.all(members.map(({ cluster }) => table.get(CLAIM, keys.claim(cluster))));
  // These find out for themselves that another Upgrade has their cluster, and leave the line.
  await nudge(state, ...members.filter((_member, index) => claims[index]).map(stepOf));
  const unclaimed = members.filter((_member, index) => !claims[index]);
  if (unclaimed.length === 0) return false;

  const batch = new Batch(state);
  for (const member of unclaimed) {
    putMember(batch, woken({ ...member, slot: { stage, pool: slotPool(rollout) } }, clock.now(), "running"), member);
    batch.send(stepOf(member));
  }
  const paced = afterMoving(rollout, paceOf(state), clock.now(), unclaimed.length);
  const stages = rollout.stages.map((record) =>
    record.name === stage ? { ...record, openedAt: record.openedAt ?? clock.now(), recheckAt: undefined } : record,
  );
  batch.put(ROLLOUT, { ...rollout, ...paced, stages, worked: true }, rollout);
  await batch.commit();
  return true;
}

const IN_FLIGHT: Standing[] = ["ailing", "blocked", "unreachable", "running"];

/** After a pause, an abort or a failure, so that a draining node is given back now and not at its next look. */
export async function tellInFlight(state: State, rollout: Rollout): Promise<void> {
  for (const standing of IN_FLIGHT) {
    const { members } = await readMembers(state.table, rollout, { standing, limit: Number.POSITIVE_INFINITY });
    await nudge(state, ...members.map(stepOf));
  }
}
