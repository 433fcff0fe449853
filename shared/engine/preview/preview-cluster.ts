import type { Blocker, ClusterPreview } from "../../model/api/views.ts";
import { isActive, type NodeTask } from "../../model/records/node-task.ts";
import { failingCheck } from "../checks.ts";
import { describeCalendar, describeChecks } from "../cluster/gate.ts";
import { findOtherHolder } from "../cluster/lease.ts";
import { unlessForbidden } from "../cluster-reader.ts";
import { concurrencyZero } from "../conditions/cluster.ts";
import { type ReconcileContext, revisionOf } from "../context.ts";
import { findUnstableNode } from "../health/cluster-health.ts";
import { planCluster } from "../planning/plan-cluster.ts";
import { podsByNode } from "../preflight/drains.ts";
import { ignoredWarning } from "../preflight/record.ts";
import { subjectOf } from "../refusals.ts";
import { previewNode } from "./preview-node.ts";

/** What a rollout asks before each node, beside the preflight. */
async function beforeStarting(
  work: ReconcileContext,
  tasks: NodeTask[],
): Promise<Pick<ClusterPreview, "blockers" | "notes" | "waits">> {
  const pending = tasks.filter((task) => task.phase === "Pending" && !isActive(task));
  if (pending.length === 0) return { blockers: [], notes: [], waits: [] };
  const held = pending.filter(({ revision }) => revisionOf(work, revision).plan.spec.concurrency === 0);
  const calendar = describeCalendar(work);
  const never = calendar.closed.filter(({ reason }) => reason === "WindowNeverOpens");
  const general = [
    await findUnstableNode(work),
    (await failingCheck(work.reader, work.upgrade.resource.spec))?.why,
    await findOtherHolder(work),
  ];
  return {
    blockers: [
      ...held.map(({ plan }) => concurrencyZero(plan)),
      ...general.filter((why) => why !== undefined),
      ...never,
    ],
    notes: [...calendar.notes, ...describeChecks(work)],
    waits: calendar.closed.filter((why) => !never.includes(why)),
  };
}

/** What a rollout would do in one cluster, by the rules that it then goes by. It only reads. */
export async function previewCluster(
  stored: ReconcileContext,
  existing: NodeTask[],
): Promise<Omit<ClusterPreview, "name" | "stage">> {
  const { clusterRollout, tasks, made = [], findings } = await planCluster(stored.reader, stored, existing, "preview");
  const work = {
    ...stored,
    revisions: new Map([...stored.revisions, ...made.map((each) => [each.digest, each] as const)]),
  };
  const { verdict, stops, warnings: found = [] } = clusterRollout.planned ?? {};
  const warnings = [
    ...(findings?.ignored ?? []).map(ignoredWarning),
    ...(findings?.warnings ?? []).map(({ message }) => message),
    ...found,
  ];
  const stopped = verdict?.why && verdict.standing !== "skipped" ? [verdict.why] : [];
  const current = tasks.filter((task) => task.rolloutId === work.rollout.id || isActive(task));
  if (current.length === 0) return { blockers: stopped, waits: [], notes: [], warnings, nodes: [] };

  const nodes = new Map((await stored.reader.read({ kind: "nodes", which: "all" })).map((node) => [node.name, node]));
  const drains = current.some(
    (task) =>
      (task.phase === "Pending" || task.run) &&
      work.revisions.get(task.run?.revision ?? task.revision)?.plan.spec.drain,
  );
  const pods = drains ? await unlessForbidden(podsByNode(stored.reader), () => new Map()) : new Map();
  const previews = await Promise.all(current.map((task) => previewNode(stored.reader, work, task, nodes, pods)));
  const { blockers, waits, notes } = await beforeStarting(work, current);
  const foreseen = (findings?.blockers ?? []).map(({ reason, message, node }): Blocker => ({ reason, message, node }));
  const toMake = (findings?.toMake ?? []).map((intent) => `It would ${subjectOf(intent)}.`);
  const failure = clusterRollout.failure
    ? [{ reason: clusterRollout.failure.reason, message: clusterRollout.failure.message }]
    : [];
  const all = [...stopped, ...failure, ...foreseen, ...blockers, ...previews.flatMap((preview) => preview.blockers)];
  return {
    stops,
    blockers: [...new Map(all.map((blocker) => [blocker.message, blocker])).values()],
    waits,
    notes: [...new Set(toMake), ...notes],
    warnings,
    nodes: previews.map(({ node }) => node),
  };
}
