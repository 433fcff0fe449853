import { dropRetiredCredential } from "../../functions/observe-cluster/forget-cluster.ts";
import { memberEvents, taskEvents } from "../engine/cluster/events.ts";
import type { Situation } from "../engine/context.ts";
import { preflightEvents } from "../engine/preflight/record.ts";
import type { Context } from "../handler-context.ts";
import { sameData } from "../model/digest.ts";
import type { Member } from "../model/records/cluster-rollout.ts";
import type { TaskChange } from "../model/records/node-task.ts";
import { saveMember } from "./cluster-rollouts.ts";
import { recordEvent } from "./events.ts";
import { ranges } from "./keys.ts";
import { CLUSTER, MEMBER, UPGRADE } from "./kinds.ts";
import { type Batch, nudge } from "./transaction.ts";

export interface Recording {
  member: Member;
  changes: TaskChange[];
  /** It begins something, so it holds only if nobody has paused, aborted or edited since the records were read. */
  guarded?: boolean;
  /** Actions follow. The write proves that they were decided on records that no other worker was changing. */
  acting?: boolean;
}

async function handClusterOn(context: Context, { cluster }: Situation): Promise<void> {
  const members = await context.table.all(MEMBER, ranges.members(cluster.name));
  const waiting = members.filter(({ why }) => why?.reason === "ClusterBusy");
  await nudge(
    context,
    ...waiting.map(({ upgrade }) => ({ type: "step-cluster" as const, upgrade, cluster: cluster.name })),
  );
  const { name, fromRun } = cluster;
  if (cluster.deletedAt !== undefined) await nudge(context, { type: "observe-cluster", cluster: name, fromRun });
  await dropRetiredCredential(context, cluster);
}

/** Writes what was decided about a cluster, and tells whom it concerns. Returns the stored member, or nothing if the records had moved on. */
export async function recordDecision(
  context: Context,
  stored: Situation,
  recording: Recording,
): Promise<Member | undefined> {
  const { member: before, upgrade, cluster } = stored;
  const { member: after, guarded, acting } = recording;
  const changes = recording.changes.filter((change) => !sameData(change.before, change.after));
  if (changes.length === 0 && !acting && sameData(before, after)) return before;

  const saved = await saveMember(context, {
    before,
    after,
    changes,
    withChange(batch: Batch, change: TaskChange): void {
      for (const event of taskEvents(after, change)) recordEvent(batch, event);
    },
    withMember(batch: Batch): void {
      for (const event of preflightEvents(before, after)) recordEvent(batch, event);
      for (const event of memberEvents(before, after)) recordEvent(batch, event, upgrade);
      if (guarded) {
        batch.requireUnchanged(UPGRADE, upgrade);
        batch.requireUnchanged(CLUSTER, cluster);
        if (stored.protections) batch.requireUnchanged(CLUSTER, stored.protections.cluster);
      }
      if (before.standing !== after.standing || !sameData(before.slot, after.slot)) {
        batch.send({ type: "advance-rollout", upgrade: after.upgrade });
      }
    },
  });
  if (!saved) return undefined;
  context.onProgress?.({ member: after, changes });
  if (before.slot && !after.slot) await handClusterOn(context, stored);
  return saved;
}
