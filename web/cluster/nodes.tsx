import type { VNode } from "preact";
import { useCallback } from "preact/hooks";
import type { NodeItem } from "../../shared/model/api/replies.ts";
import { readNodes } from "../api.ts";
import { usePoll } from "../live/poll.tsx";
import { type Row, Table } from "../parts/table.tsx";

function nodeRow({
  name,
  server,
  ready,
  unschedulable,
  version,
  osImage,
  kernel,
  architecture,
  runtime,
}: NodeItem): Row {
  const state = (
    <span class="chips">
      {ready ? <span class="quiet">Ready</span> : <span class="badge Failed">NotReady</span>}
      {unschedulable && <span class="badge Blocked">Cordoned</span>}
    </span>
  );
  return {
    key: name,
    header: name,
    cells: Object.entries({
      Role: server ? "Server" : "Worker",
      State: state,
      Version: version,
      OS: osImage,
      Kernel: kernel,
      Arch: architecture,
      Runtime: runtime,
    }),
  };
}

/** Whatever is out of service comes first, and then the servers. */
function rankOf({ ready, unschedulable, server }: NodeItem): number {
  return !ready || unschedulable ? 0 : server ? 1 : 2;
}

/** The cluster's nodes as they were last seen, whether or not a rollout has reached them. */
export function Nodes({ cluster }: { cluster: string }): VNode {
  const { data, problem } = usePoll(
    useCallback(() => readNodes(cluster), [cluster]),
    2,
  );
  // A node is listed once for each Plan, and without a version if it is no longer there.
  const nodes = [...new Map(data?.filter(({ version }) => version).map((node) => [node.name, node])).values()];
  return (
    <section class="card" aria-labelledby="nodes">
      <h2 id="nodes">Nodes</h2>
      {nodes.length > 0 ? (
        <Table class="nodes" header="Node" items={nodes.sort((a, b) => rankOf(a) - rankOf(b))} rowOf={nodeRow} />
      ) : (
        <p class="quiet">{problem ?? (data ? "None has been seen yet." : "Loading…")}</p>
      )}
    </section>
  );
}
