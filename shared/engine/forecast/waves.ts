import { groupBy, once } from "../../data/collections.ts";
import { DISTRIBUTION_NAMES, distributionNamed } from "../../model/distributions.ts";
import { HOSTNAME_LABEL, planLabel, SERVER_LABELS } from "../../model/labels.ts";
import type { NodeView } from "../../model/observations.ts";
import { isKubernetesUpgrade, type Plan } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import { isControlPlanePart } from "../../model/recipe.ts";
import type { ClusterRecord } from "../../model/records/cluster-record.ts";
import type { InventoryNode } from "../../model/records/node-inventory.ts";
import { isOpen, type NodeTask } from "../../model/records/node-task.ts";
import { type TargetPlan, usesRecipes } from "../../model/records/rollout.ts";
import { minorOf } from "../../model/release.ts";
import { compareToTarget } from "../../model/version.ts";
import { noNodesSelected, unsupportedCluster } from "../conditions/planning.ts";
import { type ClusterContext, revisionOf } from "../context.ts";
import { missingMinors } from "../planning/recipe-hops.ts";
import { recipePath } from "../planning/recipe-waves.ts";
import { checkSkew } from "../planning/skew.ts";
import { type NoPath, sortIntoWaves, toPathPlan, type UpgradePath } from "../planning/upgrade-path.ts";
import { warnOfEmptyPlan } from "../planning/warnings.ts";
import type { RemainingWork } from "../remaining-work.ts";
import { isServer, mayBeDownTogether } from "../roles.ts";
import { nodesAtOnce } from "../strategy.ts";
import { runStartOf } from "./node-times.ts";

// The work that is left in a cluster: from its tasks once it has begun, and before that from planning its stored nodes.

export interface RemainingWave {
  /** Absent where the cluster's nodes are not known well enough to plan them. */
  plan?: Plan;
  server: boolean;
  /** The version of its first node, and the one that it installs. */
  from: string;
  version: string;
  /** Those that have yet to start. */
  nodes: number;
  concurrency: number;
  /** When each node in progress started. */
  startedAt?: number[];
}

export interface RemainingWaves {
  waves: RemainingWave[];
  /** Planning would end in this state, with no node started. */
  verdict?: { standing: "skipped" | "unmatched" | "failed" | "blocked"; why?: Condition };
  /** What had to be guessed. */
  guess?: "nodes" | "stops";
}

export type WaveContext = Pick<ClusterContext, "now" | "upgrade" | "rollout" | "revisions">;

function toNodeView({ name, version, labels }: Pick<InventoryNode, "name" | "version" | "labels">): NodeView {
  const state = { ready: true, unschedulable: false, cordonedByOther: false };
  return { name, uid: name, resourceVersion: "", labels, annotations: {}, kubeletVersion: version, ...state };
}

/** Servers may be held below their Plan's concurrency by the quorum. */
function serversAtOnce(names: string[], concurrency: number, servers: NodeView[]): number {
  let amount = 1;
  while (
    amount < Math.min(concurrency, names.length) &&
    mayBeDownTogether(new Set(names.slice(0, amount + 1)), servers)
  )
    amount++;
  return Math.min(amount, concurrency);
}

/** For a built-in Plan, whose concurrency the Upgrade sets, and may have changed since the task was made. */
function concurrencyOf({ upgrade }: WaveContext, task: NodeTask, nodes: NodeView[]): number | undefined {
  const { concurrency, part, server } = task;
  const isFixed = concurrency === undefined || part === "snapshot" || isControlPlanePart(part) || nodes.length === 0;
  return isFixed ? concurrency : nodesAtOnce(upgrade.resource.spec, server, nodes);
}

