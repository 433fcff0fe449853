import { needsRecount, recounted, withClusters } from "../../shared/engine/target/census.ts";
import { chooseTarget, type TargetFacts } from "../../shared/engine/target/choose-target.ts";
import { recipeSource } from "../../shared/engine/target/sources.ts";
import { ticksOf } from "../../shared/engine/target/ticks.ts";
import type { HandlerContext } from "../../shared/handler-context.ts";
import { DISTRIBUTIONS } from "../../shared/model/recipe.ts";
import type { Revision } from "../../shared/model/records/plan-record.ts";
import type { Rollout } from "../../shared/model/records/rollout.ts";
import type { Census, Channel, Resolution, UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { ownerOf } from "../../shared/model/records/upgrade-record.ts";
import { plansOf } from "../../shared/model/upgrade.ts";
import { keys } from "../../shared/state/keys.ts";
import { RESOLUTION } from "../../shared/state/kinds.ts";
import { currentRevision, sourceOf, storedLibrary } from "../../shared/state/revisions.ts";
import { newestRollout } from "../../shared/state/rollout-facts.ts";
import { candidatesOf, clustersFor } from "../../shared/state/upgrade-clusters.ts";
import { currentChannel } from "./channels.ts";

export interface Gathered {
  facts: TargetFacts;
  /** Of the Upgrade's Plans. */
  revisions: Revision[];
}

async function censusOf(
  context: HandlerContext,
  upgrade: UpgradeRecord,
  { resolution, rollout, late }: { resolution?: Resolution; rollout?: Rollout; late?: string },
): Promise<Census> {
  if (resolution?.census && !needsRecount(upgrade, resolution, rollout)) {
    return withClusters(
      resolution.census,
      upgrade,
      await clustersFor(context.table, upgrade, late === undefined ? [] : [late]),
    );
  }
  const clusters = await candidatesOf(context.table, upgrade);
  return recounted(upgrade, clusters, resolution?.census, rollout);
}

/** Nothing, while one of the channels is being read for another Upgrade. `late` is a cluster that lacks a version. */
export async function gather(
  context: HandlerContext,
  upgrade: UpgradeRecord,
  late?: string,
): Promise<Gathered | undefined> {
  const { table, clock } = context;
  const { spec, metadata } = upgrade.resource;
  const { kubernetes } = spec;
  const resolution = await table.get(RESOLUTION, keys.resolution(metadata.name));
  const freshSince = Math.max(resolution?.refresh?.at ?? 0, ticksOf(upgrade, resolution, clock.now())?.open ?? 0);
  const read = async (urls: string[]): Promise<Channel[] | undefined> => {
    const found = await Promise.all([...new Set(urls)].map((url) => currentChannel(context, upgrade, url, freshSince)));
    return found.every((channel) => channel !== undefined) ? found : undefined;
  };

  const plans = plansOf(spec);
  const found = await Promise.all(plans.map((name) => currentRevision(storedLibrary(table, ownerOf(upgrade)), name)));
  const revisions = found.filter((revision) => revision !== undefined);
  const ofPlans = await Promise.all(found.map((revision) => revision && sourceOf(context, revision)));
  const missing = plans.filter((_name, index) => !ofPlans[index]);
  const census =
    kubernetes &&
    (await censusOf(context, upgrade, { resolution, late, rollout: await newestRollout(context, upgrade) }));
  const unread = kubernetes
    ? DISTRIBUTIONS.filter((each) => census?.oldest[each] !== undefined).map((each) => recipeSource(kubernetes, each))
    : ofPlans.filter((source) => source !== undefined);
  const channels = await read(unread.flatMap(({ url }) => url ?? []));
  if (!channels) return undefined;
  const sources = unread.map((source) => ({ ...source, channel: channels.find(({ url }) => url === source.url) }));
  const rollout = await newestRollout(context, upgrade);
  const facts = { now: clock.now(), upgrade, resolution, rollout, sources, missing, census, stopChannels: [] };
  if (!kubernetes) return { facts, revisions };
  // Which stops are needed is known only once the target is.
  const stopChannels = await read(chooseTarget(facts).unread ?? []);
  return stopChannels && { facts: { ...facts, stopChannels }, revisions };
}
