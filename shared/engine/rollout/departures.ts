import type { Condition, Reason } from "../../model/reasons.ts";
import { type ClusterRollout, isStageName } from "../../model/records/cluster-rollout.ts";
import type { Departure, Rollout } from "../../model/records/rollout.ts";
import type { UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { listOf } from "../../text/wording.ts";
import { inheritFailure } from "../cluster-state.ts";
import { stagesOf } from "../strategy.ts";

// A stage's counts follow its clusters, so the rollout remembers those that left a stage while failed or unhealthy.

const MAX_DEPARTURES = 100;
const SIGNS_OF_HARM: Reason[] = ["NodeNotReady", "NodeFlapping", "WorkloadUnhealthy"];

function departureOf({ cluster, stage, standing, why, begun }: ClusterRollout): Departure | undefined {
  if (!why || !isStageName(stage)) return undefined;
  const failed = standing === "failed" || standing === "rechecking";
  const unhealthy = standing === "ailing" || (begun && SIGNS_OF_HARM.includes(why.reason));
  return failed || unhealthy ? { cluster, stage, reason: why.reason, failed } : undefined;
}

/** A cluster that comes back to its stage is not new there: it has to show that it has recovered. */
function returned(clusterRollout: ClusterRollout, { failed, reason }: Departure, now: number): ClusterRollout {
  if (clusterRollout.standing !== "waiting") return clusterRollout;
  if (!failed) return { ...clusterRollout, begun: true };
  const message = `Cluster ${clusterRollout.cluster} had failed with ${reason} when it left stage ${clusterRollout.stage}, and has not recovered. To try it again: fleetroll retry ${clusterRollout.upgrade} ${clusterRollout.cluster}`;
  return inheritFailure({ ...clusterRollout, begun: true }, { reason, message }, now);
}

/** The rollout's departures, and the member, once it has moved. The very list that was given, if that is unchanged. */
export function afterMove(
  { upgrade, rollout, now }: { upgrade: UpgradeRecord; rollout: Rollout; now: number },
  before: ClusterRollout | undefined,
  after: ClusterRollout,
): { departures: Departure[] | undefined; clusterRollout: ClusterRollout } {
  const { departures } = rollout;
  const was = before?.rollout === rollout.number ? before : undefined;
  if (after.rollout !== rollout.number || was?.stage === after.stage) return { departures, clusterRollout: after };

  const specified = stagesOf(upgrade.resource.spec).map(({ name }) => name);
  const toNewStage = specified.includes(after.stage) && !rollout.stages.some(({ name }) => name === after.stage);
  const renamed = was && toNewStage && !specified.includes(was.stage);
  const back = departures?.find(({ cluster, stage }) => cluster === after.cluster && stage === after.stage);
  const left = was && !renamed && !back ? departureOf(was) : undefined;
  if (!left && !back) return { departures, clusterRollout: after };
  const kept = (departures ?? []).filter((each) => each !== back);
  return {
    departures: [...kept, ...(left ? [left] : [])].slice(0, MAX_DEPARTURES),
    clusterRollout: back ? returned(after, back, now) : after,
  };
}

export function departuresFrom({ departures = [] }: Rollout, stage: string): Departure[] {
  return departures.filter((each) => each.stage === stage);
}

export function describeDepartures(stage: string, departures: Departure[]): string {
  const names = listOf(departures.map(({ cluster, reason }) => `${cluster} (${reason})`));
  return `${departures.length === 1 ? "Cluster" : "Clusters"} ${names} left stage ${stage} while failed or unhealthy`;
}

export function unresolvedFailure(upgrade: string, stage: string, departures: Departure[]): Condition {
  return {
    reason: "UnresolvedFailure",
    message: `${describeDepartures(stage, departures)}, so the next stage waits. If the release is not at fault: fleetroll skip ${upgrade} --stage ${stage}`,
  };
}
