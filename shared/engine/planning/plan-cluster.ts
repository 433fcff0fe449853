import { MAX_CLUSTER_NODES } from "../../model/limits.ts";
import type { NodeView } from "../../model/observations.ts";
import { isPreparatoryPart } from "../../model/recipe.ts";
import type { ClusterRollout, Verdict } from "../../model/records/cluster-rollout.ts";
import { isOpen, type NodeTask, type TaskChange, taskId } from "../../model/records/node-task.ts";
import type { Revision } from "../../model/records/plan-record.ts";
import { plansDigest, usesRecipes } from "../../model/records/rollout.ts";
import { serversAfterPlanning } from "../cluster/upgraded-servers.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { returnFromSurvey } from "../cluster-state.ts";
import { otherToolBusy } from "../conditions/node.ts";
import { clusterChanged, tooManyNodes } from "../conditions/planning.ts";
import { type ClusterContext, commandTarget, type PlanningContext } from "../context.ts";
import { readComponents } from "../control-plane.ts";
import { checkDistribution } from "../distribution.ts";
import { digestOfNodes, inventoryNodeOf } from "../inventory.ts";
import { secretsUsedBy } from "../jobs/plan-steps.ts";
import { countKinds } from "../node-kinds.ts";
import { findBusyNodes } from "../other-tools.ts";
import type { PreflightContext, UpcomingTask } from "../preflight/context.ts";
import { type PreflightResult, runPreflight } from "../preflight/preflight.ts";
import { applyBlocker, isPreflightDue, preflightRecord, preflightWarnings } from "../preflight/record.ts";
import { olderAgentWarning } from "../presence.ts";
import { isBefore } from "../releases.ts";
import { isServer } from "../roles.ts";
import { wasChangedFor } from "../way-back.ts";
import { checkOtherControllers } from "./other-controllers.ts";
import { buildRecipePath } from "./recipe-waves.ts";
import { buildRollbackPath } from "./rollback-waves.ts";
import { checkSkew } from "./skew.ts";
import { checkStaleBackup, overruledRollout } from "./stale-backup.ts";
import { buildTasks, deferTasks, diffTasks, type WaveNodes } from "./tasks.ts";
import { buildPlansPath, type NoPath, type PathPlan, type UpgradePath } from "./upgrade-path.ts";
import { decideVerdict } from "./verdict.ts";
import {
  findLeftBehind,
  type LeftBehind,
  MAX_LEFT_BEHIND,
  ofKind,
  type Warning,
  warnOfEmptyPlan,
  warnOfNoRevert,
  warnOfRebootsDue,
  warnOfSkippedNodes,
  warnOfWaves,
} from "./warnings.ts";

const MAX_WARNINGS = 20;
const MAX_BUSY = 3;

export interface Planned {
  clusterRollout: ClusterRollout;
  /** In the order in which they start. */
  tasks: NodeTask[];
  changes: TaskChange[];
  /** The built-in Plans that these tasks use. They must be stored before the tasks. */
  made?: Revision[];
  /** The rollout lacks a version that this cluster needs. */
  unresolved?: boolean;
  /** Only for a preview. */
  preflight?: PreflightResult;
  /** Only for a preview: the kinds of the warnings that were recorded. */
  warnings?: Warning[];
}

interface Outcome {
  tasks: NodeTask[];
  verdict: Verdict | undefined;
  warnings: Warning[];
}

/**
 * Reads a whole cluster, finds its upgrade path, makes every node's tasks, and runs the preflight on them.
 * A rollout is held up by the preflight's first blocker. A preview always runs the preflight, and gets all its findings.
 */
