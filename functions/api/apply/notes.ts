import type { ApplySet } from "../../../shared/apply/edits.ts";
import { sameData } from "../../../shared/data/digest.ts";
import { calendarAdvice } from "../../../shared/engine/calendar/advice.ts";
import { rewrittenDates } from "../../../shared/engine/calendar/rewritten-dates.ts";
import { nextScheduledTime } from "../../../shared/engine/calendar/schedule.ts";
import { displayChannel } from "../../../shared/engine/conditions/target.ts";
import { adviceOn } from "../../../shared/engine/jobs/plan-steps.ts";
import { stageOf } from "../../../shared/engine/rollout/assignment.ts";
import { checkPaused } from "../../../shared/engine/rollout/stage-gate.ts";
import { formatSelector, nearestLabels } from "../../../shared/engine/selectors.ts";
import { abortedIn } from "../../../shared/engine/target/aborts.ts";
import { carryOverTarget } from "../../../shared/engine/target/candidate.ts";
import { channelFor, checkVersionRequested, recipeSource } from "../../../shared/engine/target/sources.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Input } from "../../../shared/model/api/operations.ts";
import { DISTRIBUTION_NAMES, type DistributionName, distributionSchema } from "../../../shared/model/distributions.ts";
import { type Kubernetes, pinnedVersionFor } from "../../../shared/model/kubernetes.ts";
import type { Plan } from "../../../shared/model/plan.ts";
import { type ClusterRecord, isImported, labelsOf } from "../../../shared/model/records/cluster-record.ts";
import { NO_STAGE } from "../../../shared/model/records/cluster-rollout.ts";
import { rolloutName, type TargetPlan } from "../../../shared/model/records/rollout.ts";
import { ownerOf, type UpgradeRecord } from "../../../shared/model/records/upgrade-record.ts";
import { secretContent } from "../../../shared/model/secret.ts";
import { plansOf, privateSecrets } from "../../../shared/model/upgrade.ts";
import { compareToTarget } from "../../../shared/model/version.ts";
import { notifierOf } from "../../../shared/notifiers/notifiers.ts";
import { selectableClusters } from "../../../shared/state/clusters.ts";
import { ranges } from "../../../shared/state/keys.ts";
import { CLUSTER, SECRET } from "../../../shared/state/record-types.ts";
import { currentRevision, loadPlanSource, storedPlanLookup } from "../../../shared/state/revisions.ts";
import { appliedUpgrades, liveUpgrades, newestRollout } from "../../../shared/state/rollouts.ts";
import { decodeSecret, readStoredSecret } from "../../../shared/state/stored-secrets.ts";
import { nearest } from "../../../shared/text/suggest.ts";
import { count, listOf } from "../../../shared/text/wording.ts";
import { isoTime } from "../../../shared/time/clock.ts";

// The notes and warnings in an apply's reply: what will and will not happen as a result.

interface Remarks {
  notes: string[];
  warnings: string[];
}

/** Each guess at a misspelt name searches the whole fleet. */
const MAX_GUESSES = 3;

function aboutClusters(upgrade: UpgradeRecord, clusters: ClusterRecord[]): Remarks {
  const { metadata, spec } = upgrade.resource;
  const subject = `Upgrade ${metadata.name}`;
  const stages = clusters.map((cluster) => stageOf(upgrade, undefined, cluster));
  const unstaged = clusters.filter((_cluster, index) => stages[index] === NO_STAGE).map(({ name }) => name);
  const selected = stages.filter((stage) => stage !== undefined).length;
  if (selected === 0) {
    const nearestMatch =
      clusters.length > 0 ? nearestLabels(spec.clusters, clusters.map(labelsOf), "cluster") : "none has been imported";
    return {
      notes: [],
      warnings: [`${subject} selects no cluster yet with ${formatSelector(spec.clusters)}: ${nearestMatch}.`],
    };
  }
  const sizes = (spec.stages ?? []).map(({ name }) => `${stages.filter((stage) => stage === name).length} in ${name}`);
  const emptyStages = (spec.stages ?? []).slice(0, -1).filter(({ name }) => !stages.includes(name));
  return {
    notes: [`${subject} selects ${count(selected, "cluster")}${sizes.length > 0 ? `: ${sizes.join(", ")}` : ""}.`],
    warnings: [
      ...(unstaged.length > 0
        ? [`${subject} has no stage for ${listOf(unstaged)}, and upgrades no such cluster.`]
        : []),
      ...emptyStages.map(({ name, optional }) => {
        const effect = optional
          ? "it holds back no later stage"
          : `later stages wait until it has one, or: fleetroll skip ${metadata.name} --stage ${name}`;
        return `Stage ${name} of ${subject} has no cluster, so ${effect}${optional ? "." : ""}`;
      }),
    ],
  };
}

