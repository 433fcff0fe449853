import type { Place } from "../../model/observations.ts";
import { isKubernetesUpgrade } from "../../model/plan.ts";
import { isRanchersPlan, RANCHER_NAMESPACE } from "../../model/rancher.ts";
import type { Condition } from "../../model/reasons.ts";
import { type ClusterReader, unlessForbidden } from "../cluster-reader.ts";
import type { Goal } from "../need.ts";

const TURN_OFF =
  'Turn off version management for this cluster in Rancher (there, the Cluster\'s annotation rancher.io/imported-cluster-version-management: "false")';
const MANAGED = `This cluster is imported into Rancher, whose version management may upgrade its nodes too, with no regard for fleetroll. ${TURN_OFF}.`;

/** Rancher would make a deleted Plan again, and deleting one can cut its upgrade short. */
function ranchersPlan({ namespace, name }: Place): string {
  return `Rancher's version management has its Plan ${namespace}/${name} in this cluster, and both would take nodes down. ${TURN_OFF}, and Rancher withdraws its Plans. Or upgrade this cluster in Rancher.`;
}

function activePlan(plan: Place): string {
  const { namespace, name } = plan;
  if (isRanchersPlan(plan)) return ranchersPlan(plan);
  return `system-upgrade-controller has a Plan ${namespace}/${name} in this cluster too, and both would take nodes down. To hand it over: kubectl delete plans.upgrade.cattle.io -n ${namespace} ${name}`;
}

function idlePlan(plan: Place): string {
  if (isRanchersPlan(plan)) return MANAGED;
  return `The cluster has system-upgrade-controller's Plan ${plan.namespace}/${plan.name}, though no such controller runs. Delete that Plan before one does.`;
}

/** Rancher makes its Plans only when it upgrades. Where its settings cannot be read, they are taken as the default. */
async function rancherManagesVersion(reader: ClusterReader, asked: boolean): Promise<boolean> {
  if (!asked) return false;
  const managed = await unlessForbidden<boolean | undefined>(
    reader.read({ kind: "rancherManagesVersion" }),
    () => undefined,
  );
  const namespace = { namespace: RANCHER_NAMESPACE, name: RANCHER_NAMESPACE };
  return (
    managed ??
    (await unlessForbidden(reader.read({ kind: "exists", resource: "namespace", ...namespace }), () => false))
  );
}

/** A rival has the name of one of these Plans, or upgrades Kubernetes as they do. */
export async function rivalry(reader: ClusterReader, goals: Goal[]): Promise<{ why?: Condition; warnings: string[] }> {
  const names = goals.flatMap(({ plan }) => (plan.recipe ? [] : plan.metadata.name));
  const orUpgradeImage = goals.some(({ plan }) =>
    plan.recipe ? plan.recipe.part === "node" : isKubernetesUpgrade(plan),
  );
  if (names.length === 0 && !orUpgradeImage) return { warnings: [] };
  const [rivals, managed] = await Promise.all([
    reader.read({ kind: "rivalPlans", names, orUpgradeImage }),
    rancherManagesVersion(reader, orUpgradeImage),
  ]);
  const running = rivals.find(({ controllerRuns }) => controllerRuns);
  if (running) return { why: { reason: "RivalController", message: activePlan(running) }, warnings: [] };
  return { warnings: [...new Set([...rivals.map(idlePlan), ...(managed ? [MANAGED] : [])])] };
}
