// A rollback is a rollout of its own, which supersedes the release. So is the release when a `retry` starts it again.

import { sameData } from "../../../shared/data/digest.ts";
import { releaseName, stoppedByRollback } from "../../../shared/engine/conditions/rollback.ts";
import { stageOf } from "../../../shared/engine/rollout/assignment.ts";
import { describeTargets } from "../../../shared/engine/rollout/conclusion.ts";
import { originOf } from "../../../shared/engine/rollout/origin.ts";
import { checkPaused, checkSuspended } from "../../../shared/engine/rollout/stage-gate.ts";
import { startRollout, withRefresh } from "../../../shared/engine/target/resolution.ts";
import { UserError } from "../../../shared/errors.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Input } from "../../../shared/model/api/operations.ts";
import type { Receipt } from "../../../shared/model/api/replies.ts";
import { hasEnded } from "../../../shared/model/phases.ts";
import type { Condition } from "../../../shared/model/reasons.ts";
import { isStageName, NO_STAGE } from "../../../shared/model/records/cluster-rollout.ts";
import { type Rollback, type Rollout, rolloutName, usesRecipes } from "../../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../../shared/model/records/upgrade-record.ts";
import { clustersIn, namesIn } from "../../../shared/state/cluster-rollouts.ts";
import { clusterFor } from "../../../shared/state/clusters.ts";
import { recordEvent } from "../../../shared/state/events.ts";
import { ranges } from "../../../shared/state/keys.ts";
import { RESOLUTION, ROLLOUT, UPGRADE } from "../../../shared/state/record-types.ts";
import { retryTransaction, type Transaction } from "../../../shared/state/transaction.ts";
import { listOf } from "../../../shared/text/wording.ts";
import { clusterNamed } from "../lookup.ts";
import { loadRecords, loadRollout, type RolloutRecords, recordCommand, resolveNow } from "./command.ts";
import { untilUpgradesStop } from "./in-flight.ts";

type Command = Input<"rollback">;

const MAX_ROLLOUTS_SEARCHED = 100;
const MAX_NAMED = 200;

/** With those from before the Upgrade was deleted and applied again, since their nodes still have the release. */
async function newestFirst({ table }: ApiContext, upgrade: UpgradeRecord): Promise<Rollout[]> {
  const range = ranges.rollouts(upgrade.resource.metadata.name);
  return (await table.page(ROLLOUT, { ...range, descending: true, limit: MAX_ROLLOUTS_SEARCHED })).records;
}

function sharesTarget({ plans }: Rollout, other: Rollout): boolean {
  return plans.some(({ name, version }) => other.plans.some((own) => own.name === name && own.version === version));
}

/** fleetroll knows how to undo only its own recipes. For anything else this says what a person can do. */
export async function checkCanRollBack(context: ApiContext, command: Command): Promise<Condition | undefined> {
  const { upgrade, rollout } = await loadRollout(context, command);
  if (usesRecipes(rollout)) return undefined;
  const stop = `Nothing was done. To stop it: fleetroll abort ${command.upgrade}`;
  const reason = "RollbackRefused";
  if (upgrade.resource.spec.os) {
    const message = `OS updates cannot be rolled back. Downgrade the packages on the nodes, and add them to os.exclude. ${stop}`;
    return { reason, message };
  }
  const earlier = (await newestFirst(context, upgrade)).flatMap(({ plans }) => plans);
  const before = rollout.plans.flatMap(({ name, version }) => {
    const found = earlier.find((each) => each.name === name && each.version !== version);
    return found ? `${name} ${found.version}` : [];
  });
  const versions = before.length > 0 ? ` (${listOf(before, 10)})` : "";
  const message = `Upgrade ${command.upgrade} runs your own Plans, and fleetroll cannot know what undoes them. To go back, give each Plan its earlier version${versions}, and apply it. A Plan that upgrades Kubernetes never goes to an older version: restore the cluster's snapshot instead. ${stop}`;
  return { reason, message };
}

async function requireTakesPart({ table }: ApiContext, upgrade: UpgradeRecord, command: Command): Promise<void> {
  if (command.cluster === undefined) {
    if (command.node !== undefined) throw new UserError("A node needs its cluster: write CLUSTER/NODE.");
    return;
  }
  const { name } = await clusterNamed(table, command.cluster);
  const cluster = await clusterFor(table, upgrade, name);
  if (cluster && isStageName(stageOf(upgrade, upgrade.scope, cluster) ?? NO_STAGE)) return;
  throw new UserError(
    `Cluster ${name} takes no part in Upgrade ${command.upgrade}. To see why: fleetroll explain ${name}`,
    "not-found",
  );
}

