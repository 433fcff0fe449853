import { groupBy } from "../../data/collections.ts";
import type { PodView } from "../../model/observations.ts";
import { type Drain, drainOf } from "../../model/plan.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import { hasFinished, podsByWorkload, sharedLabelOf, workloadName, workloadOf } from "../../model/workload.ts";
import { type ClusterReader, unlessForbidden, withListedPods } from "../cluster-reader.ts";
import { type Outage, workloadOutage } from "../conditions/preflight.ts";
import { movesByRestart, readWorkloads } from "../health/workloads.ts";
import { podsToDrain } from "../node/drain.ts";
import { hasSomewhereToGo } from "../scheduling.ts";
import { checkBudgets } from "./budgets.ts";
import { type Finding, type PreflightContext, uniqueBy } from "./context.ts";
import { type DrainForecast, findTotalRemoval, type Removal, readLocalVolumes, type TotalRemoval } from "./removals.ts";
import { checkWebhooks } from "./webhooks.ts";

type PodGroups = Map<string, PodView[]>;

const PATCH_DEPLOYMENTS = { verb: "patch", group: "apps", resource: "deployments" };
const OUTAGE_KINDS = { deleted: "PodDeleted", stranded: "WorkloadStranded", moving: "OnlyReplicaMoves" };
const VOLUMES_UNCHECKED =
  "Volumes are not checked, only counted as they detach: that needs the permission to list persistentvolumes.";
const WEBHOOKS_UNCHECKED =
  "Admission webhooks are not checked: that needs the permission to list their configurations, services and namespaces.";

export async function readPodsByNode(reader: ClusterReader): Promise<PodGroups> {
  return groupBy(await reader.read({ kind: "allPods" }), ({ node }) => node);
}

/** Finds the pods that a drain would refuse to remove, what is down without the others, and their disruption budgets. */
export async function checkDrains(context: PreflightContext): Promise<Finding[]> {
  const findings = await simulateDrains(context);
  if (!context.upcoming.some(({ revision }) => revision.plan.os?.reboot === "ifRequired")) return findings;
  // No drain may be needed. One that is refused then costs nothing, but a webhook that it takes down does.
  return findings.map((finding) => (finding.reason === "WebhookAtRisk" ? finding : { ...finding, effect: "warns" }));
}

async function simulateDrains(context: PreflightContext): Promise<Finding[]> {
  const { reader, upcoming, nodes, now } = context;
  const draining = upcoming.flatMap(({ task, revision }) => {
    const drain = drainOf(revision.plan, nodes.length);
    return drain ? { task, drain } : [];
  });
  const drains = uniqueBy(draining, ({ task, drain }) => JSON.stringify([task.node, drain]));
  if (drains.length === 0) return [];
  const byNode = await readPodsByNode(reader);
  const listed = withListedPods(reader, byNode);
  const simulated = await Promise.all(drains.map(({ task, drain }) => simulateDrain(listed, task, drain, now)));
  const refusals = simulated.flatMap((each) => each.refusals);
  const leaving = simulated.flatMap((each) => each.removals);
  if (leaving.length === 0) return refusals;

  const pods = [...byNode.values()].flat();
  const workloads = podsByWorkload(pods);
  const restarted = await unlessForbidden(findRestartedPods(context, leaving, workloads), () => new Set<PodView>());
  const removals = leaving.filter(({ pod }) => !restarted.has(pod));
  const evictions = removals.filter(({ drain }) => !drain.disableEviction);
  const [outages, budgets] = await Promise.all([
    checkWhatGoesDown(context, pods, workloads, removals),
    checkBudgets(reader, evictions, workloads),
  ]);
  return [...refusals, ...outages, ...budgets];
}

async function simulateDrain(
  reader: ClusterReader,
  task: NodeTask,
  drain: Drain,
  now: number,
): Promise<{ refusals: Finding[]; removals: Removal[] }> {
  const { pods, obstacle } = await podsToDrain(reader, task.node, drain, now);
  // The other pods are checked even if one blocks the drain, since they go once that is fixed.
  const lenient = { ...drain, force: true, deleteEmptydirData: true, ignoreDaemonSets: true };
  const leaving = obstacle ? (await podsToDrain(reader, task.node, lenient, now)).pods : pods;
  return {
    refusals: obstacle ? [{ ...obstacle, effect: "fails", node: task.node, task }] : [],
    removals: leaving.map((pod) => ({ pod, task, drain })),
  };
}

