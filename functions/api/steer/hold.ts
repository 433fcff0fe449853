import pMap from "p-map";
import { endOfDay } from "../../../shared/engine/calendar/gates.ts";
import { formatInClusterZone } from "../../../shared/engine/calendar/hold.ts";
import { checkEnded } from "../../../shared/engine/rollout/stage-gate.ts";
import { UserError } from "../../../shared/errors.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Input } from "../../../shared/model/api/operations.ts";
import type { Receipt } from "../../../shared/model/api/replies.ts";
import { isDate } from "../../../shared/model/calendar.ts";
import { holdAt } from "../../../shared/model/records/cluster-record.ts";
import type { ClusterRollout } from "../../../shared/model/records/cluster-rollout.ts";
import type { Rollout } from "../../../shared/model/records/rollout.ts";
import { loadClusterContext } from "../../../shared/state/cluster-context.ts";
import { BOUNDED, PAGE } from "../../../shared/state/cluster-rollouts.ts";
import { keys, ranges } from "../../../shared/state/keys.ts";
import { CLUSTER, CLUSTER_ROLLOUT } from "../../../shared/state/record-types.ts";
import { listOf } from "../../../shared/text/wording.ts";
import { changeCluster } from "./change-cluster.ts";

/** "Until 9999-12-31" ends in a year that ISO 8601 writes with five digits, which no client reads. */
const LATEST = Date.UTC(9999, 11, 31);

function whatHoldLeaves({ upgrade, cluster, standing, begun, slot }: ClusterRollout): string | undefined {
  if (standing === "failed" || standing === "rechecking")
    return `It has failed under Upgrade ${upgrade}, and that still counts. To go on without it: fleetroll skip ${upgrade} ${cluster}`;
  if (!(begun || slot) || standing === "succeeded" || standing === "skipped") return undefined;
  return `Upgrade ${upgrade} has begun there. A node whose upgrade has started finishes, and the others keep their version. Its stage goes on once the cluster is seen to be healthy.`;
}

async function holdWarnings(context: ApiContext, name: string): Promise<string[]> {
  const listed = await context.table.all(CLUSTER_ROLLOUT, ranges.clusterRollouts(name));
  const loaded = await Promise.all(listed.map((each) => loadClusterContext(context, each)));
  return loaded.flatMap((records) => {
    if (!records || checkEnded(records.upgrade, records.rollout)?.reason === "UpgradeDeleted") return [];
    const { rollout, clusterRollout } = records;
    if (rollout.rollback && rollout.phase === "Running")
      return `The rollback of Upgrade ${rollout.upgrade} waits for it too.`;
    return whatHoldLeaves(clusterRollout) ?? [];
  });
}

export function hold(context: ApiContext, input: Input<"hold">): Promise<Receipt> {
  const { cluster: name, reason } = input;
  return changeCluster(context, input, "Held", async (cluster) => {
    const at = context.clock.now();
    const given = isDate(input.until) ? endOfDay(cluster.spec.timeZone ?? "UTC", input.until) : Date.parse(input.until);
    const until = Math.min(given, LATEST);
    if (until <= at) {
      throw new UserError(
        `--until ${input.until} is in the past: in cluster ${name} it is now ${formatInClusterZone(cluster, at)}. Give a later date. To end a hold: fleetroll unhold ${name}`,
      );
    }
    const earlier = holdAt(cluster, at);
    const replaces =
      earlier && earlier.until !== until
        ? ` That replaces the hold by ${earlier.by} until ${formatInClusterZone(cluster, earlier.until)}.`
        : "";
    return {
      after: { ...cluster, hold: { until, by: context.by, at, reason } },
      message: `Cluster ${name} is held until ${formatInClusterZone(cluster, until)}, and can catch up from then.${replaces}`,
      warnings: await holdWarnings(context, name),
    };
  });
}

export function unhold(context: ApiContext, input: Input<"unhold">): Promise<Receipt> {
  return changeCluster(context, input, "Unheld", (cluster) => {
    const lifted = holdAt(cluster, context.clock.now());
    if (!lifted) return { message: `Cluster ${cluster.name} is not held.`, warnings: [] };
    const message = `Cluster ${cluster.name} is no longer held. That ends the hold by ${lifted.by}${lifted.reason ? ` (${lifted.reason})` : ""}.`;
    return { after: { ...cluster, hold: undefined }, message, warnings: [] };
  });
}

/** For a `retry`, which does not upgrade a held cluster. Of a large selection only the first page is looked at. */
export async function warnOfHolds(
  { table, clock }: ApiContext,
  { upgrade }: Rollout,
  retried: { cluster: string }[],
): Promise<string[]> {
  const clusters = await pMap(
    retried.slice(0, PAGE),
    ({ cluster }) => table.get(CLUSTER, keys.cluster(cluster)),
    BOUNDED,
  );
  const held = clusters.flatMap((cluster) => (cluster && holdAt(cluster, clock.now()) ? cluster.name : []));
  if (held.length === 0) return [];
  return [
    `A held cluster is tried again only when its hold ends: ${listOf(held)}. To go on sooner: fleetroll unhold CLUSTER, or fleetroll skip ${upgrade} CLUSTER`,
  ];
}
