import type { Bundle } from "../../../shared/apply/edits.ts";
import { sameData } from "../../../shared/data/digest.ts";
import { calendarAdvice, rewrittenDates } from "../../../shared/engine/calendar/advice.ts";
import { nextScheduledTime } from "../../../shared/engine/calendar/schedule.ts";
import { adviceOn } from "../../../shared/engine/jobs/plan-advice.ts";
import { stageOf } from "../../../shared/engine/rollout/assignment.ts";
import { checkPaused } from "../../../shared/engine/rollout/stage-gate.ts";
import { formatSelector, nearestLabels } from "../../../shared/engine/selectors.ts";
import { abortedIn } from "../../../shared/engine/target/aborts.ts";
import { carryOverTarget } from "../../../shared/engine/target/candidate.ts";
import { recipeSource } from "../../../shared/engine/target/sources.ts";
import type { Call } from "../../../shared/handler-context.ts";
import type { Plan } from "../../../shared/model/plan.ts";
import { type ClusterRecord, isImported, labelsOf } from "../../../shared/model/records/cluster-record.ts";
import { NO_STAGE } from "../../../shared/model/records/cluster-rollout.ts";
import { rolloutName, type TargetPlan } from "../../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../../shared/model/records/upgrade-record.ts";
import { ownerOf } from "../../../shared/model/records/upgrade-record.ts";
import { plansOf, privateSecrets } from "../../../shared/model/upgrade.ts";
import { selectableClusters } from "../../../shared/state/clusters.ts";
import { ranges } from "../../../shared/state/keys.ts";
import { CLUSTER, SECRET } from "../../../shared/state/record-types.ts";
import { currentRevision, loadPlanSource, storedPlanLookup } from "../../../shared/state/revisions.ts";
import { appliedUpgrades, liveUpgrades, newestRollout } from "../../../shared/state/rollouts.ts";
import { nearest } from "../../../shared/text/suggest.ts";
import { count, listOf } from "../../../shared/text/wording.ts";
import { isoTime } from "../../../shared/time/clock.ts";
import { aboutRecipes } from "./recipe-outlook.ts";

// What will and will not happen because of an apply.

export interface Outlook {
  notes: string[];
  warnings: string[];
}

/** Each is a search of the fleet. */
const MAX_GUESSES = 3;

function aboutClusters(upgrade: UpgradeRecord, clusters: ClusterRecord[]): Outlook {
  const { metadata, spec } = upgrade.resource;
  const subject = `Upgrade ${metadata.name}`;
  const stages = clusters.map((cluster) => stageOf(upgrade, undefined, cluster));
  const strays = clusters.filter((_cluster, index) => stages[index] === NO_STAGE).map(({ name }) => name);
  const selected = stages.filter((stage) => stage !== undefined).length;
  if (selected === 0) {
    const reality =
      clusters.length > 0 ? nearestLabels(spec.clusters, clusters.map(labelsOf), "cluster") : "none has been imported";
    return {
      notes: [],
      warnings: [`${subject} selects no cluster yet with ${formatSelector(spec.clusters)}: ${reality}.`],
    };
  }
  const sizes = (spec.stages ?? []).map(({ name }) => `${stages.filter((stage) => stage === name).length} in ${name}`);
  const hollow = (spec.stages ?? []).slice(0, -1).filter(({ name }) => !stages.includes(name));
  return {
    notes: [`${subject} selects ${count(selected, "cluster")}${sizes.length > 0 ? `: ${sizes.join(", ")}` : ""}.`],
    warnings: [
      ...(strays.length > 0 ? [`${subject} has no stage for ${listOf(strays)}, and upgrades no such cluster.`] : []),
      ...hollow.map(({ name, optional }) => {
        const effect = optional
          ? "it holds back no later stage"
          : `later stages wait until it has one, or: fleetroll skip ${metadata.name} --stage ${name}`;
        return `Stage ${name} of ${subject} has no cluster, so ${effect}${optional ? "." : ""}`;
      }),
    ],
  };
}

/** Names such as store-042 and store-043, or edge-a and edge-b, are of a series, and neither is a slip for the other. */
function ofOneSeries(a: string, b: string): boolean {
  const stem = (name: string): string => name.replace(/\d+|\b[a-z]\b/g, "#");
  const unpadded = (name: string): string => name.replace(/(?<!\d)0+/g, "");
  return stem(a) === stem(b) && unpadded(a) !== unpadded(b);
}

