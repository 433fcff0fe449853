import type { NodeView } from "../model/observations.ts";
import type { Inventory } from "../model/records/cluster-record.ts";
import { parseVersion } from "../model/version.ts";

const MOST_VERSIONS = 20;

/** By the API server's version alone, which only k3s and RKE2 mark as their own. */
function distributionOf(version: string): string {
  return parseVersion(version)?.flavor ?? "kubernetes";
}

export function inventoryOf(version: string, nodes: NodeView[], at: number): Inventory {
  const kubelets = new Map<string, number>();
  for (const { kubeletVersion } of nodes) kubelets.set(kubeletVersion, (kubelets.get(kubeletVersion) ?? 0) + 1);
  const commonest = [...kubelets].sort(([, a], [, b]) => b - a).slice(0, MOST_VERSIONS);
  return {
    distribution: distributionOf(version),
    version,
    nodes: nodes.length,
    kubelets: Object.fromEntries(commonest),
    at,
  };
}
