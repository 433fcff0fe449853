import type { Verdict } from "../../model/records/cluster-rollout.ts";
import { SECOND } from "../../time/clock.ts";
import { unlessForbidden } from "../cluster-reader.ts";
import { isFinal, toReady, toSameState, toVerdict } from "../cluster-state.ts";
import type { ReconcileContext } from "../context.ts";
import type { Gate } from "../gate.ts";
import { isStageUnstarted } from "../rollout/stage-gate.ts";
import { lookAgain } from "../timing.ts";
import { afterLastNode } from "./after-last-node.ts";
import { otherHolder } from "./lease.ts";
import { blocked, failureOf, type Next, restAt } from "./next.ts";
import { startNodes } from "./start-nodes.ts";
import { upgradedServerHasLeft } from "./upgraded-servers.ts";

async function conclude(work: ReconcileContext, gate: Gate, verdict: Verdict): Promise<Next> {
  const { standing } = verdict;
  const { clusterRollout, now } = work;
  if (standing === "succeeded")
    return (await upgradedServerHasLeft(work.reader, work)) ? { kind: "plan" } : await afterLastNode(work);
  if (standing !== "blocked") return toVerdict(verdict);
  if (gate.kind === "closed" && gate.forGood) return restAt(work, gate);
  // Only planning can tell whether this has cleared.
  const plannedAt = clusterRollout.planned?.at ?? now;
  const requeueAt = lookAgain(plannedAt, clusterRollout.blockedSince ?? plannedAt, 2 * SECOND);
  // Over a slow link planning takes longer than the first wait, so the verdict is shown before it is questioned.
  const shown = clusterRollout.standing === "blocked";
  return now >= requeueAt && shown ? { kind: "plan" } : toVerdict(verdict, requeueAt);
}

/** What follows from the records alone, or else the task that is first in line. */
export async function nextMove(work: ReconcileContext, gate: Gate): Promise<Next> {
  const { clusterRollout, rollout, active, now } = work;
  const [head] = work.next;
  const unplanned =
    clusterRollout.replan || !clusterRollout.planned || work.next.some(({ rolloutId }) => rolloutId !== rollout.id);

  if (gate.kind === "closed" && gate.standing === "skipped") {
    if (clusterRollout.dropped) return restAt(work, gate);
    if (isFinal(clusterRollout.standing)) return toSameState(clusterRollout, clusterRollout.why);
    return (clusterRollout.planned && failureOf(work)) ?? restAt(work, gate);
  }
  const hold: Next = { kind: "hold", requeueAt: now + SECOND };
  if (unplanned) {
    if (gate.kind === "hold") return hold;
    // A cluster is not even read before its stage's turn, unless it is surveyed, or counts as failed until then.
    const unread = !clusterRollout.planned && !clusterRollout.survey && clusterRollout.standing !== "rechecking";
    return gate.kind === "closed" && gate.standing === "waiting" && unread ? restAt(work, gate) : { kind: "plan" };
  }
  const failed = failureOf(work);
  if (failed) return failed;
  if (clusterRollout.planned?.verdict)
    return active.length > 0 ? { kind: "hold" } : await conclude(work, gate, clusterRollout.planned.verdict);
  // One more look at the whole cluster, for nodes that joined or came back, decides how it ends.
  if (!head) return active.length > 0 ? { kind: "hold" } : { kind: "plan" };

  if (gate.kind === "hold") return hold;
  if (gate.kind === "closed") return restAt(work, gate);
  if (active.some(({ run }) => run.ending?.phase === "Failed")) return { kind: "hold" };
  const early = !clusterRollout.begun && isStageUnstarted(work.upgrade, rollout, clusterRollout.stage);
  if (clusterRollout.slot && (clusterRollout.slot.stage !== clusterRollout.stage || early)) return toReady();
  if (work.busyWith !== undefined) {
    const message = `Upgrade ${work.busyWith} has nodes in progress in this cluster, or waits there for one that is down since its upgrade, and the two take turns. If that one was interrupted, run it again or abort it.`;
    return blocked(work, { reason: "ClusterBusy", message });
  }
  return await unlessForbidden(
    (async (): Promise<Next> => {
      const next = await startNodes(work, head);
      const other = next.kind === "ready" ? await otherHolder(work) : undefined;
      return other
        ? {
            ...blocked(work, other),
            requeueAt: lookAgain(now, clusterRollout.blockedSince ?? now, SECOND, 10 * SECOND),
          }
        : next;
    })(),
    (why) => blocked(work, why),
  );
}
