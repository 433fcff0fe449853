import { MAX_CLUSTER_NODES } from "../../model/limits.ts";
import type { ClusterRollout, Verdict } from "../../model/records/cluster-rollout.ts";
import type { NodeTask, TaskChange } from "../../model/records/node-task.ts";
import type { Revision } from "../../model/records/plan-record.ts";
import { plansDigest, usesRecipes } from "../../model/records/rollout.ts";
import { serversAfterPlanning } from "../cluster/upgraded-servers.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { otherToolBusy } from "../conditions/node.ts";
import type { ClusterContext } from "../context.ts";
import { readComponents } from "../control-plane.ts";
import { digestOfNodes } from "../inventory.ts";
import { secretsUsedBy } from "../jobs/plan-steps.ts";
import { findBusyNodes } from "../other-tools.ts";
import type { Prospect } from "../preflight/finding.ts";
import { stopOn } from "../preflight/first-blocker.ts";
import { aheadOf, type Findings, isIgnored, preflight } from "../preflight/preflight.ts";
import { isDue, recordOf, warningsIn } from "../preflight/record.ts";
import { olderAgentWarning } from "../presence.ts";
import { recipeCourse } from "../recipe/upgrade-path.ts";
import { isBefore } from "../releases.ts";
import { isServer } from "../roles.ts";
import { plansCourse } from "./goals.ts";
import { holdBack } from "./hold-back.ts";
import { changesBetween, layOut } from "./lay-out.ts";
import { leftOnNodes, withLeftBehind } from "./left-on-nodes.ts";
import { rivalry } from "./rivals.ts";
import { fatalFlaw } from "./skew.ts";
import { changedSinceBackup, overruledIn } from "./stale-backup.ts";
import { selectsNothing, skippedNodes, verdictOn, verdictOnWrongDistribution } from "./verdict.ts";
import { warningsAbout } from "./warnings.ts";

const MAX_WARNINGS = 20;
const MAX_BUSY = 3;

export interface Planned {
  clusterRollout: ClusterRollout;
  /** In the order in which they start. */
  tasks: NodeTask[];
  changes: TaskChange[];
  /** The Plans that a recipe has made for these tasks, to be stored before them. */
  made?: Revision[];
  /** The rollout lacks a version that this cluster needs. */
  unresolved?: boolean;
  /** For a preview. */
  findings?: Findings;
}

/** Oldest first. They may be fewer than the rollout's, or have one more for etcd. */
function stopsOf({ rollout }: ClusterContext, tasks: NodeTask[]): string[] | undefined {
  const isTarget = (version: string): boolean => rollout.plans.some((target) => target.version === version);
  const versions = new Set(tasks.flatMap(({ part, version }) => (part && !isTarget(version) ? version : [])));
  return versions.size > 0 ? [...versions].sort((a, b) => (isBefore(a, b) ? -1 : 1)) : undefined;
}

function planned(
  situation: ClusterContext,
  tasks: NodeTask[],
  verdict: Verdict | undefined,
  warnings: string[],
): ClusterRollout {
  const { clusterRollout, rollout, now } = situation;
  const done = tasks.filter(({ phase }) => phase === "Succeeded" || phase === "Skipped").length;
  const stops = stopsOf(situation, tasks);
  const forgiven = clusterRollout.retry !== undefined || clusterRollout.failure?.plans !== plansDigest(rollout);
  return {
    ...clusterRollout,
    replan: false,
    retry: undefined,
    overruled: overruledIn(situation),
    upgradedServers: serversAfterPlanning(situation, tasks),
    failure: forgiven ? undefined : clusterRollout.failure,
    planned: { at: now, verdict, warnings: warnings.slice(0, MAX_WARNINGS), total: tasks.length, done, stops },
  };
}

/** A verdict that comes before any node is looked at. A retry keeps until there is a plan to apply it to. */
export function stopped(
  situation: ClusterContext,
  existing: NodeTask[],
  verdict: Verdict,
  warnings: string[] = [],
): Planned {
  const { retry, failure } = situation.clusterRollout;
  const own = existing.filter(({ rolloutId }) => rolloutId === situation.rollout.id);
  return {
    clusterRollout: { ...planned(situation, own, verdict, warnings), retry, failure },
    tasks: existing,
    changes: [],
  };
}

/**
 * Looks at a whole cluster, and lays out every node's task. Nodes in progress are left as they are.
 * A rollout stops on the preflight's first blocker. A preview has it run in any case, and is handed all that it finds.
 */
