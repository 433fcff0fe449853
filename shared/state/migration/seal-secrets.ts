import { unlessLost } from "../../adapters/vault.ts";
import { chunksOf } from "../../data/collections.ts";
import { digestOf, sameData } from "../../data/digest.ts";
import { siblingChannel } from "../../model/channel.ts";
import type { Plan } from "../../model/plan.ts";
import { plansDigest, type Rollout } from "../../model/records/rollout.ts";
import type { UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { plansOf } from "../../model/upgrade.ts";
import { maskUrls, maskValues } from "../../secrets/mask.ts";
import {
  editPlanUrls,
  editUpgradeUrls,
  type FoundUrl,
  sealedIdsIn,
  secretPartsOf,
  secretUrlsOf,
} from "../../secrets/urls.ts";
import { valuesInUrls, valuesOfSecrets } from "../../secrets/values.ts";
import { type Range, ranges } from "../keys.ts";
import {
  CHANNEL,
  CLUSTER,
  CLUSTER_ROLLOUT,
  DELIVERY,
  EVENT,
  PLAN,
  REVISION,
  ROLLOUT,
  SECRET,
  TASK,
  UPGRADE,
} from "../record-types.ts";
import { revisionOfPlan, storedPlanLookup } from "../revisions.ts";
import { openSecret, UrlSealer } from "../sealed.ts";
import type { RecordType } from "../table.ts";
import { Transaction, transact } from "../transaction.ts";
import type { Migration, Step } from "./step.ts";

// Format 1 held URLs in clear, and log lines in which only whole values were masked. A sealed URL changes the digest of
// its Plan's revision, so every record that has that digest gets the new one. Nodes' hashes stay as they are.

const PAGE = 500;
const AT_ONCE = 16;
/** In messages that format 1 stored, the text after this came from a pod's log. */
const LAST_LINE = /(?<=Its last line: ).*/s;

type Seal = (url: string, field: Pick<FoundUrl, "use">) => string;

/** `edit` may move a record to another key, or remove it by returning undefined. */
async function rewrite<T extends object>(
  migration: Migration,
  type: RecordType<T>,
  range: Range,
  edit: (record: T) => T | undefined | Promise<T | undefined>,
): Promise<void> {
  let after: string | undefined;
  do {
    const { records, next } = await migration.table.page(type, { ...range, after, limit: PAGE });
    for (const before of records) {
      const edited = await edit(before);
      if (sameData(edited, before)) continue;
      const transaction = new Transaction(migration);
      transaction.discard(type.key(before));
      if (edited) transaction.overwrite(type, edited);
      await transaction.commit();
    }
    after = next;
  } while (after !== undefined);
}

function editTexts(data: unknown, edit: (text: string, field: string) => string, field = ""): unknown {
  if (typeof data === "string") return edit(data, field);
  if (Array.isArray(data)) return data.map((item) => editTexts(item, edit, field));
  if (typeof data !== "object" || data === null) return data;
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, editTexts(value, edit, key)]));
}

/** Rollouts go last, since a ClusterRollout has a digest of its rollout's Plans. */
async function rewriteHistory(
  migration: Migration,
  seal: Seal,
  revisions: Map<string, string>,
  values: Set<string>,
): Promise<void> {
  const { table } = migration;
  const digests = new Map(revisions);
  const mask = (text: string): string => maskUrls(maskValues(text, values));
  function edit(text: string, field: string): string {
    if (field === "channel" || field === "webhook") return seal(text, { use: field });
    return field === "logs" ? mask(text) : (digests.get(text) ?? text.replace(LAST_LINE, mask));
  }
  const edited = <T>(type: RecordType<T>, record: T): T => type.schema.parse(editTexts(record, edit));
  const rewriteAll = <T extends object>(type: RecordType<T>, range: Range): Promise<void> =>
    rewrite(migration, type, range, (record) => edited(type, record));

  const upgrades = (await table.all(UPGRADE, ranges.upgrades)).map(({ resource }) => resource.metadata.name);
  const rollouts: Rollout[] = [];
  for (const name of upgrades) rollouts.push(...(await table.all(ROLLOUT, ranges.rollouts(name))));
  for (const rollout of rollouts) digests.set(plansDigest(rollout), plansDigest(edited(ROLLOUT, rollout)));
  for (const some of chunksOf(await table.all(CLUSTER, ranges.clusters), AT_ONCE)) {
    await Promise.all(
      some.flatMap(({ name }) => [
        rewriteAll(TASK, ranges.allTasks(name)),
        rewriteAll(CLUSTER_ROLLOUT, ranges.clusterRollouts(name)),
      ]),
    );
  }
  await rewriteAll(EVENT, ranges.events);
  for (const name of upgrades) {
    await rewriteAll(DELIVERY, ranges.deliveries(name));
    await rewriteAll(ROLLOUT, ranges.rollouts(name));
  }
}

