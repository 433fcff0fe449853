import { sameData } from "../model/digest.ts";
import type { Reason } from "../model/reasons.ts";
import { isFinal, isHeldUp, type Member, type Standing, standingSchema } from "../model/records/cluster-rollout.ts";
import type { TaskChange } from "../model/records/node-task.ts";
import { type Rollout, slotPool, type Tally } from "../model/records/rollout.ts";
import { keys, ranges } from "./keys.ts";
import { CLAIM, MEMBER, ROSTER, type RosterEntry, TASK } from "./kinds.ts";
import type { Table } from "./table.ts";
import { Batch, type State, untilWritten } from "./transaction.ts";

/** Each takes up to five writes and a condition, and they share their counters. */
export const MEMBERS_PER_BATCH = 12;
/** Leaves room in a transaction for one more task, the member and their events. */
const TASK_WRITES_PER_BATCH = 70;

function entryOf({ upgrade, rollout, standing, stage, cluster }: Member): RosterEntry {
  return { upgrade, rollout, standing, stage, cluster };
}

function listedReason(member: Member | undefined): Reason | undefined {
  return member && isHeldUp(member.standing) ? member.why?.reason : undefined;
}

function tallyUp(batch: Batch, entry: RosterEntry, amount: number): void {
  batch.add(keys.tally(entry.upgrade, entry.rollout), `${entry.standing}#${entry.stage}`, amount);
}

/**
 * The only way to write a member. The roster, the tally, the slots and the claim all follow from the difference, in
 * the same transaction, so that none of them can drift.
 */
export function putMember(batch: Batch, after: Member | undefined, before: Member | undefined): void {
  if (after) batch.put(MEMBER, after, before);
  else if (before) batch.remove(MEMBER, before);

  const [was, is] = [before && entryOf(before), after && entryOf(after)];
  const [moved, reason] = [!sameData(was, is), listedReason(after)];
  if (is && (moved || reason !== listedReason(before))) batch.overwrite(ROSTER, { ...is, reason });
  if (moved) {
    if (was) batch.discard(ROSTER.key(was));
    // An older rollout keeps the count of what it had finished.
    const movedOn = was && is && was.rollout !== is.rollout;
    if (was && !(movedOn && isFinal(was.standing))) tallyUp(batch, was, -1);
    if (movedOn && !isFinal(was.standing)) tallyUp(batch, { ...was, standing: "skipped" }, 1);
    if (is) tallyUp(batch, is, 1);
  }

  if (sameData(before?.slot, after?.slot)) return;
  if (before?.slot) batch.add(keys.slots(before.upgrade, before.slot.pool), `#${before.slot.stage}`, -1);
  if (after?.slot) batch.add(keys.slots(after.upgrade, after.slot.pool), `#${after.slot.stage}`, 1);
  if (after?.slot && !before?.slot) batch.put(CLAIM, { cluster: after.cluster, upgrade: after.upgrade }, undefined);
  if (before?.slot && !after?.slot) batch.discard(keys.claim(before.cluster));
}

/**
 * Changes a member as it now is, and has `step-cluster` look at it. One that has moved on to another rollout, or for
 * which `change` gives nothing, is left alone.
 */
export async function changeMember(
  state: State,
  { upgrade, cluster, rollout }: Member,
  change: (member: Member) => Member | undefined,
): Promise<void> {
  await untilWritten(async () => {
    const member = await state.table.get(MEMBER, keys.member(upgrade, cluster));
    const after = member?.rollout === rollout ? change(member) : undefined;
    if (!after) return true;
    const batch = new Batch(state);
    putMember(batch, { ...after }, member);
    batch.send({ type: "step-cluster", upgrade, cluster });
    return (await batch.commit()) || undefined;
  });
}

export interface MemberWrite {
  before: Member;
  after: Member;
  changes: TaskChange[];
  /** Adds what belongs in the same transaction as one task's change. */
  withChange?(batch: Batch, change: TaskChange): void;
  /** Adds what belongs in the same transaction as the member's own change. */
  withMember?(batch: Batch): void;
}

/**
 * Writes a member with its tasks. Every part is conditional on the member, which makes this the cluster's one writer.
 * Changes that do not fit one transaction go ahead in parts, and the member's own change comes with the last.
 * Returns the member as it is stored, or nothing if a condition failed.
 */
export async function saveMember(state: State, write: MemberWrite): Promise<Member | undefined> {
  let current = write.before;
  let batch = new Batch(state);
  for (const change of write.changes) {
    if (batch.size >= TASK_WRITES_PER_BATCH) {
      const unchanged = { ...current };
      putMember(batch, unchanged, current);
      if (!(await batch.commit())) return undefined;
      current = unchanged;
      batch = new Batch(state);
    }
    if (change.before) batch.discard(TASK.key(change.before));
    if (change.after) batch.overwrite(TASK, change.after);
    write.withChange?.(batch, change);
  }
  const saved = { ...write.after };
  putMember(batch, saved, current);
  write.withMember?.(batch);
  return (await batch.commit()) ? saved : undefined;
}

export async function readTally(table: Table, rollout: Rollout): Promise<Tally> {
  const tally: Tally = new Map();
  for (const [counter, amount] of Object.entries(await table.counters(keys.tally(rollout.upgrade, rollout.number)))) {
    const [standing, stage = ""] = counter.split("#");
    if (amount !== 0) tally.set(stage, { ...tally.get(stage), [standingSchema.parse(standing)]: amount });
  }
  return tally;
}

/** Clusters that hold a slot, by stage. They may still be finishing a node of an older rollout. */
export async function readSlots(table: Table, rollout: Rollout): Promise<Map<string, number>> {
  const counters = await table.counters(keys.slots(rollout.upgrade, slotPool(rollout)));
  return new Map(Object.entries(counters).flatMap(([counter, held]) => (held ? [[counter.slice(1), held]] : [])));
}

export async function readMembers(
  table: Table,
  rollout: Rollout,
  which: { standing?: Standing; stage?: string; limit: number; after?: string },
): Promise<{ members: Member[]; next?: string }> {
  const range = ranges.roster(rollout.upgrade, rollout.number, which.standing, which.stage);
  const { records, next } = await table.page(ROSTER, { ...range, limit: which.limit, after: which.after });
  const members = await Promise.all(
    records.map(({ cluster }) => table.get(MEMBER, keys.member(rollout.upgrade, cluster))),
  );
  // A member may have moved on since its entry was read.
  const current = (member: Member | undefined): member is Member =>
    member?.rollout === rollout.number &&
    (which.standing === undefined || member.standing === which.standing) &&
    (which.stage === undefined || member.stage === which.stage);
  return { members: members.filter(current), next };
}
