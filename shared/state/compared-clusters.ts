// Reads what coverage, and the comparison of failures, need to know of each cluster of a rollout.

import { LRUCache } from "lru-cache";
import pMap from "p-map";
import { chunksOf, once } from "../data/collections.ts";
import { amountOf, countKinds, kindsBefore, nodesToUpgrade } from "../engine/node-kinds.ts";
import { isAnalysedOnRequest } from "../engine/rollout/analysis.ts";
import type { RolloutContext } from "../engine/rollout/assess.ts";
import { countClusters, type StageAssessment, UNFINISHED_STATES } from "../engine/rollout/assess-stage.ts";
import { type ComparedCluster, findCommonTraits } from "../engine/rollout/common-traits.ts";
import { findCoverage, type StagedCluster } from "../engine/rollout/coverage.ts";
import type { NodeKinds } from "../model/node-kinds.ts";
import type { Findings } from "../model/records/analysis.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import type { ClusterRollout, ClusterState } from "../model/records/cluster-rollout.ts";
import type { InventoryNode } from "../model/records/node-inventory.ts";
import type { Revision } from "../model/records/plan-record.ts";
import { plansDigest, revisionsOf } from "../model/records/rollout.ts";
import { SECOND } from "../time/clock.ts";
import { loadRevisions } from "./cluster-context.ts";
import { BOUNDED, clustersIn, namesIn, PAGE, readNamed } from "./cluster-rollouts.ts";
import { keys, ranges } from "./keys.ts";
import { inventoryScanner, readInventoryNodes } from "./node-inventory.ts";
import { CLUSTER, TASK } from "./record-types.ts";
import type { Table } from "./table.ts";

const WITH_WORK_LEFT: ClusterState[] = [...UNFINISHED_STATES, "failed", "unreachable", "held"];
/** The others are skipped, or have no node that the rollout is for. */
const TAKING_PART: ClusterState[] = [...WITH_WORK_LEFT, "succeeded"];

interface Records {
  cluster: ClusterRecord;
  clusterRollout: ClusterRollout;
  /** Its nodes as they were last seen. */
  readNodes(): Promise<InventoryNode[] | undefined>;
}

async function kindsOfNamed({ cluster, readNodes }: Records, names: string[], before: NodeKinds): Promise<NodeKinds> {
  const wanted = new Set(names);
  const nodes = (await readNodes())?.filter(({ name }) => wanted.has(name));
  return kindsBefore(cluster, nodes ?? [], before);
}

/** As planning recorded them, less the nodes that were skipped since. */
async function recordedKinds(records: Records, recorded: NodeKinds): Promise<NodeKinds> {
  const { skippedNodes } = records.clusterRollout;
  if (!skippedNodes?.length) return recorded;
  const skipped = await kindsOfNamed(records, skippedNodes, recorded);
  return recorded.flatMap(([trait, value, amount]): NodeKinds => {
    const left = amount - amountOf(skipped, trait, value);
    return left > 0 ? [[trait, value, left]] : [];
  });
}

/** The kinds of the nodes that the rollout upgrades in a cluster, as they were before it began. */
export async function kindsInRollout(
  context: Pick<RolloutContext, "rollout"> & { revisions: Map<string, Revision> },
  records: Records,
): Promise<NodeKinds | undefined> {
  const { cluster, clusterRollout } = records;
  const { nodeKinds, begun, standing } = clusterRollout;
  if (nodeKinds) return recordedKinds(records, nodeKinds);
  // An earlier version began it, and what its nodes show now is not what they were.
  if (begun) return undefined;
  const nodes = standing === "succeeded" ? [] : await records.readNodes();
  return nodes && countKinds(cluster, nodesToUpgrade({ ...context, cluster }, nodes));
}

async function kindsOfFailure(table: Table, records: Records, kinds: NodeKinds): Promise<NodeKinds> {
  const { upgrade, cluster, why } = records.clusterRollout;
  const tasks = await table.all(TASK, ranges.tasks(upgrade, cluster, "failed"));
  const names = [...tasks.map(({ node }) => node), ...(why?.node ? [why.node] : [])];
  const ofNodes = names.length > 0 ? await kindsOfNamed(records, names, kinds) : [];
  return ofNodes.length > 0 ? ofNodes : kinds;
}

