import { digestOf } from "../../data/digest.ts";
import { type DoneMark, doneMarkOf, failureMarkOf } from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import { isKubernetesUpgrade } from "../../model/plan.ts";
import type { ClusterCondition } from "../../model/records/cluster-rollout.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import type { Revision } from "../../model/records/plan-record.ts";
import type { Restored, RestoredPlan } from "../../model/records/upgrade-record.ts";
import { compareToTarget, tagForm } from "../../model/version.ts";
import { targetOf } from "../../text/wording.ts";
import { formatTime } from "../../time/format-time.ts";
import { changedSinceBackup, type RunSinceBackup } from "../conditions/planning.ts";
import type { ClusterContext, PlanningContext } from "../context.ts";
import { planHash } from "../plan-hash.ts";
import type { PathPlan } from "./upgrade-path.ts";

// A restored backup has the targets of the day it was made. The nodes' annotations show whether they have moved on.

type Mark = Pick<DoneMark, "run" | "version" | "hash" | "at" | "tick" | "restore">;

const DIGITS = /\d+/g;

/** Digests of what a user can edit in a Plan to make nodes run it again. */
export function digestsOf(revision: Revision): Pick<RestoredPlan, "name" | "source" | "inputs"> {
  const { metadata, spec } = revision.plan;
  const inClusters = Object.fromEntries((spec.secrets ?? []).map(({ name }) => [name, ""]));
  return {
    name: metadata.name,
    source: digestOf([spec.version, spec.channel]),
    inputs: planHash(revision.plan, "", { ...inClusters, ...revision.secrets }),
  };
}

/** What a user has edited since the restore no longer comes from the backup, even if it is edited back. */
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

/** The time of the backup that lacks this run, if one does. */
function backupMissing({ runs }: Restored, { restores }: RestoredPlan, mark: Mark): number | undefined {
  // A mark names the restore that its pipeline came from. That pipeline's records end at the next restored backup.
  const next = restores[restores.findIndex(({ at }) => at === mark.restore) + 1];
  return next && Date.parse(mark.at) > next.madeAt && !runs.includes(mark.run) ? next.madeAt : undefined;
}

/** Names that differ only in their numbers can be compared too, as 2026-09 and 2026-10. */
function isLater(version: string, than: string): boolean {
  const comparison = compareToTarget(version, than);
  if (comparison !== "unknown") return comparison === "newer";
  const alike = version.replace(DIGITS, "0") === than.replace(DIGITS, "0");
  return alike && version.localeCompare(than, "en", { numeric: true }) > 0;
}

/** What the node has had that this Plan would undo. */
function wouldUndo(context: ClusterContext, backup: RestoredPlan, of: PathPlan, mark: Mark): string | undefined {
  const { rollout, upgrade } = context;
  if (mark.hash === of.hash) {
    if (of.tick === undefined || (mark.tick ?? Date.parse(mark.at)) <= of.tick) return undefined;
    return `a later round than this one of ${formatTime(of.tick)}`;
  }
  const now = digestsOf(of.revision);
  if (tagForm(mark.version) === tagForm(of.version))
    return now.inputs === backup.inputs ? `${mark.version} with other Secrets or settings` : undefined;
  if (now.source !== backup.source) return undefined;
  const fromChannelSince = of.plan.spec.version === undefined && rollout.createdAt >= (upgrade.restored?.at ?? 0);
  return fromChannelSince && isLater(of.version, mark.version) ? undefined : `${mark.version} and not ${of.version}`;
}

export function findRunSinceBackup(context: ClusterContext, of: PathPlan, node: NodeView): RunSinceBackup | undefined {
  const { restored } = context.upgrade;
  const plan = of.plan.metadata.name;
  const backup = restored?.plans.find(({ name }) => name === plan);
  // A Kubernetes upgrade goes by the node's own version, and so never goes back.
  if (!restored || !backup || isKubernetesUpgrade(of.plan)) return undefined;
  const failure = failureMarkOf(node, plan);
  const mark = failure?.touched && failure.hash !== of.hash ? failure : doneMarkOf(node, plan);
  const madeAt = mark && backupMissing(restored, backup, mark);
  const had = mark && madeAt !== undefined && wouldUndo(context, backup, of, mark);
  return had ? { node: node.name, plan, backupTime: formatTime(madeAt), had } : undefined;
}

/** The rollout that a user has told to run anyway. A retry counts only after this reason has been shown. */
export function overruledRollout({ clusterRollout, rollout }: ClusterContext): string | undefined {
  const shown = clusterRollout.planned?.verdict?.why?.reason === "ChangedSinceBackup";
  return shown && clusterRollout.retry === "all" ? rollout.id : clusterRollout.overruled;
}

export function checkStaleBackup(
  context: PlanningContext,
  plans: PathPlan[],
  tasks: NodeTask[],
): ClusterCondition | undefined {
  const { upgrade, rollout, clusterRollout, nodes } = context;
  if (!upgrade.restored || overruledRollout(context) === rollout.id) return undefined;
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const runs = tasks.flatMap((task) => {
    const [of, node] = [plans.find(({ plan }) => plan.metadata.name === task.plan), byName.get(task.node)];
    return (task.phase === "Pending" && !task.run && of && node && findRunSinceBackup(context, of, node)) || [];
  });
  const otherNodes = new Set(runs.map(({ node }) => node)).size - 1;
  return runs[0] && changedSinceBackup(runs[0], otherNodes, targetOf(clusterRollout));
}
