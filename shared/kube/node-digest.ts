import { digestOf } from "../data/digest.ts";
import { ClusterError } from "../errors.ts";
import type { ClusterClient } from "../model/cluster-client.ts";

/** Changes when a node joins, leaves or changes in what affects planning, and when the cluster goes down or up. */
export async function digestOfNodes(client: ClusterClient): Promise<string> {
  try {
    const nodes = await client.read({ kind: "nodes", which: "all" });
    return digestOf(nodes.map(({ uid, labels, ready, kubeletVersion }) => [uid, labels, ready, kubeletVersion]));
  } catch (error) {
    if (error instanceof ClusterError) return error.reason;
    throw error;
  }
}
