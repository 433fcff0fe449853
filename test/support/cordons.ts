import type { HistoryEntry } from "../../sandbox/cluster.ts";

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