/** `tasks` are those of this rollout. A failed one counts, since the cluster goes on only after a retry. */
export function wavesOfTasks(context: WaveContext, tasks: NodeTask[], nodes: InventoryNode[] = []): RemainingWaves {
  const views = nodes.map(toNodeView);
  const servers = views.filter(isServer);
  const open = tasks.filter(isOpen).sort((a, b) => Number(!a.run) - Number(!b.run) || a.rank.localeCompare(b.rank));
  const waves = [...groupBy(open, ({ plan, server }) => `${plan} ${server}`).values()].flatMap((wave) =>
    wave.slice(0, 1).map((first): RemainingWave => {
      const { server, from, version } = first;
      // The nodes to come get the Plan as it is now.
      const { revision } = context.rollout.plans.find(({ name }) => name === first.plan) ?? first;
      const plan = context.revisions.get(revision)?.plan;
      const planned = concurrencyOf(context, first, views) ?? plan?.spec.concurrency ?? 1;
      const names = wave.map(({ node }) => node);
      const concurrency = server ? serversAtOnce(names, planned, servers) : planned;
      const startedAt = wave.flatMap((task) => (task.run ? (runStartOf(task) ?? task.run.stepAt) : []));
      return { plan, server, from, version, nodes: wave.length - startedAt.length, concurrency, startedAt };
    }),
  );
  return { waves };
}

function wavesOfPath(path: UpgradePath | NoPath, nodes: NodeView[]): RemainingWaves {
  if ("verdict" in path) {
    const { standing, why } = path.verdict;
    return standing === "succeeded" ? { waves: [] } : { waves: [], verdict: { standing, why } };
  }
  const [servers, workers] = [nodes.filter(isServer), nodes.filter((node) => !isServer(node))];
  const found = new Map<RemainingWork["kind"], Condition | undefined>();
  const selected = path.waves.map(({ of, servers: server }) => {
    const changing = (server ? servers : workers).filter((node) => {
      const work = of.workOn(node);
      if (!found.has(work.kind)) found.set(work.kind, "why" in work ? work.why : undefined);
      return work.kind === "upgrade";
    });
    return { of, server, nodes: changing };
  });
  const waves = selected.flatMap(({ of, server, nodes: changing }): RemainingWave[] => {
    const planned = of.concurrency ?? of.plan.spec.concurrency;
    const names = changing.map(({ name }) => name);
    const concurrency = server ? serversAtOnce(names, planned, servers) : planned;
    const wave = { plan: of.plan, server, version: of.version, nodes: changing.length, concurrency };
    return changing.slice(0, 1).map(({ kubeletVersion }) => ({ ...wave, from: kubeletVersion }));
  });
  if (found.has("blocked")) return { waves: [], verdict: { standing: "blocked", why: found.get("blocked") } };
  const error = path.error ?? checkSkew(selected, nodes, []);
  if (error) return { waves: [], verdict: { standing: "failed", why: error } };
  if (waves.length > 0 || found.has("done")) return { waves };
  if (found.has("skip")) return { waves, verdict: { standing: "skipped", why: found.get("skip") } };
  const empty = [...new Set(path.waves.map(({ of }) => of.plan))].map((plan) => warnOfEmptyPlan(plan, nodes));
  return { waves, verdict: { standing: "unmatched", why: noNodesSelected(empty) } };
}

/** Stands in for the newest patch of each minor whose channel has not been read. */
function withGuessedStops(target: TargetPlan, nodes: NodeView[]): TargetPlan {
  const { stops = [], version, via } = target;
  const missing = new Set(via ? [] : nodes.flatMap((node) => missingMinors(node.kubeletVersion, stops, version)));
  if (missing.size === 0) return target;
  const guessed = [...missing].map((minor) => version.replace(/^v\d+\.\d+\.\d+/, `${minor}.99`));
  return { ...target, stops: [...stops, ...guessed].sort((a, b) => minorOf(a) - minorOf(b)) };
}

