import { sameData } from "../../shared/data/digest.ts";
import { channelNotRead, RESOLVING } from "../../shared/engine/conditions/target.ts";
import type { ForecastOptions } from "../../shared/engine/forecast/forecast.ts";
import { checkPaused } from "../../shared/engine/rollout/stage-gate.ts";
import { stagesOf } from "../../shared/engine/strategy.ts";
import { findNextRollout } from "../../shared/engine/target/next-rollout.ts";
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

/** A rollout that has succeeded, or that no longer leads to what was applied, gives way to the next. */
function chooseRollout({ rollout, started, choice, target }: Resolved): { rollout?: Rollout; isNew: boolean } {
  if (started) return { rollout, isNew: true };
  const givesWay = !rollout || rollout.phase === "Succeeded" || choice.waiting !== undefined;
  const next = givesWay ? findNextRollout(target) : undefined;
  if (next) return { rollout: next, isNew: true };
  return { rollout: rollout?.phase === "Succeeded" && choice.waiting ? undefined : rollout, isNew: false };
}

async function forecastResolved(setting: Setting, resolved: Resolved, options: ForecastOptions): Promise<Forecast> {
  const { context, comparison, clusters, calendars } = setting;
  const { record: upgrade } = resolved;
  const { rollout, isNew } = chooseRollout(resolved);
  if (!rollout || (rollout.plans.length === 0 && resolved.sources.length > 0))
    return withoutRollout(upgrade, whyNoTarget(resolved));
  const revisions = new Map(resolved.revisions.map((revision) => [revision.digest, revision]));
  await loadRevisions(context.table, revisionsOf(rollout), revisions);
  const relabel = await comparison.comparableLabels(await newestRollout(context, upgrade));
  const now = isNew ? rollout.createdAt : context.clock.now();
  const subject = { now, upgrade, rollout, revisions, calendars, clusters, isNew, relabel };
  const found = await forecastOf(context.table, subject, options);
  const later = now > resolved.target.now && isNew && !checkPaused(upgrade);
  const begins = later ? [`The rollout begins at ${formatTime(now)}, by its schedule or minReleaseAge.`] : [];
  return {
    ...{ upgrade: rollout.upgrade, rollout: isNew ? undefined : rolloutName(rollout), targets: targetsIn(rollout) },
    ...found,
    assumptions: [...begins, ...found.assumptions],
  };
}

/** It calls no cluster and no channel. */
export async function forecast(context: ApiContext, input: Input<"forecast">): Promise<Forecast> {
  const { table } = context;
  const upgrade = await upgradeNamed(table, input.upgrade);
  const rollout = await newestRollout(context, upgrade);
  const clusters = (await selectableClusters(table, upgrade)).filter(isLive);
  const isUnderWay = rollout?.generation === upgrade.generation && !rollout.held && !hasEnded(rollout.phase);
  // A run has one rollout, and its Plans are not among the applied ones.
  if (rollout && (isUnderWay || upgrade.run)) {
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