/** Names such as store-042 and store-043, or edge-a and edge-b, form a series, and are not typos. */
function inSameSeries(a: string, b: string): boolean {
  const stem = (name: string): string => name.replace(/\d+|\b[a-z]\b/g, "#");
  const unpadded = (name: string): string => name.replace(/(?<!\d)0+/g, "");
  return stem(a) === stem(b) && unpadded(a) !== unpadded(b);
}

/** A misspelt name would leave the real cluster without its freeze. */
function aboutDeclared({ clusters: given }: ApplySet, fleet: ClusterRecord[]): Remarks {
  const names = new Set(given.map(({ metadata }) => metadata.name));
  const declared = fleet.filter((cluster) => names.has(cluster.name) && !isImported(cluster)).map(({ name }) => name);
  if (declared.length === 0) return { notes: [], warnings: [] };
  const others = fleet.filter((cluster) => !names.has(cluster.name) && isImported(cluster)).map(({ name }) => name);
  const guesses = declared.slice(0, MAX_GUESSES).flatMap((name) => {
    const likely = nearest(
      name,
      others.filter((other) => !inSameSeries(name, other)),
    );
    return likely === undefined ? [] : `Cluster ${name} has not been imported. Did you mean ${likely}?`;
  });
  const note = `Not imported yet: ${listOf(declared)}. The labels and settings stay when you import one: fleetroll import NAME --kubeconfig FILE`;
  return { notes: [note], warnings: guesses };
}

