import type { VNode } from "preact";
import type { Cluster } from "../api/reads.ts";
import { grouped, percent } from "../parts/numbers.ts";
import { labelOf, upstreamOf } from "./filters.ts";

const MAX_PLACES = 6;
/** No label's value has a space or a bracket. */
const [OTHERS, NONE] = ["all others", "(none)"];

interface Share {
  version: string;
  place: string;
  nodes: number;
}

function nodesIn(shares: Share[]): number {
  return shares.reduce((sum, { nodes }) => sum + nodes, 0);
}

/** `by` is a label's key, or empty for the distribution. */
function sharesOf(clusters: Cluster[], by: string): Share[] {
  const shares = clusters.flatMap((cluster) => {
    const place = (by ? labelOf(cluster, by) : cluster.status.distribution) || NONE;
    return Object.entries(cluster.status.kubelets ?? {}).map(([version, nodes]) => ({
      version: upstreamOf(version),
      place,
      nodes,
    }));
  });
  const places = [...Map.groupBy(shares, ({ place }) => place)].sort(([, a], [, b]) => nodesIn(b) - nodesIn(a));
  if (places.length <= MAX_PLACES) return shares;
  const named = new Set(places.slice(0, MAX_PLACES - 1).map(([place]) => place));
  return shares.map((share) => (named.has(share.place) ? share : { ...share, place: OTHERS }));
}

interface Props {
  clusters: Cluster[];
  keys: string[];
  by: string;
  version: string | undefined;
  set(name: string, value: string | undefined): void;
}

export function VersionChart({ clusters, keys, by, version: chosen, set }: Props): VNode {
  const shares = sharesOf(clusters, by);
  const places = [...new Set(shares.map(({ place }) => place))].sort(
    (a, b) => Number(a === OTHERS) - Number(b === OTHERS) || a.localeCompare(b),
  );
  const rows = [...Map.groupBy(shares, ({ version }) => version)]
    .sort(([a], [b]) => b.localeCompare(a, "en", { numeric: true }))
    .map(([version, own]) => ({
      version,
      amounts: places.map((place) => nodesIn(own.filter((share) => share.place === place))),
    }));
  const most = Math.max(...rows.flatMap(({ amounts }) => amounts));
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
      <div class="scrolls">
        <table class="chart">
          <thead>
            <tr>
              <th scope="col">Version</th>
              {places.map((place) => (
                <th key={place} scope="col">
                  {place}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map(({ version, amounts }) => (
              <tr key={version} class={chosen && chosen !== version ? "passed-over" : undefined}>
                <th scope="row">
                  <button
                    type="button"
                    class="link"
                    aria-pressed={version === chosen}
                    onClick={() => set("version", version === chosen ? undefined : version)}
                  >
                    {version}
                  </button>
                </th>
                {amounts.map((amount, index) => (
                  <td key={places[index]}>
                    {amount > 0 && (
                      <div>
                        <span class="amount" style={{ width: percent(0.8 * amount, most) }} />
                        {grouped(amount)}
                      </div>
                    )}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    </section>
  );
}
