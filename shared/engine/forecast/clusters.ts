import { groupBy, once } from "../../data/collections.ts";
import { type Condition, isIntendedWait, type Reason } from "../../model/reasons.ts";
import { type ClusterRecord, isImported } from "../../model/records/cluster-record.ts";
import { type ClusterRollout, type ClusterState, isStageName } from "../../model/records/cluster-rollout.ts";
import type { InventoryNode } from "../../model/records/node-inventory.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import type { ClusterCalendar } from "../calendar/calendar.ts";
import { calendarFor } from "../cluster/calendar-gate.ts";
import { clusterPause, heldGate } from "../cluster/gate.ts";
import { concurrencyZero } from "../conditions/cluster.ts";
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

export interface ForecastCluster {
  name: string;
  stage: string;
  /** `ready` if it will go on. In any other state it stays. */
  standing: ClusterState;
  why?: Condition;
  waves: BoundWave[];
  /** Something that may clear keeps it from going on. `settleObstacles` decides what to make of that. */
  obstacle?: ClusterState;
  heldUntil?: number;
  hasSlot?: boolean;
  expedited?: ClusterRollout["expedited"];
  guess?: RemainingWaves["guess"];
  /** The distribution and the version of its oldest node. */
  runs?: { distribution: string; version: string };
}

export type FleetContext = WaveContext & Pick<ClusterContext, "calendars">;

export function isObstructed({ standing, reason }: NonNullable<ClusterFacts["entry"]>): boolean {
  if (standing === "blocked") return reason === undefined || !isIntendedWait(reason);
  return standing === "ailing" || standing === "unreachable";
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

const SETTLED: ClusterState[] = ["succeeded", "failed", "skipped", "unmatched"];

/** Gives nothing for a cluster that is in none of the rollout's stages. */
export function clusterPlacer(context: FleetContext): (facts: ClusterFacts) => ForecastCluster | undefined {
  const { upgrade, rollout } = context;
  const [plan, bind] = [wavePlanner(context), calendarBinder(context)];
  return (facts) => {
    const { cluster, nodes, clusterRollout, tasks = [] } = facts;
    const { name, inventory } = cluster;
    const stage = stageOf(upgrade, rollout.scope, cluster);
    const entry = facts.entry && isStageName(facts.entry.stage) ? facts.entry : undefined;
    if (stage === undefined || !isStageName(stage) || !isImported(cluster) || (rollout.rollback && !entry))
      return undefined;
    const place = { name, stage, waves: [] };
    if (entry && SETTLED.includes(entry.standing))
      return { ...place, standing: entry.standing, why: clusterRollout?.why };

    const { waves, verdict, guess } =
      tasks.length > 0 ? wavesOfTasks(context, tasks, nodes) : plan(cluster, stage, nodes);
    const settings = { ...context, cluster, protections: facts.protections };
    const heldUntil = heldGate(settings)?.changesAt;
    if (verdict) return heldUntil === undefined ? { ...place, ...verdict } : { ...place, standing: "held" };
    const hasSlot = clusterRollout?.slot !== undefined;
    const obstructed = entry !== undefined && isObstructed(entry);
    if (waves.length === 0 && !obstructed) return { ...place, standing: "succeeded" };

    const stopped = waves.find(({ concurrency }) => concurrency === 0)?.plan;
    const stop = clusterPause(settings) ?? (stopped && concurrencyZero(stopped.metadata.name));
    if (stop && heldUntil === undefined) return { ...place, standing: "blocked", why: stop };
    const silent = !hasSlot && heldUntil === undefined && cluster.problem !== undefined;
    return {
      ...{ name, stage, standing: "ready", waves: bind(facts, waves), guess, heldUntil, hasSlot },
      obstacle: obstructed ? entry.standing : silent ? "waiting" : undefined,
      why: obstructed ? clusterRollout?.why : cluster.problem,
      expedited: clusterRollout?.expedited,
      runs: inventory && { distribution: inventory.distribution, version: inventory.oldest ?? inventory.version },
    };
  };
}

/** It has not answered: when its stage looked, or before that. */
function isSilent({ obstacle }: ForecastCluster): boolean {
  return obstacle === "unreachable" || obstacle === "waiting";
}

/**
 * A stage goes on without the silent clusters that its `maxUnreachable` allows. Any other obstacle is taken to clear,
 * since a large fleet always has one, unless the stage is already at a standstill because of it.
 */
export function settleObstacles(context: WaveContext, clusters: ForecastCluster[]): ForecastCluster[] {
  const byStage = groupBy(clusters, ({ stage }) => stage);
  return stagesOf(specOf(context)).flatMap((stage) => {
    const members = byStage.get(stage.name) ?? [];
    const budgets = budgetsOf(stage, members.length);
    const deferring = members.filter(isSilent).length <= budgets.unreachable;
    const isDeferred = (cluster: ForecastCluster): boolean => deferring && isSilent(cluster);
    const left = members.filter(
      (each) => each.standing === "ready" && each.heldUntil === undefined && !isDeferred(each),
    );
    const stuck = new Set(left.filter(({ obstacle }) => obstacle && obstacle !== "waiting"));
    const slotsTaken = [...stuck].filter(({ obstacle, hasSlot }) => hasSlot || obstacle === "ailing").length;
    const atStandstill = stuck.size === left.length || slotsTaken >= budgets.concurrency;
    return members.map((cluster): ForecastCluster => {
      if (isDeferred(cluster)) return { ...cluster, standing: "unreachable" };
      return atStandstill && stuck.has(cluster) ? { ...cluster, standing: cluster.obstacle ?? "blocked" } : cluster;
    });
  });
}
