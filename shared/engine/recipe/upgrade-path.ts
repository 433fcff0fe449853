import type { DistributionName } from "../../model/distributions.ts";
import type { NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import type { ClusterContext } from "../context.ts";
import { readComponents } from "../control-plane.ts";
import { detectDistribution } from "../distribution.ts";
import type { PlanGoal, UpgradePath } from "../planning/goals.ts";
import type { Wave } from "../planning/waves.ts";
import { isServer } from "../roles.ts";
import { checkAbortedStops } from "../target/aborts.ts";
import { controlPlaneGoals, pastTheTarget } from "./kubeadm.ts";
import { kubeletGoal, misfitOf } from "./kubelets.ts";
import { goalAt, type Site, UNSELECTED } from "./site.ts";
import { snapshotAt } from "./snapshot.ts";
import { awaiting, type Halt, type Stop, stopsFor, withEtcdStops } from "./stops.ts";

interface Hop {
  pull: Wave<PlanGoal>[];
  waves: Wave<PlanGoal>[];
  warning?: string;
  obstacle?: Condition;
}

function pullAt(site: Site, stop: Stop, changing: PlanGoal[]): Wave<PlanGoal>[] {
  if (site.upgrade.resource.spec.strategy?.prePull === false) return [];
  const part = site.distribution === "kubeadm" ? "download" : "image";
  const fitting = new Set(site.fitting);
  const of = goalAt(site, stop, { part, role: "pull" }, (node, need) =>
    fitting.has(node) && changing.some((goal) => goal.needOf(node).kind === "upgrade") ? need : UNSELECTED,
  );
  return [true, false].map((servers) => ({ of, servers }));
}

function legTo(site: Site, stop: Stop): Hop {
  const kubeadm = site.distribution === "kubeadm";
  const [etcd, kubelets] = [kubeletGoal(site, stop, "etcd"), kubeletGoal(site, stop, "servers")];
  const first = kubeadm ? controlPlaneGoals(site, stop) : [etcd, kubelets];
  const servers = kubeadm ? [...first, etcd, kubelets] : first;
  const workers = stop.forEtcd ? [] : [kubeletGoal(site, stop, "workers")];
  const { goal: snapshot, warning, obstacle } = snapshotAt(site, stop, servers);
  return {
    pull: pullAt(site, stop, [...servers, ...workers]),
    waves: [
      ...[...(snapshot ? [snapshot] : []), ...servers].map((of) => ({ of, servers: true })),
      ...workers.map((of) => ({ of, servers: false })),
    ],
    warning,
    obstacle: obstacle ?? (kubeadm && stop.last ? pastTheTarget(site, stop) : undefined),
  };
}

function withoutTarget({ rollout }: ClusterContext, distribution: DistributionName): Halt {
  const gap = rollout.gaps?.[distribution];
  if (gap?.reason === "NoTarget") return { verdict: { standing: "failed", why: gap } };
  return awaiting(`which version ${distribution} clusters are to get`, gap);
}

/**
 * The Plans that take this cluster to the rollout's target. Every node pulls for every stop first, so that a version
 * which does not exist is found out before any node is taken down.
 */
export async function recipeCourse(
  reader: ClusterReader,
  situation: ClusterContext,
  nodes: NodeView[],
  existing: NodeTask[],
): Promise<UpgradePath | Halt> {
  const { rollout, clusterRollout, upgrade } = situation;
  const detected = await detectDistribution(reader, (await reader.read({ kind: "identity" })).version, nodes);
  const distribution = detected.name;
  if (!detected.distribution) return { verdict: { standing: "unmatched", why: detected.condition } };
  const target = rollout.plans.find((each) => each.distribution === distribution);
  if (!target) return withoutTarget(situation, distribution);

  const config = detected.config;
  const fitting = nodes.filter(
    (node) => !misfitOf(node, distribution) && !clusterRollout.skippedNodes?.includes(node.name),
  );
  const known = { applied: config?.version, gap: rollout.gaps?.[distribution] };
  const stops = stopsFor(upgrade.resource.spec, target, fitting, known);
  if (!Array.isArray(stops)) return stops;
  const aborted = checkAbortedStops(rollout.upgrade, target, stops, fitting);
  if (aborted) return awaiting("its stops", aborted);

  const components = config ? await readComponents(reader, nodes.filter(isServer)) : [];
  const site: Site = { ...situation, distribution, nodes, fitting, components, config, existing };
  const way = withEtcdStops(upgrade.resource.spec, stops, nodes);
  const legs = way.stops.map((stop) => legTo(site, stop));
  return {
    waves: [...legs.flatMap(({ pull }) => pull), ...legs.flatMap(({ waves }) => waves)],
    warnings: [...way.warnings, ...new Set(legs.flatMap(({ warning }) => warning ?? []))],
    flaw: legs.find((leg) => leg.obstacle)?.obstacle,
  };
}
