import type { ClusterRollout } from "../../shared/model/records/cluster-rollout.ts";
import type { NodeTask } from "../../shared/model/records/node-task.ts";
import type { Census } from "./census.ts";
import type { Carried } from "./records.ts";

function revivedClusterRollout(clusterRollout: ClusterRollout, census: Census, now: number): ClusterRollout {
  const { standing, dropped, due, slot, retry } = clusterRollout;
  // A failure waits for a person, and a cluster whose stage is not open for its rollout.
  const atRest = dropped || standing === "failed" || standing === "waiting" || standing === "halted";
  const idle = atRest && due === undefined && !slot && retry === undefined;
  return {
    ...clusterRollout,
    slot: census.holdsSlot(clusterRollout) ? clusterRollout.slot : undefined,
    // The Lease was the old pipeline's. Taking it anew has the nodes' marks read before anything is done.
    lease: undefined,
    overruled: undefined,
    // The time that the backup lay on a shelf does not count towards giving a node up as lost.
    unreachableSince:
      clusterRollout.slot && clusterRollout.unreachableSince !== undefined ? now : clusterRollout.unreachableSince,
    replan: clusterRollout.replan || (standing !== "failed" && !dropped),
    due: idle ? undefined : now,
  };
}

/** Planning makes up for a task that is left out, and a node in progress is then taken over from its marks. */
function keepsTask(task: NodeTask, census: Census): boolean {
  if (!census.takeTask(task) || !census.hasMember(task)) return false;
  const { run, revision } = task;
  if (!run) return revision === "" || census.hasRevision(revision);
  // An ending is carried out whatever the marks say, and would mark as failed a node that has succeeded since.
  if (run.ending?.phase === "Failed") return false;
  return census.holdsSlot(task) && (run.revision === undefined || census.hasRevision(run.revision));
}

/**
 * A record as the new pipeline starts with it, or nothing if it fits with no other. Messages stay behind, so whatever
 * may have been waiting for one is due now.
 */
export function revived(carried: Carried, census: Census, now: number): Carried | undefined {
  const { kind, record } = carried;
  switch (kind) {
    case "cluster":
      // That look also enrols a cluster whose member was missed.
      return census.hasCluster(record) ? { kind, record: { ...record, due: now } } : undefined;
    case "credential":
    case "identity":
      return census.hasCluster({ name: record.cluster, fromRun: record.fromRun }) ? carried : undefined;
    case "channel":
      return { kind, record: { ...record, readingUntil: undefined } };
    case "delivery":
      return { kind, record: { ...record, due: Math.min(record.due, now) } };
    case "resolution": {
      const upgrade = census.upgrades.get(record.upgrade);
      return upgrade && { kind, record: { ...record, due: upgrade.deletedAt === undefined ? now : undefined } };
    }
    case "rollout": {
      const { upgrade, number } = record;
      if (!census.hasRollout(upgrade, number)) return undefined;
      const inUse = number === census.newestOf(upgrade) && number > (census.upgrades.get(upgrade)?.buried ?? 0);
      return { kind, record: { ...record, due: inUse ? now : undefined } };
    }
    case "member":
      return census.hasMember(record) ? { kind, record: revivedClusterRollout(record, census, now) } : undefined;
    case "task":
      return keepsTask(record, census) ? carried : undefined;
    case "plan":
    case "revision":
    case "secret":
    case "url":
    case "token":
    case "endedSession":
    case "event":
      return carried;
    // These are written from the census, with the pause in them.
    case "settings":
    case "upgrade":
      return undefined;
  }
}
