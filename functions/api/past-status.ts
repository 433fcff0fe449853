import { superseded } from "../../shared/engine/conditions/rollout.ts";
import { countClusters } from "../../shared/engine/rollout/assess-stage.ts";
import { checkEnded, isApproved } from "../../shared/engine/rollout/stage-gate.ts";
import type { Explained, StageStatus, Status } from "../../shared/model/api/views.ts";
import { hasEnded, type StagePhase } from "../../shared/model/phases.ts";
import { isStageName } from "../../shared/model/records/cluster-rollout.ts";
import { type Rollout, rolloutName, type StateCounts, stageRecordOf } from "../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { readStateCounts } from "../../shared/state/cluster-rollouts.ts";
import type { State } from "../../shared/state/transaction.ts";
import { count } from "../../shared/text/wording.ts";
import { listClusters } from "./status-clusters.ts";
import { conditionFor, explained, phaseCounts, rollbackIn, targetsIn } from "./views.ts";

// A rollout that a newer one has replaced is shown from its own records alone, since its Upgrade may have been edited.

/** How a rollout stands by its own record. One that was replaced before it could record an end has ended too. */
export function recordedState(upgrade: UpgradeRecord, rollout: Rollout): Pick<Status, "phase"> & Explained {
  const end = hasEnded(rollout.phase) ? undefined : checkEnded(upgrade, rollout);
  const phase = end && (end.reason === "Superseded" ? "Superseded" : "Aborted");
  const why = conditionFor({ upgrade, rollout }, end ?? rollout.why);
  return { phase: phase ?? rollout.phase, ...explained(why, rollout.since) };
}

function pastStages(rollout: Rollout, stateCounts: StateCounts, end: Explained): StageStatus[] {
  const names = new Set([...rollout.stages.map(({ name }) => name), ...[...stateCounts.keys()].filter(isStageName)]);
  // A rollout that had succeeded may have been replaced while a late cluster was on its way.
  const why = end.reason ? end : { ...end, ...superseded(rollout) };
  return [...names].map((name) => {
    const [record, counts] = [stageRecordOf(rollout, name), stateCounts.get(name) ?? {}];
    const approvedBy = isApproved(rollout, name) ? record?.approval?.by : undefined;
    const stage = { name, counts: phaseCounts(rollout, [counts]), approvedBy };
    if (record?.passedAt !== undefined)
      return { ...stage, phase: "Succeeded", ...explained(undefined, record.passedAt) };
    if (rollout.phase === "Failed" && counts.failed) return { ...stage, ...why, phase: "Failed" };
    const phase: StagePhase = record?.openedAt === undefined ? "Pending" : "Running";
    return { ...stage, ...why, phase, stopped: true };
  });
}

export async function pastStatus(
  state: State,
  upgrade: UpgradeRecord,
  rollout: Rollout,
  summary: boolean,
): Promise<Status> {
  const name = rolloutName(rollout);
  const stateCounts = await readStateCounts(state.table, rollout);
  const { phase, ...end } = recordedState(upgrade, rollout);
  const listed = summary ? { clusters: [], truncated: true } : await listClusters(state, { upgrade, rollout });
  const total = [...stateCounts.values()].reduce((all, counts) => all + countClusters(counts), 0);
  const movedOn = listed.truncated ? 0 : total - listed.clusters.length;
  const notListed = `Not listed: ${count(movedOn, "cluster")} that a newer rollout has taken over. Any that had not finished counts as Skipped. For what was done: fleetroll get events ${name}`;
  return {
    ...{ upgrade: rollout.upgrade, rollout: name, rollback: rollbackIn(rollout), phase, ...end },
    ...{ ended: true, inProgress: 0, deferred: 0, targets: targetsIn(rollout) },
    newest: upgrade.newest > upgrade.buried ? rolloutName({ ...rollout, number: upgrade.newest }) : undefined,
    stages: pastStages(rollout, stateCounts, end),
    counts: phaseCounts(rollout, [...stateCounts.values()]),
    warnings: movedOn > 0 ? [notListed] : [],
    ...listed,
  };
}