export async function makeClusterPlan(
  reader: ClusterReader,
  records: ClusterContext,
  existing: NodeTask[],
): Promise<Planned> {
  const { cluster } = records;
  const { uid } = await reader.read({ kind: "identity" });
  if (cluster.uid !== undefined && uid !== cluster.uid)
    return endWithoutTasks(records, existing, { standing: "blocked", why: clusterChanged(cluster) });
  const nodes = await reader.read({ kind: "nodes", which: "all" });
  if (nodes.length > MAX_CLUSTER_NODES)
    return endWithoutTasks(records, existing, { standing: "failed", why: tooManyNodes(cluster.name, nodes.length) });

  const context: PlanningContext = { ...records, clusterRollout: noteRelease(records, nodes), reader, nodes, existing };
  const path = await buildPath(context);
  if ("verdict" in path) {
    const kept = existing.filter((task) => !isGivenUpByRollback(context, task));
    const left = await findLeftBehind(context, kept, path.verdict);
    const changes = diffTasks(existing, kept);
    return { ...endWithoutTasks(context, kept, path.verdict, left), changes, unresolved: path.unresolved };
  }

  const plans = [...new Set(path.waves.map(({ of }) => of))];
  const { changing, ...outcome } = await planTasks(context, path, plans);
  const { tasks, verdict } = outcome;
  const left = await findLeftBehind(context, tasks, verdict);
  const used = new Set(tasks.map(({ plan }) => plan));
  const made = plans.filter(({ plan }) => plan.recipe && used.has(plan.metadata.name)).map(({ revision }) => revision);
  const revisions = new Map([...context.revisions, ...made.map((each) => [each.digest, each] as const)]);
  const checked: PreflightContext = { ...context, revisions, tasks, upcoming: upcoming(tasks, changing) };
  const noted = { ...context, clusterRollout: noteNodeKinds(context, tasks) };
  if (context.preview) {
    const clusterRollout = recordOutcome(noted, outcome, left);
    const warnings = [...ofKind("LeftBehind", left.warnings), ...outcome.warnings];
    return { clusterRollout, tasks, changes: [], made, warnings, preflight: await runPreflight(checked) };
  }

  const result = !verdict && isPreflightDue(checked) ? await runPreflight(checked) : undefined;
  const preflight = result ? preflightRecord(checked, result) : context.clusterRollout.preflight;
  const final = result?.blockers[0] ? applyBlocker(checked, result.blockers[0]) : { tasks, verdict };
  const warnings = [...ofKind("Preflight", preflightWarnings(preflight)), ...outcome.warnings];
  // With nothing to do and no Secret involved, only a change to the nodes can make it worth planning again.
  const settled = !tasks.some(isOpen) && plans.every(({ plan }) => secretsUsedBy(plan).length === 0);
  const recorded = recordOutcome(noted, { ...final, warnings }, left, settled ? digestOfNodes(nodes) : undefined);
  const changes = diffTasks(existing, final.tasks);
  return { clusterRollout: { ...recorded, preflight }, tasks: final.tasks, changes, made };
}

/** A rollback must reach a cluster that has the release, even if the rollout that installed it is forgotten. */
function noteRelease({ clusterRollout, rollout }: ClusterContext, nodes: NodeView[]): ClusterRollout {
  if (clusterRollout.begun || !usesRecipes(rollout)) return clusterRollout;
  const found = rollout.plans.some(({ version }) => nodes.some((node) => wasChangedFor(node, version)));
  return found ? { ...clusterRollout, begunIn: rollout.number } : clusterRollout;
}

/** Not once a node has started, since an upgrade changes what a node is. */
function noteNodeKinds(
  { clusterRollout, cluster, rollout, nodes }: PlanningContext,
  tasks: NodeTask[],
): ClusterRollout {
  if (clusterRollout.begun || rollout.rollback) return clusterRollout;
  // A skip can be undone, so whoever reads these leaves out the nodes that are skipped by then.
  const counts = (task: NodeTask): boolean => isOpen(task) || task.why?.reason === "SkippedByUser";
  const open = new Set(tasks.flatMap((task) => (counts(task) && !isPreparatoryPart(task.part) ? task.node : [])));
  const upgraded = nodes.filter(({ name }) => open.has(name));
  return { ...clusterRollout, nodeKinds: countKinds(cluster, upgraded.map(inventoryNodeOf)) };
}

/** The release's failures must not be reported as its rollback's. Its finished tasks stay, for their snapshots. */
function isGivenUpByRollback({ rollout }: ClusterContext, task: NodeTask): boolean {
  return rollout.rollback !== undefined && task.rolloutId !== rollout.id && !task.run && isOpen(task);
}

function buildPath(context: PlanningContext): Promise<UpgradePath | NoPath> {
  const { rollout } = context;
  if (rollout.rollback) return buildRollbackPath(context, rollout.rollback);
  return usesRecipes(rollout) ? buildRecipePath(context) : buildPlansPath(context);
}

/** The tasks, and whatever keeps all of them from starting. */
async function planTasks(
  context: PlanningContext,
  path: UpgradePath,
  plans: PathPlan[],
): Promise<Outcome & { changing: WaveNodes[] }> {
  const { reader, nodes } = context;
  const { tasks: built, changing } = buildTasks(context, path.waves);
  const waiting = new Set(built.flatMap(({ phase, server, node }) => (phase === "Pending" && !server ? node : [])));
  const waitingWorkers = nodes.filter(({ name }) => waiting.has(name));
  const busy = await findBusyNodes(reader, waitingWorkers);
  const tasks = deferTasks(context, built, busy);

  const used = new Set(tasks.map(({ plan }) => plan));
  const userPlans = plans.filter(({ plan }) => !plan.recipe && !plan.os);
  const emptyPlans = userPlans.flatMap(({ plan }) =>
    used.has(plan.metadata.name) ? [] : warnOfEmptyPlan(plan, nodes),
  );
  const hasWork = tasks.some(isOpen);
  const others = await checkOtherControllers(reader, hasWork ? plans.map(({ plan }) => plan) : []);
  const components = hasWork ? await readComponents(reader, nodes.filter(isServer)) : [];
  const error = path.error ?? checkSkew(changing, nodes, components);
  const blocker = others.blocker ?? checkStaleBackup(context, userPlans, tasks);
  const verdict: Verdict | undefined =
    blockWrongDistribution(context, plans, tasks) ??
    (error && { standing: "failed", why: error }) ??
    (blocker && { standing: "blocked", why: blocker }) ??
    decideVerdict(context, tasks, emptyPlans);

  const { olderAgent } = await reader.read({ kind: "identity" });
  const warnings = [
    ...ofKind("EmptyPlan", tasks.length > 0 ? emptyPlans : []),
    ...ofKind("OlderAgent", olderAgent && tasks.length > 0 ? [olderAgentWarning(context.cluster.name)] : []),
    ...ofKind("UpgradePath", path.warnings),
    ...ofKind("OtherController", others.warnings),
    ...ofKind(
      "OtherTool",
      busy.slice(0, MAX_BUSY).map((each) => otherToolBusy(each).message),
    ),
    ...(error ? [] : warnOfWaves(changing, nodes)),
    ...(context.preview && !error ? warnOfNoRevert(context, changing) : []),
    ...ofKind("RebootDue", warnOfRebootsDue(tasks)),
    ...(verdict?.standing === "skipped" ? [] : warnOfSkippedNodes(tasks)),
  ];
  return { tasks, changing, verdict, warnings };
}

