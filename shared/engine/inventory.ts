import { digestOf } from "../data/digest.ts";
import type { NodeView } from "../model/observations.ts";
import type { Inventory } from "../model/records/cluster-record.ts";
import { compareToTarget, parseVersion } from "../model/version.ts";
import { type ClusterReader, unlessForbidden } from "./cluster-reader.ts";
import { detectDistribution, UNKNOWN_DISTRIBUTION } from "./distribution.ts";

const MAX_VERSIONS = 20;

/** Changes with anything about the nodes that planning could depend on. */
export function digestOfNodes(nodes: NodeView[]): string {
  return digestOf(nodes.map((node) => ({ ...node, resourceVersion: undefined })));
}

/** `version` is the API server's. */
export async function inventoryOf(
  reader: Pick<ClusterReader, "read">,
  version: string,
  nodes: NodeView[],
  at: number,
): Promise<Inventory> {
  const detected = await unlessForbidden(detectDistribution(reader, version, nodes), () => undefined);
  const kubelets = new Map<string, number>();
  for (const { kubeletVersion } of nodes) kubelets.set(kubeletVersion, (kubelets.get(kubeletVersion) ?? 0) + 1);
  const commonest = [...kubelets].sort(([, a], [, b]) => b - a).slice(0, MAX_VERSIONS);
  const [oldest] = [...kubelets.keys()]
    .filter(parseVersion)
    .sort((a, b) => (compareToTarget(a, b) === "older" ? -1 : 1));
  return {
    distribution: detected?.name ?? UNKNOWN_DISTRIBUTION,
    version,
    nodes: nodes.length,
    kubelets: Object.fromEntries(commonest),
    oldest,
    at,
  };
}