function outcomeOf({ standing, begun, planned }: ClusterRollout, hasWork: boolean): ComparedCluster["outcome"] {
  if (standing === "failed" || standing === "rechecking") return "failed";
  // It is `looking` while it is checked again for a soak.
  const upgraded = standing === "succeeded" || (standing === "looking" && planned?.verdict?.standing === "succeeded");
  if (upgraded) return begun ? "succeeded" : undefined;
  return hasWork ? "waiting" : undefined;
}

type ClusterFacts = StagedCluster & { compared: ComparedCluster };

async function factsOf(table: Table, records: Records, kinds: NodeKinds | undefined): Promise<ClusterFacts> {
  const { cluster, clusterRollout } = records;
  const { stage, standing, begun } = clusterRollout;
  const outcome = outcomeOf(clusterRollout, kinds?.length !== 0);
  const untried =
    standing === "held" ||
    standing === "unreachable" ||
    (!begun && (outcome === "failed" || cluster.problem !== undefined));
  const comparedKinds = outcome === "failed" && kinds ? await kindsOfFailure(table, records, kinds) : kinds;
  return {
    ...{ name: cluster.name, stage, kinds },
    covers: outcome !== undefined && !untried,
    exposed: outcome === "waiting" || outcome === "failed",
    compared: { outcome, kinds: comparedKinds, labels: cluster.labels },
  };
}

/** `run` and `wait` poll several times a second, and one cluster may have thousands of nodes to unpack. */
const KEPT_MS = 30 * SECOND;
const MAX_KEPT = 1000;
const caches = new WeakMap<Table, LRUCache<string, ClusterFacts>>();

/** In name order. It keeps a few hundred bytes of each cluster. */
async function readClusterFacts(table: Table, context: RolloutContext): Promise<ClusterFacts[]> {
  const { rollout } = context;
  const revisions = new Map<string, Revision>();
  await loadRevisions(table, revisionsOf(rollout), revisions);
  const present = TAKING_PART.filter((state) => [...context.stateCounts.values()].some((counts) => counts[state]));
  const names = [...new Set(namesIn(await clustersIn(table, rollout, present)))].sort();
  const scan = inventoryScanner(table);
  const onRequest = isAnalysedOnRequest(context);
  // A few clusters may lie far apart in a large fleet, and a scan would read those between them.
  const read = onRequest ? (cluster: ClusterRecord) => readInventoryNodes(table, cluster) : scan;
  const cache = onRequest
    ? once(caches, table, () => new LRUCache<string, ClusterFacts>({ max: MAX_KEPT }))
    : undefined;
  const common = `${rollout.id} ${plansDigest(rollout)} ${Math.floor(context.now / KEPT_MS)}`;
  const facts: ClusterFacts[] = [];
  for (const page of chunksOf(names, PAGE)) {
    const clusterRollouts = await readNamed(table, rollout, page);
    const clusters = await pMap(
      clusterRollouts,
      (each) => table.get(CLUSTER, keys.cluster(each.cluster, each.fromRun)),
      BOUNDED,
    );
    for (const [index, clusterRollout] of clusterRollouts.entries()) {
      const cluster = clusters[index];
      if (!cluster || clusterRollout.dropped) continue;
      const records = { cluster, clusterRollout, readNodes: () => read(cluster) };
      const key = `${common} ${cluster.name} ${table.revisionOf(cluster)} ${table.revisionOf(clusterRollout)}`;
      const own =
        cache?.get(key) ?? (await factsOf(table, records, await kindsInRollout({ rollout, revisions }, records)));
      cache?.set(key, own);
      facts.push(own);
    }
  }
  return facts;
}

/** It reads no cluster unless there is a later stage to cover, or a failure and a success to compare. */
export async function compareClusters(
  table: Table,
  context: RolloutContext,
  stages: StageAssessment[],
): Promise<Pick<Findings, "coverage" | "commonToFailures">> {
  const some = (among: StageAssessment[], states: ClusterState[]): boolean =>
    among.some(({ counts }) => countClusters(counts, states) > 0);
  const exposed = some(stages.slice(1), WITH_WORK_LEFT);
  const comparable = some(stages, ["failed"]) && some(stages, ["succeeded"]);
  if (context.rollout.rollback || !(exposed || comparable)) return {};
  const facts = await readClusterFacts(table, context);
  const names = stages.map(({ name }) => name);
  return {
    coverage: findCoverage(names, facts),
    commonToFailures: findCommonTraits(facts.map(({ compared }) => compared)),
  };
}
