import { digestOf } from "../data/digest.ts";
import { ClusterError } from "../errors.ts";
import type { ClusterClient } from "../model/cluster-client.ts";
import { stepMarkOf } from "../model/marks.ts";
import type { NodeView } from "../model/observations.ts";

/** Changes when a node joins, leaves or changes in what planning or the inventory needs. A kubelet's heartbeat leaves it alone. */
export function nodeDigestOf(nodes: NodeView[]): string {
  return digestOf(
    nodes.map((node) => {
      const { uid, labels, ready, kubeletVersion, osImage, kernel, runtime } = node;
      // The cordon of a step is no news.
      return [uid, labels, ready, kubeletVersion, osImage, kernel, runtime, node.unschedulable && !stepMarkOf(node)];
    }),
  );
}

/** If the read fails, the digest is the reason, so that it also changes when the cluster goes down or comes back. */
export async function readNodeDigest(client: ClusterClient): Promise<{ digest: string; nodes?: NodeView[] }> {
  try {
    const nodes = await client.read({ kind: "nodes", which: "all" });
    return { digest: nodeDigestOf(nodes), nodes };
  } catch (error) {
    if (error instanceof ClusterError) return { digest: error.reason };
    throw error;
  }
}

export async function digestOfNodes(client: ClusterClient): Promise<string> {
  return (await readNodeDigest(client)).digest;
}
