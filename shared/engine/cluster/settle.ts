import type { NodeTask, TaskChange } from "../../model/records/node-task.ts";

const PHASES_KEPT = 10;

export function dated({ before, after }: TaskChange, now: number): TaskChange {
  if (!before || !after || (before.phase === after.phase && before.why?.reason === after.why?.reason))
    return { before, after };
  const timeline: NodeTask["timeline"] =
    before.phase === after.phase
      ? after.timeline
      : [...(before.timeline ?? []).slice(-PHASES_KEPT), [after.phase, now]];
  return { before, after: { ...after, since: now, timeline } };
}