/** The newest rollout that has touched a cluster. A later one may have started by itself, and not got anywhere yet. */
async function findRelease(
  context: ApiContext,
  { upgrade, rollout }: RolloutRecords,
): Promise<Pick<Rollback, "of" | "since"> & { release: Rollout }> {
  if (rollout.rollback) return { ...rollout.rollback, release: rollout };
  const all = (await newestFirst(context, upgrade)).filter(({ scope }) => sameData(scope, upgrade.scope));
  const inProgress = (await clustersIn(context.table, rollout, ["running"])).length > 0;
  const worked = inProgress
    ? undefined
    : all.find(({ number, worked, rollback }) => number > upgrade.buried && (worked || rollback));
  const release = worked && usesRecipes(worked) && !worked.rollback ? worked : rollout;
  const since = Math.min(
    release.number,
    ...all.filter((each) => sharesTarget(each, release)).map(({ number }) => number),
  );
  return { of: release.number, since, release };
}

/** What one command names is added to a rollback that is still running. */
function scopeOf({ cluster, node }: Command, running: Rollback | undefined): Pick<Rollback, "all" | "named"> {
  const named = running?.named ?? [];
  if (cluster === undefined) return { all: true, named };
  if (named.length >= MAX_NAMED)
    throw new UserError(`A rollback takes at most ${MAX_NAMED} names. Wait for it to end, or name none.`, "conflict");
  const known = named.some((each) => each.cluster === cluster && each.node === node);
  return { all: running?.all ?? false, named: known ? named : [...named, { cluster, node }] };
}

function putNewest(
  transaction: Transaction,
  { upgrade, rollout }: RolloutRecords,
  started: Rollout,
  previous?: Rollout,
): void {
  transaction.put(ROLLOUT, previous ?? rollout, rollout);
  transaction.put(ROLLOUT, started, undefined);
  transaction.put(UPGRADE, { ...upgrade, newest: started.number }, upgrade);
}

/** A rollback that was only refused has done nothing, and has nothing to try again. */
async function listFailed({ table }: ApiContext, rollout: Rollout): Promise<string[]> {
  const failed = await clustersIn(table, rollout, ["failed", "rechecking", "unmatched"]);
  return namesIn(failed.filter(({ reason }) => rollout.worked || reason !== "RollbackRefused"));
}

/** What a user might take the new rollback to cover. */
async function warnOfUncovered(context: ApiContext, records: RolloutRecords, command: Command): Promise<string[]> {
  const { upgrade, rollout } = records;
  const replaced = rollout.rollback && hasEnded(rollout.phase) && command.cluster !== undefined;
  const failed = (replaced ? await listFailed(context, rollout) : []).filter((name) => name !== command.cluster);
  const others = (await newestFirst(context, upgrade))
    .filter((each) => each.worked && !each.rollback && sharesTarget(each, rollout))
    .flatMap(({ scope = [] }) => scope.filter((name) => upgrade.scope?.includes(name) === false));
  return [
    failed.length > 0 &&
      `${listOf(failed)} failed to go back in ${rolloutName(rollout)}, which this replaces. To go on there: fleetroll rollback ${command.upgrade}`,
    others.length > 0 &&
      `An earlier run gave this version to ${listOf([...new Set(others)])}, which this does not cover. Repeat that run, and then roll it back.`,
  ].filter((warning) => warning !== false);
}

