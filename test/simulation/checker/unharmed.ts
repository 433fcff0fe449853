import { nodeLimits } from "./budget.ts";
import type { Heard } from "./contract.ts";
import { countsIn, harmsIn, heedsHealth } from "./harm.ts";
import type { Ledger } from "./ledger.ts";
import type { Judge } from "./move.ts";
import type { Orders } from "./orders.ts";
import { DECISION_MS } from "./tolerances.ts";

const startsOnlyWhenWell: Judge = (move) => {
  const { opens, passage, ledger, orders, now, place } = move;
  const start = passage?.start;
  if (!opens || !passage || !start) return undefined;
  // A new target may be the cure, so it need not wait for what an earlier one broke.
  const harms = harmsIn(ledger, orders, passage, now).filter(
    (harm) => harm.passage.start?.rollout === start.rollout && harm.passage.node !== passage.node,
  );
  const known = harms.filter(
    ({ since, kind }) => kind === "workload" || (kind !== "lost" && since < start.since - ledger.staleMs),
  );
  const ailing = known.find(({ kind }) => kind !== "workload");
  if (ailing) return `${place} began though ${ailing.text}.`;
  const holding = new Set([...ledger.passages(), ...known.map((harm) => harm.passage)].map(({ node }) => node));
  const [first] = known;
  if (!first || holding.size <= Math.max(0, ...nodeLimits(move, passage.plan))) return undefined;
  return `${place} began though ${first.text}.`;
};

const sparesLastReplica: Judge = ({ sent: { action, upgrade }, ledger, orders, decidedSince, place }) => {
  if (action.kind !== "removePod" || !heedsHealth(orders, upgrade)) return undefined;
  const { lives } = ledger.workloads;
  // The workloads have not been sampled since the eviction.
  const life = [...lives.values()].find(({ pods }) => pods.some(({ uid, ready }) => ready && uid === action.uid));
  if (life?.ready !== 1 || life.wreck || life.kind === "DaemonSet") return undefined;
  if (Math.max(life.disturbedAt, life.editedAt) >= decidedSince - DECISION_MS) return undefined;
  const isUp = (node: string): boolean => ledger.lives.has(node) && ledger.lives.get(node)?.downSince === undefined;
  // One that was crashing before any of the nodes in progress began is broken, and not on its way.
  const drainingSince = Math.min(...ledger.passages().map(({ since }) => since));
  // One that lands on the same node, when somebody uncordons it, will be evicted too.
  const drained = life.pods.find(({ uid }) => uid === action.uid)?.node;
  const coming = life.pods.some(
    ({ ready, terminating, crashing, node, bornAt }) =>
      !ready && !terminating && (!crashing || bornAt >= drainingSince) && node && node !== drained && isUp(node),
  );
  return coming
    ? `The last Ready replica of ${life.name} was evicted from ${place}, with another on its way.`
    : undefined;
};

export const UNHARMED: Judge[] = [startsOnlyWhenWell, sparesLastReplica];

/** A cluster does not count as done while it is the worse for its upgrade. */
export function doneThoughHarmed(heard: Heard, ledger: Ledger, orders: Orders, now: number): string | undefined {
  const { event, pipeline, handledSince } = heard;
  if (event.type !== "ClusterSucceeded" || event.upgrade === undefined) return undefined;
  const harm = harmsIn(ledger, orders, { pipeline, upgrade: event.upgrade }, now)
    .filter((each) => each.kind !== "lost" && countsIn(event.rollout, each))
    .find(({ passage, since, kind }) => (kind === "workload" ? passage.since : since + ledger.staleMs) < handledSince);
  return harm && `${ledger.name} counted as done, though ${harm.text}.`;
}
