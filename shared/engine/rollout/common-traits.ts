import type { CommonTrait } from "../../model/api/findings.ts";
import type { Labels } from "../../model/labels.ts";
import type { NodeKinds } from "../../model/node-kinds.ts";
import { describeCommonTrait } from "../conditions/findings.ts";

const MAX_COMMON = 5;
/** Not all of them, since one failure for another cause must not hide what a hundred share. */
const MIN_SHARE = 0.8;

export interface ComparedCluster {
  /** Absent for one that says nothing of the release, such as one that had the target already. */
  outcome?: "failed" | "succeeded" | "waiting";
  /** For a failed cluster, those of its failed nodes if it has any. */
  kinds: NodeKinds | undefined;
  labels: Labels;
}

type Tally = Pick<CommonTrait, "trait" | "value"> & { clusters: number };

function tally(clusters: ComparedCluster[]): Map<string, Tally> {
  const tallies = new Map<string, Tally>();
  for (const { kinds = [], labels } of clusters) {
    const ofLabels = Object.entries(labels).map(([key, value]) => ["label", `${key}=${value}`] as const);
    for (const [trait, value] of [...kinds, ...ofLabels]) {
      const key = `${trait} ${value}`;
      tallies.set(key, { trait, value, clusters: (tallies.get(key)?.clusters ?? 0) + 1 });
    }
  }
  return tallies;
}

/** What the failed clusters share, and no upgraded one has. Kinds of node come before labels, which may only name a stage. */
export function findCommonTraits(clusters: ComparedCluster[]): CommonTrait[] | undefined {
  const having = (wanted: ComparedCluster["outcome"]): ComparedCluster[] =>
    clusters.filter(({ outcome }) => outcome === wanted);
  const [failed, succeeded] = [having("failed"), having("succeeded")];
  const [ofSucceeded, ofWaiting] = [tally(succeeded), tally(having("waiting"))];
  const candidates = [...tally(failed)].filter(
    ([key, { clusters }]) => clusters >= MIN_SHARE * failed.length && !ofSucceeded.has(key),
  );
  const common = candidates.flatMap(([key, { trait, value, clusters: amount }]) => {
    // A cluster that does not report its kernel is no evidence about kernels.
    const compared = succeeded.filter(({ kinds }) => trait === "label" || kinds?.some(([each]) => each === trait));
    const waiting = ofWaiting.get(key)?.clusters ?? 0;
    const onlyNamesIt = trait === "label" && amount + waiting === 1;
    if (compared.length === 0 || onlyNamesIt) return [];
    const found = { trait, value, failed: amount, ofFailed: failed.length, succeeded: compared.length, waiting };
    return { ...found, message: describeCommonTrait(found) };
  });
  const rank = ({ trait }: CommonTrait): number => Number(trait === "label");
  common.sort((a, b) => rank(a) - rank(b) || b.failed - a.failed || a.waiting - b.waiting);
  return common.length > 0 ? common.slice(0, MAX_COMMON) : undefined;
}
