import pMap from "p-map";
import { backOff, earliest } from "../../../shared/engine/timing.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import { isIntendedWait } from "../../../shared/model/reasons.ts";
import type { ClusterState } from "../../../shared/model/records/cluster-rollout.ts";
import type { ClusterRolloutKey } from "../../../shared/state/cluster-context.ts";
import { keys, ranges } from "../../../shared/state/keys.ts";
import { CLUSTER_ROLLOUT, STATE_INDEX, TASK, UPGRADE } from "../../../shared/state/record-types.ts";
import { SECOND } from "../../../shared/time/clock.ts";

// A cordon, an eviction or a Job is noted on its task before it is sent, in a write that loses to a stop. So once a stop
// is stored, the tasks name all that can still be sent, and the order returns only when that has landed or expired.

const AT_ONCE = 32;
const [FIRST_POLL_MS, SLOWEST_POLL_MS] = [20, SECOND / 2];
/** A cluster with nodes in progress moves between these, so one is read twice. */
const WITH_NODES: ClusterState[] = ["running", "blocked", "running"];

/** When the last unanswered action expires that concerns a node whose upgrade has not begun. */
async function inFlightUntil({ table }: ApiContext, { upgrade, cluster }: ClusterRolloutKey): Promise<number> {
  const tasks = await table.all(TASK, ranges.tasks(upgrade, cluster, "active"));
  return Math.max(0, ...tasks.map(({ run }) => (run?.touched ? 0 : (run?.unsettled?.until ?? 0))));
}

async function waitFor(call: ApiContext, find: () => Promise<ClusterRolloutKey[]>): Promise<void> {
  const { clock, sleep } = call;
  if (!sleep) return;
  const since = clock.now();
  // What is sent later follows a resume, or goes to a node that the order leaves alone.
  const deadlines = new Map<ClusterRolloutKey, number | undefined>((await find()).map((key) => [key, undefined]));
  while (deadlines.size > 0 && (call.handlersRun?.() ?? true)) {
    await pMap(
      [...deadlines],
      async ([key, deadline]) => {
        const until = earliest(deadline, await inFlightUntil(call, key)) ?? 0;
        if (clock.now() < until) deadlines.set(key, until);
        else deadlines.delete(key);
      },
      { concurrency: AT_ONCE },
    );
    const now = clock.now();
    if (deadlines.size > 0) await sleep(backOff(now, since, FIRST_POLL_MS, SLOWEST_POLL_MS) - now);
  }
}

async function clustersAtWork({ table }: ApiContext, upgrade: string): Promise<ClusterRolloutKey[]> {
  const newest = (await table.get(UPGRADE, keys.upgrade(upgrade)))?.newest ?? 0;
  const clusters = new Set<string>();
  // The rollout before the newest may have been superseded only a moment ago.
  for (const rollout of [newest - 1, newest].filter((number) => number > 0)) {
    for (const standing of WITH_NODES) {
      for (const { cluster, reason } of await table.all(STATE_INDEX, ranges.stateIndex(upgrade, rollout, standing))) {
        if (reason === undefined || !isIntendedWait(reason)) clusters.add(cluster);
      }
    }
  }
  return [...clusters].map((cluster) => ({ upgrade, cluster }));
}

/** Call it after the write that stops these Upgrades. It waits about 30 s at most. */
export function untilUpgradesStop(call: ApiContext, upgrades: string[]): Promise<void> {
  return waitFor(call, async () => (await Promise.all(upgrades.map((name) => clustersAtWork(call, name)))).flat());
}

/** The same for these clusters, under every Upgrade. */
export function untilClustersStop(call: ApiContext, clusters: string[]): Promise<void> {
  return waitFor(call, async () => {
    const clusterRollouts = await Promise.all(
      clusters.map((name) => call.table.all(CLUSTER_ROLLOUT, ranges.clusterRollouts(name))),
    );
    return clusterRollouts.flat().filter(({ slot }) => slot);
  });
}
