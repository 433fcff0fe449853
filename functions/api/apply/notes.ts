import type { Bundle, Edit } from "../../../shared/apply/edits.ts";
import { APPLY_SET_FIELD } from "../../../shared/apply/fields.ts";
import { sameData } from "../../../shared/data/digest.ts";
import { calendarAdvice } from "../../../shared/engine/calendar/advice.ts";
import { rewrittenDates } from "../../../shared/engine/calendar/rewritten-dates.ts";
import { nextScheduledTime } from "../../../shared/engine/calendar/schedule.ts";
import { displayChannel } from "../../../shared/engine/conditions/target.ts";
import { adviceOn } from "../../../shared/engine/jobs/plan-steps.ts";
import { stageOf } from "../../../shared/engine/rollout/assignment.ts";
import { checkPaused } from "../../../shared/engine/rollout/stage-gate.ts";
import { formatSelector, matches, nearestLabels } from "../../../shared/engine/selectors.ts";
import { abortedIn } from "../../../shared/engine/target/aborts.ts";
import { carryOverTarget } from "../../../shared/engine/target/candidate.ts";
import { channelFor, checkVersionRequested, recipeSource } from "../../../shared/engine/target/sources.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import { idOf, titleOf } from "../../../shared/model/api/changes.ts";
import type { Calendar } from "../../../shared/model/calendar.ts";
import { CLUSTER_PLACEHOLDER } from "../../../shared/model/check.ts";
import type { Cluster } from "../../../shared/model/cluster.ts";
import { DISTRIBUTION_NAMES, type DistributionName, distributionSchema } from "../../../shared/model/distributions.ts";
import { type Kubernetes, pinnedVersionFor } from "../../../shared/model/kubernetes.ts";
import type { Labels } from "../../../shared/model/labels.ts";
import type { Plan } from "../../../shared/model/plan.ts";
import { type ClusterRecord, isImported, isLive, labelsOf } from "../../../shared/model/records/cluster-record.ts";
import { NO_STAGE } from "../../../shared/model/records/cluster-rollout.ts";
import { rolloutName, type TargetPlan } from "../../../shared/model/records/rollout.ts";
import { ownerOf, type UpgradeRecord } from "../../../shared/model/records/upgrade-record.ts";
import { secretContent } from "../../../shared/model/secret.ts";
import type { Selector } from "../../../shared/model/selector.ts";
import { plansOf, privateSecrets, type Upgrade } from "../../../shared/model/upgrade.ts";
import { compareToTarget } from "../../../shared/model/version.ts";
import { notifierOf } from "../../../shared/notifiers/notifiers.ts";
import { webhookNotifier } from "../../../shared/notifiers/webhook.ts";
import { storedCalendars } from "../../../shared/state/calendars.ts";
import { selectableClusters } from "../../../shared/state/clusters.ts";
import { ranges } from "../../../shared/state/keys.ts";
import { CLUSTER, SECRET } from "../../../shared/state/record-types.ts";
import { currentRevision, loadPlanSource, storedPlanLookup } from "../../../shared/state/revisions.ts";
import { appliedUpgrades, liveUpgrades, newestRollout } from "../../../shared/state/rollouts.ts";
import { decodeSecret, readStoredSecret } from "../../../shared/state/stored-secrets.ts";
import type { Table } from "../../../shared/state/table.ts";
import { nearest } from "../../../shared/text/suggest.ts";
import { count, listOf } from "../../../shared/text/wording.ts";
import { formatTime } from "../../../shared/time/format-time.ts";

// The notes and warnings in an apply's reply: what will and will not happen as a result. A diff has the warnings too.

/** Sets, since several Upgrades can give rise to the same sentence. */
export interface Remarks {
  notes: Set<string>;
  warnings: Set<string>;
}

/** Each guess at a misspelt name searches the whole fleet. */
const MAX_GUESSES = 3;

function namesOf(clusters: ClusterRecord[]): string {
  return listOf(clusters.map(({ name }) => name));
}

function noClusterYet(selector: Selector, labels: Labels[]): string {
  const nearestMatch = labels.length > 0 ? nearestLabels(selector, labels, "cluster") : "none has been imported";
  return `no cluster yet with ${formatSelector(selector)}: ${nearestMatch}.`;
}

