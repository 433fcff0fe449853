import type { Change, Rule } from "./change.ts";
import { stageOf } from "./commands.ts";
import { concurrencyOf, isOsPlan, isRollback, isServer, millis, recipePart, SECOND } from "./notation.ts";
import type { UpgradeSpec } from "./product.d.ts";
import { ADMISSION_MS, DECISION_MS } from "./tolerances.ts";
import type { NodeRun, TrackedCluster } from "./tracked-cluster.ts";

/** The other rules count nodes by their marks, so acting on an unmarked node is itself a violation. */
const isMarked: Rule = ({ nodeRun, job, cordons, label, sent }) => {
  const work = job ? "a Job" : cordons ? "a cordon" : sent.action.kind === "removePod" && "an eviction";
  if (!work || (nodeRun && (!job || job.metadata.labels["upgrade.cattle.io/plan"] === nodeRun.plan))) return undefined;
  return `${label} got ${work} while it was not marked as in progress for that.`;
};

const oneJob: Rule = ({ job, tracked, node, label }) => {
  if (!job) return undefined;
  const { name } = job.metadata;
  const other =
    tracked.cluster.jobs().find((each) => each.node === node.name && each.name !== name && !each.verdict)?.name ??
    [...tracked.running.values()].find((each) => each.node === node.name)?.job;
  return other && `${label} got the Job ${name} while ${other} was live.`;
};

const onePipeline: Rule = ({ tracked, sent, opens, cordons, job, label }) => {
  if (!(opens || cordons || job) || tracked.leaseHolder === sent.pipeline) return undefined;
  if ((tracked.cluster.lease()?.remainingMs ?? 0) <= 0) return undefined;
  return `${sent.pipeline} acted on ${label} while ${tracked.leaseHolder} held the cluster's Lease.`;
};

const onePlan: Rule = ({ opens, nodeRun, tracked, label }) => {
  if (!opens || !nodeRun) return undefined;
  const other = tracked.nodeRuns().find(({ plan, hash }) => plan !== nodeRun.plan || hash !== nodeRun.hash);
  const what = ({ plan, version }: NodeRun): string => `${plan} ${version}`;
  return other && `${label} began ${what(nodeRun)} while ${other.node} was in progress for ${what(other)}.`;
};

export function nodeLimits({ nodeRun, commands, sent, nodes, tracked, now }: Change, plan: string): number[] {
  // No node in progress can have been started before the node whose slot it took had ended.
  const freedAt = tracked.runEnds.at(-tracked.nodeRuns().length) ?? -Infinity;
  const since = Math.max(now - ADMISSION_MS, freedAt - DECISION_MS);
  const part = isOsPlan(plan) ? plan.split("-").at(-1) : recipePart(plan);
  // Pulls have no limit, since they take nothing down.
  if (part === "pull" || !nodeRun) return [Infinity];
  if (!part) return commands.plans.presentSince(plan, since).map(({ spec }) => spec.concurrency);
  const role = part === "workers" ? "workers" : "servers";
  const total = nodes.filter((node) => isServer(node) === (role === "servers")).length;
  return commands.upgrades
    .presentSince(sent.upgrade, since)
    .map(({ strategy }) => concurrencyOf(strategy?.[role]?.concurrency, total));
}

const nodeConcurrency: Rule = (change) => {
  const { opens, nodeRun, tracked, label } = change;
  if (!opens || !nodeRun) return undefined;
  const busy = tracked.nodeRuns().map(({ node }) => node);
  const limit = Math.max(0, ...nodeLimits(change, nodeRun.plan));
  if (busy.length <= limit) return undefined;
  return `${label} began with ${busy.length} nodes in progress (${busy.join(", ")}), and ${nodeRun.plan} allows ${limit}.`;
};

/**
 * A cluster that is unreachable for its Job's deadline plus `verifyTimeout` has failed, and is no longer in progress.
 */
function mayBeLost(change: Change, tracked: TrackedCluster, nodeRun: NodeRun, specs: UpgradeSpec[]): boolean {
  const { commands, clockSkewMs } = change;
  const plans = commands.plans.presentSince(nodeRun.plan, nodeRun.since - ADMISSION_MS);
  const builtIn = specs.map(({ kubernetes, os }) => millis((kubernetes ?? os)?.jobTimeout ?? "15m") / SECOND);
  const deadline = Math.min(900, ...builtIn, ...plans.map(({ spec }) => spec.jobActiveDeadlineSecs || 900)) * SECOND;
  // A rollback does not wait for a cluster that its release has silenced.
  const [order] = commands.rollbacks(nodeRun.upgrade).filter(({ endedAt }) => endedAt >= nodeRun.since - DECISION_MS);
  if (order && !isRollback(nodeRun.plan) && tracked.lastAwayAt >= order.begunAt) return true;
  const verifying = Math.min(...specs.map(({ strategy }) => millis(strategy?.verifyTimeout ?? "10m")));
  // One worker's clock may have started the deadline, and another's ended it.
  return tracked.lastAwayAt + 2 * clockSkewMs >= nodeRun.since + deadline + verifying;
}

const clusterConcurrency: Rule = (change) => {
  const { opens, tracked, fleet, commands, sent, now } = change;
  if (!opens) return undefined;
  const own = (each: TrackedCluster): NodeRun[] =>
    each.nodeRuns().filter(({ pipeline, upgrade }) => pipeline === sent.pipeline && upgrade === sent.upgrade);
  if (own(tracked).length > 1) return undefined;
  const working = fleet.filter((each) => each.nodes(now).length > 0 && own(each).length > 0);
  const admissions = working.map((each) => each.firstWorkedAt.get(`${sent.pipeline} ${sent.upgrade}`) ?? now);
  const since = Math.min(...admissions) - ADMISSION_MS;
  const specs = commands.upgrades.presentSince(sent.upgrade, since);
  const busy = working.filter((each) => own(each).some((nodeRun) => !mayBeLost(change, each, nodeRun, specs)));

  const excesses = specs.flatMap((spec) => {
    const stagesOf = (name: string): unknown[] =>
      commands.clusterLabels.presentSince(name, since).map((labels) => stageOf(spec, labels));
    return commands.clusterLabels.presentSince(tracked.name, since).map((labels) => {
      const stage = stageOf(spec, labels);
      if (!stage) return "it is in no stage";
      const approved = commands.entries.some(
        ({ command }) => command.kind === "approve" && command.stage === stage.name,
      );
      if (stage.approval && !approved && !isRollback(change.nodeRun?.plan ?? ""))
        return `nobody has approved the stage ${stage.name}`;
      const size = commands.clusterLabels.names().filter((name) => stagesOf(name).includes(stage)).length;
      const limit = concurrencyOf(stage.concurrency, size);
      // A cluster that was relabelled keeps the slot that it took, so only those that never moved are counted.
      const others = busy.filter((each) => each !== tracked && stagesOf(each.name).every((its) => its === stage));
      const names = others.map(({ name }) => name).join(", ");
      return others.length < limit
        ? undefined
        : `the stage ${stage.name} allows ${limit}, and had ${names} in progress`;
    });
  });
  if (excesses.length === 0 || excesses.includes(undefined)) return undefined;
  return `The cluster ${tracked.name} began for ${sent.upgrade}, though ${excesses.at(-1)}.`;
};

export const BUDGET: Rule[] = [isMarked, oneJob, onePipeline, onePlan, nodeConcurrency, clusterConcurrency];
