import { sameData } from "../../data/digest.ts";
import type { NodeView } from "../../model/observations.ts";
import { bucketOf, type NodeTask, type TaskChange } from "../../model/records/node-task.ts";
import type { ClusterContext } from "../context.ts";
import { isServer } from "../roles.ts";
import type { UpgradePath } from "./goals.ts";
import { finishedDespiteLaterRound } from "./later-round.ts";
import { standingLoss, taskFor, taskWithoutNode } from "./node-task.ts";
import type { Transaction } from "./skew.ts";
import { rankOf } from "./waves.ts";

function idOf({ node, plan }: Pick<NodeTask, "node" | "plan">): string {
  return `${node} ${plan}`;
}

/** A task that was taken over has a twin from the plan before. The one that has come further counts. */
function byNodeAndPlan(tasks: NodeTask[]): Map<string, NodeTask> {
  const weight = (task: NodeTask): number => ["aside", "todo", "done", "failed", "active"].indexOf(bucketOf(task));
  return new Map(tasks.toSorted((a, b) => weight(a) - weight(b)).map((task) => [idOf(task), task]));
}

/** Every node's tasks, in the order in which they start, and the nodes that each wave would change. */
export function layOut(
  situation: ClusterContext,
  { waves }: UpgradePath,
  nodes: NodeView[],
  existing: NodeTask[],
): { tasks: NodeTask[]; batches: Transaction[] } {
  const { clusterRollout, rollout, now } = situation;
  const recorded = byNodeAndPlan(existing);
  const earlier = new Map<string, NodeTask["after"]>();
  const tasks = new Map<string, NodeTask>();
  const batches = waves.map(({ of: goal, servers }, wave): Transaction => {
    const { version, hash, concurrency } = goal;
    const [revision, part] = [goal.revision.digest, goal.plan.recipe?.part];
    const plan = goal.plan.metadata.name;
    const inWave: NodeTask[] = [];
    const changing = nodes.filter((node) => {
      if (isServer(node) !== servers) return false;
      const old = recorded.get(idOf({ node: node.name, plan }));
      const after = earlier.get(node.name) ?? [];
      const need = goal.needOf(node);
      const fresh: NodeTask = {
        ...{
          upgrade: clusterRollout.upgrade,
          cluster: clusterRollout.cluster,
          rolloutId: rollout.id,
          phase: "Pending",
          since: now,
        },
        ...{ node: node.name, uid: node.uid, server: servers, from: node.kubeletVersion, rank: rankOf(wave, node) },
        ...{ plan, revision, version, hash, part, concurrency, after },
      };
      const own = old?.uid === node.uid ? old : undefined;
      const finished = finishedDespiteLaterRound(situation, node, { goal, need, fresh, old: own });
      const task = old?.run ? old : (finished ?? taskFor(clusterRollout, node, need, fresh, own));
      if (!task) return false;
      inWave.push(old && sameData({ ...old, since: task.since }, task) ? old : task);
      const open = task.phase !== "Succeeded" && task.phase !== "Skipped";
      // A recipe's Plan removes the labels of those before it, so the next can wait only for it.
      if (open) earlier.set(node.name, [...(part ? [] : after), { plan, hash }]);
      return open && need.kind === "upgrade";
    });
    for (const task of inWave.sort((a, b) => a.rank.localeCompare(b.rank))) tasks.set(idOf(task), task);
    return { goal, nodes: changing };
  });

  const present = new Map(nodes.map(({ name, uid }) => [name, uid]));
  for (const [id, old] of recorded) {
    const ours = old.rolloutId === rollout.id && waves.some(({ of }) => of.plan.metadata.name === old.plan);
    // A namesake that has joined since is another node, and mends nothing.
    const left = present.get(old.node) !== old.uid;
    const sameRelease = old.rolloutId === rollout.id || waves.some(({ of }) => of.version === old.version);
    const lost = left && sameRelease ? standingLoss(situation, old) : undefined;
    if (old.run) tasks.set(id, old);
    else if (lost) tasks.set(id, lost);
    else if (ours && !present.has(old.node)) tasks.set(id, taskWithoutNode(old, now));
  }
  return { tasks: [...tasks.values()], batches };
}

export function changesBetween(existing: NodeTask[], tasks: NodeTask[]): TaskChange[] {
  const [before, after] = [new Set(existing), new Set(tasks)];
  const successors = new Map(tasks.filter((task) => !before.has(task)).map((task) => [idOf(task), task]));
  const changes: TaskChange[] = [];
  const twins: TaskChange[] = [];
  for (const old of existing.filter((task) => !after.has(task))) {
    const successor = successors.get(idOf(old));
    successors.delete(idOf(old));
    (successor ? changes : twins).push({ before: old, after: successor });
  }
  // Removals go first, since a twin may stand under the key that its successor is about to take.
  return [...twins, ...changes, ...[...successors.values()].map((task) => ({ after: task }))];
}
