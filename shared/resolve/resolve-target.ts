import * as z from "zod";
import { digestOf, sameData } from "../data/digest.ts";
import { osRevisions } from "../engine/os-plan.ts";
import { afterEdits } from "../engine/planning/stale-backup.ts";
import { chooseTarget, type TargetContext } from "../engine/target/choose-target.ts";
import { addClusterVersions, recountVersions } from "../engine/target/intermediate-versions.ts";
import { applyChoice } from "../engine/target/resolution.ts";
import { scheduleStateOf } from "../engine/target/schedule.ts";
import { recipeSource } from "../engine/target/sources.ts";
import type { WebContext } from "../handler-context.ts";
import { DISTRIBUTION_NAMES } from "../model/distributions.ts";
import type { Revision } from "../model/records/plan-record.ts";
import {
  type Channel,
  channelSchema,
  type FleetVersions,
  fleetVersionsSchema,
  ownerOf,
  type Resolution,
  type UpgradeRecord,
} from "../model/records/upgrade-record.ts";
import { plansOf } from "../model/upgrade.ts";
import { clustersFor, selectableClusters } from "../state/clusters.ts";
import { recordEvent, wakeAlerts } from "../state/events.ts";
import { keys } from "../state/keys.ts";
import { RESOLUTION, ROLLOUT, UPGRADE } from "../state/record-types.ts";
import { currentRevision, loadPlanSource, storedPlanLookup, withRevisions } from "../state/revisions.ts";
import { newestRollout } from "../state/rollouts.ts";
import { outgoing, retryOnConflict, Transaction } from "../state/transaction.ts";
import { SECOND } from "../time/clock.ts";
import { currentChannel } from "./channels.ts";

const CHANNEL_BUSY_MS = SECOND / 4;

const withoutUrlSchema = channelSchema.omit({ url: true });

/** What an Upgrade's target depends on, apart from its own records. Channels are listed by a digest of their URL. */
export const targetInputsSchema = z.object({
  channels: z.record(z.string(), withoutUrlSchema),
  fleetVersions: fleetVersionsSchema.optional(),
});
export type TargetInputs = z.infer<typeof targetInputsSchema>;

interface Loaded extends TargetContext {
  /** The current revisions of the Upgrade's Plans. */
  revisions: Revision[];
}

async function loadFleetVersions(
  context: WebContext,
  upgrade: UpgradeRecord,
  resolution: Resolution | undefined,
  late: string[],
  known: FleetVersions | undefined,
): Promise<FleetVersions> {
  if (known) return addClusterVersions(known, upgrade, await clustersFor(context.table, upgrade, late));
  const [rollout, counted] = [await newestRollout(context, upgrade), resolution?.census];
  // A recount reads every cluster's record, so it is done only after an edit or a success, not at each poll.
  const succeededSince = rollout?.phase === "Succeeded" && counted?.after !== rollout.number;
  if (counted && resolution?.generation === upgrade.generation && !succeededSince)
    return addClusterVersions(counted, upgrade, await clustersFor(context.table, upgrade, late));
  return recountVersions(upgrade, await selectableClusters(context.table, upgrade), counted, rollout);
}

