import { EXPIRY_NOTICE_MS } from "../../shared/time/clock.ts";
import type { Cluster } from "../api.ts";
import { serverNow } from "../live/time.tsx";

// The URL's query holds the filters: `q`, `version`, `only`, and `label.KEY` for each label.

export const LABEL_PREFIX = "label.";
const MAX_VALUES = 50;

export function isUnreachable({ status }: Cluster): boolean {
  return status.reason !== undefined;
}

export function isExpiring({ status: { credentialExpiresAt } }: Cluster): boolean {
  return credentialExpiresAt !== undefined && Date.parse(credentialExpiresAt) - serverNow() <= EXPIRY_NOTICE_MS;
}

export function labelOf({ metadata: { labels } }: Cluster, key: string): string | undefined {
  return Object.hasOwn(labels, key) ? labels[key] : undefined;
}

/** Without the distribution's suffix. */
export function upstreamVersion(version: string): string {
  return version.replace(/\+.*/, "");
}

export function versionsOf({ status }: Cluster): string[] {
  return Object.keys(status.kubelets ?? {});
}

function searchText(cluster: Cluster): string {
  const { metadata, status } = cluster;
  const labels = Object.entries(metadata.labels).map(([key, value]) => `${key}=${value}`);
  return [metadata.name, status.distribution, status.reason, status.hold && "held", ...versionsOf(cluster), ...labels]
    .join(" ")
    .toLowerCase();
}

function predicateFor(name: string, value: string): (cluster: Cluster) => boolean {
  if (name.startsWith(LABEL_PREFIX)) return (cluster) => labelOf(cluster, name.slice(LABEL_PREFIX.length)) === value;
  if (name === "only") return value === "expiring" ? isExpiring : isUnreachable;
  if (name === "version") return (cluster) => versionsOf(cluster).some((version) => upstreamVersion(version) === value);
  if (name !== "q") return () => true;
  const terms = value.toLowerCase().split(/[\s,]+/);
  return (cluster) => terms.every((term) => searchText(cluster).includes(term));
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
