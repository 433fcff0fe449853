// The part of a forecast that `status` shows.

import { LRUCache } from "lru-cache";
import { once } from "../data/collections.ts";
import { digestOf } from "../data/digest.ts";
import { isAnalysedOnRequest, observedIn } from "../engine/rollout/analysis.ts";
import type { Assessment, RolloutContext } from "../engine/rollout/assess.ts";
import { isCatchingUp } from "../engine/rollout/stage-gate.ts";
import type { Findings } from "../model/records/analysis.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import { SECOND } from "../time/clock.ts";
import { namesIn } from "./cluster-rollouts.ts";
import { clustersFor, selectableClusters } from "./clusters.ts";
import { forecastStoredRollout } from "./forecast.ts";
import { ranges } from "./keys.ts";
import { STATE_INDEX } from "./record-types.ts";
import type { Table } from "./table.ts";
import type { State } from "./transaction.ts";

type ExpectedEnd = Pick<Findings, "estimatedEndAt" | "warnings">;

/** `run` and `wait` poll several times a second, and one cluster may have thousands of tasks to read. */
const KEPT_MS = 30 * SECOND;
const MAX_KEPT = 100;
const caches = new WeakMap<Table, LRUCache<string, ExpectedEnd>>();

/** A small rollout may be in a large fleet. */
async function clustersOf(table: Table, context: RolloutContext): Promise<ClusterRecord[]> {
  const { upgrade, rollout } = context;
  if (!isAnalysedOnRequest(context)) return selectableClusters(table, upgrade);
  const entries = await table.all(STATE_INDEX, ranges.stateIndex(rollout.upgrade, rollout.number));
  return clustersFor(table, upgrade, namesIn(entries));
}

export async function findExpectedEnd(
  state: State,
  context: RolloutContext,
  { phase }: Assessment,
): Promise<ExpectedEnd> {
  const { upgrade, rollout, now } = context;
  if ((phase !== "Pending" && phase !== "Running") || isCatchingUp(upgrade, rollout)) return { warnings: [] };
  const cache = once(caches, state.table, () => new LRUCache<string, ExpectedEnd>({ max: MAX_KEPT }));
  const key = digestOf([observedIn(context), Math.floor(now / KEPT_MS)]);
  const known = cache.get(key);
  if (known) return known;
  const clusters = await clustersOf(state.table, context);
  const { end, warnings } = await forecastStoredRollout(state, { upgrade, rollout, clusters });
  const found = { estimatedEndAt: end === undefined ? undefined : Date.parse(end), warnings };
  cache.set(key, found);
  return found;
}