function aboutClusters({ notes, warnings }: Remarks, upgrade: UpgradeRecord, clusters: ClusterRecord[]): void {
  const { metadata, spec } = upgrade.resource;
  const subject = `Upgrade ${metadata.name}`;
  const stages = clusters.map((cluster) => stageOf(upgrade, undefined, cluster));
  const selected = stages.filter((stage) => stage !== undefined).length;
  if (selected === 0) {
    warnings.add(`${subject} selects ${noClusterYet(spec.clusters, clusters.map(labelsOf))}`);
    return;
  }
  const sizes = (spec.stages ?? []).map(({ name }) => `${stages.filter((stage) => stage === name).length} in ${name}`);
  notes.add(`${subject} selects ${count(selected, "cluster")}${sizes.length > 0 ? `: ${sizes.join(", ")}` : ""}.`);
  const unstaged = clusters.filter((_cluster, index) => stages[index] === NO_STAGE);
  if (unstaged.length > 0)
    warnings.add(`${subject} has no stage for ${namesOf(unstaged)}, and upgrades no such cluster.`);
  for (const { name, optional } of (spec.stages ?? []).slice(0, -1).filter(({ name }) => !stages.includes(name))) {
    const effect = optional
      ? "it holds back no later stage."
      : `later stages wait until it has one, or: fleetroll skip ${metadata.name} --stage ${name}`;
    warnings.add(`Stage ${name} of ${subject} has no cluster, so ${effect}`);
  }
}

/** Names such as store-042 and store-043, or edge-a and edge-b, form a series, and are not typos. */
function inSameSeries(a: string, b: string): boolean {
  const stem = (name: string): string => name.replace(/\d+|\b[a-z]\b/g, "#");
  const unpadded = (name: string): string => name.replace(/(?<!\d)0+/g, "");
  return stem(a) === stem(b) && unpadded(a) !== unpadded(b);
}

/** A misspelt name would leave the real cluster without its freeze. */
function aboutDeclared({ notes, warnings }: Remarks, given: Cluster[], fleet: ClusterRecord[]): void {
  const names = new Set(given.map(({ metadata }) => metadata.name));
  const declared = fleet.filter((cluster) => names.has(cluster.name) && !isImported(cluster));
  if (declared.length === 0) return;
  notes.add(
    `Not imported yet: ${namesOf(declared)}. The labels and settings stay when you import one: fleetroll import NAME --kubeconfig FILE`,
  );
  const others = fleet.filter((cluster) => !names.has(cluster.name) && isImported(cluster)).map(({ name }) => name);
  for (const { name } of declared.slice(0, MAX_GUESSES)) {
    const candidates = others.filter((other) => !inSameSeries(name, other));
    const likely = nearest(name, candidates);
    if (likely !== undefined) warnings.add(`Cluster ${name} has not been imported. Did you mean ${likely}?`);
  }
}

function aboutTiming({ notes, warnings }: Remarks, upgrade: UpgradeRecord, now: number): void {
  const { metadata, spec } = upgrade.resource;
  const subject = `Upgrade ${metadata.name}`;
  const tick = spec.schedule && nextScheduledTime(spec.schedule, now);
  if (tick !== undefined) notes.add(`${subject} starts rollouts only on its schedule, next at ${formatTime(tick)}.`);
  else if (spec.schedule) warnings.add(`The schedule of ${subject} has no time left to come, so it starts nothing.`);
  const pause = checkPaused(upgrade);
  if (pause) warnings.add(pause.message);
}

