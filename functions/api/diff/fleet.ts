import type { Bundle, Edit } from "../../../shared/apply/edits.ts";
import { osRevisions } from "../../../shared/engine/os-plan.ts";
import { type Choice, chooseTarget, type TargetContext } from "../../../shared/engine/target/choose-target.ts";
import { recountVersions } from "../../../shared/engine/target/intermediate-versions.ts";
import { applyChoice } from "../../../shared/engine/target/resolution.ts";
import { recipeSource, type Source } from "../../../shared/engine/target/sources.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import { idOf } from "../../../shared/model/api/changes.ts";
import type { Calendar } from "../../../shared/model/calendar.ts";
import { DISTRIBUTION_NAMES } from "../../../shared/model/distributions.ts";
import type { Plan } from "../../../shared/model/plan.ts";
import { type ClusterRecord, isLive } from "../../../shared/model/records/cluster-record.ts";
import { CLUSTER_STATES, type ClusterRollout } from "../../../shared/model/records/cluster-rollout.ts";
import type { Revision } from "../../../shared/model/records/plan-record.ts";
import type { Rollout } from "../../../shared/model/records/rollout.ts";
import type { Channel, UpgradeRecord } from "../../../shared/model/records/upgrade-record.ts";
import { plansOf } from "../../../shared/model/upgrade.ts";
import { storedCalendars } from "../../../shared/state/calendars.ts";
import { clustersIn, namesIn, readNamed, SETBACKS } from "../../../shared/state/cluster-rollouts.ts";
import { keys, ranges } from "../../../shared/state/keys.ts";
import { CHANNEL, CLUSTER, RESOLUTION, type StateIndexEntry } from "../../../shared/state/record-types.ts";
import { currentRevision, type PlanLookup, storedPlanLookup } from "../../../shared/state/revisions.ts";
import { appliedUpgrades, newestRollout } from "../../../shared/state/rollouts.ts";
import type { Comparison } from "./secrets.ts";

// The fleet before and after an apply, each with the targets that the engine would choose for it now.

interface Progress {
  /** By cluster. Those that only wait for their stage are left out. */
  states: Map<string, StateIndexEntry>;
  /** The clusters whose failure would stay with their stage if they left it. */
  failures: ClusterRollout[];
}

export interface ResolvedUpgrade {
  record: UpgradeRecord;
  plans: Plan[];
  /** Those of its Plans, or of its OS updates. */
  revisions: Revision[];
  sources: Source[];
  /** What the choice was made from. */
  target: TargetContext;
  choice: Choice;
  /** The newest rollout as it is stored. */
  stored?: Rollout;
  /** The newest rollout after the choice, and whether the choice has started it. */
  rollout?: Rollout;
  started: boolean;
  /** How far that rollout has come, as it is stored. */
  progress: Progress;
}

export interface Fleet {
  clusters: Map<string, ClusterRecord>;
  calendars: Calendar[];
  upgrades: Map<string, ResolvedUpgrade>;
}

export interface Fleets {
  before: Fleet;
  after: Fleet;
}

interface Side {
  given: boolean;
  library: PlanLookup;
  clusters: ClusterRecord[];
}

/** One that has never been read has no answer, and `readAt` 0. */
async function storedChannel({ table }: ApiContext, url: string): Promise<Channel> {
  const unread: Channel = { url, readAt: 0 };
  return (await table.get(CHANNEL, CHANNEL.key(unread))) ?? unread;
}

