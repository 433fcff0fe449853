import { sameData } from "../model/digest.ts";
import { isFinal, type Member, type Standing, standingSchema } from "../model/records/member.ts";
import { type Rollout, slotPool, type Tally } from "../model/records/rollout.ts";
import type { TaskChange } from "../model/records/task.ts";
import { Batch, type State } from "./batch.ts";
import { keys, ranges } from "./keys.ts";
import { CLAIM, MEMBER, ROSTER, type RosterEntry, TASK } from "./kinds.ts";
import type { Table } from "./table.ts";

/** The most writes that one `putMember` adds to a batch, apart from counters that members share. */
export const WRITES_PER_MEMBER = 4;
const TASKS_PER_BATCH = 40;

function entryOf({ upgrade, rollout, standing, stage, cluster }: Member): RosterEntry {
  return { upgrade, rollout, standing, stage, cluster };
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
  if (!sameData(was, is)) {
    if (was) batch.discard(ROSTER.key(was));
    if (is) batch.overwrite(ROSTER, is);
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

function putTasks(batch: Batch, changes: TaskChange[]): void {
  for (const { before } of changes) if (before) batch.discard(TASK.key(before));
  for (const { after } of changes) if (after) batch.overwrite(TASK, after);
}

/**
 * Writes a member with its tasks. Every part is conditional on the member, which makes this the cluster's one writer.
 * Changes that do not fit one transaction go ahead in parts, and the member's own change comes with the last.
 */
export async function saveMember(
  state: State,
  work: { before: Member; after: Member; changes: TaskChange[] },
  complete: (batch: Batch) => void,
): Promise<boolean> {
  let current = work.before;
  let done = 0;
  for (; work.changes.length - done > TASKS_PER_BATCH; done += TASKS_PER_BATCH) {
    const batch = new Batch(state);
    const unchanged = { ...current };
    putMember(batch, unchanged, current);
    putTasks(batch, work.changes.slice(done, done + TASKS_PER_BATCH));
    if (!(await batch.commit())) return false;
    current = unchanged;
  }
  const batch = new Batch(state);
  putMember(batch, { ...work.after }, current);
  putTasks(batch, work.changes.slice(done));
  complete(batch);
  return batch.commit();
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