async function aboutEdits({ notes, warnings }: Remarks, context: ApiContext, upgrade: UpgradeRecord): Promise<void> {
  const rollout = await newestRollout(context, upgrade);
  if (!rollout || !sameData(rollout.scope, upgrade.scope)) return;
  const { kubernetes } = upgrade.resource.spec;
  const planNames = plansOf(upgrade.resource.spec);
  const stillLeadsTo = (running: TargetPlan): boolean =>
    kubernetes && running.distribution
      ? carryOverTarget(recipeSource(kubernetes, running.distribution), running) !== undefined
      : !kubernetes && planNames.includes(running.name);
  const stillWanted = new Set(rollout.plans.filter(stillLeadsTo).map(({ name }) => name));
  for (const running of rollout.plans.filter(({ name, distribution }) => !distribution && planNames.includes(name))) {
    const revision = await currentRevision(storedPlanLookup(context.table, ownerOf(upgrade)), running.name);
    if (!revision || revision.digest === running.revision) continue;
    const source = await loadPlanSource(context, revision);
    const carried = source && carryOverTarget(source, running);
    const keepsHash = carried?.hash === running.hash;
    if (!carried) stillWanted.delete(running.name);
    else if (!keepsHash && abortedIn(rollout).some(({ name }) => name === running.name)) continue;
    notes.add(
      keepsHash
        ? `Plan ${running.name} keeps its hash, so finished nodes will not run again. The edit applies to the nodes still to come, and to those that failed.`
        : `Plan ${running.name} has something new to install, which makes a new rollout of Upgrade ${rollout.upgrade}.`,
    );
  }
  const versions = abortedIn(rollout).flatMap(({ name, version }) => (stillWanted.has(name) ? version : []));
  const aborted = `Rollout ${rolloutName(rollout)} stays aborted, and ${listOf([...new Set(versions)])} is not installed until: fleetroll retry ${rollout.upgrade}`;
  if (versions.length > 0) warnings.add(aborted);
}

function aboutDistribution(
  { notes, warnings }: Remarks,
  kubernetes: Kubernetes,
  distribution: DistributionName,
  clusters: ClusterRecord[],
): void {
  if (clusters.length === 0) return;
  const gap = checkVersionRequested(kubernetes, distribution);
  if (gap) {
    warnings.add(`${gap.message} As it is, this fails ${namesOf(clusters)}.`);
    return;
  }
  const version = pinnedVersionFor(kubernetes, distribution);
  const target = version ?? `the release in ${displayChannel(channelFor(kubernetes, distribution) ?? "")}`;
  notes.add(`The target for ${count(clusters.length, `${distribution} cluster`)} is ${target}.`);
  const ahead = clusters.filter(({ inventory }) =>
    Object.keys(inventory?.kubelets ?? {}).some((kubelet) => version && compareToTarget(kubelet, version) === "newer"),
  );
  if (ahead.length > 0)
    warnings.add(`${version} would be a downgrade in ${namesOf(ahead)}. Nodes that are newer are left as they are.`);
}

/** What a built-in upgrade means for its clusters, as they were last seen. */
function aboutRecipes(remarks: Remarks, upgrade: UpgradeRecord, fleet: ClusterRecord[]): void {
  const { metadata, spec } = upgrade.resource;
  if (!spec.kubernetes) return;
  const seen = fleet.filter((cluster) => cluster.inventory && stageOf(upgrade, upgrade.scope, cluster));
  const running = (distribution: DistributionName | undefined): ClusterRecord[] =>
    seen.filter(({ inventory }) => distributionSchema.safeParse(inventory?.distribution).data === distribution);
  for (const each of DISTRIBUTION_NAMES) aboutDistribution(remarks, spec.kubernetes, each, running(each));
  const others = running(undefined).map(({ name, inventory }) => `${name} (${inventory?.distribution})`);
  const noRecipe = `Upgrade ${metadata.name} has no recipe for ${listOf(others)}, and leaves such clusters alone.`;
  if (others.length > 0) remarks.warnings.add(noRecipe);
}

function aboutUpgrade(
  remarks: Remarks,
  bundle: Bundle,
  upgrade: UpgradeRecord,
  clusters: ClusterRecord[],
  now: number,
): void {
  aboutRecipes(remarks, upgrade, clusters);
  aboutTiming(remarks, upgrade, now);
  const planNames = plansOf(upgrade.resource.spec);
  const ownPlans = bundle.plans.filter(({ metadata }) => planNames.includes(metadata.name));
  for (const advice of ownPlans.flatMap((plan) => adviceOn(plan, planNames))) remarks.warnings.add(advice);
  for (const { name, silence } of upgrade.resource.spec.hooks ?? []) {
    if (!silence || JSON.stringify(silence).includes(CLUSTER_PLACEHOLDER)) continue;
    remarks.warnings.add(
      `The silence ${name} of Upgrade ${upgrade.resource.metadata.name} has no ${CLUSTER_PLACEHOLDER}, so one cluster's upgrade also silences the others' alerts. If they share that Alertmanager, add a matcher like 'cluster="${CLUSTER_PLACEHOLDER}"'.`,
    );
  }
}

