import type { Blocker, NodePreview } from "../../model/api/views.ts";
import { cordonIsOurs } from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import { drainOf, type Plan } from "../../model/plan.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import type { ClusterContext } from "../context.ts";
import { needOf } from "../need.ts";
import { chooseInspection } from "../node/inspection.ts";
import { cordons } from "../node/run.ts";
import { listSteps } from "../node/steps.ts";
import { drainOnPaper, type PodsByNode } from "../preflight/drains.ts";

const MAX_PODS = 50;

function stepsAhead(
  plan: Plan,
  spec: UpgradeSpec,
  node: NodeView,
  version: string,
  from?: string,
): NodePreview["steps"] {
  const all = listSteps(plan, spec, chooseInspection(plan, node, version) !== undefined);
  const begun = all.find((step) => step === from);
  const steps = from === undefined ? all : begun ? all.slice(all.indexOf(begun)) : [];
  const disturbs = steps.find((step) => step === "drain" || step === "upgrade");
  const cordon = disturbs !== undefined && cordons(plan) && !node.unschedulable;
  return [
    ...steps.flatMap((step): NodePreview["steps"] => (cordon && step === disturbs ? ["cordon", step] : [step])),
    ...(cordon || cordonIsOurs(node) ? (["uncordon"] as const) : []),
  ];
}

/** A task's steps, and the pods that its drain would evict. */
export async function previewNode(
  reader: ClusterReader,
  situation: ClusterContext,
  task: NodeTask,
  nodes: Map<string, NodeView>,
  allPods: PodsByNode,
): Promise<{ node: NodePreview; blockers: Blocker[] }> {
  const { phase, why, run, version, hash } = task;
  const node = nodes.get(task.node);
  const shown: NodePreview = {
    name: task.node,
    plan: task.plan,
    from: task.from,
    to: version,
    phase,
    ...why,
    steps: [],
  };
  // A worker that is down, and has not started, is the preflight's warning.
  const blockers: Blocker[] = why && (phase === "Failed" || (task.blocked && run)) ? [{ ...why, node: task.node }] : [];
  const plan = situation.revisions.get(run?.revision ?? task.revision)?.plan;
  if (!node || !plan || (phase !== "Pending" && !run)) return { node: shown, blockers };

  const { spec } = situation.upgrade.resource;
  const onlyVerify =
    needOf(node, { plan, version, hash, tick: situation.rollout.tick, now: situation.now }).kind === "verify";
  const drain = drainOf(plan, nodes.size);
  const ahead = stepsAhead(plan, spec, node, version, run?.step ?? (onlyVerify ? "verify" : undefined));
  const steps = ahead.filter((step) => drain || step !== "drain");
  if (!drain || !steps.includes("drain")) return { node: { ...shown, steps }, blockers };

  const { pods } = await drainOnPaper(reader, allPods, node.name, drain, situation.now);
  return {
    node: { ...shown, steps, evicts: pods.slice(0, MAX_PODS).map(({ namespace, name }) => `${namespace}/${name}`) },
    blockers,
  };
}