/** A misspelt name would leave the real cluster without its freeze. */
function aboutDeclared({ clusters: given }: Bundle, fleet: ClusterRecord[]): Outlook {
  const names = new Set(given.map(({ metadata }) => metadata.name));
  const declared = fleet.filter((cluster) => names.has(cluster.name) && !isImported(cluster)).map(({ name }) => name);
  if (declared.length === 0) return { notes: [], warnings: [] };
  const others = fleet.filter((cluster) => !names.has(cluster.name) && isImported(cluster)).map(({ name }) => name);
  const guesses = declared.slice(0, MAX_GUESSES).flatMap((name) => {
    const likely = nearest(
      name,
      others.filter((other) => !ofOneSeries(name, other)),
    );
    return likely === undefined ? [] : `Cluster ${name} has not been imported. Did you mean ${likely}?`;
  });
  const note = `Not imported yet: ${listOf(declared)}. The labels and settings stay when you import one: fleetroll import NAME --kubeconfig FILE`;
  return { notes: [note], warnings: guesses };
}

function aboutTiming(upgrade: UpgradeRecord, now: number): Outlook {
  const { metadata, spec } = upgrade.resource;
  const subject = `Upgrade ${metadata.name}`;
  const tick = spec.schedule && nextScheduledTime(spec.schedule, now);
  const pause = checkPaused(upgrade);
  return {
    notes: tick === undefined ? [] : [`${subject} starts rollouts only on its schedule, next at ${isoTime(tick)}.`],
    warnings: [
      ...(spec.schedule && tick === undefined
        ? [`The schedule of ${subject} has no time left to come, so it starts nothing.`]
        : []),
      ...(pause ? [pause.message] : []),
    ],
  };
}

async function aboutEdits(call: Call, upgrade: UpgradeRecord): Promise<Outlook> {
  const rollout = await newestRollout(call, upgrade);
  if (!rollout || !sameData(rollout.scope, upgrade.scope)) return { notes: [], warnings: [] };
  const notes: string[] = [];
  const { kubernetes } = upgrade.resource.spec;
  const stillLeadsTo = (running: TargetPlan): boolean =>
    kubernetes && running.distribution
      ? carryOverTarget(recipeSource(kubernetes, running.distribution), running) !== undefined
      : !kubernetes && plansOf(upgrade.resource.spec).includes(running.name);
  const stillWanted = new Set(rollout.plans.filter(stillLeadsTo).map(({ name }) => name));
  for (const running of rollout.plans.filter(
    ({ name, distribution }) => !distribution && plansOf(upgrade.resource.spec).includes(name),
  )) {
    const revision = await currentRevision(storedPlanLookup(call.table, ownerOf(upgrade)), running.name);
    if (!revision || revision.digest === running.revision) continue;
    const source = await loadPlanSource(call, revision);
    const carried = source && carryOverTarget(source, running);
    const keepsHash = carried?.hash === running.hash;
    if (!carried) stillWanted.delete(running.name);
    else if (!keepsHash && abortedIn(rollout).some(({ name }) => name === running.name)) continue;
    notes.push(
      keepsHash
        ? `Plan ${running.name} keeps its hash, so finished nodes will not run again. The edit applies to the nodes still to come, and to those that failed.`
        : `Plan ${running.name} has something new to install, which makes a new rollout of Upgrade ${rollout.upgrade}.`,
    );
  }
  const versions = abortedIn(rollout).flatMap(({ name, version }) => (stillWanted.has(name) ? version : []));
  const aborted = `Rollout ${rolloutName(rollout)} stays aborted, and ${listOf([...new Set(versions)])} is not installed until: fleetroll retry ${rollout.upgrade}`;
  return { notes, warnings: versions.length > 0 ? [aborted] : [] };
}

async function aboutParts({ table }: Call, upgrade: UpgradeRecord, given: Plan[]): Promise<Outlook> {
  const { resource } = upgrade;
  const warnings = given
    .filter(({ metadata }) => plansOf(resource.spec).includes(metadata.name))
    .flatMap((plan) => adviceOn(plan, plansOf(resource.spec)));
  for (const name of new Set(privateSecrets(resource).map((secret) => secret.name))) {
    const { records } = await table.page(SECRET, { ...ranges.secrets(name, ownerOf(upgrade)), limit: 1 });
    if (records.length === 0)
      warnings.push(`Upgrade ${resource.metadata.name} uses the Secret ${name}, which is not stored. Apply it.`);
  }
  return { notes: [], warnings };
}

