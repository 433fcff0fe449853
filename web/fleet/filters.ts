import type { Cluster } from "../api.ts";
import { serverNow } from "../live/time.tsx";
import { describeLastSeen, describeVersions, hasCordons, isExpiring, isUnreachable, statesOf } from "./states.ts";

// The URL's query holds the filters: `q`, `version`, `only`, and `label.KEY` for each label.

export const LABEL_PREFIX = "label.";
const MAX_VALUES = 50;

/** The values of `only`. The fleet's table lists clusters in this order. */
export const PROBLEMS = [
  { only: "unreachable", title: "Unreachable", test: isUnreachable },
  { only: "cordoned", title: "Left cordoned", test: hasCordons },
  { only: "expiring", title: "Credentials expiring", test: isExpiring },
];

export function labelOf({ metadata: { labels } }: Cluster, key: string): string | undefined {
  return Object.hasOwn(labels, key) ? labels[key] : undefined;
}

/** Without the distribution's suffix. */
export function upstreamVersion(version: string): string {
  return version.replace(/\+.*/, "");
}

/** With or without its `v` and its suffix. In an address that was typed, a `+` arrives as a space. */
export function isVersion(version: string, wanted: string): boolean {
  const written = wanted.trim().replace(" ", "+").replace(/^v?/, "v");
  return version === written || upstreamVersion(version) === written;
}

/** Everything that its row shows, and its distribution. */
function searchText(cluster: Cluster): string {
  const { metadata, status } = cluster;
  const now = serverNow();
  const labels = Object.entries(metadata.labels).map(([key, value]) => `${key}=${value}`);
  const states = statesOf(cluster, now).map(({ text }) => text);
  const row = [metadata.name, states, describeVersions(cluster), status.nodes, labels, describeLastSeen(cluster, now)];
  return [...row.flat(), status.distribution].join(" ").toLowerCase();
}

function predicateFor(name: string, value: string): (cluster: Cluster) => boolean {
  if (name.startsWith(LABEL_PREFIX)) return (cluster) => labelOf(cluster, name.slice(LABEL_PREFIX.length)) === value;
  if (name === "only") return PROBLEMS.find(({ only }) => only === value)?.test ?? (() => false);
  if (name === "version")
    return ({ status }) => Object.keys(status.kubelets ?? {}).some((version) => isVersion(version, value));
  if (name !== "q") return () => true;
  const terms = value.toLowerCase().split(/[\s,]+/);
  return (cluster) => {
    const text = searchText(cluster);
    return terms.every((term) => text.includes(term));
  };
}

export function filtered(clusters: Cluster[], query: URLSearchParams): Cluster[] {
  const tests = [...query].map(([name, value]) => predicateFor(name, value));
  return clusters.filter((cluster) => tests.every((test) => test(cluster)));
}

/** The labels to filter by, with their values. The most common come first. */
export function facetsOf(clusters: Cluster[]): [key: string, values: string[]][] {
  const labels = clusters.flatMap(({ metadata }) => Object.entries(metadata.labels));
  return [...Map.groupBy(labels, ([key]) => key)]
    .sort(([keyA, a], [keyB, b]) => b.length - a.length || keyA.localeCompare(keyB))
    .map(([key, pairs]): [string, string[]] => [key, [...new Set(pairs.map(([, value]) => value))].sort()])
    .filter(([key, values]) => key !== "fleetroll/name" && values.length <= MAX_VALUES);
}
