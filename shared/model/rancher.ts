import type { Place } from "./observations.ts";

// What Rancher keeps in a cluster that is imported into it.

export const RANCHER_NAMESPACE = "cattle-system";
export const RANCHER_AGENT = "cattle-cluster-agent";

/** By name, which is how Rancher finds them itself. */
export function isRanchersPlan({ namespace, name }: Place): boolean {
  return namespace === RANCHER_NAMESPACE && /^(k3s|rke2)-(master|worker)-plan$/.test(name);
}
