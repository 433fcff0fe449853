import { digestOf } from "../data/digest.ts";
import { displayChannel } from "../engine/conditions/target.ts";
import { nextReadAt } from "../engine/target/candidate.ts";
import type { WebContext } from "../handler-context.ts";
import type { ChannelOptions, ChannelReading } from "../http/channel.ts";
import type { Channel, UpgradeRecord } from "../model/records/upgrade-record.ts";
import { maskValues } from "../secrets/mask.ts";
import { URL_LOST } from "../secrets/urls.ts";
import { valuesInUrls } from "../secrets/values.ts";
import { clusterFor } from "../state/clusters.ts";
import { keys } from "../state/keys.ts";
import { CHANNEL } from "../state/record-types.ts";
import { openUrl } from "../state/sealed.ts";
import { putRecord } from "../state/transaction.ts";
import { SECOND } from "../time/clock.ts";

/** After this long, another handler may assume that the reader has died. */
const READ_LOCK_MS = 20 * SECOND;

function applyReading(channel: Channel, reading: ChannelReading, now: number): Channel {
  const { url, answer, answeredAt, problem } = channel;
  if ("problem" in reading) {
    const since = problem?.since ?? now;
    return { url, answer, answeredAt, readAt: now, problem: { message: reading.problem, since } };
  }
  const since = answer?.version === reading.version ? answer.since : now;
  return { url, answer: { ...reading, since }, answeredAt: now, readAt: now };
}

/** A channel is read once for a whole fleet, so it is sent a cluster's id only if there is just one cluster. */
async function soleClusterId({ table }: WebContext, upgrade: UpgradeRecord): Promise<string | undefined> {
  const [name, ...others] = upgrade.scope ?? [];
  return name === undefined || others.length > 0 ? undefined : (await clusterFor(table, upgrade, name))?.uid;
}

async function readSealedChannel(context: WebContext, url: string, options: ChannelOptions): Promise<ChannelReading> {
  const address = await openUrl(context, url, "channel");
  if (address === undefined) return { problem: `Channel ${displayChannel(url)} ${URL_LOST}. Apply it again.` };
  const reading = await context.web.readChannel(address, options);
  // A server may repeat a token in the path that it redirects to.
  return "problem" in reading ? { problem: maskValues(reading.problem, valuesInUrls(address)) } : reading;
}

/**
 * A channel's record, read again if a poll is due or if the last read began before `freshSince`. Undefined while
 * another Upgrade's handler is reading it.
 */
export async function currentChannel(
  context: WebContext,
  upgrade: UpgradeRecord,
  url: string,
  freshSince: number,
  abandonedBefore: number,
): Promise<Channel | undefined> {
  const { table, clock } = context;
  const clusterId = await soleClusterId(context, upgrade);
  const unread: Channel = { url, clusterId, readAt: 0 };
  const stored = await table.get(CHANNEL, CHANNEL.key(unread));
  const now = clock.now();
  if (stored && (stored.askedAt ?? 0) >= Math.max(1, freshSince) && now < nextReadAt(upgrade.resource.spec, stored))
    return stored;
  const readingUntil = stored?.readingUntil ?? 0;
  if (now < readingUntil && readingUntil - READ_LOCK_MS >= Math.max(freshSince, abandonedBefore)) return undefined;

  // The age of a release is the same for one cluster as for the fleet.
  const shared =
    stored || clusterId === undefined ? undefined : await table.get(CHANNEL, keys.channel(digestOf(url, 32)));
  const locked: Channel = {
    ...unread,
    answer: shared?.answer,
    answeredAt: shared?.answeredAt,
    ...stored,
    readingUntil: now + READ_LOCK_MS,
  };
  if (!(await putRecord(context, CHANNEL, locked, stored))) return undefined;

  const reading = await readSealedChannel(context, url, { clusterId, latestVersion: locked.answer?.version });
  const channel = { ...applyReading(locked, reading, clock.now()), clusterId, askedAt: now };
  return (await putRecord(context, CHANNEL, channel, locked)) ? channel : undefined;
}
