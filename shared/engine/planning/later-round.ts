import { planLabel } from "../../model/labels.ts";
import { doneMarkOf, failureMarkOf, stepMarkOf } from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import { isKubernetesUpgrade } from "../../model/plan.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import type { ClusterContext } from "../context.ts";
import type { Need } from "../need.ts";
import type { PlanGoal } from "./goals.ts";
import { findingOn } from "./stale-backup.ts";

/** The hash that fleetroll is installing under this Plan's name, has failed to, or did last. */
function latestHash(node: NodeView, plan: string): string | undefined {
  const [step, done] = [stepMarkOf(node), doneMarkOf(node, plan)];
  if (step?.plan === plan) return step.hash;
  return failureMarkOf(node, plan)?.hash ?? (node.labels[planLabel(plan)] === done?.hash ? done?.hash : undefined);
}

/**
 * A node that this rollout has finished stays finished when a `run`, or another home, gives it another version of the
 * same Plan. Otherwise the two would replace each other's at every look. Only a `run` that is given again asks anew.
 */
export function finishedDespiteLaterRound(
  situation: ClusterContext,
  node: NodeView,
  { goal, need, fresh, old }: { goal: PlanGoal; need: Need; fresh: NodeTask; old: NodeTask | undefined },
): NodeTask | undefined {
  const [{ upgrade, clusterRollout }, { plan }] = [situation, goal];
  if (old?.phase !== "Succeeded" || old.rolloutId !== fresh.rolloutId || old.hash !== fresh.hash) return undefined;
  // A Kubernetes version is compared, so a node that is due for one really is behind.
  if (plan.recipe || need.kind !== (isKubernetesUpgrade(plan) ? "verify" : "upgrade")) return undefined;
  if (upgrade.run && (clusterRollout.planned?.at ?? 0) <= upgrade.appliedAt) return undefined;
  if ((latestHash(node, fresh.plan) ?? fresh.hash) === fresh.hash) return undefined;
  // What happened before a restore is for a person to judge.
  if (upgrade.restored && findingOn(situation, upgrade.restored, goal, node)) return undefined;
  const warning = `Node ${node.name} has since been given another version of Plan ${fresh.plan}, which this rollout does not undo.`;
  return { ...old, warnings: [...new Set([...(old.warnings ?? []), warning])] };
}