/** A Plan that selects a node of another distribution is probably meant for another cluster, so no node starts. */
function blockWrongDistribution(context: PlanningContext, plans: PathPlan[], tasks: NodeTask[]): Verdict | undefined {
  const task = tasks.find(({ why }) => why?.reason === "WrongDistribution");
  if (!task?.why) return undefined;
  const node = context.nodes.find(({ name }) => name === task.node);
  const plan = plans.find((each) => each.plan.metadata.name === task.plan)?.plan;
  const why = (node && plan && checkDistribution(node, plan, commandTarget(context, task.node))) ?? task.why;
  return { standing: "blocked", why: { ...why, node: task.node } };
}

/** A worker that is down is passed over, so the preflight does not check it. */
function upcoming(tasks: NodeTask[], changing: WaveNodes[]): UpcomingTask[] {
  const changes = new Map(
    changing.flatMap(({ of: { plan, revision }, nodes }) =>
      nodes.map((node) => [taskId({ node: node.name, plan: plan.metadata.name }), { node, revision }] as const),
    ),
  );
  return tasks.flatMap((task) => {
    const change = task.phase === "Pending" && !task.run && !task.blocked && changes.get(taskId(task));
    return change ? { task, ...change } : [];
  });
}

function recordOutcome(
  context: ClusterContext,
  outcome: Outcome,
  left?: LeftBehind,
  nodesDigest?: string,
): ClusterRollout {
  const { clusterRollout, rollout, now } = context;
  const { tasks, verdict, warnings } = outcome;
  const isTarget = (version: string): boolean => rollout.plans.some((target) => target.version === version);
  // A cluster may have fewer intermediate versions than its rollout, or one more for etcd.
  const stops = new Set(
    tasks.flatMap(({ part, version }) => (part && !rollout.rollback && !isTarget(version) ? version : [])),
  );
  const failureStands = clusterRollout.retry === undefined && clusterRollout.failure?.plans === plansDigest(rollout);
  return {
    ...clusterRollout,
    replan: false,
    retry: undefined,
    overruled: overruledRollout(context),
    upgradedServers: serversAfterPlanning(context, tasks),
    failure: failureStands ? clusterRollout.failure : undefined,
    planned: {
      at: now,
      verdict,
      warnings: [...(left?.warnings ?? []), ...warnings.map(({ message }) => message)].slice(0, MAX_WARNINGS),
      total: tasks.length,
      done: tasks.filter((task) => !isOpen(task)).length,
      stops: stops.size > 0 ? [...stops].sort((a, b) => (isBefore(a, b) ? -1 : 1)) : undefined,
      nodes: nodesDigest,
      leftBehind: left?.nodes.length ? left.nodes.slice(0, MAX_LEFT_BEHIND) : undefined,
    },
  };
}

/** Ends planning before it has made any task. A retry is kept until there are tasks to apply it to. */
export function endWithoutTasks(
  context: ClusterContext,
  existing: NodeTask[],
  verdict: Verdict,
  left?: LeftBehind,
): Planned {
  const { retry, failure } = context.clusterRollout;
  const tasks = existing.filter(({ rolloutId }) => rolloutId === context.rollout.id);
  const recorded = recordOutcome(context, { tasks, verdict, warnings: [] }, left);
  return { clusterRollout: { ...recorded, retry, failure }, tasks: existing, changes: [] };
}

/** A survey plans a cluster before its stage is open. Its result is kept only if the cluster has nothing to do. */
export function keptOfSurvey(
  { clusterRollout, now }: ClusterContext,
  result: Pick<Planned, "clusterRollout" | "changes">,
): Pick<Planned, "clusterRollout" | "changes"> {
  if (!clusterRollout.survey) return result;
  if (result.clusterRollout.standing === "held")
    return { ...result, clusterRollout: { ...result.clusterRollout, survey: undefined } };
  const state = result.clusterRollout.replan ? undefined : result.clusterRollout.planned?.verdict?.standing;
  if (state === "succeeded" || state === "skipped" || state === "unmatched")
    return { ...result, clusterRollout: { ...result.clusterRollout, survey: undefined } };
  return { clusterRollout: returnFromSurvey(clusterRollout, now), changes: [] };
}
