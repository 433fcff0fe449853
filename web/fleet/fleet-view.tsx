import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { type Cluster, readClusters } from "../api.ts";
import { usePoll } from "../live/poll.tsx";
import { Health, Labels, LastSeen, Versions } from "../parts/cluster-facts.tsx";
import { GettingStarted, Placeholder, useTitle } from "../parts/page.tsx";
import { formatCount, formatNumber } from "../parts/status.tsx";
import { type Row, Table } from "../parts/table.tsx";
import { links, replaceRoute } from "../shell/route.ts";
import { facetsOf, filtered, LABEL_PREFIX, PROBLEMS } from "./filters.ts";
import { VersionChart } from "./version-chart.tsx";

function rankOf(cluster: Cluster): number {
  const index = PROBLEMS.findIndex(({ test }) => test(cluster));
  return index < 0 ? PROBLEMS.length : index;
}

function clusterRow(cluster: Cluster): Row {
  const { name } = cluster.metadata;
  return {
    key: name,
    header: <a href={links.cluster(name)}>{name}</a>,
    cells: Object.entries({
      State: <Health cluster={cluster} />,
      Version: <Versions cluster={cluster} />,
      Nodes: cluster.status.nodes,
      Labels: <Labels cluster={cluster} />,
      "Last seen": <LastSeen cluster={cluster} />,
    }),
  };
}

/** Clusters with a problem come first. */
function ClusterTable({ clusters }: { clusters: Cluster[] }): VNode {
  if (clusters.length === 0) return <p class="card quiet">No cluster matches these filters.</p>;
  const sorted = clusters.toSorted((a, b) => rankOf(a) - rankOf(b));
  return (
    <section class="card" aria-label="Clusters">
      <Table class="clusters" header="Cluster" items={sorted} rowOf={clusterRow} />
    </section>
  );
}

const MAX_MENUS = 5;

interface Filtering {
  query: URLSearchParams;
  set(name: string, value: string | undefined): void;
}

function Tiles({ clusters, query, set }: Filtering & { clusters: Cluster[] }): VNode {
  const nodes = clusters.reduce((sum, { status }) => sum + (status.nodes ?? 0), 0);
  return (
    <div class="tiles">
      <p class="card">
        <span class="quiet">Clusters</span> <strong class="figure">{formatNumber(clusters.length)}</strong>
      </p>
      <p class="card">
        <span class="quiet">Nodes</span> <strong class="figure">{formatNumber(nodes)}</strong>
      </p>
      {PROBLEMS.map(({ only, title, test }) => {
        const amount = clusters.filter(test).length;
        const pressed = query.get("only") === only;
        return (
          <button
            key={only}
            type="button"
            class="card"
            aria-pressed={pressed}
            onClick={() => set("only", pressed ? undefined : only)}
          >
            <span class="quiet">{title}</span>{" "}
            <strong class="figure">
              {formatNumber(amount)} {amount > 0 && <span class="cell Blocked" aria-hidden="true" />}
            </strong>
          </button>
        );
      })}
    </div>
  );
}

function FilterBar({ facets, query, set }: Filtering & { facets: [string, string[]][] }): VNode {
  const menus = facets.filter(([key], index) => index < MAX_MENUS || query.has(LABEL_PREFIX + key));
  return (
    <search class="filters">
      <label class="wide">
        Search
        <input
          type="search"
          placeholder="Name, state, version or key=value"
          value={query.get("q") ?? ""}
          onInput={(event) => set("q", event.currentTarget.value || undefined)}
        />
      </label>
      {menus.map(([key, values]) => (
        <label key={key}>
          {key}
          <select onChange={(event) => set(LABEL_PREFIX + key, values[event.currentTarget.selectedIndex - 1])}>
            <option selected={!query.has(LABEL_PREFIX + key)}>Any</option>
            {values.map((value) => (
              <option key={value} selected={query.get(LABEL_PREFIX + key) === value}>
                {value}
              </option>
            ))}
          </select>
        </label>
      ))}
      {[...query.keys()].some((name) => name !== "by") && (
        <button type="button" onClick={() => replaceRoute(links.fleet())}>
          Clear filters
        </button>
      )}
    </search>
  );
}

export function FleetView({ query }: { query: URLSearchParams }): VNode {
  const { data: clusters, partial, problem } = usePoll(readClusters, 2);
  const facets = useMemo(() => facetsOf(clusters ?? []), [clusters]);
  useTitle("Fleet");
  if (!clusters) return <Placeholder problem={problem} />;
  if (clusters.length === 0 && !partial) return <GettingStarted step="import" />;

  function set(name: string, value: string | undefined): void {
    const changed = new URLSearchParams(query);
    if (value === undefined) changed.delete(name);
    else changed.set(name, value);
    replaceRoute(links.fleet(changed));
  }

  const shown = filtered(clusters, query);
  const version = query.get("version") ?? undefined;
  const ofAnyVersion = version
    ? filtered(clusters, new URLSearchParams([...query].filter(([name]) => name !== "version")))
    : shown;
  return (
    <>
      <div class="heading">
        <h1>Fleet</h1>
        <p class="quiet" role="status">
          {partial
            ? "Still loading…"
            : shown.length < clusters.length &&
              `${formatNumber(shown.length)} of ${formatCount(clusters.length, "cluster")} match`}
        </p>
      </div>
      <Tiles clusters={clusters} query={query} set={set} />
      <FilterBar facets={facets} query={query} set={set} />
      {ofAnyVersion.length > 0 && (
        <VersionChart
          clusters={ofAnyVersion}
          keys={facets.map(([key]) => key)}
          by={query.get("by") ?? facets[0]?.[0] ?? ""}
          version={version}
          set={set}
        />
      )}
      <ClusterTable clusters={shown} />
    </>
  );
}
