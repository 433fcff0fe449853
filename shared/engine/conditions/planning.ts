import type { Condition } from "../../model/reasons.ts";

// What planning says about a cluster, its upgrade path and its nodes.

export function unsupportedPlatform({ is, instead }: { is: string; instead: string }): Condition {
  const message = `This cluster is ${is}, so fleetroll leaves its Kubernetes alone. Upgrade it with ${instead}.`;
  return { reason: "UnsupportedDistribution", message };
}

/** `titles` are of the distributions that a version would show, and `configs` would show the others. */
export function unknownDistribution({ titles, configs }: { titles: string[]; configs: string[] }): Condition {
  const message = `This cluster is neither ${titles.join(" nor ")}, and has no ${configs.join(" or ")}, so no recipe fits it. Upgrade it with the tool that installed it, or write a Plan.`;
  return { reason: "UnsupportedDistribution", message };
}

export function wrongDistribution(facts: { plan: string; installs: string; node: string; version: string }): Condition {
  const { plan, installs, node, version } = facts;
  const message = `Plan ${plan} installs ${installs}, but selects node ${node}, which reports ${version} and so is no ${installs} node. Narrow the Plan's nodeSelector or the Upgrade's clusters.`;
  return { reason: "WrongDistribution", message };
}
