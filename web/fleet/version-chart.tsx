import type { VNode } from "preact";
import type { Cluster } from "../api.ts";
import { formatNumber } from "../parts/status.tsx";
import { type Row, Table } from "../parts/table.tsx";
import { isVersion, labelOf, upstreamVersion } from "./filters.ts";

const MAX_GROUPS = 6;
/** These cannot clash with a label's value, which has no spaces or brackets. */
const [OTHERS, NONE] = ["all others", "(none)"];

interface NodeCount {
  version: string;
  group: string;
  nodes: number;
}

function nodesIn(counts: NodeCount[]): number {
  return counts.reduce((sum, { nodes }) => sum + nodes, 0);
}

/** `by` is a label's key, or empty for the distribution. */
function countNodes(clusters: Cluster[], by: string): NodeCount[] {
  const counts = clusters.flatMap((cluster) => {
    const group = (by ? labelOf(cluster, by) : cluster.status.distribution) || NONE;
    return Object.entries(cluster.status.kubelets ?? {}).map(([version, nodes]) => ({
      version: upstreamVersion(version),
      group,
      nodes,
    }));
  });
  const groups = [...Map.groupBy(counts, ({ group }) => group)].sort(([, a], [, b]) => nodesIn(b) - nodesIn(a));
  if (groups.length <= MAX_GROUPS) return counts;
  const named = new Set(groups.slice(0, MAX_GROUPS - 1).map(([group]) => group));
  return counts.map((count) => (named.has(count.group) ? count : { ...count, group: OTHERS }));
}

function Amount({ nodes, largest }: { nodes: number | undefined; largest: number }): VNode | null {
  if (!nodes) return null;
  return (
    <div>
      <span class="amount" style={{ "--share": nodes / largest }} />
      {formatNumber(nodes)}
    </div>
  );
}

interface Props {
  clusters: Cluster[];
  keys: string[];
  by: string;
  version: string | undefined;
  set(name: string, value: string | undefined): void;
}

export function VersionChart({ clusters, keys, by, version: chosen, set }: Props): VNode {
  const counts = countNodes(clusters, by);
  const groups = [...new Set(counts.map(({ group }) => group))].sort(
    (a, b) => Number(a === OTHERS) - Number(b === OTHERS) || a.localeCompare(b),
  );
  const rows = [...Map.groupBy(counts, ({ version }) => version)]
    .sort(([a], [b]) => b.localeCompare(a, "en", { numeric: true }))
    .map(([version, own]) => ({
      version,
      amounts: groups.map((group) => nodesIn(own.filter((count) => count.group === group))),
    }));
  const largest = Math.max(...rows.flatMap(({ amounts }) => amounts));

  function versionRow({ version, amounts }: (typeof rows)[number]): Row {
    const pressed = chosen !== undefined && isVersion(version, chosen.replace(/[+ ].*/, ""));
    const toggle = (): void => set("version", pressed ? undefined : version);
    return {
      key: version,
      class: chosen && !pressed ? "dimmed" : undefined,
      header: (
        <button type="button" class="link" aria-pressed={pressed} onClick={toggle}>
          {version}
        </button>
      ),
      cells: groups.map((group, index) => [group, <Amount key={group} nodes={amounts[index]} largest={largest} />]),
    };
  }

  return (
    <section class="card" aria-labelledby="versions">
      <div class="spread">
        <h2 id="versions">Nodes by version</h2>
        <label class="inline">
          Split by
          <select value={by} onChange={(event) => set("by", event.currentTarget.value)}>
            <option value="">distribution</option>
            {keys.map((key) => (
              <option key={key}>{key}</option>
            ))}
          </select>
        </label>
      </div>
      <Table class="chart" header="Version" items={rows} rowOf={versionRow} />
    </section>
  );
}
