import type { DistributionName } from "../../model/distributions.ts";
import { planLabel } from "../../model/labels.ts";
import type { ComponentView, KubeadmView, NodeView } from "../../model/observations.ts";
import type { Part, RecipeRole } from "../../model/recipe.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import type { ClusterContext } from "../context.ts";
import { type Need, needOf } from "../need.ts";
import { planHash } from "../plan-hash.ts";
import type { PlanGoal } from "../planning/goals.ts";
import { recipeRevision } from "../recipe-plan.ts";
import { isServer } from "../roles.ts";
import { nodesAtOnce } from "../strategy.ts";
import type { Stop } from "./stops.ts";

/** A cluster, as a recipe sees it. */
export interface Site extends ClusterContext {
  distribution: DistributionName;
  nodes: NodeView[];
  /** Those that the recipe fits, and that nobody has skipped. */
  fitting: NodeView[];
  components: ComponentView[];
  config?: KubeadmView;
  existing: NodeTask[];
}

export const UNSELECTED: Need = { kind: "unselected" };

/** For a part that any one of these nodes could take, those come first that no label keeps from it. */
export function willingFirst(nodes: NodeView[], plan: string): NodeView[] {
  const excluded = ({ labels }: NodeView): number => Number(labels[planLabel(plan)] === "disabled");
  return nodes.toSorted((a, b) => excluded(a) - excluded(b));
}

function concurrencyOf({ upgrade, nodes }: Site, part: Part, role: RecipeRole): number {
  if (part === "snapshot" || part === "apply" || part === "control-plane") return 1;
  const { strategy } = upgrade.resource.spec;
  const servers = role === "servers" || role === "etcd";
  const size = nodes.filter((node) => isServer(node) === servers).length;
  return nodesAtOnce((servers ? strategy?.servers : strategy?.workers)?.concurrency, size);
}

/** One of the recipe's Plans. `choose` is given what the node's own version and marks say, and may overrule that. */
export function goalAt(
  site: Site,
  { version, forEtcd }: Stop,
  piece: { part: Part; role: RecipeRole },
  choose: (node: NodeView, need: Need) => Need,
): PlanGoal {
  const { distribution, nodes, now, upgrade } = site;
  const revision = recipeRevision(upgrade.resource.spec, {
    ...piece,
    distribution,
    version,
    forEtcd,
    alone: nodes.length === 1,
  });
  const goal = { plan: revision.plan, version, hash: planHash(revision.plan, version, {}), now };
  return {
    ...goal,
    revision,
    concurrency: concurrencyOf(site, piece.part, piece.role),
    needOf: (node) => choose(node, needOf(node, goal)),
  };
}
