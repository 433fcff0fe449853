import { BUILT_IN_SUPPORT } from "../../../shared/distributions/support-dates.ts";
import { endOfLife, isStale, isSupported, osEndOfLife } from "../../../shared/engine/support.ts";
import type { Input, Output } from "../../../shared/model/api/operations.ts";
import type { ClusterVersions, NodeVersions } from "../../../shared/model/api/reports.ts";
import { isImported, labelsOf } from "../../../shared/model/records/cluster-record.ts";
import type { SupportTable } from "../../../shared/model/support.ts";
import { type ClusterWithNodes, inventoryScanner } from "../../../shared/state/node-inventory.ts";
import { loadSupportTable } from "../../../shared/state/support.ts";
import { createTable } from "../../../shared/state/table.ts";
import type { State } from "../../../shared/state/transaction.ts";
import { isoTime } from "../../../shared/time/clock.ts";
import { DEFAULT_PAGE, labelFilter, listedClusters } from "../list-resources.ts";
import { pageOfKnownClusters } from "../lookup.ts";
import { bytesOf, MAX_LIST_BYTES } from "../reply-size.ts";
import { nodeFacts, timeOf } from "../views.ts";

function versionsOf({ cluster, nodes }: ClusterWithNodes, support: SupportTable, now: number): ClusterVersions {
  const { name, inventory, problem } = cluster;
  const endOf = (version: string | undefined): string | undefined =>
    inventory && version !== undefined ? endOfLife(support, inventory.distribution, version) : undefined;
  const listed = (nodes ?? []).map((node): NodeVersions => {
    const [end, osEnd] = [endOf(node.version), node.os && osEndOfLife(support, node.os)];
    const ofOs = { osEndOfLife: osEnd, osSupported: isSupported(osEnd, now) };
    return { ...nodeFacts(node), endOfLife: end, supported: isSupported(end, now), ...ofOs };
  });
  const version = inventory?.oldest ?? inventory?.version;
  // With long-term support, a newer version may end before the oldest does.
  const own = endOf(version);
  const ends = listed.flatMap((node) => (node.supported === false || own ? (node.endOfLife ?? []) : []));
  const [end] = [...(own ? [own] : []), ...ends].sort();
  const supported = isSupported(end, now);
  return {
    ...{ cluster: name, distribution: inventory?.distribution, version, endOfLife: end },
    // A node whose version is unknown may be older still.
    supported: supported && listed.some((node) => node.supported === undefined) ? undefined : supported,
    observedAt: timeOf(inventory?.at),
    reason: isImported(cluster) ? problem?.reason : "NotImported",
    nodesUnknown: nodes ? undefined : true,
    nodes: listed,
  };
}

function staleWarning({ updated }: SupportTable, builtIn: boolean): string {
  const remedy = builtIn ? "Upgrade fleetroll, or replace it" : "Replace it";
  return `The support table of ${updated} is over half a year old, so it may lack versions and have dates that have moved. ${remedy}: fleetroll support-table set FILE`;
}

/** The clusters that `get clusters` lists, in its order. */
export async function reportVersions(state: State, input: Input<"reportVersions">): Promise<Output<"reportVersions">> {
  // A table of its own, so that a scan of the fleet does not push the handlers' records out of their cache.
  const table = createTable(state.store);
  const now = state.clock.now();
  const wanted = labelFilter(input);
  const support = await loadSupportTable(table);
  const [builtIn, stale] = [support === BUILT_IN_SUPPORT, isStale(support, now)];
  const head = {
    generatedAt: isoTime(now),
    supportTable: { updated: support.updated, builtIn, stale },
    warnings: stale ? [staleWarning(support, builtIn)] : [],
  };
  const { records, next } = await pageOfKnownClusters(table, input.after, input.limit ?? DEFAULT_PAGE);
  const nodesOf = inventoryScanner(table);
  const items: ClusterVersions[] = [];
  let bytes = 0;
  for (const cluster of await listedClusters(table, records)) {
    if (!wanted(labelsOf(cluster))) continue;
    const item = versionsOf({ cluster, nodes: await nodesOf(cluster) }, support, now);
    bytes += bytesOf(item);
    if (bytes > MAX_LIST_BYTES && items.length > 0) return { ...head, items, next: items.at(-1)?.cluster };
    items.push(item);
  }
  return { ...head, items, next };
}
