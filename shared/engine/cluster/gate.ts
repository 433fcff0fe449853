// Whether a cordon or a Job may begin: by the rollout, by pauses, and by windows and freezes.

import { isKubernetesUpgrade, type Plan } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import { labelsOf } from "../../model/records/cluster-record.ts";
import type { ActiveTask, NodeTask } from "../../model/records/node-task.ts";
import type { Rollout } from "../../model/records/rollout.ts";
import { documentFor } from "../../model/records/upgrade-record.ts";
import { parseVersion } from "../../model/version.ts";
import { listOf } from "../../text/wording.ts";
import { isoTime } from "../../time/clock.ts";
import { type ClusterCalendar, calendarAt, calendarsSelecting } from "../calendar/calendar.ts";
import { checkHold } from "../calendar/hold.ts";
import { type Idle, observedOnCluster, toBlocked, toHeld, toSkipped, toWaiting } from "../cluster-state.ts";
import * as conditions from "../conditions/cluster.ts";
import { clusterDeleted } from "../conditions/rollout.ts";
import { type ClusterContext, type ReconcileContext, revisionOf } from "../context.ts";
import type { Closed, Gate } from "../gate.ts";
import { stageOf } from "../rollout/assignment.ts";
import { checkClusterTurn, checkEnded, checkSuspended, isCatchingUp } from "../rollout/stage-gate.ts";
import { specOf } from "../strategy.ts";

type ClusterSettings = Pick<ClusterContext, "upgrade" | "cluster" | "protections"> & { rollout?: Rollout };
export type CalendarContext = ClusterSettings &
  Pick<ClusterContext, "calendars" | "now"> &
  Partial<Pick<ClusterContext, "clusterRollout">>;
type VersionStep = Pick<NodeTask, "from" | "version">;

/** Leaves out the calendar, which depends on the Plan. */
export function clusterGate(context: Omit<ClusterContext, "revisions">): Gate {
  const { upgrade, rollout, cluster, clusterRollout } = context;
  const dropped = cluster.deletedAt === undefined ? clusterRollout.dropped : clusterDeleted(cluster.name);
  if (dropped) return closedForGood(dropped, "skipped");

  const end = checkEnded(upgrade, rollout);
  // `retry` can restart a rollout that was aborted or has failed.
  if (end)
    return closedForGood(end, end.reason === "Aborted" || end.reason === "RolloutFailed" ? "waiting" : "skipped");

  // Until the rollout has taken in an edit, nothing begins: a relabelled cluster must not start under its old stage.
  const stage = stageOf(upgrade, rollout.scope, cluster);
  if (isCatchingUp(upgrade, rollout) || stage !== clusterRollout.stage) return { kind: "undecided" };

  const held = heldGate(context);
  if (held) return held;

  const wait = checkSuspended(upgrade, rollout) ?? checkClusterTurn(upgrade, rollout, clusterRollout);
  if (wait) {
    const forGood = wait.reason === "PlanMissing" || wait.reason === "VersionExcluded";
    return { kind: "closed", state: "waiting", why: wait, forGood };
  }
  const pause = clusterPause(context);
  return pause ? { kind: "closed", state: "blocked", why: pause } : { kind: "open" };
}

/** A rollback waits for the cluster instead of passing over it, since it would else succeed with the release still there. */
export function heldGate({
  rollout,
  cluster,
  protections,
  now,
}: ClusterSettings & { now: number }): Closed | undefined {
  const hold = checkHold(protections?.cluster ?? cluster, now);
  return (
    hold && { kind: "closed", state: rollout?.rollback ? "blocked" : "held", why: hold.why, changesAt: hold.until }
  );
}

/** The cluster's gate, narrowed to one node in progress. */
export function nodeGate(context: ReconcileContext, gate: Gate, task: ActiveTask): Gate {
  const { rollout, clusterRollout, active, failed } = context;
  const { run } = task;
  if (run.revision === undefined || task.rolloutId !== rollout.id)
    return closedForGood(conditions.taskSuperseded(task));
  if (gate.kind === "closed") return gate;
  if (clusterRollout.skippedNodes?.includes(task.node)) return closedForGood(conditions.nodeSkipped(task.node));
  const failing = active.find((other) => other.run.ending?.phase === "Failed") ?? failed[0];
  if ((failing || clusterRollout.failure) && !run.touched)
    return closedForGood(conditions.stoppedByFailure(failing?.node));
  return gate.kind === "undecided" ? gate : calendarGate(context, revisionOf(context, run.revision).plan, task);
}

function closedForGood(why: Condition, state: Closed["state"] = "waiting"): Closed {
  return { kind: "closed", state, why, forGood: true };
}

export function idleAtGate({ clusterRollout }: Pick<ClusterContext, "clusterRollout">, gate: Closed): Idle {
  if (gate.state === "waiting") return toWaiting(clusterRollout);
  if (gate.state === "held") return toHeld(gate.why, gate.changesAt);
  return gate.state === "skipped" ? toSkipped(gate.why) : toBlocked(observedOnCluster(gate.why), gate.changesAt);
}

export function clusterPause({ upgrade, cluster, protections }: ClusterSettings): Condition | undefined {
  const { name, spec } = protections?.cluster ?? cluster;
  if (spec.paused) return conditions.clusterPaused(name);
  return documentFor(upgrade, cluster.name)?.spec.paused ? conditions.clusterPausedByRun(cluster.name) : undefined;
}

