import pMap from "p-map";
import { groupBy } from "../data/collections.ts";
import { isFinal } from "../engine/cluster-state.ts";
import {
  type ClusterFacts,
  clusterPlacer,
  type FleetContext,
  type ForecastCluster,
  isObstructed,
  isSettled,
} from "../engine/forecast/clusters.ts";
import { type ForecastOptions, makeForecast, type RolloutForecast } from "../engine/forecast/forecast.ts";
import { type Sample, sampleOf } from "../engine/forecast/node-times.ts";
import { stageOf } from "../engine/rollout/assignment.ts";
import type { Labels } from "../model/labels.ts";
import { isPreparatoryPart } from "../model/recipe.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import { CLUSTER_STATES, isStageName } from "../model/records/cluster-rollout.ts";
import { type Rollout, revisionsOf, usesRecipes } from "../model/records/rollout.ts";
import { calendarsAsOf } from "./calendars.ts";
import { loadRevisions } from "./cluster-context.ts";
import { BOUNDED, clustersIn, namesIn, readNamed } from "./cluster-rollouts.ts";
import { protectionsOf } from "./clusters.ts";
import { type Range, ranges } from "./keys.ts";
import { inventoryScanner } from "./node-inventory.ts";
import { type StateIndexEntry, TASK } from "./record-types.ts";
import { loadSupportTable } from "./support.ts";
import type { Table } from "./table.ts";
import type { State } from "./transaction.ts";

// Reads what a forecast needs: every cluster's record and nodes, and the tasks of only a few.

const SAMPLED_CLUSTERS = 50;
const SAMPLED_TASKS = 100;
const BEYOND_WAITING = CLUSTER_STATES.filter((state) => state !== "waiting");

/** What to forecast. It need not be stored. */
export interface ForecastSubject extends FleetContext {
  clusters: ClusterRecord[];
  /** The rollout has yet to begin, so no record shows its progress. */
  isNew?: boolean;
  /** How each node's labels are to be read. */
  relabel?(labels: Labels): Labels;
}

function spreadOver<T>(items: T[], amount: number): T[] {
  const step = Math.max(1, items.length / amount);
  return items.filter((_item, index) => Math.floor(index / step) !== Math.floor((index - 1) / step));
}

/** A cluster keeps its finished tasks until it is planned again, so older rollouts' times are there too. */
async function loadSamples(table: Table, rollout: Rollout, begun: string[], others: string[]): Promise<Sample[]> {
  const { id, upgrade, plans } = rollout;
  const isAlike = ({ part, plan }: Sample): boolean =>
    usesRecipes(rollout) ? part !== undefined : plans.some(({ name }) => name === plan);
  async function samplesIn(clusters: string[], rangeOf: (cluster: string) => Range): Promise<Sample[]> {
    const sampled = spreadOver(clusters, SAMPLED_CLUSTERS).map(rangeOf);
    const pages = await pMap(sampled, (range) => table.page(TASK, { ...range, limit: SAMPLED_TASKS }), BOUNDED);
    return pages.flatMap(({ records }) => records.flatMap((task) => sampleOf(task, id))).filter(isAlike);
  }
  const current = await samplesIn(begun, (cluster) => ranges.tasks(upgrade, cluster, "done"));
  if (current.some(({ part }) => !isPreparatoryPart(part))) return current;
  return [...current, ...(await samplesIn(others, ranges.allTasks))];
}

/** The clusters that are under way or expedited, and one in each kind of trouble in each stage, for its message. */
async function loadProgress(
  table: Table,
  { rollout, revisions }: ForecastSubject,
  entries: StateIndexEntry[],
): Promise<Map<string, Pick<ClusterFacts, "clusterRollout" | "tasks">>> {
  const underWay = entries.filter(({ standing, begun }) => standing === "running" || (begun && !isFinal(standing)));
  const troubled = entries.filter(
    (entry) => entry.standing === "failed" || entry.standing === "unmatched" || isObstructed(entry),
  );
  const examples = [...groupBy(troubled, ({ stage, standing }) => `${stage} ${standing}`).values()].flatMap((alike) =>
    alike.slice(0, 1),
  );
  const names = new Set([...namesIn(underWay), ...namesIn(examples), ...(rollout.expedited ?? [])]);
  const withTasks = await pMap(
    await readNamed(table, rollout, [...names]),
    async (clusterRollout) => {
      const { upgrade, cluster, begun, standing } = clusterRollout;
      const all = begun && !isFinal(standing) ? await table.all(TASK, ranges.tasks(upgrade, cluster)) : [];
      const tasks = all.filter(({ rolloutId }) => rolloutId === rollout.id);
      await loadRevisions(
        table,
        tasks.map(({ revision }) => revision),
        revisions,
      );
      return [cluster, { clusterRollout, tasks }] as const;
    },
    BOUNDED,
  );
  return new Map(withTasks);
}

export async function forecastOf(
  table: Table,
  subject: ForecastSubject,
  options: ForecastOptions = {},
): Promise<RolloutForecast> {
  const { upgrade, rollout, relabel } = subject;
  const entries = subject.isNew
    ? []
    : await clustersIn(table, rollout, rollout.rollback ? [...CLUSTER_STATES] : BEYOND_WAITING);
  const entryOf = new Map(entries.map((entry) => [entry.cluster, entry]));
  const progress = await loadProgress(table, subject, entries);
  const [place, scan] = [clusterPlacer(subject), inventoryScanner(table)];
  const clusters: ForecastCluster[] = [];
  for (const cluster of subject.clusters.toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
    if (stageOf(upgrade, rollout.scope, cluster) === undefined) continue;
    const entry = entryOf.get(cluster.name);
    const isOver = entry !== undefined && isStageName(entry.stage) && isSettled(subject, entry.standing);
    const stored = isOver ? undefined : await scan(cluster);
    const nodes = relabel ? stored?.map((node) => ({ ...node, labels: relabel(node.labels) })) : stored;
    const protections = isOver ? undefined : await protectionsOf(table, upgrade, cluster);
    const placed = place({ cluster, nodes, protections, entry, ...progress.get(cluster.name) });
    if (placed) clusters.push(placed);
  }
  const begun = namesIn(entries.filter((entry) => entry.begun || entry.standing === "running"));
  const all = clusters.map(({ name }) => name);
  const samples = options.nodeMs === undefined ? await loadSamples(table, rollout, begun, all) : [];
  return makeForecast({ ...subject, clusters, samples, support: await loadSupportTable(table) }, options);
}

export async function forecastStoredRollout(
  { table, clock }: State,
  { upgrade, rollout, clusters }: Pick<ForecastSubject, "upgrade" | "rollout" | "clusters">,
  options?: ForecastOptions,
): Promise<RolloutForecast> {
  const revisions: ForecastSubject["revisions"] = new Map();
  await loadRevisions(table, revisionsOf(rollout), revisions);
  const calendars = await calendarsAsOf(table, upgrade);
  return forecastOf(table, { now: clock.now(), upgrade, rollout, revisions, calendars, clusters }, options);
}
