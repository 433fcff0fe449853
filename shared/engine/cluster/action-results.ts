// Takes the results of one round's actions into the records, before the next round decides.

import { CALL_DEADLINE_MS } from "../../model/cluster-client.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { ActiveTask, Run, StoredRefusal } from "../../model/records/node-task.ts";
import { excerpt } from "../../text/wording.ts";
import { SECOND } from "../../time/clock.ts";
import type { BatchResult, ReconcileRecords } from "../context.ts";
import { describeAction, isDisruptive } from "../refusals.ts";
import { backOffBlocked } from "../timing.ts";
import { isReleasing } from "./lease.ts";

const RETRY_MS = 5 * SECOND;
/** After this many stale actions in a row, the next counts as refused. */
const MAX_STALE = 5;

export function applyResultsToTask(task: ActiveTask, results: BatchResult[], now: number): ActiveTask {
  const result = results.find(({ batch }) => batch.run === task.run.id);
  if (!result) return task;
  const run: Run = { ...task.run };
  // An answer that comes after its action has expired must not be counted for a later action.
  const inTime = now < result.batch.expiresAt + CALL_DEADLINE_MS;
  if (run.unsettled && inTime && !result.unknown && result.batch.actions.some(isDisruptive)) {
    run.unsettled = run.unsettled.count > 1 ? { ...run.unsettled, count: run.unsettled.count - 1 } : undefined;
  }
  for (const { action, outcome } of result.outcomes) {
    if (outcome.result === "done" && action.kind === "createJob" && run.job?.name === action.job.metadata.name) {
      run.job = { ...run.job, confirmed: true };
    }
  }
  if (result.unknown) return { ...task, run };

  const stale = result.outcomes.find(({ outcome }) => outcome.result === "stale")?.action;
  run.stale = stale ? (run.stale ?? 0) + 1 : undefined;
  run.refusal = refusalIn(result, now + RETRY_MS);
  if (stale && !run.refusal && (run.stale ?? 0) >= MAX_STALE) {
    const message = "what it needs is gone, or somebody else keeps changing it";
    run.refusal = { action: stale.kind, status: 409, message, subject: describeAction(stale), retryAt: now + SECOND };
  }
  return { ...task, run };
}

export function applyResultsToCluster(
  { clusterRollout, now }: ReconcileRecords,
  results: BatchResult[],
): ClusterRollout {
  const result = results.find(({ batch }) => batch.run === undefined);
  if (!result || result.unknown) return clusterRollout;
  const [first] = result.outcomes;
  if (first?.action.kind === "deleteLease") {
    // After a stale deletion the Lease is read again. One that the API server refuses to delete expires.
    const ended = first.outcome.result === "done" || first.outcome.result === "refused";
    // If another worker has finished the release, what is stored now is a new Lease.
    if (!ended || !isReleasing(clusterRollout)) return clusterRollout;
    // A refusal does not show that an earlier deletion, which got no answer, will not land.
    const validUntil = first.outcome.result === "done" ? 0 : (clusterRollout.lease?.validUntil ?? 0);
    return { ...clusterRollout, lease: { token: "", validUntil, deletionsLeft: 0 } };
  }
  const refusal = refusalIn(result, backOffBlocked({ now, clusterRollout }, RETRY_MS));
  if (!refusal && clusterRollout.refusal?.action !== first?.action.kind) return clusterRollout;
  return { ...clusterRollout, refusal };
}

function refusalIn(result: BatchResult, retryAt: number): StoredRefusal | undefined {
  for (const { action, outcome } of result.outcomes) {
    if (outcome.result !== "refused") continue;
    const { status, message } = outcome;
    return { action: action.kind, status, message: excerpt(message), subject: describeAction(action), retryAt };
  }
  return undefined;
}
