// Which commands would be accepted now, and would change something. It asks the commands' own checks.

import { isBlockedByHook, isFinal } from "../../../shared/engine/cluster-state.ts";
import type { ClusterContext } from "../../../shared/engine/context.ts";
import { assess } from "../../../shared/engine/rollout/assess.ts";
import { checkApproval, checkEnded, checkPaused } from "../../../shared/engine/rollout/stage-gate.ts";
import { whyNoRollout } from "../../../shared/engine/target/resolution.ts";
import { UserError } from "../../../shared/errors.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Input, Output } from "../../../shared/model/api/operations.ts";
import type { AvailableCommand } from "../../../shared/model/api/replies.ts";
import { hasEnded, hasStopped } from "../../../shared/model/phases.ts";
import { holdAt } from "../../../shared/model/records/cluster-record.ts";
import type { Rollout } from "../../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../../shared/model/records/upgrade-record.ts";
import { loadClusterContext } from "../../../shared/state/cluster-context.ts";
import { clustersIn } from "../../../shared/state/cluster-rollouts.ts";
import { ranges } from "../../../shared/state/keys.ts";
import { TASK } from "../../../shared/state/record-types.ts";
import { liveUpgrades, loadRolloutContext } from "../../../shared/state/rollouts.ts";
import { clusterNamed, upgradeNamed } from "../lookup.ts";
import { MAX_NODES } from "../status-clusters.ts";
import { isCurrent, phaseIn } from "../views.ts";
import { loadRecords, type RolloutRecords } from "./command.ts";
import { checkExpedite } from "./expedite.ts";
import { takesPart } from "./retry-or-skip.ts";
import { checkCanSkip } from "./stages.ts";

function when(possible: unknown, command: AvailableCommand): AvailableCommand[] {
  return possible ? [command] : [];
}

/** Under `pause --all`, neither changes whether nodes start. */
function pauseOrResume(upgrade: UpgradeRecord): AvailableCommand[] {
  return when(!upgrade.pauseAll, { operation: checkPaused(upgrade) ? "resume" : "pause" });
}

async function forFailures({ table }: ApiContext, rollout: Rollout): Promise<AvailableCommand[]> {
  const reasons = new Set((await clustersIn(table, rollout, ["failed"])).flatMap(({ reason }) => reason ?? []));
  return [...reasons].flatMap((failedWith) => [
    { operation: "retry", failedWith },
    { operation: "skip", failedWith },
  ]);
}

async function forUnfinished(context: ApiContext, records: RolloutRecords): Promise<AvailableCommand[]> {
  const { upgrade, rollout } = records;
  const { phase, stages } = assess(await loadRolloutContext(context, upgrade, rollout));
  if (hasEnded(phase)) return [];
  const ofStages = stages.flatMap((stage) => [
    ...when(checkApproval(upgrade, rollout, stage.name), { operation: "approve", stage: stage.name }),
    ...when(stage.phase !== "Succeeded" && !checkCanSkip(stage, stages, rollout), {
      operation: "skip",
      stage: stage.name,
    }),
  ]);
  return [{ operation: "abort" }, ...ofStages];
}

async function forUpgrade(context: ApiContext, name: string): Promise<AvailableCommand[]> {
  if ((await upgradeNamed(context.table, name, "or-deleted")).deletedAt !== undefined) return [];
  const { upgrade, resolution, rollout } = await loadRecords(context, { upgrade: name });
  const waiting = whyNoRollout(upgrade, resolution, rollout);
  const current = waiting ? undefined : rollout;
  // After a rollback, a bare retry installs the release again. That is more than trying again.
  const stopped = !rollout?.rollback && (hasStopped(current?.phase) || waiting?.reason === "Aborted");
  return [
    ...pauseOrResume(upgrade),
    ...when(stopped, { operation: "retry" }),
    ...(rollout ? await forFailures(context, rollout) : []),
    ...(current ? await forUnfinished(context, { upgrade, resolution, rollout: current }) : []),
  ].map((command) => ({ ...command, upgrade: name }));
}

async function forNodes({ table }: ApiContext, records: ClusterContext): Promise<AvailableCommand[]> {
  const { upgrade, cluster, skippedNodes = [] } = records.clusterRollout;
  const ended = checkEnded(records.upgrade, records.rollout) !== undefined;
  const { records: tasks } = await table.page(TASK, { ...ranges.tasks(upgrade, cluster), limit: MAX_NODES });
  const unfinished = tasks.filter(
    (task) => isCurrent(records, task) && task.phase !== "Succeeded" && task.phase !== "Skipped",
  );
  return [
    ...skippedNodes.map((node): AvailableCommand => ({ operation: "retry", node })),
    ...[...new Set(unfinished.map(({ node }) => node))].flatMap((node) => {
      if (skippedNodes.includes(node)) return [];
      const failed = unfinished.some((task) => task.node === node && task.phase === "Failed");
      return [...when(failed, { operation: "retry", node }), ...when(failed || !ended, { operation: "skip", node })];
    }),
  ];
}

async function forClusterRollout(context: ApiContext, name: string, cluster: string): Promise<AvailableCommand[]> {
  const { rollout, ...shown } = await loadRecords(context, { upgrade: name });
  const records = await loadClusterContext(context, { upgrade: name, cluster });
  if (!rollout || !records || !takesPart(records.clusterRollout, rollout)) return [];
  const { clusterRollout } = records;
  const { standing, dropped, expedited } = clusterRollout;
  // A skip of the whole cluster covers its nodes, so only a retry of it is left.
  if (dropped) return when(dropped.reason === "SkippedByUser", { operation: "retry" });
  const failed = phaseIn(rollout, standing) === "Failed" || isBlockedByHook(clusterRollout);
  const workLeft = !isFinal(standing) && !checkEnded(shown.upgrade, rollout);
  const mayGoAhead = workLeft && !expedited && !(await checkExpedite(context, { ...shown, rollout }, records));
  return [
    ...when(failed, { operation: "retry" }),
    ...when(failed || workLeft, { operation: "skip" }),
    ...when(mayGoAhead, { operation: "expedite" }),
    ...(await forNodes(context, records)),
  ];
}

async function forCluster(context: ApiContext, name: string): Promise<AvailableCommand[]> {
  const cluster = await clusterNamed(context.table, name, "or-deleted");
  if (cluster.deletedAt !== undefined) return [];
  const ofUpgrades = (await liveUpgrades(context.table)).map(async ({ resource: { metadata } }) =>
    (await forClusterRollout(context, metadata.name, name)).map((command) => ({ ...command, upgrade: metadata.name })),
  );
  return [
    ...when(!cluster.fromRun, { operation: holdAt(cluster, context.clock.now()) ? "unhold" : "hold" }),
    ...(await Promise.all(ofUpgrades)).flat(),
  ].map((command) => ({ ...command, cluster: name }));
}

export async function listCommands(
  context: ApiContext,
  { upgrade, cluster }: Input<"listCommands">,
): Promise<Output<"listCommands">> {
  if (upgrade !== undefined && cluster === undefined) return { items: await forUpgrade(context, upgrade) };
  if (cluster !== undefined && upgrade === undefined) return { items: await forCluster(context, cluster) };
  throw new UserError("Give either upgrade or cluster.");
}
