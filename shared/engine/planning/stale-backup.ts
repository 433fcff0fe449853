import { digestOf } from "../../data/digest.ts";
import { type DoneMark, doneMarkOf, failureMarkOf } from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import { isKubernetesUpgrade } from "../../model/plan.ts";
import type { ClusterCondition } from "../../model/records/cluster-rollout.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import type { Revision } from "../../model/records/plan-record.ts";
import type { Restored, RestoredPlan } from "../../model/records/upgrade-record.ts";
import { standing, tagForm } from "../../model/version.ts";
import { count, targetOf } from "../../text/wording.ts";
import { isoTime } from "../../time/clock.ts";
import type { ClusterContext } from "../context.ts";
import { planHash } from "../plan-hash.ts";
import type { PlanGoal } from "./goals.ts";

// A backup has the targets of its day, and the nodes may have moved on since. Their marks tell.

type Mark = Pick<DoneMark, "run" | "version" | "hash" | "at" | "tick" | "restore">;

const DIGITS = /\d+/g;

/** What a person can edit in a Plan to make nodes run it again. */
export function digestsOf(revision: Revision): Pick<RestoredPlan, "name" | "source" | "inputs"> {
  const { metadata, spec } = revision.plan;
  const inClusters = Object.fromEntries((spec.secrets ?? []).map(({ name }) => [name, ""]));
  return {
    name: metadata.name,
    source: digestOf([spec.version, spec.channel]),
    inputs: planHash(revision.plan, "", { ...inClusters, ...revision.secrets }),
  };
}

/** What a person has edited since the restore is no longer the backup's, even once it is edited back. */
export function afterEdits(restored: Restored, revisions: Revision[]): Restored {
  const current = revisions.filter(({ plan }) => !plan.recipe).map(digestsOf);
  const plans = restored.plans.map((plan) => {
    const now = current.find(({ name }) => name === plan.name) ?? plan;
    const unlessEdited = (part: "source" | "inputs"): string | undefined =>
      now[part] === plan[part] ? plan[part] : undefined;
    return { ...plan, source: unlessEdited("source"), inputs: unlessEdited("inputs") };
  });
  return { ...restored, plans };
}

/** The time of the backup that this mark came after, if it is the work of a pipeline whose records are not here. */
function missedSince({ runs }: Restored, { restores }: RestoredPlan, mark: Mark): number | undefined {
  // The pipeline of one restore is known up to the backup of the next, and the first pipeline up to the first backup.
  const next = restores[restores.findIndex(({ at }) => at === mark.restore) + 1];
  return next && Date.parse(mark.at) > next.madeAt && !runs.includes(mark.run) ? next.madeAt : undefined;
}

/** Names that differ only in their numbers have an order, as 2026-09 and 2026-10 do. */
function isLater(version: string, than: string): boolean {
  const order = standing(version, than);
  if (order !== "unknown") return order === "newer";
  const alike = version.replace(DIGITS, "0") === than.replace(DIGITS, "0");
  return alike && version.localeCompare(than, "en", { numeric: true }) > 0;
}

/** What the node has had that this goal would take it back from, as the end of "has had". */
function aheadOfGoal(situation: ClusterContext, backup: RestoredPlan, goal: PlanGoal, mark: Mark): string | undefined {
  const { rollout, upgrade } = situation;
  if (mark.hash === goal.hash) {
    if (goal.tick === undefined || (mark.tick ?? Date.parse(mark.at)) <= goal.tick) return undefined;
    return `a later round than this one of ${isoTime(goal.tick)}`;
  }
  const now = digestsOf(goal.revision);
  if (tagForm(mark.version) === tagForm(goal.version))
    return now.inputs === backup.inputs ? `${mark.version} with other Secrets or settings` : undefined;
  if (now.source !== backup.source) return undefined;
  const foundSince = goal.plan.spec.version === undefined && rollout.createdAt >= (upgrade.restored?.at ?? 0);
  return foundSince && isLater(goal.version, mark.version) ? undefined : `${mark.version} and not ${goal.version}`;
}

export function findingOn(
  situation: ClusterContext,
  restored: Restored,
  goal: PlanGoal,
  node: NodeView,
): string | undefined {
  const { name } = goal.plan.metadata;
  const backup = restored.plans.find((plan) => plan.name === name);
  // A Kubernetes upgrade goes by the node's own version, and so never goes back.
  if (!backup || isKubernetesUpgrade(goal.plan)) return undefined;
  const failure = failureMarkOf(node, name);
  const mark = failure?.touched && failure.hash !== goal.hash ? failure : doneMarkOf(node, name);
  const madeAt = mark && missedSince(restored, backup, mark);
  const ahead = mark && madeAt !== undefined && aheadOfGoal(situation, backup, goal, mark);
  return ahead
    ? `Node ${node.name} has run Plan ${name} since the restored backup of ${isoTime(madeAt)}, and has had ${ahead}.`
    : undefined;
}

/** A retry counts only once the reason has been shown: one that was meant for a failure takes no node back. */
export function overruledIn({ clusterRollout, rollout }: ClusterContext): string | undefined {
  const shown = clusterRollout.planned?.verdict?.why?.reason === "ChangedSinceBackup";
  return shown && clusterRollout.retry === "all" ? rollout.id : clusterRollout.overruled;
}

/** Why a restored rollout waits for a person in this cluster. */
export function changedSinceBackup(
  situation: ClusterContext,
  goals: PlanGoal[],
  nodes: NodeView[],
  tasks: NodeTask[],
): ClusterCondition | undefined {
  const { upgrade, rollout, clusterRollout } = situation;
  const { restored } = upgrade;
  if (!restored || overruledIn(situation) === rollout.id) return undefined;
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const findings = tasks.flatMap(({ phase, run, plan, node: name }) => {
    const [goal, node] = [goals.find((each) => each.plan.metadata.name === plan), byName.get(name)];
    const text = phase === "Pending" && !run && goal && node && findingOn(situation, restored, goal, node);
    return text ? { node: name, text } : [];
  });
  const [first] = findings;
  if (!first) return undefined;
  const others = new Set(findings.map(({ node }) => node)).size - 1;
  const more = others > 0 ? ` That holds for ${count(others, "more node")}.` : "";
  const target = targetOf(clusterRollout);
  return {
    reason: "ChangedSinceBackup",
    node: first.node,
    message: `${first.text}${more} This rollout could take it backwards, so no node starts. Apply your current files. To leave the cluster as it is: fleetroll skip ${target}. To run this rollout there anyway: fleetroll retry ${target}`,
  };
}
