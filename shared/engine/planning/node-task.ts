import { cordonIsOurs, failureMarkOf } from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import { isChore } from "../../model/recipe.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import { isTrackedServer } from "../cluster/upgraded-servers.ts";
import { nodeFailed, nodeGone, nodeLost, nodeNotReady } from "../conditions/node.ts";
import type { ClusterContext } from "../context.ts";
import type { Need } from "../need.ts";

function isRetried({ retry }: ClusterRollout, node: string): boolean {
  return retry === "all" || (retry?.includes(node) ?? false);
}

/** A failure stands until a person retries or skips the node, or changes what failed. */
function standingFailure(fresh: NodeTask, node: NodeView, old: NodeTask | undefined): NodeTask | undefined {
  const same = (other: { revision: string; hash: string }): boolean =>
    other.revision === fresh.revision && other.hash === fresh.hash;
  const mark = failureMarkOf(node, fresh.plan);
  if (old?.phase === "Failed" && same(old)) {
    const kept = { ...old, rolloutId: fresh.rolloutId, rank: fresh.rank, after: fresh.after };
    // Somebody may have lifted the cordon since.
    return mark && old.why?.message.startsWith(mark.message)
      ? { ...kept, why: nodeFailed(fresh, mark, node), cordoned: cordonIsOurs(node) || undefined }
      : kept;
  }
  // One that left the node untouched is not held against it by a pipeline that never saw it.
  if (!mark?.touched || !same(mark) || mark.run === old?.forgiven) return undefined;
  return { ...fresh, phase: "Failed", why: nodeFailed(fresh, mark, node), cordoned: cordonIsOurs(node) || undefined };
}

/**
 * A node's task under one Plan. `fresh` is that task as if nothing had ever happened, and `old` what is recorded for
 * this very node.
 */
export function taskFor(
  clusterRollout: ClusterRollout,
  node: NodeView,
  need: Need,
  fresh: NodeTask,
  old: NodeTask | undefined,
): NodeTask | undefined {
  const inThisRollout = old?.rolloutId === fresh.rolloutId ? old : undefined;
  const finished = inThisRollout?.phase === "Succeeded" ? inThisRollout : undefined;
  switch (need.kind) {
    case "unselected":
      return finished;
    case "done":
      return finished ?? { ...fresh, phase: "Succeeded" };
    case "skip": {
      // A node that our own Job took past the target has failed, and holds the others back until a person has looked.
      const excused = isRetried(clusterRollout, node.name) || clusterRollout.skippedNodes?.includes(node.name);
      const overshot = need.why.reason === "AlreadyNewer" && !excused ? standingFailure(fresh, node, old) : undefined;
      if (overshot?.why?.reason === "VersionMismatch") return overshot;
      const forgiven = excused ? failureMarkOf(node, fresh.plan)?.run : old?.forgiven;
      return finished ?? { ...fresh, phase: "Skipped", why: need.why, ...(forgiven && { forgiven }) };
    }
    case "blocked":
    case "upgrade":
    case "verify":
      break;
  }
  if (clusterRollout.skippedNodes?.includes(node.name)) {
    const why: Condition = {
      reason: "SkippedByUser",
      message: `Node ${node.name} was skipped. A retry takes that back.`,
    };
    return { ...fresh, phase: "Skipped", why };
  }
  if (need.kind === "blocked") return { ...fresh, why: need.why, blocked: true };
  const retried = isRetried(clusterRollout, node.name);
  const failed = retried ? undefined : standingFailure(fresh, node, old);
  if (failed) return failed;

  const forgiven = retried ? failureMarkOf(node, fresh.plan)?.run : old?.forgiven;
  const { warnings, earlierBaseline, interruptions } = inThisRollout ?? {};
  const pending: NodeTask = { ...fresh, forgiven, warnings, earlierBaseline, interruptions };
  if (node.ready || fresh.server) return pending;
  const { reason, message } = nodeNotReady(node.name, false);
  return { ...pending, why: { reason, message }, blocked: true };
}

/** The loss of a node that may be its upgrade's doing stands until a person retries or skips that node. */
export function standingLoss(situation: ClusterContext, old: NodeTask): NodeTask | undefined {
  const { clusterRollout, rollout, now } = situation;
  if (isRetried(clusterRollout, old.node) || clusterRollout.skippedNodes?.includes(old.node) || isChore(old.part))
    return undefined;
  const kept = { ...old, rolloutId: rollout.id };
  if (old.phase === "Failed" && old.why?.reason === "NodeLost") return old.rolloutId === rollout.id ? old : kept;
  const failed = old.phase === "Failed" && (old.touched ?? old.cordoned);
  if (!failed && !isTrackedServer(situation, old)) return undefined;
  const when = failed ? `after its upgrade had failed (${old.why?.reason})` : "after its upgrade";
  const why = nodeFailed(old, nodeLost(old, when), null);
  return { ...kept, phase: "Failed", why, blocked: undefined, cordoned: undefined, since: now };
}

/** What stays of a task whose node has left the cluster, if that is no failure. */
export function taskWithoutNode(old: NodeTask, now: number): NodeTask {
  if (old.why?.reason === "NodeGone") return old;
  return { ...old, phase: "Skipped", why: nodeGone(old.node), blocked: undefined, cordoned: undefined, since: now };
}