/** A channel keeps its answer, whose age counts for `minReleaseAge`. A stop's channel is sealed like its sibling. */
function rewriteChannels(migration: Migration, seal: Seal, urls: FoundUrl[]): Promise<void> {
  const named = urls.filter(({ use, url }) => use === "channel" && URL.canParse(url));
  return rewrite(migration, CHANNEL, ranges.channels, (channel) => {
    const { url } = channel;
    if (!secretPartsOf(url, "channel") || sealedIdsIn(url).length > 0) return channel;
    if (urls.some((each) => each.url === url)) return { ...channel, url: seal(url, { use: "channel" }) };
    const minor = Number(/1\.(\d+)(?:\.txt)?(?:[?#]|$)/.exec(url)?.[1]);
    const sibling = named.find((each) => siblingChannel(each.url, minor) === url);
    return sibling && { ...channel, url: siblingChannel(seal(sibling.url, sibling), minor) };
  });
}

/** Recomputes `inputs`, so that applying the same files is not a change. `plans` are already sealed. */
async function sealedUpgrade(
  migration: Migration,
  seal: Seal,
  plans: Plan[],
  upgrade: UpgradeRecord,
): Promise<UpgradeRecord> {
  const resource = editUpgradeUrls(upgrade.resource, seal);
  const own = plansOf(resource.spec).map((name) => plans.find(({ metadata }) => metadata.name === name));
  if (sealedIdsIn([resource, own]).length === 0) return upgrade;
  const stored = storedPlanLookup(migration.table, undefined);
  const digests = await Promise.all(own.map(async (plan) => plan && (await revisionOfPlan(stored, plan)).digest));
  return { ...upgrade, resource, inputs: digestOf([resource, upgrade.scope, digests]) };
}

async function pendingWebhooks({ table }: Migration, upgrades: UpgradeRecord[]): Promise<FoundUrl[]> {
  const deliveries = await Promise.all(
    upgrades.map(({ resource }) => table.all(DELIVERY, ranges.deliveries(resource.metadata.name))),
  );
  const targets = deliveries.flat().flatMap((delivery) => delivery.targets);
  return targets.flatMap(({ webhook: url }) =>
    url && secretPartsOf(url, "webhook") ? { url, use: "webhook", path: [] } : [],
  );
}

/** Safe to interrupt: the old revisions, from which the new digests are computed, are removed last. */
export const sealSecrets: Step = {
  name: "seal-secrets",
  async run(migration) {
    const { table, vault } = migration;
    const plans = (await table.all(PLAN, ranges.plans)).map(({ resource }) => resource);
    const upgrades = await table.all(UPGRADE, ranges.upgrades);
    const revisions = await table.all(REVISION, ranges.revisions);
    const resources = [...plans, ...upgrades.map(({ resource }) => resource), ...revisions.map(({ plan }) => plan)];
    const urls = [...resources.flatMap(secretUrlsOf), ...(await pendingWebhooks(migration, upgrades))];
    const sealer = new UrlSealer();
    const seal: Seal = (url, field) => (sealedIdsIn(url).length > 0 ? url : sealer.seal(url, field));
    for (const found of urls) seal(found.url, found);
    await sealer.store(migration, undefined);

    const moved = new Map<string, string>();
    for (const { digest, secrets, plan: clear } of revisions) {
      const plan = editPlanUrls(clear, seal);
      if (sameData(plan, clear)) continue;
      const revision = { digest: digestOf([plan, secrets], 24), plan, secrets };
      moved.set(digest, revision.digest);
      await transact(migration, (transaction) => transaction.overwrite(REVISION, revision));
    }

    const secrets = await table.all(SECRET, ranges.secrets());
    const contents = await Promise.all(secrets.map((secret) => unlessLost(openSecret(vault, secret))));
    const values = valuesOfSecrets(contents.flatMap((content) => content ?? []));
    for (const value of valuesInUrls(urls.map(({ url }) => url).join(" "))) values.add(value);
    await rewriteHistory(migration, seal, moved, values);

    await rewriteChannels(migration, seal, urls);
    const sealedPlans = plans.map((plan) => editPlanUrls(plan, seal));
    await rewrite(migration, UPGRADE, ranges.upgrades, (upgrade) =>
      sealedUpgrade(migration, seal, sealedPlans, upgrade),
    );
    await rewrite(migration, PLAN, ranges.plans, (record) => ({
      ...record,
      resource: editPlanUrls(record.resource, seal),
    }));
    await rewrite(migration, REVISION, ranges.revisions, (revision) =>
      moved.has(revision.digest) ? undefined : revision,
    );
  },
};
