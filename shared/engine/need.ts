import { HOSTNAME_LABEL, planLabel } from "../model/labels.ts";
import { doneMarkOf, isUnfinished } from "../model/marks.ts";
import type { NodeView } from "../model/observations.ts";
import { isKubernetesUpgrade, type Plan } from "../model/plan.ts";
import type { Condition } from "../model/reasons.ts";
import { standing } from "../model/version.ts";
import { HOUR } from "../time/clock.ts";
import { checkDistribution } from "./distribution.ts";
import { matches } from "./selectors.ts";

/** A Plan as it applies to one cluster. */
export interface Goal {
  plan: Plan;
  version: string;
  hash: string;
  /** The tick of a repeating schedule: a node is done only if it ran for this one. */
  tick?: number;
  now: number;
}

/** An older snapshot would lose too much. */
const SNAPSHOT_FRESH_MS = 6 * HOUR;

export type Need =
  | { kind: "unselected" | "done" | "upgrade" }
  /** It has the version already, and still carries the marks, and maybe the cordon, of an unfinished run. */
  | { kind: "verify" }
  | { kind: "skip"; why: Condition }
  /** The Plan must not run on it, and the cluster waits until that is settled. */
  | { kind: "blocked"; why: Condition };

function skip(reason: Condition["reason"], message: string): Need {
  return { kind: "skip", why: { reason, message } };
}

/** Some selectors leave out a node because it is finished. That is not a Plan that selects nothing. */
function leftOutForBeingDone(node: NodeView, { plan, hash }: Goal): boolean {
  const label = planLabel(plan.metadata.name);
  if (node.labels[label] !== hash) return false;
  const { matchLabels = {}, matchExpressions = [] } = plan.spec.nodeSelector;
  const keys = [...Object.keys(matchLabels), ...matchExpressions.map(({ key }) => key)];
  return keys.some((key) => key === label || key in (plan.spec.postCompleteLabels ?? {}));
}

function stillCounts(node: NodeView, { plan, tick, now }: Goal): boolean {
  const mark = doneMarkOf(node, plan.metadata.name);
  // A Plan of the user's may have had the same name, and so the same label.
  if (plan.recipe && mark && mark.part !== plan.recipe.part) return false;
  if (plan.recipe?.part === "snapshot") return now - Date.parse(mark?.at ?? "") < SNAPSHOT_FRESH_MS;
  return plan.recipe !== undefined || tick === undefined || mark?.tick === tick;
}

/** What a Plan has left to do on a node. Planning and starting both go by this one answer. */
export function needOf(node: NodeView, goal: Goal): Need {
  const { plan, version, hash } = goal;
  const { name } = plan.metadata;
  const label = planLabel(name);
  if (!matches(plan.spec.nodeSelector, node.labels))
    return { kind: leftOutForBeingDone(node, goal) ? "done" : "unselected" };
  if (node.labels[label] === "disabled") {
    return skip("NodeExcluded", `Node ${node.name} has the label ${label}=disabled. Remove that label to upgrade it.`);
  }
  if (!(HOSTNAME_LABEL in node.labels)) {
    return skip("NodeExcluded", `Node ${node.name} has no ${HOSTNAME_LABEL} label. Add that label to upgrade it.`);
  }

  const why = checkDistribution(node, plan);
  if (why) return { kind: "blocked", why };

  const unfinished = isUnfinished(node, name);
  if (!isKubernetesUpgrade(plan)) {
    return { kind: node.labels[label] === hash && stillCounts(node, goal) && !unfinished ? "done" : "upgrade" };
  }
  const reported = standing(node.kubeletVersion, version);
  if (reported === "same") return { kind: unfinished ? "verify" : "done" };
  if (reported === "newer") {
    return skip(
      "AlreadyNewer",
      `Node ${node.name} runs ${node.kubeletVersion}, newer than ${version}, and is never downgraded.`,
    );
  }
  if (node.labels[label] !== hash || unfinished) return { kind: "upgrade" };
  return skip(
    "LabelledAsDone",
    `Node ${node.name} is labelled as finished, yet reports ${node.kubeletVersion} and not ${version}. To upgrade it again: kubectl label node ${node.name} ${label}-`,
  );
}
