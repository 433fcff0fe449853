import type { Ledger, Passage } from "./ledger.ts";
import type { Judge, Move } from "./move.ts";
import { isServer, recipePart } from "./nodes.ts";
import { concurrencyOf, millis, SECOND } from "./notation.ts";
import { stageOf } from "./orders.ts";
import type { UpgradeSpec } from "./product.d.ts";
import { ADMISSION_MS, DECISION_MS } from "./tolerances.ts";

/** Every other count goes by the marks, so work without one must not pass. */
const isMarked: Judge = ({ passage, job, cordons, place, sent }) => {
  const work = job ? "a Job" : cordons ? "a cordon" : sent.action.kind === "removePod" && "an eviction";
  if (!work || (passage && (!job || job.metadata.labels["upgrade.cattle.io/plan"] === passage.plan))) return undefined;
  return `${place} got ${work} while it was not marked as in progress for that.`;
};

const oneJob: Judge = ({ job, ledger, node, place }) => {
  if (!job) return undefined;
  const { name } = job.metadata;
  const other =
    ledger.cluster.jobs().find((each) => each.node === node.name && each.name !== name && !each.verdict)?.name ??
    [...ledger.running.values()].find((each) => each.node === node.name)?.job;
  return other && `${place} got the Job ${name} while ${other} was live.`;
};

const onePipeline: Judge = ({ ledger, sent, opens, cordons, job, place }) => {
  if (!(opens || cordons || job) || ledger.leaseHolder === sent.pipeline) return undefined;
  if ((ledger.cluster.lease()?.remainingMs ?? 0) <= 0) return undefined;
  return `${sent.pipeline} worked on ${place} while ${ledger.leaseHolder} held the cluster's Lease.`;
};

const onePlan: Judge = ({ opens, passage, ledger, place }) => {
  if (!opens || !passage) return undefined;
  const other = ledger.passages().find(({ plan, hash }) => plan !== passage.plan || hash !== passage.hash);
  const what = ({ plan, version }: Passage): string => `${plan} ${version}`;
  return other && `${place} began ${what(passage)} while ${other.node} was in progress for ${what(other)}.`;
};

export function nodeLimits({ passage, orders, sent, nodes, ledger, now }: Move, plan: string): number[] {
  // None of the nodes in progress can have got its turn before the node whose place it took had ended.
  const freedAt = ledger.closings.at(-ledger.passages().length) ?? -Infinity;
  const since = Math.max(now - ADMISSION_MS, freedAt - DECISION_MS);
  const part = recipePart(plan);
  // The manual gives pulls no limit: they take nothing down.
  if (part === "pull" || !passage) return [Infinity];
  if (!part) return orders.plans.presentSince(plan, since).map(({ spec }) => spec.concurrency);
  const role = part === "workers" ? "workers" : "servers";
  const total = nodes.filter((node) => isServer(node) === (role === "servers")).length;
  return orders.upgrades
    .presentSince(sent.upgrade, since)
    .map(({ strategy }) => concurrencyOf(strategy?.[role]?.concurrency, total));
}

const fewNodes: Judge = (move) => {
  const { opens, passage, ledger, place } = move;
  if (!opens || !passage) return undefined;
  const busy = ledger.passages().map(({ node }) => node);
  const limit = Math.max(0, ...nodeLimits(move, passage.plan));
  if (busy.length <= limit) return undefined;
  return `${place} began with ${busy.length} nodes in progress (${busy.join(", ")}), and ${passage.plan} allows ${limit}.`;
};

/** A cluster that stays silent for its Job's deadline plus `verifyTimeout` has failed, and is in progress no more. */
function mayBeLost({ orders }: Move, ledger: Ledger, passage: Passage, specs: UpgradeSpec[]): boolean {
  const plans = orders.plans.presentSince(passage.plan, passage.since - ADMISSION_MS);
  const deadline = Math.min(900, ...plans.map(({ spec }) => spec.jobActiveDeadlineSecs || 900)) * SECOND;
  const verifying = Math.min(...specs.map(({ strategy }) => millis(strategy?.verifyTimeout ?? "10m")));
  return ledger.lastAwayAt >= passage.since + deadline + verifying;
}

const fewClusters: Judge = (move) => {
  const { opens, ledger, fleet, orders, sent, now } = move;
  if (!opens) return undefined;
  const own = (each: Ledger): Passage[] =>
    each.passages().filter(({ pipeline, upgrade }) => pipeline === sent.pipeline && upgrade === sent.upgrade);
  if (own(ledger).length > 1) return undefined;
  const working = fleet.filter((each) => each.nodes(now).length > 0 && own(each).length > 0);
  const admissions = working.map((each) => each.engagements.get(`${sent.pipeline} ${sent.upgrade}`) ?? now);
  const since = Math.min(...admissions) - ADMISSION_MS;
  const specs = orders.upgrades.presentSince(sent.upgrade, since);
  const busy = working.filter((each) => own(each).some((passage) => !mayBeLost(move, each, passage, specs)));

  const excesses = specs.flatMap((spec) => {
    const stagesOf = (name: string): unknown[] =>
      orders.clusterLabels.presentSince(name, since).map((labels) => stageOf(spec, labels));
    return orders.clusterLabels.presentSince(ledger.name, since).map((labels) => {
      const stage = stageOf(spec, labels);
      if (!stage) return "it is in no stage";
      const approved = orders.acts.some(({ act }) => act.kind === "approve" && act.stage === stage.name);
      if (stage.approval && !approved) return `nobody has approved the stage ${stage.name}`;
      const size = orders.clusterLabels.names().filter((name) => stagesOf(name).includes(stage)).length;
      const limit = concurrencyOf(stage.concurrency, size);
      // A cluster that was relabelled keeps the slot that it took, so only those that never moved are counted.
      const others = busy.filter((each) => each !== ledger && stagesOf(each.name).every((its) => its === stage));
      const names = others.map(({ name }) => name).join(", ");
      return others.length < limit
        ? undefined
        : `the stage ${stage.name} allows ${limit}, and had ${names} in progress`;
    });
  });
  if (excesses.length === 0 || excesses.includes(undefined)) return undefined;
  return `The cluster ${ledger.name} began for ${sent.upgrade}, though ${excesses.at(-1)}.`;
};

export const BUDGET: Judge[] = [isMarked, oneJob, onePipeline, onePlan, fewNodes, fewClusters];