export async function resolveUpgrade(
  context: ApiContext,
  comparison: Comparison,
  { given, library, clusters }: Side,
  upgrade: UpgradeRecord,
  isNew: boolean,
): Promise<Omit<ResolvedUpgrade, "progress">> {
  const { spec, metadata } = upgrade.resource;
  const { kubernetes } = spec;
  const resolution = isNew ? undefined : await context.table.get(RESOLUTION, keys.resolution(metadata.name));
  const stored = await newestRollout(context, upgrade).then((rollout) => rollout && comparison.comparable(rollout));
  const revisions = await Promise.all(plansOf(spec).map((name) => currentRevision(library, name)));
  const all = [...revisions, ...osRevisions(spec)];
  const ofPlans = await Promise.all(
    all.map((revision) => revision && comparison.sourceOf(revision, given && !spec.os)),
  );
  const fleetVersions = kubernetes && recountVersions(upgrade, clusters, resolution?.census, stored);
  const unread = kubernetes
    ? DISTRIBUTION_NAMES.flatMap((each) =>
        fleetVersions?.oldest[each] === undefined ? [] : recipeSource(kubernetes, each),
      )
    : ofPlans.flatMap((source) => source ?? []);
  const sources = await Promise.all(
    unread.map(async (source) =>
      source.url ? { ...source, channel: await storedChannel(context, source.url) } : source,
    ),
  );
  const missing = plansOf(spec).filter((_name, index) => !ofPlans[index]);
  const now = context.clock.now();
  const target: TargetContext = {
    now,
    upgrade,
    resolution,
    rollout: stored,
    sources,
    missing,
    fleetVersions,
    stopChannels: [],
  };
  const stops = chooseTarget(target).channelsToRead ?? [];
  target.stopChannels = await Promise.all(stops.map((url) => storedChannel(context, url)));
  const choice = chooseTarget(target);
  const { started, previous } = applyChoice(target, choice, "");
  const plans = revisions.flatMap((revision) => revision?.plan ?? []);
  return {
    record: upgrade,
    plans,
    revisions: all.filter((revision) => revision !== undefined),
    sources,
    target,
    choice,
    stored,
    rollout: started ?? previous,
    started: started !== undefined,
  };
}

function byName<T>(items: T[], nameOf: (item: T) => string): Map<string, T> {
  return new Map(items.map((item) => [nameOf(item), item]));
}

const NO_PROGRESS: Progress = { states: new Map(), failures: [] };
const BEYOND_WAITING = CLUSTER_STATES.filter((state) => state !== "waiting");

async function readProgress({ table }: ApiContext, rollout: Rollout): Promise<Progress> {
  const entries = await clustersIn(table, rollout, BEYOND_WAITING);
  const failed = entries.filter(({ standing }) => SETBACKS.includes(standing));
  return {
    states: byName(entries, ({ cluster }) => cluster),
    failures: await readNamed(table, rollout, namesIn(failed)),
  };
}

export async function loadFleets(
  context: ApiContext,
  comparison: Comparison,
  bundle: Bundle,
  edits: Edit[],
): Promise<Fleets> {
  const { table } = context;
  const clusters = (await table.all(CLUSTER, ranges.clusters)).filter(isLive);
  const calendars = await storedCalendars(table);
  const upgrades = await appliedUpgrades(table);
  const nameOf = ({ resource }: UpgradeRecord): string => resource.metadata.name;
  const existing = new Set(upgrades.map(nameOf));
  const progressOf = new Map<string, Progress>();
  for (const upgrade of upgrades) {
    const rollout = await newestRollout(context, upgrade);
    if (rollout) progressOf.set(nameOf(upgrade), await readProgress(context, rollout));
  }

  async function fleetOf(side: Side, itsCalendars: Calendar[], records: UpgradeRecord[]): Promise<Fleet> {
    const resolved = records.map(async (record): Promise<ResolvedUpgrade> => {
      const found = await resolveUpgrade(context, comparison, side, record, !existing.has(nameOf(record)));
      return { ...found, progress: (!found.started && progressOf.get(nameOf(record))) || NO_PROGRESS };
    });
    return {
      clusters: byName(side.clusters, ({ name }) => name),
      calendars: itsCalendars,
      upgrades: byName(await Promise.all(resolved), ({ record }) => nameOf(record)),
    };
  }

  const laterClusters = byName([...clusters, ...edits.flatMap(({ cluster }) => cluster ?? [])], ({ name }) => name);
  const laterCalendars = byName([...calendars, ...bundle.calendars], ({ metadata }) => metadata.name);
  const laterUpgrades = byName([...upgrades, ...edits.flatMap(({ upgrade }) => upgrade ?? [])], nameOf);
  const remaining = [...laterClusters.values()].filter(({ name }) => !bundle.deletes({ kind: "Cluster", name }));
  return {
    before: await fleetOf({ given: false, library: storedPlanLookup(table, undefined), clusters }, calendars, upgrades),
    after: await fleetOf(
      { given: true, library: bundle.library, clusters: remaining },
      [...laterCalendars.values()].filter((calendar) => !bundle.deletes(idOf(calendar))),
      [...laterUpgrades.values()].filter(({ resource }) => !bundle.deletes(idOf(resource))),
    ),
  };
}
