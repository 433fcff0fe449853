import { unlessLost } from "../../shared/adapters/vault.ts";
import { notImported } from "../../shared/engine/conditions/rollout.ts";
import { whyAgentAbsent } from "../../shared/engine/presence.ts";
import { stageOf } from "../../shared/engine/rollout/assignment.ts";
import { checkPaused } from "../../shared/engine/rollout/stage-gate.ts";
import { matches, parseSelector } from "../../shared/engine/selectors.ts";
import { UserError } from "../../shared/errors.ts";
import type { VaultContext } from "../../shared/handler-context.ts";
import type { ClusterItem, UpgradeItem } from "../../shared/model/api/items.ts";
import type { Input, Output } from "../../shared/model/api/operations.ts";
import { FROM_RUN_ANNOTATION, type Labels } from "../../shared/model/labels.ts";
import { OWN_API_VERSION } from "../../shared/model/metadata.ts";
import { isDnsSubdomain } from "../../shared/model/names.ts";
import type { Presence } from "../../shared/model/records/agent.ts";
import { type ClusterRecord, holdAt, isImported, isLive, labelsOf } from "../../shared/model/records/cluster-record.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { HIDDEN } from "../../shared/model/secret.ts";
import { plansOf } from "../../shared/model/upgrade.ts";
import { editPlanUrls, editUpgradeUrls, hiddenUrl } from "../../shared/secrets/urls.ts";
import { clusterFor, inFleet } from "../../shared/state/clusters.ts";
import { keys, type Range, ranges } from "../../shared/state/keys.ts";
import { CALENDAR, PLAN, PRESENCE, SECRET, UPGRADE } from "../../shared/state/record-types.ts";
import { appliedUpgrades } from "../../shared/state/rollouts.ts";
import { openSecret } from "../../shared/state/sealed.ts";
import type { RecordPage, RecordType, Table } from "../../shared/state/table.ts";
import type { State } from "../../shared/state/transaction.ts";
import { isoTime } from "../../shared/time/clock.ts";
import { calendarNamed, clusterNamed, notFound, pageOfKnownClusters, planNamed, upgradeNamed } from "./lookup.ts";
import { firstThatFit } from "./reply-size.ts";
import { statusOf } from "./status.ts";
import { explained, timeOf } from "./views.ts";

export type ListInput = Input<"listClusters">;

export const DEFAULT_PAGE = 100;
/** A resource may have 256 KiB, and reading many more than a reply can hold would be wasted. */
const RESOURCES_PER_PAGE = 16;

const FROM_RUN = { [FROM_RUN_ANNOTATION]: "true" };

/** For lists whose sort key is the name. */
function fittingPage<T extends { metadata: { name: string } }>(all: T[], next?: string): { items: T[]; next?: string } {
  const items = firstThatFit(all);
  return { items, next: items.length < all.length ? items.at(-1)?.metadata.name : next };
}

/** The resource that the request names, or else a page of its kind. */
async function namedOrPage<T extends object>(
  table: Table,
  kind: RecordType<T>,
  range: Range,
  named: (table: Table, name: string) => Promise<T>,
  { name, after, limit = RESOURCES_PER_PAGE }: ListInput,
): Promise<RecordPage<T>> {
  if (name !== undefined) return { records: [await named(table, name)], next: undefined };
  return table.page(kind, { ...range, after, limit: Math.min(limit, RESOURCES_PER_PAGE) });
}

export function labelFilter({ selector }: Pick<ListInput, "selector">): (labels: Labels | undefined) => boolean {
  const parsed = selector === undefined ? {} : parseSelector(selector);
  return (labels) => matches(parsed, labels ?? {});
}

/** An idle cluster is seldom checked, so whether its agent is overdue is worked out here. */
function withAgent(
  item: ClusterItem,
  cluster: ClusterRecord,
  presence: Presence | undefined,
  now: number,
): ClusterItem {
  if (!cluster.agent) return item;
  const away = whyAgentAbsent(cluster, presence, now);
  const agent = { version: presence?.version, lastHeardAt: timeOf(presence?.heardAt) };
  const since = cluster.problem?.since ?? Math.min(now, presence?.silentAt || (cluster.importedAt ?? now));
  return { ...item, status: { ...item.status, agent, ...(away && explained(away, since)) } };
}

export function clusterItem(cluster: ClusterRecord, now: number): ClusterItem {
  const hold = holdAt(cluster, now);
  const { name, annotations, spec, server, uid, inventory, problem } = cluster;
  const { at, ...seen } = inventory ?? {};
  return {
    apiVersion: OWN_API_VERSION,
    kind: "Cluster",
    metadata: { name, labels: labelsOf(cluster), annotations: cluster.fromRun ? FROM_RUN : annotations },
    spec,
    status: {
      ...(isImported(cluster) ? { server, uid, ...seen } : notImported(name)),
      importedAt: timeOf(cluster.importedAt),
      fromRun: cluster.fromRun,
      observedAt: timeOf(at),
      credentialExpiresAt: timeOf(cluster.credentialExpiresAt),
      hold: hold && { until: isoTime(hold.until), by: hold.by, reason: hold.reason },
      ...(problem && explained(problem, problem.since, cluster.due)),
    },
  };
}

/** Presence records sort like the clusters, and each has its cluster, so one page of them is enough. */
async function loadPresences(
  { table }: State,
  page: ClusterRecord[],
  after: string | undefined,
): Promise<Map<string, Presence>> {
  const [first, ...others] = page.filter(({ agent }) => agent);
  if (!first) return new Map();
  const found =
    others.length > 0
      ? (await table.page(PRESENCE, { ...ranges.presences, after, limit: page.length })).records
      : [await table.get(PRESENCE, keys.presence(first.name))];
  return new Map(found.flatMap((presence) => (presence ? [[presence.cluster, presence]] : [])));
}