function planRecipe(context: WaveContext, name: string, nodes: NodeView[]): RemainingWaves {
  if (!DISTRIBUTION_NAMES.includes(name))
    return { waves: [], verdict: { standing: "unmatched", why: unsupportedCluster(name) } };
  const { rollout } = context;
  const plans = rollout.plans.map((target) =>
    target.distribution === name ? withGuessedStops(target, nodes) : target,
  );
  const distribution = distributionNamed(name);
  const applied = nodes.find(isServer)?.kubeletVersion ?? "";
  const config = distribution.config && { version: applied, externalEtcd: false };
  const known = { rollout: { ...rollout, plans }, nodes, existing: [], components: [], distribution, config };
  const guess = plans.some((target) => !rollout.plans.includes(target)) ? "stops" : undefined;
  return { ...wavesOfPath(recipePath({ ...context, ...known }), nodes), guess };
}

function planPlans(context: WaveContext, nodes: NodeView[]): RemainingWaves {
  const plans = context.rollout.plans.map((target) =>
    toPathPlan({ ...context, nodes }, revisionOf(context, target.revision), target),
  );
  return wavesOfPath({ waves: sortIntoWaves(plans), warnings: [] }, nodes);
}

/** By the counts of its versions alone, one node at a time. A rollback takes the nodes that have the release. */
function guessWaves({ rollout, revisions }: WaveContext, { inventory }: ClusterRecord): RemainingWaves {
  const target = rollout.plans.find(({ distribution }) => distribution === inventory?.distribution) ?? rollout.plans[0];
  const [version, plan] = [target?.version ?? "", target && revisions.get(target.revision)?.plan];
  const isLeft = (kubelet: string): boolean =>
    (plan !== undefined && !isKubernetesUpgrade(plan)) ||
    (rollout.rollback ? ["same"] : ["older", "unknown"]).includes(compareToTarget(kubelet, version));
  const counts = Object.entries(inventory?.kubelets ?? { "": 1 }).filter(([kubelet]) => isLeft(kubelet));
  const waves = counts.map(([from, nodes]) => ({ plan, server: false, from, version, nodes, concurrency: 1 }));
  return { waves, guess: "nodes" };
}

/** The labels that planning reads, beside those that turn a Plan off. */
function labelsThatMatter(context: WaveContext): Set<string> {
  const ofPlans = [...context.revisions.values()].flatMap(({ plan: { metadata, spec } }) => [
    planLabel(metadata.name),
    ...Object.keys(spec.nodeSelector.matchLabels ?? {}),
    ...(spec.nodeSelector.matchExpressions ?? []).map(({ key }) => key),
  ]);
  return new Set([...SERVER_LABELS, "kubernetes.io/os", ...ofPlans]);
}

/** Plans a cluster as `plan-cluster` would, but from its stored nodes. Clusters whose nodes are alike share the result. */
export function wavePlanner(
  context: WaveContext,
): (cluster: ClusterRecord, stage: string, nodes?: InventoryNode[]) => RemainingWaves {
  const keys = labelsThatMatter(context);
  const known = new Map<string, RemainingWaves>();

  function describe({ version, labels }: InventoryNode): string {
    let text = `${version} ${HOSTNAME_LABEL in labels}`;
    for (const key in labels) if (keys.has(key) || labels[key] === "disabled") text += ` ${key}=${labels[key]}`;
    return text;
  }

  return (cluster, stage, nodes) => {
    const distribution = cluster.inventory?.distribution;
    if (!nodes || distribution === undefined || context.rollout.rollback) return guessWaves(context, cluster);
    const kinds = [...groupBy(nodes, describe)].map(([kind, alike]) => `${alike.length} ${kind}`);
    // A verdict names a node, and is shown only for the first of a stage's clusters to have it.
    return once(known, [stage, distribution, ...kinds].join("\n"), () => {
      const views = nodes.map(toNodeView);
      return usesRecipes(context.rollout) ? planRecipe(context, distribution, views) : planPlans(context, views);
    });
  };
}
