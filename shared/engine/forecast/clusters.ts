import { groupBy, once } from "../../data/collections.ts";
import { planLabel } from "../../model/labels.ts";
import { type Condition, isIntendedWait, type Reason } from "../../model/reasons.ts";
import { type ClusterRecord, isImported } from "../../model/records/cluster-record.ts";
import {
  type ClusterRollout,
  type ClusterState,
  isStageName,
  NO_STAGE,
  NOT_IMPORTED,
} from "../../model/records/cluster-rollout.ts";
import type { InventoryNode } from "../../model/records/node-inventory.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import { type Rollout, usesRecipes } from "../../model/records/rollout.ts";
import type { ClusterCalendar } from "../calendar/calendar.ts";
import { calendarFor } from "../cluster/calendar-gate.ts";
import { clusterPause, heldGate } from "../cluster/gate.ts";
import { concurrencyZero } from "../conditions/cluster.ts";
import { inNoStage, notImported } from "../conditions/rollout.ts";
import type { ClusterContext, Protections } from "../context.ts";
import { stageOf } from "../rollout/assignment.ts";
import { budgetsOf, specOf, stagesOf } from "../strategy.ts";
import { type RemainingWave, type RemainingWaves, type WaveContext, wavePlanner, wavesOfTasks } from "./waves.ts";

// Where each cluster stands as a forecast begins.

/** What is stored of one cluster. The last three are there only once it has come that far in the rollout. */
export interface ClusterFacts {
  cluster: ClusterRecord;
  nodes?: InventoryNode[];
  protections?: Protections;
  entry?: { standing: ClusterState; stage: string; reason?: Reason };
  clusterRollout?: ClusterRollout;
  tasks?: NodeTask[];
}

export interface BoundWave {
  wave: RemainingWave;
  /** Waves that have the same windows and freezes share this object. */
  calendar: ClusterCalendar;
}

interface Obstacle {
  reason?: Reason;
  /** The state that it stays in, if it is at a standstill. Absent if it has not come to that, or mostly clears by itself. */
  stuckIn?: ClusterState;
  /** It has not answered, so its stage may go on without it. */
  silent?: boolean;
}

export interface ForecastCluster {
  name: string;
  stage: string;
  /** `ready` if it will go on. In any other state it stays. */
  state: ClusterState;
  why?: Condition;
  waves: BoundWave[];
  /** Something that may clear keeps it from going on. `settleObstacles` decides what to make of that. */
  obstacle?: Obstacle;
  heldUntil?: number;
  hasSlot?: boolean;
  expedited?: ClusterRollout["expedited"];
  guess?: RemainingWaves["guess"];
  /** The distribution and the version of its oldest node. */
  runs?: { distribution: string; version: string };
}

export interface FleetContext extends WaveContext, Pick<ClusterContext, "calendars"> {
  /** An edit of its Plans or settings has every cluster planned again, also those that have a result. */
  replans?: boolean;
}

/** A forecast finds these itself, in what may have been edited. */
const FORESEEN: Reason[] = ["WindowNeverOpens", "ConcurrencyZero"];

export function isObstructed({ standing, reason }: NonNullable<ClusterFacts["entry"]>): boolean {
  if (standing === "blocked") return reason === undefined || !(isIntendedWait(reason) || FORESEEN.includes(reason));
  return standing === "ailing" || standing === "unreachable";
}

function obstacleOf({ cluster, nodes, entry, clusterRollout }: ClusterFacts): Obstacle | undefined {
  if (entry && isObstructed(entry)) {
    const { standing, reason } = entry;
    // A server that restarts, a pod that is slow to return and another Upgrade's turn are all part of a good rollout.
    const isRoutine =
      clusterRollout?.slot || standing === "ailing" || reason === "ClusterBusy" || reason === "HeldByOther";
    const stuckIn = isRoutine && !clusterRollout?.stallReported ? undefined : standing;
    return { reason, stuckIn, silent: standing === "unreachable" };
  }
  if (clusterRollout?.slot) return undefined;
  if (cluster.problem) return { reason: cluster.problem.reason, silent: true };
  return nodes?.some(({ ready }) => !ready) ? { reason: "NodeNotReady" } : undefined;
}

function calendarBinder(context: FleetContext): (facts: ClusterFacts, waves: RemainingWave[]) => BoundWave[] {
  const calendars = new Map<string, ClusterCalendar>();
  const bound = new Map<string, Map<RemainingWave[], BoundWave[]>>();
  return ({ cluster, protections, clusterRollout }, waves) => {
    const own = { ...context, cluster, protections, clusterRollout };
    const { cluster: spec, others = [], ignoredUntil } = calendarFor(own);
    const key = JSON.stringify([spec, protections?.cluster.spec, others.map(({ owner }) => owner), ignoredUntil]);
    const bind = (wave: RemainingWave): BoundWave => {
      const calendar = calendarFor(own, wave.plan, wave);
      const whole = JSON.stringify([calendar.planWindow, calendar.keepsMinor]) + key;
      return { wave, calendar: once(calendars, whole, () => calendar) };
    };
    const ofCalendar = once(bound, key, () => new Map<RemainingWave[], BoundWave[]>());
    return once(ofCalendar, waves, () => waves.map(bind));
  };
}

