import { sameData } from "../../shared/data/digest.ts";
import { channelNotRead, RESOLVING } from "../../shared/engine/conditions/target.ts";
import type { ForecastOptions } from "../../shared/engine/forecast/forecast.ts";
import { HORIZON } from "../../shared/engine/forecast/play.ts";
import { stagesOf } from "../../shared/engine/strategy.ts";
import { findNextRollout } from "../../shared/engine/target/next-rollout.ts";
import { targetsDigest } from "../../shared/engine/target/target-set.ts";
import { UserError } from "../../shared/errors.ts";
import type { ApiContext } from "../../shared/handler-context.ts";
import type { Forecast, ForecastChange } from "../../shared/model/api/forecast.ts";
import type { Input, Output } from "../../shared/model/api/operations.ts";
import { hasEnded } from "../../shared/model/phases.ts";
import type { Condition } from "../../shared/model/reasons.ts";
import { isLive } from "../../shared/model/records/cluster-record.ts";
import { type Rollout, revisionsOf, rolloutName } from "../../shared/model/records/rollout.ts";
import type { Role } from "../../shared/model/records/token.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { storedCalendars } from "../../shared/state/calendars.ts";
import { loadRevisions } from "../../shared/state/cluster-context.ts";
import { selectableClusters } from "../../shared/state/clusters.ts";
import { type ForecastSubject, forecastOf, forecastStoredRollout } from "../../shared/state/forecast.ts";
import { storedPlanLookup } from "../../shared/state/revisions.ts";
import { newestRollout } from "../../shared/state/rollouts.ts";
import { parseDuration } from "../../shared/time/duration.ts";
import { formatTime } from "../../shared/time/format-time.ts";
import { type Fleet, type ResolvedUpgrade, resolveUpgrade } from "./diff/fleet.ts";
import { ignoreSecrets } from "./diff/secrets.ts";
import { type TriedApply, tryApply } from "./diff/try-apply.ts";
import { notFound, upgradeNamed } from "./lookup.ts";
import { targetsIn } from "./views.ts";

// Which rollout a forecast is of: the one that is stored, or the one that stored answers or an apply would start.

type Resolved = Omit<ResolvedUpgrade, "progress">;
type Setting = Pick<TriedApply, "context" | "comparison"> & Pick<ForecastSubject, "clusters" | "calendars">;

function optionsOf({ nodeTime, approvalTime }: Pick<Input<"forecast">, "nodeTime" | "approvalTime">): ForecastOptions {
  const msOf = (text: string | undefined): number | undefined => (text === undefined ? undefined : parseDuration(text));
  return { nodeMs: msOf(nodeTime), approvalMs: msOf(approvalTime), limits: true };
}

function withoutRollout({ resource: { metadata, spec } }: UpgradeRecord, { reason, message }: Condition): Forecast {
  const stages = stagesOf(spec).map(({ name }) => ({ name, clusters: 0, reason, message }));
  return { upgrade: metadata.name, targets: [], reason, message, stages, assumptions: [], limits: [], warnings: [] };
}

function whyNoTarget({ choice, sources }: Resolved): Condition {
  const unread = sources.find(({ channel }) => channel?.readAt === 0)?.url;
  return unread === undefined ? (choice.waiting ?? RESOLVING) : channelNotRead(unread);
}

async function forecastRollout(
  setting: Setting,
  resolved: Resolved,
  rollout: Rollout,
  options: ForecastOptions,
): Promise<Forecast> {
  const { context, comparison, clusters, calendars } = setting;
  const { record: upgrade, stored } = resolved;
  if (rollout.plans.length === 0 && resolved.sources.length > 0) return withoutRollout(upgrade, whyNoTarget(resolved));
  const revisions = new Map(resolved.revisions.map((revision) => [revision.digest, revision]));
  await loadRevisions(context.table, revisionsOf(rollout), revisions);
  const relabel = await comparison.comparableLabels(await newestRollout(context, upgrade));
  const isNew = rollout.number !== stored?.number;
  const [now, replans] = [isNew ? rollout.createdAt : context.clock.now(), rollout.look !== stored?.look];
  const subject = { now, upgrade, rollout, revisions, calendars, clusters, isNew, replans, relabel };
  const found = await forecastOf(context.table, subject, options);
  return {
    upgrade: rollout.upgrade,
    rollout: isNew ? undefined : rolloutName(rollout),
    targets: targetsIn(rollout),
    ...found,
  };
}