export async function planCluster(
  reader: ClusterReader,
  situation: ClusterContext,
  existing: NodeTask[],
  purpose: "rollout" | "preview" = "rollout",
): Promise<Planned> {
  const { cluster } = situation;
  const stop = (verdict: Verdict): Planned => stopped(situation, existing, verdict);
  const { uid, olderAgent } = await reader.read({ kind: "identity" });
  if (cluster.uid !== undefined && uid !== cluster.uid) {
    const message = `${cluster.server} now answers as another cluster than the ${cluster.name} that was imported. If it was rebuilt: fleetroll delete cluster ${cluster.name}, and import it again.`;
    return stop({ standing: "blocked", why: { reason: "ClusterChanged", message } });
  }
  const nodes = await reader.read({ kind: "nodes", which: "all" });
  if (nodes.length > MAX_CLUSTER_NODES) {
    const message = `Cluster ${cluster.name} has ${nodes.length} nodes, and the limit is ${MAX_CLUSTER_NODES.toLocaleString("en")}.`;
    return stop({ standing: "failed", why: { reason: "TooManyNodes", message } });
  }

  const course = usesRecipes(situation.rollout)
    ? await recipeCourse(reader, situation, nodes, existing)
    : await plansCourse(reader, situation, nodes);
  if ("verdict" in course) {
    const left = await leftOnNodes(reader, situation.clusterRollout, nodes, existing, course.verdict);
    const refused = stopped(situation, existing, course.verdict, left.warnings);
    return { ...refused, clusterRollout: withLeftBehind(refused.clusterRollout, left), unresolved: course.unresolved };
  }

  const standing = existing.filter(({ foreseen, why }) => !(foreseen && isIgnored(situation, why?.reason)));
  const { tasks: laidOut, batches } = layOut(situation, course, nodes, standing);
  const waiting = new Set(
    laidOut.filter(({ phase, server }) => phase === "Pending" && !server).map(({ node }) => node),
  );
  const busy = await findBusyNodes(
    reader,
    nodes.filter(({ name }) => waiting.has(name)),
  );
  const tasks = holdBack(situation, laidOut, existing, busy);
  const all = [...new Set(course.waves.map(({ of }) => of))];
  const used = new Set(tasks.map(({ plan }) => plan));
  const goals = all.filter(({ plan }) => !plan.recipe);
  const made = all.filter(({ plan }) => plan.recipe && used.has(plan.metadata.name)).map(({ revision }) => revision);
  const empty = goals.filter(({ plan }) => !used.has(plan.metadata.name));
  const emptyPlans = empty.map(({ plan }) => selectsNothing(plan, nodes));
  const open = tasks.filter(({ phase }) => phase !== "Succeeded" && phase !== "Skipped");
  const rival = open.length > 0 ? await rivalry(reader, all) : { warnings: [] };
  const components = open.length > 0 ? await readComponents(reader, nodes.filter(isServer)) : [];
  const flaw = course.flaw ?? fatalFlaw(batches, nodes, components);
  const obstacle = rival.why ?? changedSinceBackup(situation, goals, nodes, tasks);
  const verdict: Verdict | undefined =
    verdictOnWrongDistribution(tasks) ??
    (flaw && { standing: "failed", why: flaw }) ??
    (obstacle && { standing: "blocked", why: obstacle }) ??
    verdictOn(situation.clusterRollout, nodes, tasks, emptyPlans);

  const left = await leftOnNodes(reader, situation.clusterRollout, nodes, tasks, verdict);
  const warnings = [
    ...(tasks.length > 0 ? emptyPlans : []),
    ...(olderAgent && tasks.length > 0 ? [olderAgentWarning(cluster.name)] : []),
    ...course.warnings,
    ...rival.warnings,
    ...busy.slice(0, MAX_BUSY).map((each) => otherToolBusy(each).message),
    ...(flaw ? [] : warningsAbout(batches, nodes)),
    ...(verdict?.standing === "skipped" ? [] : skippedNodes(tasks)),
  ];
  const revisions = new Map([...situation.revisions, ...made.map((each) => [each.digest, each] as const)]);
  const prospect: Prospect = { ...situation, revisions, nodes, tasks, ahead: aheadOf(tasks, batches) };
  if (purpose === "preview") {
    const findings = await preflight(reader, prospect);
    return {
      clusterRollout: planned(situation, tasks, verdict, [...left.warnings, ...warnings]),
      tasks,
      changes: [],
      made,
      findings,
    };
  }

  const findings = !verdict && isDue(prospect) ? await preflight(reader, prospect) : undefined;
  const record = findings ? recordOf(prospect, findings) : situation.clusterRollout.preflight;
  const [blocker] = findings?.blockers ?? [];
  const outcome = blocker ? stopOn(prospect, existing, blocker) : { tasks, verdict };
  const clusterRollout = planned(situation, outcome.tasks, outcome.verdict, [
    ...left.warnings,
    ...warningsIn(record),
    ...warnings,
  ]);
  const settled = open.length === 0 && all.every(({ plan }) => secretsUsedBy(plan).length === 0);
  const plan = clusterRollout.planned && {
    ...clusterRollout.planned,
    nodes: settled ? digestOfNodes(nodes) : undefined,
  };
  return {
    clusterRollout: withLeftBehind({ ...clusterRollout, planned: plan, preflight: record }, left),
    tasks: outcome.tasks,
    changes: changesBetween(existing, outcome.tasks),
    made,
  };
}
