import { BUDGET } from "./budget.ts";
import { CALENDAR } from "./calendar.ts";
import type { PromiseName, SentAction, Violation } from "./contract.ts";
import { CORDONS } from "./cordons.ts";
import { EVIDENCE } from "./evidence.ts";
import { healthyOn, isChore } from "./harm.ts";
import type { Ledger } from "./ledger.ts";
import type { Judge, Move } from "./move.ts";
import { finishedLabel, stepMark } from "./nodes.ts";
import { asTag } from "./notation.ts";
import { ONCE } from "./once.ts";
import type { NodeView } from "./product.d.ts";
import { QUORUM } from "./quorum.ts";
import { SKEW } from "./skew.ts";
import { ADMISSION_MS, DECISION_MS } from "./tolerances.ts";
import { UNHARMED } from "./unharmed.ts";
import { VERIFIED } from "./verified.ts";

const JUDGES: [PromiseName, Judge[]][] = [
  ["Budget", BUDGET],
  ["Quorum", QUORUM],
  ["Skew", SKEW],
  ["Once", ONCE],
  ["Verified", VERIFIED],
  ["Cordons", CORDONS],
  ["Calendar", CALENDAR],
  ["Unharmed", UNHARMED],
  ["Evidence", EVIDENCE],
];

export type Scene = Pick<
  Move,
  "sent" | "orders" | "ledger" | "fleet" | "firstSeen" | "notedJobs" | "openedStages" | "stops" | "now" | "clockSkewMs"
>;

/** The node that an action is aimed at, if it is one that can break a promise. */
export function aimOf({ action }: SentAction, { cluster }: Ledger): string | undefined {
  if (action.kind === "patchNode") return action.name;
  if (action.kind === "createJob") return action.job.metadata.annotations["fleetroll/node"];
  return action.kind === "removePod" ? cluster.pods().find(({ uid }) => uid === action.uid)?.node : undefined;
}

/** Judges an action that has changed that node, and then remembers it. */
export function judgeLanding(scene: Scene, before: NodeView): Violation[] {
  const move = moveOf(scene, before);
  if (!move) return [];
  const violations = JUDGES.flatMap(([promise, judges]) =>
    judges.flatMap((judge) => judge(move) ?? []).map((message) => ({ promise, message })),
  );
  remember(move);
  return violations;
}

function moveOf(scene: Scene, before: NodeView): Move | undefined {
  const { sent, ledger, orders, firstSeen, now, clockSkewMs } = scene;
  const { action, pipeline, upgrade } = sent;
  const nodes = ledger.nodes(now);
  const node = nodes.find(({ name }) => name === before.name);
  const life = ledger.lives.get(before.name);
  if (!node || !life) return undefined;

  const mark = stepMark(node);
  const opens = mark !== undefined && (mark.plan !== life.passage?.plan || mark.hash !== life.passage.hash);
  if (opens) {
    const startKey = `${pipeline} ${upgrade} ${node.name}`;
    const start = isChore(mark.plan) ? undefined : ledger.starts.get(startKey);
    ledger.starts.delete(startKey);
    const owed = start ? healthyOn(ledger, node.name, start.since) : new Set<string>();
    // What a failed attempt has broken was not broken before.
    const failed = ledger.upgraded.get(node.name);
    if (failed?.uid === node.uid && failed.finishedAt === undefined) for (const name of failed.owed) owed.add(name);
    const about = { node: node.name, uid: node.uid, pipeline, upgrade, start, owed };
    life.passage = { ...mark, ...about, since: now, takenDown: false, upgradeJobs: [] };
    if (!firstSeen.has(mark.run)) firstSeen.set(mark.run, { pipeline, upgrade, at: now });
    const key = `${pipeline} ${upgrade}`;
    if (!ledger.engagements.has(key)) ledger.engagements.set(key, now);
  }
  const { passage } = life;
  if (passage) Object.assign(passage, { pipeline, upgrade }, mark);

  const job = action.kind === "createJob" ? action.job : undefined;
  const written = action.kind === "patchNode" ? Object.entries({ ...action.labels, ...action.annotations }) : [];
  return {
    ...scene,
    ...{ before, node, nodes, life, passage, job, opens },
    decidedSince: Math.max(sent.handledSince, now - DECISION_MS - clockSkewMs),
    place: `${ledger.name}/${node.name}`,
    plans: passage ? orders.plans.presentSince(passage.plan, passage.since - ADMISSION_MS) : [],
    closes: passage !== undefined && mark === undefined,
    cordons: node.unschedulable && !before.unschedulable,
    uncordons: before.unschedulable && !node.unschedulable,
    createsUpgradeJob: job?.spec.template.spec.containers[0].name === "upgrade",
    finishes: written.some(
      ([key, value]) => value !== null && /^(plan\.upgrade\.cattle\.io|upgraded\.fleetroll)\//.test(key),
    ),
  };
}

function remember({ passage, life, node, job, createsUpgradeJob, cordons, finishes, closes, ledger, now }: Move): void {
  if (!passage) return;
  if (cordons || createsUpgradeJob) passage.takenDown = true;
  if (job && createsUpgradeJob) {
    passage.upgradeJobs.push(job.metadata.name);
    life.unfinished = true;
    life.finished.delete(passage.plan);
    life.results.delete(passage.plan);
  }
  if (finishes) {
    life.finished.set(passage.plan, { ...passage, hash: finishedLabel(node, passage.plan) ?? "" });
    life.everFinished.add(`${passage.plan} ${asTag(passage.version)}`);
    if (!isChore(passage.plan)) life.unfinished = false;
    passage.finishedAt = now;
    const rollout = `${passage.pipeline} ${passage.start?.rollout}`;
    if (!ledger.firstFinishes.has(rollout)) ledger.firstFinishes.set(rollout, now);
  }
  if (!closes) return;
  life.passage = undefined;
  ledger.closings.push(now);
}