function aboutTiming(upgrade: UpgradeRecord, now: number): Remarks {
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

async function aboutEdits(context: ApiContext, upgrade: UpgradeRecord): Promise<Remarks> {
  const rollout = await newestRollout(context, upgrade);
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
    const revision = await currentRevision(storedPlanLookup(context.table, ownerOf(upgrade)), running.name);
    if (!revision || revision.digest === running.revision) continue;
    const source = await loadPlanSource(context, revision);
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

async function aboutPlansAndSecrets({ table }: ApiContext, upgrade: UpgradeRecord, given: Plan[]): Promise<Remarks> {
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

async function aboutCalendar(context: ApiContext, upgrade: UpgradeRecord, clusters: ClusterRecord[]): Promise<Remarks> {
  const library = storedPlanLookup(context.table, ownerOf(upgrade));
  const plans = await Promise.all(plansOf(upgrade.resource.spec).map((name) => library.plan(name)));
  const selected = clusters.filter((cluster) => stageOf(upgrade, upgrade.scope, cluster) !== undefined);
  const planWindows = plans.map((plan) => plan?.spec.window);
  return { notes: [], warnings: calendarAdvice(upgrade.resource, planWindows, selected, context.clock.now()) };
}

function mergeRemarks(parts: Remarks[]): Remarks {
  return {
    notes: [...new Set(parts.flatMap(({ notes }) => notes))],
    warnings: [...new Set(parts.flatMap(({ warnings }) => warnings))],
  };
}

async function aboutUpgrade(
  context: ApiContext,
  bundle: ApplySet,
  upgrade: UpgradeRecord,
  clusters: ClusterRecord[],
): Promise<Remarks> {
  return mergeRemarks([
    ...aboutRecipes(upgrade, clusters),
    aboutTiming(upgrade, context.clock.now()),
    await aboutEdits(context, upgrade),
    await aboutPlansAndSecrets(context, upgrade, bundle.plans),
  ]);
}

/** `names` are those under which the run's Upgrades were stored. */
export async function notesOnRun(context: ApiContext, bundle: ApplySet, names: string[]): Promise<Remarks> {
  const named = bundle.upgrades.flatMap(({ spec }) => plansOf(spec));
  const idle = bundle.plans.map(({ metadata }) => metadata.name).filter((name) => !named.includes(name));
  const parts: Remarks[] = [
    { notes: idle.map((name) => `Plan ${name} does nothing until an Upgrade names it.`), warnings: [] },
  ];
  for (const upgrade of await liveUpgrades(context.table)) {
    const { name } = upgrade.resource.metadata;
    if (!upgrade.run || !names.includes(name)) continue;
    const clusters = (await selectableClusters(context.table, upgrade)).filter(
      ({ deletedAt }) => deletedAt === undefined,
    );
    if (name !== upgrade.run.name)
      parts.push({ notes: [`The name ${upgrade.run.name} is taken, so this run is Upgrade ${name}.`], warnings: [] });
    parts.push(await aboutCalendar(context, upgrade, clusters));
    if (!upgrade.scope) parts.push(aboutClusters(upgrade, clusters.filter(isImported)));
    parts.push(await aboutUpgrade(context, bundle, upgrade, clusters));
  }
  return mergeRemarks(parts);
}

/** `touched` names the Upgrades that were given, or whose Plans have changed. */
export async function notesAfterApply(context: ApiContext, bundle: ApplySet, touched: string[]): Promise<Remarks> {
  const { table } = context;
  const upgrades = await appliedUpgrades(table);
  const idle = bundle.plans.filter(
    ({ metadata }) => !upgrades.some(({ resource }) => plansOf(resource.spec).includes(metadata.name)),
  );
  const parts: Remarks[] = [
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
    parts.push(await aboutCalendar(context, upgrade, fleet));
    if (!touched.includes(name)) continue;
    if (!bundle.upgrades.some(({ metadata }) => metadata.name === name)) {
      parts.push({ notes: [`Upgrade ${name} uses what has changed, and follows it.`], warnings: [] });
    } else {
      parts.push(aboutClusters(upgrade, fleet.filter(isImported)));
    }
    parts.push(await aboutUpgrade(context, bundle, upgrade, fleet));
  }
  return mergeRemarks(parts);
}

function namesOf(clusters: ClusterRecord[]): string {
  return listOf(clusters.map(({ name }) => name));
}

function aboutDistribution(kubernetes: Kubernetes, distribution: DistributionName, clusters: ClusterRecord[]): Remarks {
  if (clusters.length === 0) return { notes: [], warnings: [] };
  const gap = checkVersionRequested(kubernetes, distribution);
  if (gap) return { notes: [], warnings: [`${gap.message} As it is, this fails ${namesOf(clusters)}.`] };
  const version = pinnedVersionFor(kubernetes, distribution);
  const target = version ?? `the release in ${displayChannel(channelFor(kubernetes, distribution) ?? "")}`;
  const ahead = clusters.filter(({ inventory }) =>
    Object.keys(inventory?.kubelets ?? {}).some((kubelet) => version && compareToTarget(kubelet, version) === "newer"),
  );
  const downgrade = `${version} would be a downgrade in ${namesOf(ahead)}. Nodes that are newer are left as they are.`;
  return {
    notes: [`The target for ${count(clusters.length, `${distribution} cluster`)} is ${target}.`],
    warnings: ahead.length > 0 ? [downgrade] : [],
  };
}

/** What a built-in upgrade means for its clusters, as they were last seen. */
function aboutRecipes(upgrade: UpgradeRecord, fleet: ClusterRecord[]): Remarks[] {
  const { metadata, spec } = upgrade.resource;
  const { kubernetes } = spec;
  if (!kubernetes) return [];
  const seen = fleet.filter((cluster) => cluster.inventory && stageOf(upgrade, upgrade.scope, cluster));
  const of = (distribution: DistributionName | undefined): ClusterRecord[] =>
    seen.filter(({ inventory }) => distributionSchema.safeParse(inventory?.distribution).data === distribution);
  const others = of(undefined).map(({ name, inventory }) => `${name} (${inventory?.distribution})`);
  const noRecipe = `Upgrade ${metadata.name} has no recipe for ${listOf(others)}, and leaves such clusters alone.`;
  return [
    ...DISTRIBUTION_NAMES.map((distribution) => aboutDistribution(kubernetes, distribution, of(distribution))),
    { notes: [], warnings: others.length > 0 ? [noRecipe] : [] },
  ];
}

/** Checks the Secrets of notification targets, where the Secret or its Upgrade is in this apply. */
export async function notifierWarnings(context: ApiContext, { resources, run }: Input<"apply">): Promise<string[]> {
  const secrets = resources.filter((resource) => resource.kind === "Secret");
  const given = resources.filter((resource) => resource.kind === "Upgrade");
  const stored =
    secrets.length > 0 && !run ? (await appliedUpgrades(context.table)).map(({ resource }) => resource) : [];
  const warnings = new Set<string>();
  for (const upgrade of [...given, ...stored]) {
    for (const target of upgrade.spec.notify ?? []) {
      const { checkSecret } = notifierOf(target);
      const name = target.secret;
      const secret = secrets.find(({ metadata }) => metadata.name === name);
      if (!checkSecret || name === undefined || !(secret || given.includes(upgrade))) continue;
      const values = secret
        ? decodeSecret(secretContent(secret))
        : await readStoredSecret({ ...context, owner: undefined }, name);
      const warning = "problem" in values ? undefined : checkSecret(name, values);
      if (warning) warnings.add(warning);
    }
  }
  return [...warnings];
}