/** Without a task, it is for the cluster's nodes as they were last seen, and the rollout's targets. */
export function calendarGate(
  context: CalendarContext,
  plan?: Plan,
  task?: VersionStep,
): Exclude<Gate, { kind: "undecided" }> {
  const status = calendarAt(calendarFor(context, plan, task), context.now);
  if (status.open) return { kind: "open", until: status.until };
  const { reason, message, opensAt, relievedAt } = status;
  const why =
    reason === "Frozen" && (context.upgrade.run || context.rollout?.rollback)
      ? conditions.frozenRun(message)
      : { reason, message };
  return { kind: "closed", state: "blocked", why, changesAt: relievedAt ?? opensAt };
}

function stepsToTargets({ rollout, cluster: { inventory } }: ClusterSettings, plan: Plan | undefined): VersionStep[] {
  const targets = (rollout?.plans ?? []).filter(({ name, distribution }) =>
    distribution ? distribution === inventory?.distribution : name === (plan?.metadata.name ?? name),
  );
  const running = [...Object.keys(inventory?.kubelets ?? {}), ...(inventory?.oldest ? [inventory.oldest] : [])];
  return targets.flatMap(({ version }) => running.map((from) => ({ from, version })));
}

/** A version that is unknown or unreadable may be of another minor. */
function keepsMinor(settings: ClusterSettings, plan: Plan | undefined, task: VersionStep | undefined): boolean {
  if (plan ? !plan.recipe && !isKubernetesUpgrade(plan) : settings.upgrade.resource.spec.os) return true;
  const steps = task ? [task] : stepsToTargets(settings, plan);
  const sameMinor = ({ from, version }: VersionStep): boolean => {
    const [before, after] = [parseVersion(from), parseVersion(version)];
    return before !== undefined && before.major === after?.major && before.minor === after.minor;
  };
  return steps.length > 0 && steps.every(sameMinor);
}

/** The Clusters and Calendars in a run's files add windows and freezes to the stored ones, and lift none. */
export function calendarFor(context: CalendarContext, plan?: Plan, task?: VersionStep): ClusterCalendar {
  const { upgrade, rollout, cluster, calendars, protections } = context;
  const inFleet = protections?.cluster ?? cluster;
  const stored = inFleet.spec;
  const document = documentFor(upgrade, cluster.name);
  const ofRun = document?.spec;
  const { timeZone } = stored;
  const labels = [inFleet, { name: cluster.name, labels: document?.labels ?? cluster.labels }].map(labelsOf);
  const binding = [...calendars, ...(upgrade.run?.calendars ?? [])];
  const ofCalendars = calendarsSelecting(binding, labels, timeZone ?? ofRun?.timeZone);
  const ofFleet = (protections?.upgrades ?? []).map(({ resource: { metadata, spec } }) => ({
    owner: `applied Upgrade ${metadata.name}`,
    spec: { timeZone, freezes: spec.freezes },
  }));
  return {
    cluster: ofRun ? { ...ofRun, timeZone: ofRun.timeZone ?? timeZone } : stored,
    upgrade: upgrade.resource.spec,
    planWindow: plan?.spec.window,
    others: [...ofCalendars, ...ofFleet, ...(ofRun ? [{ owner: "stored Cluster", spec: stored }] : [])],
    keepsMinor: keepsMinor(context, plan, task),
    ignoresFreezesAt: (rollout?.rollback ?? upgrade.run)?.ignoresFreezesAt,
    ignoredUntil: context.clusterRollout?.expedited?.ignoresCalendarUntil,
    ignoresWindows: rollout?.rollback !== undefined,
  };
}

/** The freeze that would block the cluster now, but for `--ignore Frozen`. */
export function ignoredFreeze(context: CalendarContext): Condition | undefined {
  const calendar = calendarFor(context);
  if (calendar.ignoresFreezesAt === undefined) return undefined;
  const status = calendarAt({ ...calendar, ignoresFreezesAt: undefined }, context.now);
  return !status.open && status.reason === "Frozen" ? { reason: status.reason, message: status.message } : undefined;
}

/**
 * For `plan` and `explain`, whether or not the cluster waits for it now: the calendar of its pending tasks or, before it
 * is planned, of each of the rollout's Plans.
 */
export function describeCalendar(
  context: CalendarContext & Pick<ClusterContext, "rollout" | "revisions">,
  pending: NodeTask[] = [],
): { closed: Condition[]; notes: string[] } {
  const distinct = new Map(pending.map((task) => [`${task.revision} ${task.from}`, task]));
  const gates =
    distinct.size > 0
      ? [...distinct.values()].map((task) => calendarGate(context, context.revisions.get(task.revision)?.plan, task))
      : context.rollout.plans.map(({ distribution, revision }) =>
          calendarGate(context, distribution ? undefined : revisionOf(context, revision).plan),
        );
  const closed = new Map(gates.flatMap((gate) => (gate.kind === "closed" ? [[gate.why.message, gate.why]] : [])));
  const closings = gates.flatMap((gate) => (gate.kind === "open" && gate.until !== undefined ? gate.until : []));
  const notes = closings.length > 0 ? [`Nodes can start until ${isoTime(Math.min(...closings))}.`] : [];
  return { closed: [...closed.values()], notes };
}

export function describeChecks(context: Pick<ClusterContext, "upgrade" | "rollout">): string[] {
  const names = (specOf(context).checks ?? []).map(({ name }) => name);
  return names.length > 0 ? [`Checked before and after each node: ${listOf(names, 10)}.`] : [];
}
