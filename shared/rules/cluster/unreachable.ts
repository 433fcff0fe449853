import { MINUTE, SECOND } from "../../model/clock.ts";
import { formatDuration } from "../../model/duration.ts";
import type { Why } from "../../model/reasons.ts";
import { isFinal, type Member } from "../../model/records/member.ts";
import type { ActiveTask, Task } from "../../model/records/task.ts";
import { succeeded } from "../node/verify.ts";
import { verifyTimeoutMs } from "../strategy.ts";
import { earliest, lookAgain } from "../timing.ts";
import { soakMs } from "./after-last-node.ts";
import { gateOf } from "./gate.ts";
import { failureOf, restAt } from "./next.ts";
import { settle } from "./settle.ts";
import { type Decision, targetOf, type Work } from "./work.ts";

const NO_DEADLINE_MS = 15 * MINUTE;

function lostAt({ run }: ActiveTask, unreachableSince: number, timeoutMs: number): number {
  const stepEnds = (run.job?.at ?? run.stepAt) + Math.max(run.deadlineMs ?? NO_DEADLINE_MS, run.settleMs);
  // After fleetroll's own downtime, one failed call proves too little.
  return Math.max(stepEnds + timeoutMs, unreachableSince + Math.min(timeoutMs, MINUTE));
}

function lost(task: ActiveTask, why: Why, awayMs: number, now: number): Task {
  if (task.run.step === "check") return succeeded(task);
  const message = `The cluster went away while node ${task.node} was ${task.phase}, and has not answered for ${formatDuration(Math.round(awayMs / SECOND) * SECOND)}. ${why.message} The node may still be cordoned. Once the cluster is back: fleetroll retry ${targetOf(task)}`;
  return {
    ...task,
    phase: "Failed",
    why: { reason: "LostDuringUpgrade", message },
    since: now,
    cordoned: true,
    run: undefined,
    blocked: undefined,
  };
}

/** A cluster that gives no answer keeps its slot only for nodes in progress, and only until they count as lost. */
export function whenUnreachable(situation: Omit<Work, "revisions" | "holder" | "next">, why: Why): Decision {
  const { now, upgrade, active } = situation;
  const unreachableSince = situation.member.unreachableSince ?? now;
  const member: Member = { ...situation.member, unreachableSince };
  const freed: Member = { ...member, slot: undefined, lease: undefined };
  const only = (after: Member): Decision => ({ member: after, changes: [], orders: [] });

  if (active.length === 0) {
    // A look for late nodes that finds nobody changes no result, but a cluster that is soaking has to answer.
    const soaking = member.standing === "succeeded" && soakMs(situation) > 0;
    if (isFinal(member.standing) && !soaking && member.retry === undefined) {
      return only({ ...freed, replan: false, unreachableSince: undefined, due: undefined });
    }
    // Silence is no sign that a failure has cleared.
    if (member.standing === "rechecking") {
      return only({ ...freed, standing: "failed", replan: false, unreachableSince: undefined, due: undefined });
    }
    const failure = member.begun && member.retry === undefined && !member.dropped ? failureOf(situation) : undefined;
    if (failure && member.slot)
      return only(settle({ ...freed, replan: false, unreachableSince: undefined }, now, failure));
    const gate = gateOf(situation);
    if (gate.kind === "closed" && gate.forGood) return only(settle(freed, now, restAt(situation, gate)));
    return only(
      settle(freed, now, { standing: "unreachable", why, checkAt: lookAgain(now, member.blockedSince ?? now) }),
    );
  }

  const timeoutMs = verifyTimeoutMs(upgrade.resource.spec);
  const deadline = Math.max(...active.map((task) => lostAt(task, unreachableSince, timeoutMs)));
  const mayBeLost = why.reason === "Unreachable";
  if (!mayBeLost || now < deadline) {
    const checkAt = earliest(lookAgain(now, unreachableSince, SECOND, 15 * SECOND), mayBeLost ? deadline : undefined);
    return only(settle(member, now, { standing: "blocked", why, checkAt }));
  }
  const changes = active.map((before) => ({ before, after: lost(before, why, now - unreachableSince, now) }));
  const failed = changes.find(({ after }) => after.phase === "Failed")?.after;
  const rest = failed?.why
    ? settle({ ...freed, replan: false, unreachableSince: undefined }, now, {
        standing: "failed",
        why: { ...failed.why, node: failed.node },
      })
    : settle(freed, now, { standing: "unreachable", why, checkAt: now + SECOND });
  return { member: rest, changes, orders: [] };
}