async function aboutCalendar(call: Call, upgrade: UpgradeRecord, clusters: ClusterRecord[]): Promise<Outlook> {
  const library = storedPlanLookup(call.table, ownerOf(upgrade));
  const plans = await Promise.all(plansOf(upgrade.resource.spec).map((name) => library.plan(name)));
  const selected = clusters.filter((cluster) => stageOf(upgrade, upgrade.scope, cluster) !== undefined);
  const planWindows = plans.map((plan) => plan?.spec.window);
  return { notes: [], warnings: calendarAdvice(upgrade.resource, planWindows, selected, call.clock.now()) };
}

function merged(parts: Outlook[]): Outlook {
  return {
    notes: [...new Set(parts.flatMap(({ notes }) => notes))],
    warnings: [...new Set(parts.flatMap(({ warnings }) => warnings))],
  };
}

async function aboutUpgrade(
  call: Call,
  bundle: Bundle,
  upgrade: UpgradeRecord,
  clusters: ClusterRecord[],
): Promise<Outlook> {
  return merged([
    ...aboutRecipes(upgrade, clusters),
    aboutTiming(upgrade, call.clock.now()),
    await aboutEdits(call, upgrade),
    await aboutParts(call, upgrade, bundle.plans),
  ]);
}

/** `names` are those under which the run's Upgrades were stored. */
export async function outlookOfRun(call: Call, bundle: Bundle, names: string[]): Promise<Outlook> {
  const named = bundle.upgrades.flatMap(({ spec }) => plansOf(spec));
  const idle = bundle.plans.map(({ metadata }) => metadata.name).filter((name) => !named.includes(name));
  const parts: Outlook[] = [
    { notes: idle.map((name) => `Plan ${name} does nothing until an Upgrade names it.`), warnings: [] },
  ];
  for (const upgrade of await liveUpgrades(call.table)) {
    const { name } = upgrade.resource.metadata;
    if (!upgrade.run || !names.includes(name)) continue;
    const clusters = (await selectableClusters(call.table, upgrade)).filter(({ deletedAt }) => deletedAt === undefined);
    if (name !== upgrade.run.name)
      parts.push({ notes: [`The name ${upgrade.run.name} is taken, so this run is Upgrade ${name}.`], warnings: [] });
    parts.push(await aboutCalendar(call, upgrade, clusters));
    if (!upgrade.scope) parts.push(aboutClusters(upgrade, clusters.filter(isImported)));
    parts.push(await aboutUpgrade(call, bundle, upgrade, clusters));
  }
  return merged(parts);
}

/** `touched` names the Upgrades that were given, or whose Plans have changed. */
export async function outlookAfter(call: Call, bundle: Bundle, touched: string[]): Promise<Outlook> {
  const { table } = call;
  const upgrades = await appliedUpgrades(table);
  const idle = bundle.plans.filter(
    ({ metadata }) => !upgrades.some(({ resource }) => plansOf(resource.spec).includes(metadata.name)),
  );
  const parts: Outlook[] = [
    {
      notes: idle.map(({ metadata }) => `Plan ${metadata.name} does nothing until an Upgrade names it.`),
      warnings: [...bundle.upgrades, ...bundle.clusters].flatMap(rewrittenDates).map(({ message }) => message),
    },
  ];
  const concerned = upgrades.filter(
    ({ resource }) => bundle.clusters.length > 0 || touched.includes(resource.metadata.name),
  );
  const stored = concerned.length + bundle.clusters.length > 0 ? await table.all(CLUSTER, ranges.clusters) : [];
  const fleet = stored.filter(({ deletedAt }) => deletedAt === undefined);
  parts.push(aboutDeclared(bundle, fleet));
  for (const upgrade of concerned) {
    const { name } = upgrade.resource.metadata;
    parts.push(await aboutCalendar(call, upgrade, fleet));
    if (!touched.includes(name)) continue;
    if (!bundle.upgrades.some(({ metadata }) => metadata.name === name)) {
      parts.push({ notes: [`Upgrade ${name} uses what has changed, and follows it.`], warnings: [] });
    } else {
      parts.push(aboutClusters(upgrade, fleet.filter(isImported)));
    }
    parts.push(await aboutUpgrade(call, bundle, upgrade, fleet));
  }
  return merged(parts);
}