/** Without the deleted ones. A run's cluster that was later imported under another name is listed once. */
export async function listedClusters(table: Table, known: ClusterRecord[]): Promise<ClusterRecord[]> {
  const live = known.filter(isLive);
  const fleetRecords = await Promise.all(live.map((each) => (each.fromRun ? inFleet(table, each) : undefined)));
  return live.filter((_cluster, index) => fleetRecords[index]?.uid === undefined);
}

export async function listClusters(state: State, input: ListInput): Promise<Output<"listClusters">> {
  const { table, clock } = state;
  const wanted = labelFilter(input);
  const { name = input.cluster, after, limit = DEFAULT_PAGE } = input;
  const { records, next } =
    name === undefined
      ? await pageOfKnownClusters(table, after, limit)
      : { records: [await clusterNamed(table, name)], next: undefined };
  const shown = (name === undefined ? await listedClusters(table, records) : records).filter((cluster) =>
    wanted(labelsOf(cluster)),
  );
  const presences = await loadPresences(state, records, after);
  const items = shown.map((cluster) =>
    withAgent(clusterItem(cluster, clock.now()), cluster, presences.get(cluster.name), clock.now()),
  );
  return fittingPage(items, next);
}

export async function listCalendars({ table }: State, input: ListInput): Promise<Output<"listCalendars">> {
  const wanted = labelFilter(input);
  const cluster = input.cluster === undefined ? undefined : await clusterNamed(table, input.cluster);
  const { records, next } = await namedOrPage(table, CALENDAR, ranges.calendars, calendarNamed, input);
  const items = records
    .map(({ resource }) => resource)
    .filter(({ metadata, spec }) => wanted(metadata.labels) && (!cluster || matches(spec.clusters, labelsOf(cluster))));
  return fittingPage(items, next);
}

export async function listSecrets({ table, vault }: VaultContext, input: ListInput): Promise<Output<"listSecrets">> {
  if (input.cluster !== undefined || input.selector !== undefined)
    throw new UserError("Secrets are stored with no labels, and belong to no cluster. To see one, give its name.");
  const { name, after, limit = RESOURCES_PER_PAGE } = input;
  const query = { ...ranges.secrets(name), after, limit: Math.min(limit, RESOURCES_PER_PAGE) };
  const { records, next } =
    name === undefined || isDnsSubdomain(name) ? await table.page(SECRET, query) : { records: [], next: undefined };
  if (name !== undefined && after === undefined && records.length === 0) throw notFound("Secret", name, []);
  const items = await Promise.all(
    records.map(async (record) => {
      const content = await unlessLost(openSecret(vault, record));
      const data = content && Object.fromEntries(Object.keys(content.data).map((key) => [key, HIDDEN]));
      const metadata = { name: record.name, namespace: record.namespace };
      return { apiVersion: "v1", kind: "Secret" as const, metadata, type: content?.type, data };
    }),
  );
  return { items, next };
}

export async function listPlans({ table }: State, input: ListInput): Promise<Output<"listPlans">> {
  if (input.cluster !== undefined) throw new UserError("Plans belong to no cluster. Leave out --cluster.");
  const wanted = labelFilter(input);
  const { records, next } = await namedOrPage(table, PLAN, ranges.plans, planNamed, input);
  const upgrades = (await appliedUpgrades(table)).map(({ resource }) => resource);
  const items = records
    .filter(({ resource }) => wanted(resource.metadata.labels))
    .map(({ resource }) => {
      const users = upgrades.filter(({ spec }) => plansOf(spec).includes(resource.metadata.name));
      return { ...editPlanUrls(resource, hiddenUrl), status: { upgrades: users.map(({ metadata }) => metadata.name) } };
    });
  return fittingPage(items, next);
}

async function upgradeItem(state: State, upgrade: UpgradeRecord): Promise<UpgradeItem> {
  const { rollout, phase, reason, message, since, nextCheckAt, waiting } = await statusOf(state, upgrade);
  const progress = { rollout, phase, reason, message, since, nextCheckAt, waiting };
  const paused = checkPaused(upgrade) !== undefined;
  const printable = editUpgradeUrls(upgrade.resource, hiddenUrl);
  const { metadata } = printable;
  return {
    ...printable,
    metadata: upgrade.run ? { ...metadata, annotations: { ...metadata.annotations, ...FROM_RUN } } : metadata,
    status: { ...progress, paused, fromRun: upgrade.run && true, clusters: upgrade.scope },
  };
}

export async function listUpgrades(state: State, input: ListInput): Promise<Output<"listUpgrades">> {
  const { table } = state;
  const wanted = labelFilter(input);
  const cluster = input.cluster === undefined ? undefined : await clusterNamed(table, input.cluster);
  const { records, next } = await namedOrPage(table, UPGRADE, ranges.upgrades, upgradeNamed, input);
  const live = records.filter(({ deletedAt, resource }) => deletedAt === undefined && wanted(resource.metadata.labels));
  const own = await Promise.all(live.map((upgrade) => cluster && clusterFor(table, upgrade, cluster.name)));
  const shown = live.filter(
    (upgrade, index) => !cluster || (own[index] && stageOf(upgrade, upgrade.scope, own[index]) !== undefined),
  );
  return fittingPage(await Promise.all(shown.map((upgrade) => upgradeItem(state, upgrade))), next);
}
