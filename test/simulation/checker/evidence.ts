import type { Heard } from "./contract.ts";
import { countsIn, type Harm, harmsIn } from "./harm.ts";
import type { Ledger, Passage } from "./ledger.ts";
import type { Judge, Move } from "./move.ts";
import { compareVersions, millis, minorOf } from "./notation.ts";
import { type Orders, stageOf, stagesOf } from "./orders.ts";
import type { Stage, UpgradeSpec } from "./product.d.ts";

/** A node that is gone has shown nothing, least of all that the release is good. */
function lostIn(
  ledger: Ledger,
  orders: Orders,
  by: Pick<Passage, "pipeline" | "upgrade">,
  rollout: string | undefined,
  before: number,
): Harm | undefined {
  return harmsIn(ledger, orders, by, before).find(
    ({ kind, passage, since }) => kind === "lost" && passage.start?.rollout === rollout && since < before,
  );
}

const goesOnPastNoLoss: Judge = ({ opens, passage, ledger, orders, place }) => {
  if (!opens || !passage?.start) return undefined;
  const lost = lostIn(ledger, orders, passage, passage.start.rollout, passage.start.since);
  // It may have had a slot of its own, and not yet have been looked at.
  return lost?.passage.noticedAt !== undefined ? `${place} began though ${lost.text}.` : undefined;
};

export function doneThoughLost(heard: Heard, ledger: Ledger, orders: Orders): string | undefined {
  const { event, pipeline, handledSince } = heard;
  if (event.type !== "ClusterSucceeded") return undefined;
  const lost = lostIn(ledger, orders, { pipeline, upgrade: event.upgrade }, event.rollout, handledSince);
  return lost && `${ledger.name} counted as done, though ${lost.text}.`;
}

/** Whether any node there has what this passage installs. Channels may give each distribution another patch. */
function hasRelease({ cluster, lives }: Ledger, { version }: Passage): boolean {
  if (!version.startsWith("v1.")) {
    return [...lives.values()].some(({ everFinished }) => [...everFinished].some((each) => each.endsWith(version)));
  }
  const build = (of: string): string => /k3s|rke2/.exec(of)?.[0] ?? "kubeadm";
  return cluster.nodes().some(({ kubeletVersion }) => {
    if (build(kubeletVersion) !== build(version)) return minorOf(kubeletVersion) >= minorOf(version);
    return compareVersions(kubeletVersion, version) >= 0;
  });
}

function allowance(amount: number | string | undefined, size: number): number {
  return typeof amount === "string" ? Math.floor((Number.parseFloat(amount) * size) / 100) : (amount ?? 0);
}

/** The next stage cannot have opened before this one's first node was done and had soaked, nor before its approval. */
function earliestOpening(
  { orders, sent }: Move,
  stage: Stage,
  next: Stage,
  clusterRollouts: Ledger[],
  rollout: string,
): number {
  const finishes = clusterRollouts.map(
    ({ firstFinishes }) => firstFinishes.get(`${sent.pipeline} ${rollout}`) ?? Infinity,
  );
  const first = Math.min(...finishes);
  const approval = orders.acts.find(({ act }) => act.kind === "approve" && act.stage === next.name);
  const soaked = first === Infinity ? -Infinity : first + millis(stage.soak ?? "0s");
  return Math.max(soaked, next.approval && approval ? approval.begunAt : -Infinity);
}

function lackOfEvidence(
  move: Move,
  passage: Passage,
  spec: UpgradeSpec,
  stage: Stage,
  next: Stage,
): string | undefined {
  const { orders, fleet, now } = move;
  const forms = ({ name }: Ledger) => orders.clusterLabels.presentSince(name, -Infinity);
  const clusterRollouts = fleet.filter((each) => forms(each).some((labels) => stageOf(spec, labels) === stage));
  const opening = earliestOpening(move, stage, next, clusterRollouts, passage.start?.rollout ?? "");
  const stands = (each: Ledger, harm: Harm): boolean =>
    countsIn(passage.start?.rollout, harm) &&
    (harm.kind === "lost" || harm.kind === "workload" || harm.since + each.staleMs < opening);
  const troubleOf = (each: Ledger): string | undefined => {
    const harm = harmsIn(each, orders, passage, now).find((found) => stands(each, found));
    if (harm) return `in ${each.name} ${harm.text}`;
    return each.awaySince < opening ? `${each.name} did not answer` : undefined;
  };
  const troubles = clusterRollouts.map(troubleOf);
  const proved = clusterRollouts.some((each, index) => troubles[index] === undefined && hasRelease(each, passage));
  if (!proved && !stage.optional) return troubles.find(Boolean) ?? `no cluster of ${stage.name} had ${passage.version}`;
  // One that joined late, or has left, may be nothing to this stage.
  const counted = troubles.filter(
    (trouble, index) => trouble && orders.isSettled(clusterRollouts[index].name, passage.upgrade),
  );
  const allowed =
    allowance(stage.maxFailures, clusterRollouts.length) + allowance(stage.maxUnreachable, clusterRollouts.length);
  return counted.length > allowed ? counted[0] : undefined;
}

/** Judges the first node of a stage, under every form that the Upgrade and the cluster's labels have had. */
const opensOnEvidence: Judge = (move) => {
  const { opens, passage, orders, ledger, sent, openedStages } = move;
  if (!opens || !passage?.start) return undefined;
  const lacks = orders.upgrades.presentSince(sent.upgrade, -Infinity).flatMap((spec) =>
    orders.clusterLabels.presentSince(ledger.name, -Infinity).map((labels) => {
      const own = stageOf(spec, labels);
      const earlier = own ? stagesOf(spec).slice(0, stagesOf(spec).indexOf(own)) : [];
      return earlier
        .filter(({ name }) => !orders.acts.some(({ act }) => act.kind === "skip" && act.stage === name))
        .map((stage) => own && lackOfEvidence(move, passage, spec, stage, own))
        .find(Boolean);
    }),
  );
  const key = `${sent.pipeline} ${passage.start.rollout} ${passage.start.stage}`;
  const first = !openedStages.has(key);
  openedStages.add(key);
  if (!first || lacks.length === 0 || lacks.includes(undefined)) return undefined;
  return `The stage ${passage.start.stage} opened with ${ledger.name}, though ${lacks.at(-1)}.`;
};

export const EVIDENCE: Judge[] = [goesOnPastNoLoss, opensOnEvidence];
