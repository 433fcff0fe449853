import { planLabel } from "../../model/labels.ts";
import type { NodeView } from "../../model/observations.ts";
import type { Plan } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ClusterCondition } from "../../model/records/cluster-rollout.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import { refusedBuild } from "../build-dates.ts";
import type { ReconcileContext } from "../context.ts";
import { needOf } from "../need.ts";
import { changeOf, hazardOf } from "../node/hazards.ts";
import { staticPodsToExpect } from "../node/static-pods.ts";
import { termsOf } from "../node/steps.ts";
import { isServer } from "../roles.ts";
import { upgradedServerHasLeft } from "./upgraded-servers.ts";

// Whether the nodes next in line may start, as far as the nodes themselves are concerned.

export type Clearance =
  | { kind: "clear"; task: NodeTask; node: NodeView; onlyVerify: boolean; staticPods?: string[] }
  /** The node is not as it was planned. */
  | { kind: "changed" }
  /** Those behind it go first. */
  | { kind: "aside"; task: NodeTask; why: Condition }
  /** Those behind it wait too. */
  | { kind: "wait"; why: ClusterCondition };

export async function clearanceOf(work: ReconcileContext, plan: Plan, task: NodeTask): Promise<Clearance> {
  const node = await work.reader.read({ kind: "node", name: task.node });
  if (
    node?.uid !== task.uid ||
    isServer(node) !== task.server ||
    work.clusterRollout.skippedNodes?.includes(task.node)
  ) {
    return { kind: "changed" };
  }
  if (await upgradedServerHasLeft(work.reader, work)) return { kind: "changed" };
  const need = needOf(node, { plan, version: task.version, hash: task.hash, tick: work.rollout.tick, now: work.now });
  if (need.kind !== "upgrade" && need.kind !== "verify") return { kind: "changed" };

  const hazard = await hazardOf(work.reader, node, changeOf(termsOf(plan), task.version));
  if (hazard?.reason === "NodeNotReady" && !task.server) {
    return { kind: "aside", task, why: { reason: hazard.reason, message: hazard.message } };
  }
  // Planning sets it aside.
  if (hazard?.reason === "RivalController" && !task.server) return { kind: "changed" };
  const obstacle = hazard ?? refusedBuild(work.upgrade.resource.spec, plan, node, task.version);
  if (obstacle) return { kind: "wait", why: obstacle };
  const before = task.after.find((earlier) => node.labels[planLabel(earlier.plan)] !== earlier.hash);
  // Nothing may overtake a recipe's server: it may be the one that takes the snapshot.
  if (before && task.part && task.server) return { kind: "changed" };
  if (before) {
    const message = `Plan ${task.plan} runs on node ${task.node} after Plan ${before.plan}, which has not finished there.`;
    return { kind: "aside", task, why: { reason: "WaitingForPlan", message } };
  }
  const staticPods = await staticPodsToExpect(work.reader, node, termsOf(plan));
  return { kind: "clear", task, node, onlyVerify: need.kind === "verify", staticPods };
}
