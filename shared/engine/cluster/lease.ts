// The Lease `kube-system/fleetroll` keeps two pipelines from working on one cluster. Whoever takes it also takes over
// the nodes that the last holder left in progress.

import type { Action } from "../../model/actions.ts";
import { CALL_DEADLINE_MS } from "../../model/cluster-client.ts";
import { JOB_STEPS } from "../../model/job-manifest.ts";
import { planLabel } from "../../model/labels.ts";
import { doneMarkOf, type StepMark, stepMarkOf } from "../../model/marks.ts";
import type { LeaseView, NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import { isPreparatoryPart } from "../../model/recipe.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { ActiveTask, Run, TaskChange } from "../../model/records/node-task.ts";
import { MINUTE, SECOND } from "../../time/clock.ts";
import { keepState } from "../cluster-state.ts";
import { leaseHeldByOther, nodeTakenOver } from "../conditions/cluster.ts";
import { type Decision, type ReconcileContext, revisionOf } from "../context.ts";
import { findUnverifiedBaseline } from "../health/baseline.ts";
import { runDeadlineMs, toRunSettings, withRun } from "../node/context.ts";
import { stepJobName } from "../node/launch-job.ts";
import { phaseAt } from "../node/steps.ts";
import { isServer } from "../roles.ts";
import { jobTimeoutMs } from "../strategy.ts";

/** The Lease is renewed with this much left, so that an action always has time to be sent and answered under it. */
const RENEW_MS = 20 * SECOND;
/** The API server tells the time only to the second. */
const MARGIN_MS = 2 * SECOND;
/** An action expires after this however long the Lease is, since a pause may have come meanwhile. */
const ACTION_MS = 18 * SECOND;
/**
 * Over an agent's slow link, each time grows by this many round trips. An action waits for two calls of reads and for
 * the action before it, and is a call itself. A renewal takes three, and should be rare beside those of the work.
 */
const ROUND_TRIPS = { action: 4, renewal: 5, lease: 16 };
/** After this many deletions that were stale or came too late, the Lease is left to expire. */
const MAX_DELETIONS = 5;
/** For a node that was started on a Plan that this pipeline does not have. */
const UNKNOWN_PLAN_LIMITS = { deadlineMs: 15 * MINUTE, ttlSeconds: 900 };

export type HeldLease = NonNullable<ClusterRollout["lease"]>;
type Link = Pick<HeldLease, "roundTripMs">;
export type LeaseStatus =
  | { kind: "held"; lease: HeldLease }
  /** It is free, or ours and due for renewal. */
  | { kind: "take"; action: Action }
  | { kind: "other"; why: Condition };

export async function checkLease(context: ReconcileContext): Promise<LeaseStatus> {
  const { reader, clusterRollout, holder, now } = context;
  const { roundTripMs } = reader;
  const stored = clusterRollout.lease && withRoundTrip(clusterRollout.lease, roundTripMs);
  if (stored && now < renewAt(stored)) return { kind: "held", lease: stored };
  const leaseMs = context.leaseMs + ROUND_TRIPS.lease * (roundTripMs ?? 0);
  const lease = await reader.read({ kind: "clusterLease" });
  const why = heldByOther(lease, holder);
  if (why) return { kind: "other", why };
  const ours = lease?.holder === holder;
  if (lease && ours && lease.remainingMs > renewMs(reader) + 2 * MARGIN_MS) {
    const validUntil = now + Math.min(lease.remainingMs, leaseMs) - MARGIN_MS;
    // The token changes whenever somebody else has held the Lease in between.
    return {
      kind: "held",
      lease: withRoundTrip({ token: `${lease.uid}/${lease.transitions}`, validUntil }, roundTripMs),
    };
  }
  const transitions = lease ? lease.transitions + (ours ? 0 : 1) : 0;
  const [resourceVersion, durationSeconds] = [lease?.resourceVersion, leaseMs / SECOND];
  return { kind: "take", action: { kind: "putLease", resourceVersion, holder, transitions, durationSeconds } };
}

function withRoundTrip(lease: HeldLease, roundTripMs: number | undefined): HeldLease {
  return lease.roundTripMs === roundTripMs ? lease : { ...lease, roundTripMs };
}

function actionMs({ roundTripMs = 0 }: Link): number {
  return ACTION_MS + ROUND_TRIPS.action * roundTripMs;
}

function renewMs({ roundTripMs = 0 }: Link): number {
  return RENEW_MS + ROUND_TRIPS.renewal * roundTripMs;
}

export async function findOtherHolder({ reader, holder }: ReconcileContext): Promise<Condition | undefined> {
  return heldByOther(await reader.read({ kind: "clusterLease" }), holder);
}

function heldByOther(lease: LeaseView | null, holder: string): Condition | undefined {
  return lease?.holder && lease.holder !== holder && lease.remainingMs > 0 ? leaseHeldByOther(lease.holder) : undefined;
}

/** The action that deletes the Lease, if it is still this pipeline's, and what to store before it is sent. */
export async function releaseLease(
  context: ReconcileContext,
): Promise<{ action: Action; lease: HeldLease } | undefined> {
  const { reader, holder, clusterRollout, now } = context;
  const deletionsLeft = clusterRollout.lease ? (clusterRollout.lease.deletionsLeft ?? MAX_DELETIONS) : 0;
  const lease = deletionsLeft > 0 ? await reader.read({ kind: "clusterLease" }) : null;
  if (lease?.holder !== holder) return undefined;
  const validUntil = now + actionMs(reader) + CALL_DEADLINE_MS;
  return {
    action: { kind: "deleteLease", resourceVersion: lease.resourceVersion },
    lease: withRoundTrip({ token: "", validUntil, deletionsLeft: deletionsLeft - 1 }, reader.roundTripMs),
  };
}

export function isReleasing({ lease }: ClusterRollout): boolean {
  return lease?.deletionsLeft !== undefined;
}

/**
 * While a deletion may still land, the cluster waits with its slot. The slot's lock keeps every rollout from relying on
 * that Lease.
 */
export function awaitDeletion(clusterRollout: ClusterRollout, now: number): Decision | undefined {
  const { lease } = clusterRollout;
  if (lease?.deletionsLeft === undefined || now >= lease.validUntil) return undefined;
  return { clusterRollout: keepState(clusterRollout, now, lease.validUntil), changes: [], batches: [] };
}

export function renewAt(lease: HeldLease): number {
  return lease.validUntil - renewMs(lease);
}

/** The last moment to send an action, so that it takes effect while the Lease is still held. */
export function sendBy(lease: HeldLease, now: number): number {
  return Math.min(lease.validUntil - CALL_DEADLINE_MS, now + actionMs(lease));
}

/** The last moment to send an action that needs no Lease, such as the one that takes it. */
export function takeBy({ reader, now }: Pick<ReconcileContext, "reader" | "now">): number {
  return now + actionMs(reader) + MARGIN_MS;
}

/**
 * With a new Lease, another pipeline may have worked here meanwhile, so the nodes' marks overrule the stored tasks.
 * A run that it has finished or undone is dropped. One that it left in progress is continued from the same step.
 */
export async function takeOverNodes(context: ReconcileContext): Promise<TaskChange[]> {
  const nodes = await context.reader.read({ kind: "nodes", which: "all", fresh: true });
  const tasks = new Map(context.active.map((task) => [task.node, task]));
  return nodes.flatMap((node): TaskChange[] => {
    const [before, mark] = [tasks.get(node.name), stepMarkOf(node)];
    // A new node of the same name says nothing about the one that the task is for.
    if (!mark) return before?.uid === node.uid && wasEndedByOther(before, node) ? [{ before }] : [];
    return before && matchesMark(before.run, mark) ? [] : [{ before, after: adoptTask(context, node, mark) }];
  });
}

function matchesMark({ id, step, attempt, ending }: Run, mark: StepMark): boolean {
  if (id !== mark.run) return false;
  // During `verify` the mark still says "upgrade", until there is something to wait for.
  return step === "verify" || (attempt >= mark.attempt && (step === mark.step || ending !== undefined));
}

/** For a node with no step mark. A run that was ending has removed the mark itself, and still has a result to record. */
function wasEndedByOther({ run, plan, hash }: ActiveTask, node: NodeView): boolean {
  if (!run.ending) return run.step !== "check";
  const done = doneMarkOf(node, plan);
  if (done && done.run !== run.id && Date.parse(done.at) > run.stepAt) return true;
  return done?.hash === hash && done.tick === run.tick && node.labels[planLabel(plan)] === hash;
}

function adoptTask(context: ReconcileContext, node: NodeView, mark: StepMark): ActiveTask {
  const { rollout, now } = context;
  const { upgrade, cluster } = context.clusterRollout;
  const { plan, version, hash, from, attempt, kubernetes, part, settleMs, tick, restore, bootId, staticPods } = mark;
  const { rollback, target, origin, saved, revert, os } = mark;
  const { spec } = context.upgrade.resource;
  const revision = findRevision(context, mark);
  const known = revision ? revisionOf(context, revision).plan : undefined;
  const settings = known
    ? { ...toRunSettings(known), deadlineMs: runDeadlineMs(known, spec) }
    : { ...UNKNOWN_PLAN_LIMITS, ...(part && { deadlineMs: jobTimeoutMs(spec) }), kubernetes, part, settleMs, rollback };
  const step = mark.step === "release" || mark.step === "check" ? "verify" : mark.step;
  const task: ActiveTask = {
    ...{ upgrade, cluster, node: node.name, uid: node.uid, server: isServer(node), rolloutId: rollout.id },
    ...{ plan, revision: revision ?? "", from, version, hash, part, os, rank: "0000.0", after: [] },
    phase: phaseAt(step),
    since: now,
    why: nodeTakenOver(node.name),
    run: {
      ...settings,
      ...{ id: mark.run, revision, tick, restore, bootId, staticPods, step, stepAt: now, attempt, spent: 0 },
      ...{ target, origin, saved, revert: revert && { ...revert, at: now } },
      touched: step === "verify" && !isPreparatoryPart(part),
      adopted: true,
      baseline: isPreparatoryPart(part) ? undefined : findUnverifiedBaseline(node, hash, now),
    },
  };
  const jobStep = JOB_STEPS.find((each) => each === step);
  if (!jobStep) return task;
  // The Job may have been created, so its name counts as used.
  return withRun(task, {
    job: { name: stepJobName(task, jobStep), step: jobStep, at: now, confirmed: true, failedPods: 0 },
  });
}

/** A recipe's Plans are not listed in the rollout, so theirs come from the planned tasks. */
function findRevision({ rollout, active, next }: ReconcileContext, mark: StepMark): string | undefined {
  const { plan, version, part } = mark;
  if (!part)
    return rollout.plans.find((each) => !each.distribution && each.name === plan && each.version === version)?.revision;
  const planned = [...active, ...next].filter(({ rolloutId, revision }) => rolloutId === rollout.id && revision !== "");
  return planned.find((task) => task.plan === plan && task.version === version)?.revision;
}
