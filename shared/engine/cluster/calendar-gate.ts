// Which windows and freezes bind a cluster, and whether they let a node start.

import { isKubernetesUpgrade, type Plan } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import { labelsOf } from "../../model/records/cluster-record.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import type { Rollout } from "../../model/records/rollout.ts";
import { documentFor } from "../../model/records/upgrade-record.ts";
import { parseVersion } from "../../model/version.ts";
import { formatTime } from "../../time/format-time.ts";
import { type ClusterCalendar, calendarAt, calendarsSelecting } from "../calendar/calendar.ts";
import * as conditions from "../conditions/cluster.ts";
import { type ClusterContext, revisionOf } from "../context.ts";
import type { Gate } from "../gate.ts";

export type ClusterSettings = Pick<ClusterContext, "upgrade" | "cluster" | "protections"> & { rollout?: Rollout };
export type CalendarContext = ClusterSettings &
  Pick<ClusterContext, "calendars" | "now"> &
  Partial<Pick<ClusterContext, "clusterRollout">>;
type VersionStep = Pick<NodeTask, "from" | "version">;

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
  const notes = closings.length > 0 ? [`Nodes can start until ${formatTime(Math.min(...closings))}.`] : [];
  return { closed: [...closed.values()], notes };
}
