import { once } from "../../../shared/data/collections.ts";
import { count, listOf } from "../../../shared/text/wording.ts";
import type { Start } from "./starts.ts";

// How an effect is put into words, for one cluster or counted for many.

export interface Effect {
  text: string;
  /** It lifts a safeguard or lets nodes start, so a reviewer must not miss it. */
  frees?: boolean;
}

/** A sentence about some clusters, which go between its `start` and its `end`. */
export interface ClusterEffect {
  start: string;
  end?: string;
  /** The resource that it is about, if that is not the Cluster. */
  owner?: string;
  /** It may let nodes start sooner: those of this Upgrade, or with `true` those of any. */
  frees?: string | true;
  /** Whether what it takes away would have blocked a start at that time. Without this, any time counts. */
  blocked?(at: number): boolean;
}

export function keyOf({ start, end }: ClusterEffect): string {
  return `${start} ${end}`;
}

/** One effect on all the clusters that have it. */
export interface Counted extends ClusterEffect {
  clusters: string[];
  starting: number;
  /** They wait only for their stage. */
  following: number;
}

export function addTo(counts: Map<string, Counted>, effect: ClusterEffect, cluster: string, starts: Start[]): void {
  const counted = once(counts, keyOf(effect), (): Counted => ({ ...effect, clusters: [], starting: 0, following: 0 }));
  if (counted.clusters.at(-1) === cluster) return;
  counted.clusters.push(cluster);
  if (starts.some(({ stageOpen }) => stageOpen)) counted.starting++;
  else if (starts.length > 0) counted.following++;
}

export function sentenceForMany({ start, end = "", frees, clusters, starting, following }: Counted): Effect {
  const soon = [
    ...(starting > 0 ? [`${starting} can start within 24 hours`] : []),
    ...(following > 0
      ? [`${following} then ${following === 1 ? "waits only for its" : "wait only for their"} stage`]
      : []),
  ];
  const ofWhich = soon.length > 0 ? `${end ? ". Of these," : ", of which"} ${soon.join(" and ")}` : "";
  const text = `${start} ${count(clusters.length, "cluster")} (${listOf(clusters)})${end}${ofWhich}.`;
  return { text, frees: frees !== undefined };
}

export function sentenceForOne({ start, end = "", frees }: ClusterEffect, starts: Start[]): Effect {
  const soon = starts.some(({ stageOpen }) => stageOpen)
    ? " It can start within 24 hours."
    : " It then waits only for its stage.";
  return { text: `${start} this cluster${end}.${starts.length > 0 ? soon : ""}`, frees: frees !== undefined };
}
