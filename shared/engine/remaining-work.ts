import { HOSTNAME_LABEL, planLabel } from "../model/labels.ts";
import { doneMarkOf, isUnfinished } from "../model/marks.ts";
import type { NodeView } from "../model/observations.ts";
import { isKubernetesUpgrade, type Plan } from "../model/plan.ts";
import type { Condition } from "../model/reasons.ts";
import { compareToTarget } from "../model/version.ts";
import { HOUR } from "../time/clock.ts";
import { alreadyNewer, disabledByLabel, hostnameLabelMissing, labelledAsDone } from "./conditions/planning.ts";
import { checkDistribution } from "./distribution.ts";
import { isServer } from "./roles.ts";
import { matches } from "./selectors.ts";

export interface ResolvedPlan {
  plan: Plan;
  version: string;
  hash: string;
  /** The tick of a repeating schedule. A node is done only if it ran for this one. */
  tick?: number;
  now: number;
}

export type RemainingWork =
  | { kind: "unselected" | "done" | "upgrade" }
  /** It has the version already, but still has the annotations, and maybe the cordon, of an unfinished run. */
  | { kind: "verify" }
  | { kind: "skip"; why: Condition }
  /** The Plan must not run on it, and the whole cluster waits until that is fixed. */
  | { kind: "blocked"; why: Condition };

/** Restoring an older snapshot would lose too much. */
const SNAPSHOT_FRESH_MS = 6 * HOUR;

/** A selector may leave out the nodes that have finished. That must not count as selecting nothing. */
function isUnselectedBecauseDone(node: NodeView, { plan, hash }: ResolvedPlan): boolean {
  const label = planLabel(plan.metadata.name);
  if (node.labels[label] !== hash) return false;
  const { matchLabels = {}, matchExpressions = [] } = plan.spec.nodeSelector;
  const keys = [...Object.keys(matchLabels), ...matchExpressions.map(({ key }) => key)];
  return keys.some((key) => key === label || key in (plan.spec.postCompleteLabels ?? {}));
}

function lastRunCounts(node: NodeView, { plan, tick, now }: ResolvedPlan): boolean {
  const mark = doneMarkOf(node, plan.metadata.name);
  // A user's Plan may have had the same name, and so the same label.
  if (plan.recipe && mark && mark.part !== plan.recipe.part) return false;
  if (plan.recipe?.part === "snapshot") return now - Date.parse(mark?.at ?? "") < SNAPSHOT_FRESH_MS;
  if (plan.os) return (mark?.tick ?? 0) >= (tick ?? 0);
  return plan.recipe !== undefined || tick === undefined || mark?.tick === tick;
}

function isRolledBack(node: NodeView, { plan, version }: ResolvedPlan): boolean {
  const { name } = plan.metadata;
  if (doneMarkOf(node, name)?.version !== version || isUnfinished(node, name)) return false;
  return !isKubernetesUpgrade(plan) || compareToTarget(node.kubeletVersion, version) === "same";
}

/** What a Plan has left to do on a node, going by the node alone. It is asked in planning, and again at the start. */
export function remainingWork(node: NodeView, resolved: ResolvedPlan): RemainingWork {
  const { plan, version, hash } = resolved;
  const label = planLabel(plan.metadata.name);
  if (!matches(plan.spec.nodeSelector, node.labels))
    return { kind: isUnselectedBecauseDone(node, resolved) ? "done" : "unselected" };
  if (plan.os && plan.os.servers !== isServer(node)) return { kind: "unselected" };
  if (node.labels[label] === "disabled") return { kind: "skip", why: disabledByLabel(node.name, label) };
  if (!(HOSTNAME_LABEL in node.labels)) return { kind: "skip", why: hostnameLabelMissing(node.name) };
  const why = checkDistribution(node, plan);
  if (why) return { kind: "blocked", why };

  // Which nodes a rollback is for is up to its planning.
  if (plan.recipe?.rollback) return { kind: isRolledBack(node, resolved) ? "done" : "upgrade" };
  const unfinished = isUnfinished(node, plan.metadata.name);
  const labelled = node.labels[label] === hash && !unfinished;
  if (!isKubernetesUpgrade(plan)) return { kind: labelled && lastRunCounts(node, resolved) ? "done" : "upgrade" };
  const reported = compareToTarget(node.kubeletVersion, version);
  if (reported === "same") return { kind: unfinished ? "verify" : "done" };
  if (reported === "newer") return { kind: "skip", why: alreadyNewer(node, version) };
  return labelled ? { kind: "skip", why: labelledAsDone({ node, version, label }) } : { kind: "upgrade" };
}