/** The Secrets that an Upgrade uses itself, and that are neither stored nor given. */
export async function missingSecretWarnings(table: Table, bundle: Bundle, upgrade: UpgradeRecord): Promise<string[]> {
  const { resource } = upgrade;
  const warnings: string[] = [];
  for (const name of new Set(privateSecrets(resource).map((secret) => secret.name))) {
    const { records } = await table.page(SECRET, { ...ranges.secrets(name, ownerOf(upgrade)), limit: 1 });
    if (records.length === 0 && !bundle.secrets.some(({ metadata }) => metadata.name === name))
      warnings.push(`Upgrade ${resource.metadata.name} uses the Secret ${name}, which is not stored. Apply it.`);
  }
  return warnings;
}

async function aboutStored(
  remarks: Remarks,
  context: ApiContext,
  bundle: Bundle,
  upgrade: UpgradeRecord,
): Promise<void> {
  await aboutEdits(remarks, context, upgrade);
  for (const warning of await missingSecretWarnings(context.table, bundle, upgrade)) remarks.warnings.add(warning);
}

interface UpgradeWithPlans {
  record: UpgradeRecord;
  plans: Plan[];
}

async function withStoredPlans(table: Table, record: UpgradeRecord): Promise<UpgradeWithPlans> {
  const library = storedPlanLookup(table, ownerOf(record));
  const plans = await Promise.all(plansOf(record.resource.spec).map((name) => library.plan(name)));
  return { record, plans: plans.flatMap((plan) => plan ?? []) };
}

/** The fleet as an apply has left it, or would leave it. */
interface Outcome {
  clusters: ClusterRecord[];
  calendars: Calendar[];
  upgrades: UpgradeWithPlans[];
}

function aboutCalendars({ warnings }: Remarks, { clusters, calendars, upgrades }: Outcome, now: number): void {
  for (const { record, plans } of upgrades) {
    const selected = clusters.filter((cluster) => stageOf(record, record.scope, cluster) !== undefined);
    const planWindows = plans.length > 0 ? plans.map(({ spec }) => spec.window) : [undefined];
    const binding = [...calendars, ...(record.run?.calendars ?? [])];
    for (const advice of calendarAdvice(record.resource, planWindows, selected, binding, now)) warnings.add(advice);
  }
}

/** A misspelt selector would leave every cluster without its freeze. */
function aboutSelection({ notes, warnings }: Remarks, { metadata, spec }: Calendar, fleet: ClusterRecord[]): void {
  const labels = fleet.map(labelsOf);
  const selected = labels.filter((each) => matches(spec.clusters, each)).length;
  const subject = `Calendar ${metadata.name} selects`;
  if (selected > 0) notes.add(`${subject} ${count(selected, "cluster")}.`);
  else warnings.add(`${subject} ${noClusterYet(spec.clusters, labels)}`);
}

export function warningsOfEdits(edits: Edit[]): string[] {
  const taken = edits.flatMap(({ id, fields = [] }) =>
    fields.flatMap(({ path, from, to }) =>
      path === APPLY_SET_FIELD && from && to ? `${titleOf(id)} from ${from}` : [],
    ),
  );
  const takeover = `This takes from other sets: ${listOf(taken, 5)}. An apply of that set takes one back if its files still have it.`;
  return [...edits.flatMap(({ warnings = [] }) => warnings), ...(taken.length > 0 ? [takeover] : [])];
}

function unusedPlanNotes(plans: Plan[], upgrades: Upgrade[]): Set<string> {
  const used = upgrades.flatMap(({ spec }) => plansOf(spec));
  const unused = plans.filter(({ metadata }) => !used.includes(metadata.name));
  return new Set(unused.map(({ metadata }) => `Plan ${metadata.name} does nothing until an Upgrade names it.`));
}