export function startRollback(context: ApiContext, command: Command): Promise<Receipt> {
  return retryTransaction(context, async (transaction) => {
    const records = await loadRollout(context, command);
    const { upgrade, rollout, resolution } = records;
    await requireTakesPart(context, upgrade, command);
    const now = context.clock.now();
    const { release, of, since } = await findRelease(context, records);
    const running = hasEnded(rollout.phase) ? undefined : rollout.rollback;
    const scope = scopeOf(command, running);
    const ignoresFreezesAt = command.ignore?.includes("Frozen") ? now : running?.ignoresFreezesAt;
    const follow = `To follow it: fleetroll wait ${command.upgrade}`;
    const warnings = [checkPaused(upgrade)?.message ?? [], await warnOfUncovered(context, records, command)].flat();
    const current = running?.generation === upgrade.generation;
    if (running && current && sameData({ ...running, ...scope, ignoresFreezesAt }, running))
      return { message: `Rollout ${releaseName(rollout, running)} is being rolled back already. ${follow}`, warnings };

    const back: Rollback = { of, since, by: context.by, generation: upgrade.generation, ...scope, ignoresFreezesAt };
    const { plans, gaps, unchanged } = release;
    const standing = originOf({ ...upgrade, run: undefined }, now);
    const lifted = new Set([
      ...(standing.overrides ?? []),
      ...(ignoresFreezesAt === undefined ? [] : ["Frozen" as const]),
    ]);
    const overrides = lifted.size > 0 ? [...lifted] : undefined;
    const origin = { ...standing, at: now, by: context.by, note: command.reason, overrides };
    const target = { plans, gaps, unchanged, rollback: back, origin };
    const { started, previous } = startRollout({ now, upgrade, rollout }, target, context.newId());
    const why = stoppedByRollback({ ...release, number: of }, back, rolloutName(started));
    const stopped =
      previous && !hasEnded(rollout.phase) && !running ? { ...previous, phase: "Aborted" as const, why } : previous;
    putNewest(transaction, records, started, stopped);
    // A newer release that has not got anywhere yet is chosen again, and waits for the rollback.
    if (resolution) transaction.put(RESOLUTION, { ...resolution, due: now }, resolution);
    transaction.send({ type: "resolve-channel", upgrade: command.upgrade });
    const { cluster, node } = command;
    recordCommand(context, transaction, command, records, { type: "Aborted", ...why, cluster, node });
    const stays = `${describeTargets(release)} stays stopped until: fleetroll retry ${command.upgrade}.`;
    return { message: `${why.message} ${stays} ${follow}`, warnings };
  });
}

export async function rollback(context: ApiContext, command: Command): Promise<Receipt> {
  const refusal = await checkCanRollBack(context, command);
  if (refusal) throw new UserError(refusal.message, "conflict");
  const receipt = await startRollback(context, command);
  await untilUpgradesStop(context, [command.upgrade]);
  return receipt;
}

/** `retry` with no cluster, after a rollback. Undefined if it is about the rollback's own failures instead. */
export async function releaseAgain(context: ApiContext, command: Input<"retry">): Promise<Receipt | undefined> {
  if (command.cluster !== undefined || command.failedWith !== undefined) return undefined;
  const message = await retryTransaction(context, async (transaction) => {
    const { rollout, ...rest } = await loadRecords(context, command);
    if (!rollout?.rollback) return undefined;
    const { upgrade, resolution } = rest;
    if (rollout.phase !== "Aborted" && (await listFailed(context, rollout)).length > 0) return undefined;
    if (!hasEnded(rollout.phase)) {
      const remedy = `Wait for it, or end it first: fleetroll abort ${command.upgrade}`;
      throw new UserError(`The rollback ${rolloutName(rollout)} is still running. ${remedy}`, "conflict");
    }
    const now = context.clock.now();
    const target = { plans: rollout.plans, gaps: rollout.gaps, retries: true };
    const { started, previous, events } = startRollout({ now, upgrade, rollout }, target, context.newId());
    // No node starts until `resolve-channel` has compared it with what is applied now.
    const unchecked = { ...started, scope: rollout.scope, generation: 0 };
    putNewest(transaction, { ...rest, rollout }, unchecked, previous);
    if (resolution) {
      const aborted = resolution.aborted?.filter(({ holds }) => !holds);
      transaction.put(RESOLUTION, withRefresh({ ...resolution, aborted, barred: undefined }, now), resolution);
    }
    const text = `The rollback is over, and rollout ${rolloutName(started)} installs ${describeTargets(started)} again.`;
    recordCommand(context, transaction, command, { ...rest, rollout: started }, { type: "Retried", message: text });
    for (const event of events) recordEvent(transaction, event, upgrade);
    transaction.send({ type: "resolve-channel", upgrade: command.upgrade });
    return text;
  });
  if (message === undefined) return undefined;
  await resolveNow(context, command);
  const { upgrade, rollout } = await loadRollout(context, { upgrade: command.upgrade });
  return { message, warnings: [checkSuspended(upgrade, rollout)?.message ?? []].flat() };
}
