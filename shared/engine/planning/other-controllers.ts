import { isRanchersPlan, RANCHER_NAMESPACE } from "../../model/labels.ts";
import type { NamespacedName } from "../../model/observations.ts";
import { isKubernetesUpgrade, type Plan } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import { type ClusterReader, unlessForbidden } from "../cluster-reader.ts";
import { rancherHasPlan, TURN_OFF_RANCHER, upgradeControllerHasPlan } from "../conditions/planning.ts";

const MANAGED_BY_RANCHER = `This cluster is imported into Rancher, whose version management may upgrade its nodes too, with no regard for fleetroll. ${TURN_OFF_RANCHER}.`;

function warnOfIdlePlan(plan: NamespacedName): string {
  if (isRanchersPlan(plan)) return MANAGED_BY_RANCHER;
  return `The cluster has system-upgrade-controller's Plan ${plan.namespace}/${plan.name}, though no such controller runs. Delete that Plan before one does.`;
}

/** Rancher creates its Plans only when it upgrades, so its setting is read. If that is forbidden, it counts as on. */
async function rancherManagesVersion(reader: ClusterReader): Promise<boolean> {
  const managed = await unlessForbidden(reader.read({ kind: "rancherManagesVersion" }), () => null);
  const namespace = { resource: "namespace", namespace: RANCHER_NAMESPACE, name: RANCHER_NAMESPACE } as const;
  return managed ?? unlessForbidden(reader.read({ kind: "exists", ...namespace }), () => false);
}

/** Finds system-upgrade-controller's Plans that have the name of one of these, or upgrade Kubernetes as they do. */
export async function checkOtherControllers(
  reader: ClusterReader,
  plans: Plan[],
): Promise<{ blocker?: Condition; warnings: string[] }> {
  const names = plans.flatMap(({ recipe, metadata }) => (recipe ? [] : metadata.name));
  const orUpgradeImage = plans.some((plan) => (plan.recipe ? plan.recipe.part === "node" : isKubernetesUpgrade(plan)));
  if (names.length === 0 && !orUpgradeImage) return { warnings: [] };
  const [others, managed] = await Promise.all([
    reader.read({ kind: "rivalPlans", names, orUpgradeImage }),
    orUpgradeImage && rancherManagesVersion(reader),
  ]);
  const active = others.find(({ controllerRuns }) => controllerRuns);
  if (active)
    return { blocker: (isRanchersPlan(active) ? rancherHasPlan : upgradeControllerHasPlan)(active), warnings: [] };
  return { warnings: [...new Set([...others.map(warnOfIdlePlan), ...(managed ? [MANAGED_BY_RANCHER] : [])])] };
}