/** Whether its result stands. A node that a repeating schedule has finished cannot be told from its labels. */
export function isSettled({ rollout, replans }: FleetContext, standing: ClusterState | undefined): boolean {
  if (standing === "succeeded") return !replans || usesRecipes(rollout) || rollout.tick !== undefined;
  return standing === "skipped" || (!replans && (standing === "failed" || standing === "unmatched"));
}

/** In a cluster that has succeeded, a label is of this rollout, even if the cluster's own Secrets went into its hash. */
function asFinished({ plans }: Rollout, node: InventoryNode): InventoryNode {
  const hashes = plans.flatMap(({ name, hash }) => (planLabel(name) in node.labels ? [[planLabel(name), hash]] : []));
  return { ...node, labels: { ...node.labels, ...Object.fromEntries(hashes) } };
}

/** Gives nothing for a cluster that takes no part in the rollout. */
export function clusterPlacer(context: FleetContext): (facts: ClusterFacts) => ForecastCluster | undefined {
  const { upgrade, rollout } = context;
  const [plan, bind] = [wavePlanner(context), calendarBinder(context)];
  return (facts) => {
    const { cluster, clusterRollout, tasks = [] } = facts;
    const { name, inventory } = cluster;
    const stage = stageOf(upgrade, rollout.scope, cluster);
    const entry = facts.entry && isStageName(facts.entry.stage) ? facts.entry : undefined;
    if (stage === undefined || (rollout.rollback && !entry)) return undefined;
    const place = { name, stage, waves: [] };
    if (!isImported(cluster)) return { ...place, stage: NOT_IMPORTED, state: "skipped", why: notImported(name) };
    if (stage === NO_STAGE) return { ...place, state: "skipped", why: inNoStage(rollout.upgrade, name) };
    if (entry && isSettled(context, entry.standing))
      return { ...place, state: entry.standing, why: clusterRollout?.why };

    const nodes = entry?.standing === "succeeded" ? facts.nodes?.map((node) => asFinished(rollout, node)) : facts.nodes;
    const { waves, verdict, guess } =
      tasks.length > 0 ? wavesOfTasks(context, tasks, nodes) : plan(cluster, stage, nodes);
    const settings = { ...context, cluster, protections: facts.protections };
    const hold = heldGate(settings);
    if (verdict)
      return hold
        ? { ...place, state: "held", why: hold.why }
        : { ...place, state: verdict.standing, why: verdict.why };
    if (waves.length === 0 && !(entry && isObstructed(entry))) return { ...place, state: "succeeded" };

    const stopped = waves.find(({ concurrency }) => concurrency === 0)?.plan;
    const stop = clusterPause(settings) ?? (stopped && concurrencyZero(stopped.metadata.name));
    if (stop && !hold) return { ...place, state: "blocked", why: stop };
    return {
      ...{ name, stage, state: "ready", waves: bind(facts, waves), guess, heldUntil: hold?.changesAt },
      hasSlot: clusterRollout?.slot !== undefined,
      obstacle: hold ? undefined : obstacleOf(facts),
      why: hold?.why ?? clusterRollout?.why ?? cluster.problem,
      expedited: clusterRollout?.expedited,
      runs: inventory && { distribution: inventory.distribution, version: inventory.oldest ?? inventory.version },
    };
  };
}

/**
 * A stage goes on without the silent clusters that its `maxUnreachable` allows. Any other obstacle is taken to clear,
 * since a large fleet always has one, unless the stage is already at a standstill because of it.
 */
export function settleObstacles(context: WaveContext, clusters: ForecastCluster[]): ForecastCluster[] {
  return [...groupBy(clusters, ({ stage }) => stage)].flatMap(([name, members]) => {
    const budgets = budgetsOf(
      stagesOf(specOf(context)).find((stage) => stage.name === name) ?? { name },
      members.length,
    );
    const silent = members.filter(({ obstacle }) => obstacle?.silent);
    const deferred = new Set(silent.length <= budgets.unreachable ? silent : []);
    const left = members.filter(
      (each) => each.state === "ready" && each.heldUntil === undefined && !deferred.has(each),
    );
    const stuck = left.filter(({ obstacle }) => obstacle?.stuckIn);
    const slotsTaken = stuck.filter(({ obstacle, hasSlot }) => hasSlot || obstacle?.stuckIn === "ailing").length;
    const atStandstill = stuck.length === left.length || slotsTaken >= budgets.concurrency;
    return members.map((cluster): ForecastCluster => {
      const state = deferred.has(cluster) ? "unreachable" : atStandstill && cluster.obstacle?.stuckIn;
      return state ? { ...cluster, state } : cluster;
    });
  });
}
