import type { NodeView } from "../../model/observations.ts";
import { drainOf, isKubernetesUpgrade, LONE_NODE_ANNOTATION } from "../../model/plan.ts";
import { isChore } from "../../model/recipe.ts";
import { parseVersion } from "../../model/version.ts";
import { count } from "../../text/wording.ts";
import { etcdMembers, isServer, quorumAllows } from "../roles.ts";
import type { Transaction } from "./skew.ts";

export function warningsAbout(batches: Transaction[], all: NodeView[]): string[] {
  const members = etcdMembers(all.filter(isServer));
  const warnings = batches.flatMap(({ goal, nodes }) => {
    if (isChore(goal.plan.recipe?.part)) return [];
    const { name } = goal.plan.metadata;
    const found: string[] = [];
    const touched = members.filter((member) => nodes.includes(member)).length;
    if (touched > 0 && members.length <= 2) {
      found.push(
        `With ${count(members.length, "datastore member")}, the cluster's API may be away while ${members.length === 1 ? "it" : "either"} restarts. Servers go one at a time.`,
      );
    } else if (Math.min(touched, goal.concurrency ?? goal.plan.spec.concurrency) > quorumAllows(members.length)) {
      found.push(
        `Plan ${name} takes etcd members ${quorumAllows(members.length)} at a time, whatever its concurrency, to keep the quorum of ${members.length}.`,
      );
    }
    const [lone] = all.length === 1 && drainOf(goal.plan, 1) ? nodes : [];
    if (lone) {
      const remedy = goal.plan.recipe
        ? "set drain: false in strategy"
        : `give Plan ${name} the annotation ${LONE_NODE_ANNOTATION}: "false"`;
      found.push(
        `Node ${lone.name} is the cluster's only node, so its drain leaves every evicted pod Pending until the node is back, and for good if its Job fails. To only cordon it, ${remedy}.`,
      );
    }
    const flavor = isKubernetesUpgrade(goal.plan) ? parseVersion(goal.version)?.flavor : undefined;
    const other = flavor && nodes.find((node) => parseVersion(node.kubeletVersion)?.flavor !== flavor);
    if (other) found.push(`Plan ${name} installs ${flavor}, but node ${other.name} reports ${other.kubeletVersion}.`);
    return found;
  });
  return [...new Set(warnings)];
}