/** `names` are those under which the run's Upgrades were stored. */
export async function notesOnRun(context: ApiContext, bundle: Bundle, names: string[]): Promise<Remarks> {
  const { table, clock } = context;
  const remarks: Remarks = { notes: unusedPlanNotes(bundle.plans, bundle.upgrades), warnings: new Set() };
  for (const upgrade of await liveUpgrades(table)) {
    const { name } = upgrade.resource.metadata;
    if (!upgrade.run || !names.includes(name)) continue;
    const clusters = (await selectableClusters(table, upgrade)).filter(isLive);
    if (name !== upgrade.run.name)
      remarks.notes.add(`The name ${upgrade.run.name} is taken, so this run is Upgrade ${name}.`);
    const upgrades = [await withStoredPlans(table, upgrade)];
    aboutCalendars(remarks, { clusters, calendars: await storedCalendars(table), upgrades }, clock.now());
    if (!upgrade.scope) aboutClusters(remarks, upgrade, clusters.filter(isImported));
    aboutUpgrade(remarks, bundle, upgrade, clusters, clock.now());
    await aboutStored(remarks, context, bundle, upgrade);
  }
  return remarks;
}

/** It reads nothing, so `diff` can say the same beforehand. `touched` is as for `notesAfterApply`. */
export function remarksOn(outcome: Outcome, bundle: Bundle, touched: string[], now: number): Remarks {
  const { clusters, upgrades } = outcome;
  const dates = [...bundle.upgrades, ...bundle.clusters, ...bundle.calendars].flatMap(rewrittenDates);
  const remarks: Remarks = { notes: new Set(), warnings: new Set(dates.map(({ message }) => message)) };
  aboutDeclared(remarks, bundle.clusters, clusters);
  for (const calendar of bundle.calendars) aboutSelection(remarks, calendar, clusters);
  aboutCalendars(remarks, outcome, now);
  for (const { record } of upgrades) {
    const { name } = record.resource.metadata;
    if (!touched.includes(name)) continue;
    const wasGiven = bundle.upgrades.some(({ metadata }) => metadata.name === name);
    if (wasGiven) aboutClusters(remarks, record, clusters.filter(isImported));
    else remarks.notes.add(`Upgrade ${name} uses what has changed, and follows it.`);
    aboutUpgrade(remarks, bundle, record, clusters, now);
  }
  return remarks;
}

/** `touched` names the Upgrades that were given, or whose Plans have changed. */
export async function notesAfterApply(context: ApiContext, bundle: Bundle, touched: string[]): Promise<Remarks> {
  const { table, clock } = context;
  const upgrades = await appliedUpgrades(table);
  const unused = unusedPlanNotes(
    bundle.plans,
    upgrades.map(({ resource }) => resource),
  );
  const changed = upgrades.filter(({ resource }) => touched.includes(resource.metadata.name));
  const concernsAll = bundle.clusters.length + bundle.calendars.length > 0;
  if (changed.length === 0 && !concernsAll) return { notes: unused, warnings: new Set() };
  const outcome: Outcome = {
    clusters: (await table.all(CLUSTER, ranges.clusters)).filter(isLive),
    calendars: await storedCalendars(table),
    upgrades: await Promise.all((concernsAll ? upgrades : changed).map((record) => withStoredPlans(table, record))),
  };
  const remarks = remarksOn(outcome, bundle, touched, clock.now());
  for (const upgrade of changed) await aboutStored(remarks, context, bundle, upgrade);
  return { ...remarks, notes: new Set([...unused, ...remarks.notes]) };
}

/** Checks the Secrets of notification targets and hooks, where the Secret or its Upgrade is in this apply. */
export async function signingKeyWarnings(context: ApiContext, bundle: Bundle, isRun: boolean): Promise<string[]> {
  const { secrets, upgrades: given } = bundle;
  const stored = (secrets.length > 0 && !isRun ? await appliedUpgrades(context.table) : [])
    .map(({ resource }) => resource)
    .filter(
      (each) => !bundle.deletes(idOf(each)) && !given.some(({ metadata }) => metadata.name === each.metadata.name),
    );
  const warnings = new Set<string>();
  for (const upgrade of [...given, ...stored]) {
    const { notify = [], hooks = [] } = upgrade.spec;
    const senders = [
      ...notify.map((target) => ({ ...notifierOf(target), name: target.secret })),
      ...hooks.flatMap(({ http, secret }) => (http ? { ...webhookNotifier, name: secret } : [])),
    ];
    for (const { checkSecret, name } of senders) {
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