/** Of the newest rollout, unless a schedule or `minReleaseAge` starts another before it has succeeded, or after. */
async function forecastResolved(setting: Setting, resolved: Resolved, options: ForecastOptions): Promise<Forecast> {
  const { record: upgrade, rollout, started, choice, target } = resolved;
  const next = started ? undefined : findNextRollout(target);
  const isOutdated = rollout?.phase === "Succeeded" && choice.waiting !== undefined;
  const current = rollout && !isOutdated ? await forecastRollout(setting, resolved, rollout, options) : undefined;
  if (!next || next.createdAt >= HORIZON) return current ?? withoutRollout(upgrade, whyNoTarget(resolved));
  const end = Date.parse(current?.end ?? "");
  const endsFirst = end > setting.context.clock.now() && end <= next.createdAt;
  // A repetition retries no failed node.
  const repeatsFailure = rollout?.phase === "Failed" && targetsDigest(rollout.plans) === targetsDigest(next.plans);
  if (current && (endsFirst || repeatsFailure)) return current;
  const found = await forecastRollout(setting, resolved, next, options);
  const replaces = rollout && rollout.phase !== "Succeeded" ? `, and replaces ${rolloutName(rollout)}` : "";
  const begins = `A new rollout begins at ${formatTime(next.createdAt)}, by the schedule or minReleaseAge${replaces}.`;
  return { ...found, assumptions: [begins, ...found.assumptions] };
}

/** It calls no cluster and no channel. */
export async function forecast(context: ApiContext, input: Input<"forecast">): Promise<Forecast> {
  const { table } = context;
  const upgrade = await upgradeNamed(table, input.upgrade);
  const rollout = await newestRollout(context, upgrade);
  const clusters = (await selectableClusters(table, upgrade)).filter(isLive);
  // Only an edit or a channel can replace a rollout that has not ended.
  const stays =
    rollout?.generation === upgrade.generation &&
    !rollout.held &&
    !hasEnded(rollout.phase) &&
    (rollout.rollback !== undefined || rollout.plans.every(({ channel }) => channel === undefined));
  // A run has one rollout, and its Plans are not among the applied ones.
  if (rollout && (stays || upgrade.run)) {
    const found = await forecastStoredRollout(context, { upgrade, rollout, clusters }, optionsOf(input));
    return { upgrade: rollout.upgrade, rollout: rolloutName(rollout), targets: targetsIn(rollout), ...found };
  }
  if (upgrade.run) return withoutRollout(upgrade, RESOLVING);
  const comparison = await ignoreSecrets(table, []);
  const side = { given: false, library: storedPlanLookup(table, undefined), clusters };
  const resolved = await resolveUpgrade(context, comparison, side, upgrade, false);
  const setting = { context, comparison, clusters, calendars: await storedCalendars(table) };
  return forecastResolved(setting, resolved, optionsOf(input));
}

function settingOf(tried: TriedApply, { clusters, calendars }: Fleet): Setting {
  return { ...tried, calendars, clusters: [...clusters.values()] };
}

/** Of the Upgrade that is named, or else of those in the files, or else of all. */
export async function forecastApply(
  context: ApiContext,
  input: Input<"forecastApply">,
  role: Role,
): Promise<Output<"forecastApply">> {
  const tried = await tryApply(context, input, role);
  const problems = await tried.findProblems();
  if (problems.length > 0) return { items: [], problems };
  const { after } = tried.fleets;
  const inFiles = tried.edits.flatMap(({ id, result }) =>
    id.kind === "Upgrade" && result && result !== "deleted" ? id.name : [],
  );
  const known = [...after.upgrades.keys()];
  const names = input.upgrade === undefined ? (inFiles.length > 0 ? inFiles : known) : [input.upgrade];
  if (names.length === 0)
    throw new UserError(
      "The files have no Upgrade, and none is applied. Add one that names the Plans or a Kubernetes version.",
    );
  const items: Forecast[] = [];
  for (const name of names) {
    const resolved = after.upgrades.get(name);
    if (!resolved) throw notFound("Upgrade", name, known);
    items.push(await forecastResolved(settingOf(tried, after), resolved, optionsOf(input)));
  }
  return { items, problems };
}

/** For `diff`: each Upgrade with work left that the apply changes, or whose end it moves. */
export async function compareForecasts(tried: TriedApply): Promise<ForecastChange[]> {
  const { before, after } = tried.fleets;
  const changed = tried.edits.flatMap(({ id, result }) => (result && result !== "unchanged" ? id : []));
  const changesFleet = changed.some(({ kind }) => kind === "Cluster" || kind === "Calendar");
  // Both sides are played from one moment, so that an end which has not moved is equal.
  const now = tried.context.clock.now();
  const fixed = { ...tried, context: { ...tried.context, clock: { ...tried.context.clock, now: (): number => now } } };
  const changes: ForecastChange[] = [];
  for (const [name, resolved] of after.upgrades) {
    const earlier = before.upgrades.get(name);
    const isEdited = !sameData(
      [earlier?.record.resource, earlier?.revisions],
      [resolved.record.resource, resolved.revisions],
    );
    if (!isEdited && !changesFleet) continue;
    const is = await forecastResolved(settingOf(fixed, after), resolved, {});
    if (is.end !== undefined && Date.parse(is.end) <= now) continue;
    const was = earlier && (await forecastResolved(settingOf(fixed, before), earlier, {}));
    if (!isEdited && was?.end === is.end) continue;
    const endBefore = was?.end !== undefined && Date.parse(was.end) > now ? was.end : undefined;
    const { end, reason, message, assumptions, warnings } = is;
    changes.push({ upgrade: name, end, endBefore, reason, message, assumptions, warnings });
  }
  return changes;
}