/** The pods that `restartSingletons` moves by a rolling restart, so that no eviction and no budget applies to them. */
async function findRestartedPods(
  { reader, upgrade, nodes }: PreflightContext,
  removals: Removal[],
  workloads: PodGroups,
): Promise<Set<PodView>> {
  const { spec } = upgrade.resource;
  if (!spec.strategy?.restartSingletons) return new Set();
  const isSingleton = (pod: PodView): boolean => {
    const workload = workloadOf(pod);
    const pods = workloads.get(workloadName(workload)) ?? [];
    return workload.kind === "Deployment" && pods.filter((each) => !hasFinished(each)).length === 1;
  };
  const candidates = removals.map(({ pod }) => pod).filter((pod) => isSingleton(pod) && hasSomewhereToGo(pod, nodes));
  if (candidates.length === 0) return new Set();
  const [allowed] = await reader.read({ kind: "permissions", wanted: [PATCH_DEPLOYMENTS] });
  if (!allowed) return new Set();
  const wanted = candidates.map((pod) => ({ ...workloadOf(pod), labels: sharedLabelOf(pod) }));
  const views = await readWorkloads(reader, wanted);
  return new Set(
    candidates.filter((pod) => {
      const view = views.get(workloadName(workloadOf(pod)));
      return view && movesByRestart(spec, pod, view);
    }),
  );
}

/** Without the permission for one of the lists, it goes on with the rest. */
async function checkWhatGoesDown(
  context: PreflightContext,
  pods: PodView[],
  workloads: PodGroups,
  removals: Removal[],
): Promise<Finding[]> {
  const volumes = await unlessForbidden(readLocalVolumes(context.reader, removals), () => null);
  const firsts = new Map(removals.toReversed().map((removal) => [removal.pod.uid, removal]));
  const forecast: DrainForecast = { nodes: context.nodes, pods, removals: firsts, volumes: volumes ?? new Map() };
  const webhooks = await unlessForbidden(checkWebhooks(context, forecast), () => null);
  const unchecked = [...(volumes ? [] : [VOLUMES_UNCHECKED]), ...(webhooks ? [] : [WEBHOOKS_UNCHECKED])];
  return [
    ...checkOutages(workloads, forecast),
    ...(webhooks ?? []),
    ...unchecked.map((message): Finding => ({ effect: "warns", reason: "Forbidden", message, unchecked: true })),
  ];
}

function checkOutages(workloads: PodGroups, forecast: DrainForecast): Finding[] {
  const down = [...workloads].flatMap(([name, pods]) => {
    const removal = findTotalRemoval(pods, forecast);
    if (!removal || !isApplication(removal.pod)) return [];
    return { outage: outageOf(removal), name: `${name} (node ${removal.pod.node})` };
  });
  return (["deleted", "stranded", "moving"] as const).flatMap((outage): Finding[] => {
    const names = down.filter((each) => each.outage === outage).map(({ name }) => name);
    return names.length > 0 ? [{ ...workloadOutage(outage, names), effect: "warns", kind: OUTAGE_KINDS[outage] }] : [];
  });
}

/** A Job serves nobody, and a pod that an operator runs for one node has nothing to do while that node is out. */
function isApplication({ controller, labels, node, mayFinish }: PodView): boolean {
  const forItsNode = controller?.apiVersion !== "apps/v1" && Object.values(labels).includes(node);
  return controller?.kind !== "Job" && !mayFinish && !(controller && forItsNode);
}

/** Several replicas on one node cause no outage if they can move, since they are evicted one at a time. */
function outageOf({ pod, drain, stranded, replicas }: TotalRemoval): Outage | undefined {
  if (!pod.controller) return drain.force ? "deleted" : undefined;
  if (stranded) return "stranded";
  return replicas === 1 ? "moving" : undefined;
}
