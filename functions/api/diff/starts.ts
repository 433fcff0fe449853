import { once } from "../../../shared/data/collections.ts";
import { calendarAt } from "../../../shared/engine/calendar/calendar.ts";
import { calendarFor } from "../../../shared/engine/cluster/calendar-gate.ts";
import { clusterPause, heldGate } from "../../../shared/engine/cluster/gate.ts";
import { isFinal } from "../../../shared/engine/cluster-state.ts";
import { assess, type RolloutContext } from "../../../shared/engine/rollout/assess.ts";
import { stageOf, trackStageChange } from "../../../shared/engine/rollout/assignment.ts";
import { checkStageOrder, checkStopped } from "../../../shared/engine/rollout/stage-gate.ts";
import { checkEditedStages } from "../../../shared/engine/rollout/stage-start.ts";
import { stagesOf } from "../../../shared/engine/strategy.ts";
import { type ClusterRecord, isImported } from "../../../shared/model/records/cluster-record.ts";
import { type ClusterState, isStageName, LEFT, NO_STAGE } from "../../../shared/model/records/cluster-rollout.ts";
import { type Rollout, type StateCounts, stageRecordOf } from "../../../shared/model/records/rollout.ts";
import { compareToTarget } from "../../../shared/model/version.ts";
import { DAY } from "../../../shared/time/clock.ts";
import type { Fleet, ResolvedUpgrade } from "./fleet.ts";
import { calendarKey, type Placement } from "./placement.ts";

// Which clusters can start a node within a day, on one side of a change.

export interface Start {
  /** When its calendar lets it, and its stage too if `stageOpen`. */
  at: number;
  /** Its stage needs nothing but time to start by then. */
  stageOpen: boolean;
}

function stateOf({ progress }: ResolvedUpgrade, { name }: ClusterRecord): ClusterState {
  const entry = progress.states.get(name);
  return entry && isStageName(entry.stage) ? entry.standing : "waiting";
}

/** The rollout once the engine has sorted this fleet's clusters into its stages. */
function afterAssignment({ clusters }: Fleet, resolved: ResolvedUpgrade, stored: Rollout, now: number): RolloutContext {
  const upgrade = { ...resolved.record, applying: undefined };
  const stateCounts: StateCounts = new Map();
  for (const cluster of clusters.values()) {
    const stage = isImported(cluster) ? stageOf(upgrade, undefined, cluster) : undefined;
    if (stage === undefined) continue;
    const [counts, state] = [stateCounts.get(stage) ?? {}, stateOf(resolved, cluster)];
    stateCounts.set(stage, { ...counts, [state]: (counts[state] ?? 0) + 1 });
  }
  const rollout: Rollout = { ...stored, generation: upgrade.generation, enrolling: undefined, commands: undefined };
  for (const failure of resolved.progress.failures) {
    const cluster = clusters.get(failure.cluster);
    const stage = (cluster && stageOf(upgrade, undefined, cluster)) ?? LEFT;
    rollout.departures = trackStageChange({ upgrade, rollout, now }, failure, { ...failure, stage }).departures;
  }
  return { now, upgrade, rollout, stateCounts, slots: new Map() };
}

/** When each stage can start, if every soak ends well. One that waits for a cluster or a person is left out. */
function stageOpenings(context: RolloutContext): Map<string, number> {
  const { now, upgrade, rollout } = context;
  const specified = stagesOf(upgrade.resource.spec);
  const removed = rollout.stages.filter((record) => !specified.some(({ name }) => name === record.name));
  const checked = specified.map(({ name }) => ({ ...stageRecordOf(rollout, name), name, lastLookAt: Infinity }));
  const { stages } = assess({ ...context, rollout: { ...rollout, stages: [...checked, ...removed] } });
  const assessed = { ...rollout, stages: stages.map(({ record }) => record) };
  const openings = new Map<string, number>();
  let soakedAt = now;
  for (const [index, { name, record, phase }] of stages.entries()) {
    if (phase === "Failed") break;
    const obstacle = record.openedAt === undefined ? checkEditedStages(context, stages, index) : undefined;
    const at = Math.max(soakedAt, obstacle ? (obstacle.requeueAt ?? Infinity) : now);
    if (!checkStageOrder(upgrade, assessed, name)) openings.set(name, at);
    if (stageRecordOf(rollout, name)?.passedAt === undefined) soakedAt = Math.max(soakedAt, record.soakUntil ?? now);
  }
  return openings;
}

function isAtTarget({ inventory }: ClusterRecord, { plans }: Rollout): boolean {
  const target = plans.find(
    ({ distribution }) => distribution !== undefined && distribution === inventory?.distribution,
  );
  if (!target) return plans.every(({ distribution }) => distribution);
  return compareToTarget(inventory?.oldest ?? inventory?.version ?? "", target.version) !== "older";
}

/** Finds the starts that are at most a day away. A search of a calendar is made once for all the clusters that share it. */
export function startFinder(
  fleet: Fleet,
  now: number,
): (placement: Placement | undefined, upgrade: string) => Start | undefined {
  const ofStages = new Map<string, Map<string, number>>();
  const ofCalendars = new Map<string, number>();
  return (placement, name) => {
    const [resolved, stage] = [fleet.upgrades.get(name), placement?.stages.get(name) ?? NO_STAGE];
    if (!placement || !resolved?.rollout || stage === NO_STAGE) return undefined;
    const { record: upgrade, rollout, plans } = resolved;
    const { cluster } = placement;
    if (!isImported(cluster) || isFinal(stateOf(resolved, cluster)) || isAtTarget(cluster, rollout)) return undefined;
    const context = { upgrade, rollout, cluster, calendars: fleet.calendars, now };
    if (rollout.rollback || checkStopped(upgrade, rollout) || clusterPause(context) || heldGate(context))
      return undefined;
    const calendar = calendarFor(context, plans[0]);
    const key = `${name} ${calendar.keepsMinor} ${calendarKey(placement)}`;
    function startFrom(from: number, stageOpen: boolean): Start | undefined {
      if (from > now + DAY) return undefined;
      const at = once(ofCalendars, `${from} ${key}`, () => {
        const state = calendarAt(calendar, from);
        return state.open ? from : (state.opensAt ?? Infinity);
      });
      return at <= now + DAY ? { at, stageOpen } : undefined;
    }
    const openings = once(ofStages, name, () => stageOpenings(afterAssignment(fleet, resolved, rollout, now)));
    return startFrom(openings.get(stage) ?? Infinity, true) ?? startFrom(now, false);
  };
}
