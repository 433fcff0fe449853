import type { NodeView, PodView } from "../../model/observations.ts";
import { isChore } from "../../model/recipe.ts";
import type { Baseline } from "../../model/records/baseline.ts";
import type { ActiveTask } from "../../model/records/node-task.ts";
import { isServing, workloadName, workloadOf } from "../../model/workload.ts";
import { SECOND } from "../../time/clock.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import type { ReconcileContext } from "../context.ts";
import { healthOf } from "../strategy.ts";
import { takeBaseline, unverifiedBaseline } from "./baseline.ts";
import { isLive, isNodeBound, readWorkloads } from "./workloads.ts";

interface NodeWithBaseline {
  node: string;
  baseline?: Baseline;
}

/** Draining it would displace a pod again that another node is waiting for. */
async function hostsAwaitedPod(
  reader: ClusterReader,
  { node, baseline }: NodeWithBaseline,
  others: NodeWithBaseline[],
): Promise<boolean> {
  const displaced = (pod: PodView): boolean =>
    others.some(
      ({ baseline: { at = 0, workloads = [] } = {} }) =>
        pod.createdAt >= at - SECOND &&
        workloads.some((entry) => !isNodeBound(entry) && workloadName(entry) === workloadName(workloadOf(pod))),
    );
  if (!baseline || others.length === 0) return false;
  return (await reader.read({ kind: "pods", node })).some((pod) => isLive(pod) && !pod.ready && displaced(pod));
}

/** Whether one of the candidate's workloads would have no Ready pod left outside it and the others. */
async function wouldTakeDown(
  reader: ClusterReader,
  candidate: NodeWithBaseline,
  others: NodeWithBaseline[],
): Promise<boolean> {
  if (await hostsAwaitedPod(reader, candidate, others)) return true;
  const sharing = (name: string): NodeWithBaseline[] =>
    others.filter(({ baseline }) => baseline?.workloads.some((entry) => workloadName(entry) === name));
  const shared = (candidate.baseline?.workloads ?? []).filter(
    (entry) => !isNodeBound(entry) && sharing(workloadName(entry)).length > 0,
  );
  const out = new Set([candidate, ...others].map(({ node }) => node));
  return [...(await readWorkloads(reader, shared))].some(([name, { pods, complete }]) => {
    // What it loses to somebody else's cordon may never return, and the other node would wait for that.
    const cordoned = [candidate, ...sharing(name)].some(({ baseline }) => baseline?.cordoned);
    return cordoned || (complete && pods.filter(isServing).every(({ node }) => out.has(node)));
  });
}

/** One of its workloads is overdue, or has a pod with no room, of which another cordon would only take more. */
export function holdsOthersBack({ why, run }: ActiveTask): boolean {
  const waits = Object.values(run.workloadWaits ?? {});
  return why?.reason === "WorkloadUnhealthy" || waits.some(({ unschedulable }) => unschedulable);
}

function baselineOf({ node, run }: ActiveTask): NodeWithBaseline {
  return { node, baseline: run.baseline };
}

/** Notes the baselines of nodes that are about to start, and gives the first of them that may be out together. */
export async function withBaselines(
  work: ReconcileContext,
  starting: { after: ActiveTask; node: NodeView }[],
): Promise<ActiveTask[]> {
  const { active, now } = work;
  const settings = healthOf(work.upgrade.resource.spec);
  const inProgress = active.flatMap(({ run }) => run.baseline ?? []);
  const noted = await Promise.all(
    starting.map(async ({ after: task, node }): Promise<ActiveTask> => {
      if (!settings || isChore(task.run.part)) return task;
      // A node that is only verified was changed earlier, so what runs on it now says nothing of before.
      const baseline = task.run.touched
        ? unverifiedBaseline(node, task.hash, now)
        : await takeBaseline(work.reader, { settings, node, now }, task, inProgress);
      return { ...task, run: { ...task.run, baseline } };
    }),
  );
  const harmful = await Promise.all(
    noted.map((task, index) =>
      wouldTakeDown(work.reader, baselineOf(task), [...active, ...noted.slice(0, index)].map(baselineOf)),
    ),
  );
  return harmful.includes(true) ? noted.slice(0, harmful.indexOf(true)) : noted;
}
