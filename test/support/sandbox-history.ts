// Reads what happened in a sandbox cluster. kube/history.ts does the same for a real control plane.
import { expect } from "vitest";
import type { HistoryEntry, SandboxCluster } from "../../sandbox/cluster.ts";

type EntryType = HistoryEntry["type"];

function entriesOf({ history }: SandboxCluster, types: EntryType[]): HistoryEntry[] {
  return history.filter(({ type }) => types.length === 0 || types.includes(type));
}

function toLine(entry: HistoryEntry): string {
  const detail = "step" in entry ? [entry.step] : "pod" in entry ? [entry.pod] : [];
  return [entry.type, entry.node, ...detail].join(" ");
}

/** Lines such as "cordon w1", "jobCreated w1 upgrade" and "eviction w1 web"; of every type unless some are named. */
export function linesOf(cluster: SandboxCluster, ...types: EntryType[]): string[] {
  return entriesOf(cluster, types).map(toLine);
}

/** The same lines, without other actors' changes and the Jobs of steps before the upgrade. */
export function actionsOf(cluster: SandboxCluster, ...types: EntryType[]): string[] {
  return entriesOf(cluster, types.length > 0 ? types : ["cordon", "eviction", "podDeleted", "jobCreated", "uncordon"])
    .filter((entry) => !("by" in entry && entry.by !== "fleetroll") && !("step" in entry && entry.step !== "upgrade"))
    .map(toLine);
}

/** The node of each such entry, in order. */
export function nodesOf(cluster: SandboxCluster, type: EntryType, step?: string): string[] {
  return entriesOf(cluster, [type]).flatMap((entry) =>
    !step || ("step" in entry && entry.step === step) ? entry.node : [],
  );
}

export function timesOf(cluster: SandboxCluster, type: EntryType): number[] {
  return entriesOf(cluster, [type]).map(({ at }) => at);
}

/** The most nodes, of those whose names begin with the prefix, that were cordoned at one time. */
export function peakCordoned({ history }: SandboxCluster, prefix = ""): number {
  let [now, most] = [0, 0];
  for (const { type, node } of history) {
    if (node.startsWith(prefix)) now += Number(type === "cordon") - Number(type === "uncordon");
    most = Math.max(most, now);
  }
  return most;
}

/** The most owners, which may be nodes or clusters, that ever had a cordon at the same time. */
export function peak(history: readonly (HistoryEntry & { owner: string })[]): number {
  const down = new Map<string, number>();
  const uncordonsFirst = history.toSorted(
    (a, b) => a.at - b.at || Number(a.type === "cordon") - Number(b.type === "cordon"),
  );
  let most = 0;
  for (const { type, owner } of uncordonsFirst) {
    if (type !== "cordon" && type !== "uncordon") continue;
    down.set(owner, (down.get(owner) ?? 0) + (type === "cordon" ? 1 : -1));
    most = Math.max(most, [...down.values()].filter((cordons) => cordons > 0).length);
  }
  return most;
}

/** The most clusters that had a cordoned node at one time. */
export function mostAtOnce(clusters: SandboxCluster[]): number {
  return peak(clusters.flatMap(({ name, history }) => history.map((entry) => ({ ...entry, owner: name }))));
}

/** Each pod that ran, as `34-workers w1`, but for those that only arm a revert. */
export function podsOf({ history }: SandboxCluster): string[] {
  return history.flatMap((entry) =>
    entry.type === "podStarted" && entry.step !== "prepare" ? `${entry.plan.replace(/^\w+-1-/, "")} ${entry.node}` : [],
  );
}

/** The same without the image pulls. */
export function changesOf(cluster: SandboxCluster): string[] {
  return podsOf(cluster).filter((pod) => !pod.includes("-pull "));
}

export function expectUntouched({ history }: SandboxCluster): void {
  expect(history.filter(({ type, step }) => type === "cordon" || step === "upgrade")).toEqual([]);
}