/** Undefined while another handler is reading one of the channels. `late` names a cluster that lacks a version. */
async function loadTargetContext(
  context: WebContext,
  upgrade: UpgradeRecord,
  abandonedBefore: number,
  late: string | undefined,
  memo: TargetInputs | undefined,
): Promise<Loaded | undefined> {
  const { table, clock } = context;
  const { spec, metadata } = upgrade.resource;
  const { kubernetes } = spec;
  const resolution = await table.get(RESOLUTION, keys.resolution(metadata.name));
  const scheduledAt = scheduleStateOf(upgrade, resolution, clock.now())?.due ?? 0;
  const freshSince = Math.max(resolution?.refresh?.at ?? 0, scheduledAt);
  const readOne = async (url: string): Promise<Channel | undefined> => {
    const known = memo?.channels[digestOf(url)];
    if (known) return { ...known, url };
    const channel = await currentChannel(context, upgrade, url, freshSince, abandonedBefore);
    if (memo && channel) memo.channels[digestOf(url)] = withoutUrlSchema.parse(channel);
    return channel;
  };
  const read = async (urls: string[]): Promise<Channel[] | undefined> => {
    const found = await Promise.all([...new Set(urls)].map(readOne));
    return found.every((channel) => channel !== undefined) ? found : undefined;
  };

  const plans = plansOf(spec);
  const lookup = storedPlanLookup(table, ownerOf(upgrade));
  const found = [...(await Promise.all(plans.map((name) => currentRevision(lookup, name)))), ...osRevisions(spec)];
  const revisions = found.filter((revision) => revision !== undefined);
  const planSources = await Promise.all(found.map((revision) => revision && loadPlanSource(context, revision)));
  const missing = plans.filter((_name, index) => !planSources[index]);
  const fleetVersions =
    kubernetes && (await loadFleetVersions(context, upgrade, resolution, late ? [late] : [], memo?.fleetVersions));
  if (memo) memo.fleetVersions = fleetVersions;
  const distributions = DISTRIBUTION_NAMES.filter((each) => fleetVersions?.oldest[each] !== undefined);
  const unread = kubernetes
    ? distributions.map((each) => recipeSource(kubernetes, each))
    : planSources.filter((source) => source !== undefined);
  const channels = await read(unread.flatMap(({ url }) => url ?? []));
  if (!channels) return undefined;
  const sources = unread.map((source) => ({ ...source, channel: channels.find(({ url }) => url === source.url) }));
  const stored = { upgrade, resolution, rollout: await newestRollout(context, upgrade), revisions };
  const loaded: Loaded = { ...stored, now: clock.now(), sources, missing, fleetVersions, stopChannels: [] };
  if (!kubernetes) return loaded;
  // Which intermediate versions are needed is known only once the target is.
  const stopChannels = await read(chooseTarget(loaded).channelsToRead ?? []);
  return stopChannels && { ...loaded, stopChannels };
}

/** False if it lost a race. */
async function chooseAndSave(context: WebContext, loaded: Loaded): Promise<boolean> {
  const { upgrade, rollout, revisions } = loaded;
  const { started, previous, resolution, events } = applyChoice(loaded, chooseTarget(loaded), context.newId());
  const transaction = new Transaction(context);
  const updated = previous && !sameData(previous, rollout) ? previous : undefined;
  if (!started && !updated && sameData(resolution, loaded.resolution)) return true;
  if (started || updated) transaction.send({ type: "advance-rollout", upgrade: resolution.upgrade });
  if (updated) transaction.put(ROLLOUT, updated, rollout);
  if (started) {
    transaction.put(ROLLOUT, started, undefined);
    const restored = upgrade.restored && afterEdits(upgrade.restored, revisions);
    transaction.put(UPGRADE, { ...upgrade, newest: started.number, restored }, upgrade);
  }
  transaction.requireUnchanged(UPGRADE, upgrade);
  transaction.put(RESOLUTION, resolution, loaded.resolution);
  for (const event of events) recordEvent(transaction, event, upgrade);
  const { generation, stallReported } = loaded.resolution ?? {};
  if (generation !== resolution.generation || stallReported !== resolution.stallReported)
    wakeAlerts(transaction, upgrade);
  return withRevisions(context, started || updated ? revisions : [], () => transaction.commit());
}

/**
 * Turns an Upgrade's Plans or recipes, channels and schedule into a target. A new target becomes a rollout.
 * With `takeOverReads` it does not wait for a handler that is already reading one of the channels.
 * What is in `memo` is not read again, and what is read is added to it.
 */
export async function resolveTarget(
  context: WebContext,
  { upgrade: name, cluster }: { upgrade: string; cluster?: string },
  { takeOverReads = false, memo }: { takeOverReads?: boolean; memo?: TargetInputs } = {},
): Promise<void> {
  const { table, queue, clock } = context;
  const abandonedBefore = takeOverReads ? clock.now() + 1 : (context.aloneSince ?? 0);
  await retryOnConflict(async () => {
    const upgrade = await table.get(UPGRADE, keys.upgrade(name));
    if (!upgrade || upgrade.deletedAt !== undefined || upgrade.applying) return true;
    const loaded = await loadTargetContext(context, upgrade, abandonedBefore, cluster, memo);
    if (loaded) return (await chooseAndSave(context, loaded)) || undefined;
    await queue.send([outgoing({ type: "resolve-channel", upgrade: name, cluster }, CHANNEL_BUSY_MS)]);
    return true;
  });
}
