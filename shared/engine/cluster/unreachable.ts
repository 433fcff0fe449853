import { HOUR, MINUTE, SECOND } from "../../model/clock.ts";
import { formatDuration } from "../../model/duration.ts";
import type { Why } from "../../model/reasons.ts";
import { isFinal, type Member } from "../../model/records/cluster-rollout.ts";
import type { ActiveTask, Task } from "../../model/records/node-task.ts";
import { plansDigest } from "../../model/records/rollout.ts";
import { type Decision, targetOf, type Work } from "../context.ts";
import { installedBy } from "../node/steps.ts";
import { succeeded } from "../node/verify.ts";
import { stagesOf, verifyTimeoutMs } from "../strategy.ts";
import { earliest, lookAgain } from "../timing.ts";
import { soakMs } from "./after-last-node.ts";
import { gateOf } from "./gate.ts";
import { failureOf, restAt } from "./next.ts";
import { settle } from "./settle.ts";

type Silence = Omit<Work, "revisions" | "holder" | "leaseMs" | "next">;

const NO_DEADLINE_MS = 15 * MINUTE;
/** Most often only the link is down. The cluster keeps its slot meanwhile, so a deadly release gets no further. */
const AGENT_OUTAGE_MS = 2 * HOUR;

function lostAt({ run }: ActiveTask, unreachableSince: number, timeoutMs: number): number {
  const stepEnds = (run.job?.at ?? run.stepAt) + Math.max(run.deadlineMs ?? NO_DEADLINE_MS, run.settleMs);
  // After fleetroll's own downtime, one failed call proves too little.
  return Math.max(stepEnds + timeoutMs, unreachableSince + Math.min(timeoutMs, MINUTE));
}

function whyLost(task: ActiveTask, why: Why, awayMs: number, deleted: boolean): Why {
  const away = formatDuration(Math.round(awayMs / SECOND) * SECOND);
  const cordon = task.run.step === "check" ? "" : " The node may still be cordoned.";
  const remedy = deleted
    ? `It was deleted, so once it is back: import it again, or kubectl uncordon ${task.node}`
    : `Once the cluster is back: fleetroll retry ${targetOf(task)}. To go on without it: fleetroll skip ${targetOf({ ...task, node: undefined })}`;
  return {
    reason: "LostDuringUpgrade",
    message: `The cluster went away while node ${task.node} was ${task.phase}, and has not answered for ${away}. ${why.message}${cordon} ${remedy}`,
  };
}

/** A node that only waited for the checks is done and uncordoned, though its cluster fails. */
function lost(task: ActiveTask, why: Why, now: number): Task {
  if (task.run.step === "check") return succeeded(task);
  return { ...task, phase: "Failed", why, since: now, cordoned: true, run: undefined, blocked: undefined };
}

function withoutSlot(member: Member): Member {
  return { ...member, slot: undefined, lease: undefined };
}

/** Nothing looks at it again until somebody asks. */
function leftAlone(member: Member): Member {
  return { ...withoutSlot(member), replan: false, unreachableSince: undefined, due: undefined };
}

/** Unless its stage allows for silent clusters, one that falls silent in its soak may have been killed by the release. */
function diedAfterUpgrade(situation: Silence): boolean {
  const { member, upgrade } = situation;
  const excused = stagesOf(upgrade.resource.spec).some(
    ({ name, maxUnreachable }) => name === member.stage && maxUnreachable,
  );
  const soaking = member.planned?.verdict?.standing === "succeeded" && soakMs(situation) > 0;
  return member.begun === true && !excused && (soaking || member.standing === "ailing");
}

function betweenNodes(situation: Silence, member: Member, why: Why): Member {
  const { now } = situation;
  // A look for late nodes that finds nobody changes no result, but a cluster that is soaking has to answer.
  const soaking = member.standing === "succeeded" && soakMs(situation) > 0;
  if (isFinal(member.standing) && !soaking && member.retry === undefined) return leftAlone(member);
  // Silence is no sign that a failure has cleared. A retry waits for an answer, unless silence was the failure.
  if (member.standing === "rechecking" && (member.retry === undefined || member.lostTo)) {
    return { ...leftAlone(member), standing: "failed", retry: undefined };
  }
  const failure = member.begun && member.retry === undefined && !member.dropped ? failureOf(situation) : undefined;
  if (failure && member.slot) return settle(leftAlone(member), now, failure);
  const gate = gateOf(situation);
  if (gate.kind === "closed" && gate.forGood) return settle(withoutSlot(member), now, restAt(situation, gate));
  const checkAt = lookAgain(now, member.blockedSince ?? now);
  return settle(withoutSlot(member), now, {
    standing: diedAfterUpgrade(situation) ? "ailing" : "unreachable",
    why,
    checkAt,
  });
}

/** A cluster that gives no answer keeps its slot only for nodes in progress, and only until they count as lost. */
export function whenUnreachable(situation: Silence, why: Why): Decision {
  const { now, upgrade, rollout, cluster, active } = situation;
  const unreachableSince = situation.member.unreachableSince ?? now;
  const member: Member = { ...situation.member, unreachableSince };
  const first = active.find(({ run }) => run.step !== "check") ?? active[0];
  if (!first) return { member: betweenNodes(situation, member, why), changes: [], orders: [] };

  const abandoned = (member.dropped ?? cluster.deletedAt ?? upgrade.deletedAt) !== undefined;
  const deadline = Math.max(
    unreachableSince + (cluster.agent && !abandoned ? AGENT_OUTAGE_MS : 0),
    ...active.map((task) => lostAt(task, unreachableSince, verifyTimeoutMs(upgrade.resource.spec, installedBy(task)))),
  );
  // A credential that is refused can be renewed, but nobody will do that for what they have given up.
  const givenUp = abandoned || rollout.number < upgrade.newest;
  const mayBeLost = why.reason === "Unreachable" || givenUp;
  if (!mayBeLost || now < deadline) {
    const checkAt = earliest(lookAgain(now, unreachableSince, SECOND, 15 * SECOND), mayBeLost ? deadline : undefined);
    return { member: settle(member, now, { standing: "blocked", why, checkAt }), changes: [], orders: [] };
  }
  const loss = (task: ActiveTask): Why => whyLost(task, why, now - unreachableSince, cluster.deletedAt !== undefined);
  const changes = active.map((before) => ({ before, after: lost(before, loss(before), now) }));
  const after: Member = {
    ...leftAlone(member),
    // A retry from before the loss does not cover it.
    retry: undefined,
    lostTo: { plan: first.plan, version: first.version },
    failure: first.run.step === "check" ? { ...loss(first), plans: plansDigest(rollout) } : member.failure,
  };
  const end =
    member.dropped?.reason === "SkippedByUser"
      ? { standing: "skipped" as const, why: member.dropped }
      : { standing: "failed" as const, why: { ...loss(first), node: first.node } };
  return { member: settle(after, now, end), changes, orders: [] };
}
