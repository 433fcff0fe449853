import type { Edit } from "../../../shared/apply/edits.ts";
import { once } from "../../../shared/data/collections.ts";
import { calendarAt, calendarsSelecting } from "../../../shared/engine/calendar/calendar.ts";
import { calendarFor } from "../../../shared/engine/cluster/calendar-gate.ts";
import { clusterPause, heldGate } from "../../../shared/engine/cluster/gate.ts";
import { secretsUsedBy } from "../../../shared/engine/jobs/plan-steps.ts";
import { stageOf } from "../../../shared/engine/rollout/assignment.ts";
import { checkStageOrder, checkStopped } from "../../../shared/engine/rollout/stage-gate.ts";
import { titleOf } from "../../../shared/model/api/changes.ts";
import { type ClusterRecord, isImported, labelsOf } from "../../../shared/model/records/cluster-record.ts";
import { NO_STAGE } from "../../../shared/model/records/cluster-rollout.ts";
import type { Rollout } from "../../../shared/model/records/rollout.ts";
import { compareToTarget } from "../../../shared/model/version.ts";
import { count, listOf } from "../../../shared/text/wording.ts";
import { DAY } from "../../../shared/time/clock.ts";
import { type Bindings, type ClusterEffect, calendarEffects } from "./calendar-effects.ts";
import type { Fleet, Fleets, ResolvedUpgrade } from "./fleet.ts";
import { deletedUpgradeEffects, rolloutEffects, startsRollout } from "./rollout-effects.ts";

// Compares every cluster before and after a change, and puts each effect with the resource that causes it.

/** One cluster, on one side of the change. */
interface Placement extends Bindings {
  cluster: ClusterRecord;
  /** By Upgrade. */
  stages: Map<string, string>;
}

function place(fleet: Fleet, cluster: ClusterRecord | undefined): Placement | undefined {
  if (!cluster) return undefined;
  const [stages, upgrades]: [Placement["stages"], ResolvedUpgrade[]] = [new Map(), []];
  for (const [upgradeName, upgrade] of fleet.upgrades) {
    const stage = stageOf(upgrade.record, undefined, cluster);
    if (stage === undefined) continue;
    stages.set(upgradeName, stage);
    upgrades.push(upgrade);
  }
  const calendars = calendarsSelecting(fleet.calendars, [labelsOf(cluster)], cluster.spec.timeZone);
  return { cluster, spec: cluster.spec, calendars, upgrades, stages };
}

/** Clusters with the same one have the same freezes and windows. */
function calendarKey({ spec, calendars, stages }: Placement): string {
  return JSON.stringify([spec, calendars.map(({ owner }) => owner), [...stages.keys()]]);
}

function needsApproval({ upgrades }: Fleet, upgrade: string, stage: string): boolean {
  return (
    upgrades.get(upgrade)?.record.resource.spec.stages?.some(({ name, approval }) => name === stage && approval) ??
    false
  );
}

function stageEffects(fleets: Fleets, before: Placement | undefined, after: Placement | undefined): ClusterEffect[] {
  return [...new Set([...(before?.stages.keys() ?? []), ...(after?.stages.keys() ?? [])])].flatMap((name) => {
    const [was, is, owner] = [before?.stages.get(name), after?.stages.get(name), `Upgrade ${name}`];
    if (was === is) return [];
    if (is === undefined) return { start: "Takes", end: ` out of ${owner}`, owner };
    if (is === NO_STAGE)
      return { start: "Leaves", end: ` in no stage of ${owner}, which upgrades no such cluster`, owner };
    if (was === undefined || was === NO_STAGE)
      return { start: "Adds", end: ` to stage ${is} of ${owner}`, owner, frees: name };
    const skips = needsApproval(fleets.before, name, was) && !needsApproval(fleets.after, name, is);
    const end = ` from stage ${was} to stage ${is} of ${owner}${skips ? ", which needs no approval" : ""}`;
    return { start: "Moves", end, owner, frees: name };
  });
}

function ownEffects(before: ClusterRecord | undefined, after: ClusterRecord | undefined): ClusterEffect[] {
  if (!after) return before && isImported(before) ? [{ start: "Deletes the credential of" }] : [];
  if (!before) return [{ start: "Declares", end: ", which nothing reaches before an import" }];
  if (Boolean(before.spec.paused) === Boolean(after.spec.paused)) return [];
  return [after.spec.paused ? { start: "Pauses" } : { start: "Ends the pause of", frees: true }];
}

/** When the calendar lets a cluster's first node start, and whether its stage does. */
interface Start {
  at: number;
  stageOpen: boolean;
}

function isAtTarget({ inventory }: ClusterRecord, { plans }: Rollout): boolean {
  const target = plans.find(
    ({ distribution }) => distribution !== undefined && distribution === inventory?.distribution,
  );
  if (!target) return plans.every(({ distribution }) => distribution);
  return compareToTarget(inventory?.oldest ?? inventory?.version ?? "", target.version) !== "older";
}

/** Finds the starts that are at most a day away. A search of a calendar is made once for all the clusters that share it. */
function startFinder(
  fleet: Fleet,
  now: number,
): (placement: Placement | undefined, upgrade: string) => Start | undefined {
  const openings = new Map<string, number>();
  return (placement, name) => {
    const [resolved, stage] = [fleet.upgrades.get(name), placement?.stages.get(name) ?? NO_STAGE];
    if (!placement || !resolved?.rollout || stage === NO_STAGE) return undefined;
    const { record: upgrade, rollout, finished, plans } = resolved;
    const { cluster } = placement;
    if (!isImported(cluster) || finished.has(cluster.name) || isAtTarget(cluster, rollout)) return undefined;
    const context = { upgrade, rollout, cluster, calendars: fleet.calendars, now };
    if (rollout.rollback || checkStopped(upgrade, rollout) || clusterPause(context) || heldGate(context))
      return undefined;
    const calendar = calendarFor(context, plans[0]);
    const at = once(openings, `${name} ${calendar.keepsMinor} ${calendarKey(placement)}`, () => {
      const state = calendarAt(calendar, now);
      return state.open ? now : (state.opensAt ?? Infinity);
    });
    return at <= now + DAY ? { at, stageOpen: !checkStageOrder(upgrade, rollout, stage) } : undefined;
  };
}

/** One effect on all the clusters that have it. */
interface Counted extends ClusterEffect {
  clusters: string[];
  starting: number;
  /** They wait only for their stage. */
  following: number;
}

function addTo(counts: Map<string, Counted>, effect: ClusterEffect, cluster: string, starts: Start[]): void {
  const counted = once(counts, keyOf(effect), (): Counted => ({ ...effect, clusters: [], starting: 0, following: 0 }));
  if (counted.clusters.at(-1) === cluster) return;
  counted.clusters.push(cluster);
  if (starts.some(({ stageOpen }) => stageOpen)) counted.starting++;
  else if (starts.length > 0) counted.following++;
}

function sentenceForMany({ start, end = "", clusters, starting, following }: Counted): string {
  const soon = [
    ...(starting > 0 ? [`${starting} can start within 24 hours`] : []),
    ...(following > 0
      ? [`${following} then ${following === 1 ? "waits only for its" : "wait only for their"} stage`]
      : []),
  ];
  const ofWhich = soon.length > 0 ? `${end ? ". Of these," : ", of which"} ${soon.join(" and ")}` : "";
  return `${start} ${count(clusters.length, "cluster")} (${listOf(clusters)})${end}${ofWhich}.`;
}

function sentenceForOne({ start, end = "" }: ClusterEffect, starts: Start[]): string {
  const soon = starts.some(({ stageOpen }) => stageOpen)
    ? " It can start within 24 hours."
    : " It then waits only for its stage.";
  return `${start} this cluster${end}.${starts.length > 0 ? soon : ""}`;
}

export interface Effects {
  /** By the title of the resource that causes them. */
  byResource: Map<string, string[]>;
  /** Those of the Clusters, counted together. */
  ofClusters: string[];
}

/** For an Upgrade that is not changed itself: the first of its Plans, or else of their Secrets, that is. */
function causesOfUpgrades({ before, after }: Fleets, changed: Set<string>): Map<string, string> {
  const causes = [...before.upgrades, ...after.upgrades].flatMap(([name, { plans }]) => {
    const secrets = plans.flatMap((plan) =>
      secretsUsedBy(plan).map((secret) =>
        titleOf({ kind: "Secret", name: secret.name, namespace: plan.metadata.namespace }),
      ),
    );
    const owner = `Upgrade ${name}`;
    const cause = [owner, ...plans.map(({ metadata }) => `Plan ${metadata.name}`), ...secrets].find((title) =>
      changed.has(title),
    );
    return cause ? [[owner, cause] as const] : [];
  });
  return new Map(causes);
}

function keyOf({ start, end }: ClusterEffect): string {
  return `${start} ${end}`;
}

function frees(effect: ClusterEffect, upgrade: string): boolean {
  return effect.frees === true || effect.frees === upgrade;
}

/** An effect on one cluster, with the starts that it brings forward. */
interface Found {
  effect: ClusterEffect;
  starts: Start[];
  /** It would not come about if the Cluster stayed as it is. */
  needsCluster: boolean;
}

/** Clusters that are alike share the work. */
function clusterComparer(fleets: Fleets, now: number): (name: string) => Found[] {
  const { before, after } = fleets;
  const [startBefore, startAfter] = [startFinder(before, now), startFinder(after, now)];
  const ofCalendars = new Map<string, ClusterEffect[]>();
  const restarted = new Set(
    [...after.upgrades].flatMap(([name, upgrade]) => (startsRollout(before.upgrades.get(name), upgrade) ? name : [])),
  );

  function between(was: Placement | undefined, is: Placement | undefined): ClusterEffect[] {
    const bound =
      was && is && once(ofCalendars, calendarKey(was) + calendarKey(is), () => calendarEffects(was, is, now));
    return [...ownEffects(was?.cluster, is?.cluster), ...(bound ?? []), ...stageEffects(fleets, was, is)];
  }

  function soonerStarts(was: Placement | undefined, is: Placement | undefined): [string, Start][] {
    return [...(is?.stages.keys() ?? [])].flatMap((name): [string, Start][] => {
      const later = startAfter(is, name);
      const earlier = later && !restarted.has(name) ? startBefore(was, name) : undefined;
      const sooner = later && (!earlier || later.at < earlier.at || (later.stageOpen && !earlier.stageOpen));
      return sooner ? [[name, later]] : [];
    });
  }

  return (name) => {
    const [earlier, later] = [before.clusters.get(name), after.clusters.get(name)];
    const [was, is] = [place(before, earlier), place(after, later)];
    const effects = between(was, is);
    const withoutEdit = earlier === later ? effects : between(was, place(after, earlier));
    const regardless = new Set(withoutEdit.map(keyOf));
    const sooner = soonerStarts(was, is);
    const found = effects.map((effect) => ({
      effect,
      starts: sooner.flatMap(([upgrade, start]) => (frees(effect, upgrade) ? start : [])),
      needsCluster: !regardless.has(keyOf(effect)),
    }));
    const unexplained = sooner.filter(
      ([upgrade, { stageOpen }]) => stageOpen && !effects.some((each) => frees(each, upgrade)),
    );
    const others = unexplained.map(([upgrade]): Found => {
      const owner = `Upgrade ${upgrade}`;
      return {
        effect: { start: `Lets ${owner} start nodes within 24 hours on`, owner },
        starts: [],
        needsCluster: false,
      };
    });
    return [...found, ...others];
  };
}

export function changedTitles(edits: Edit[]): Set<string> {
  return new Set(edits.flatMap(({ id, result }) => (result && result !== "unchanged" ? titleOf(id) : [])));
}

export function effectsOf(fleets: Fleets, edits: Edit[], now: number): Effects {
  const { before, after } = fleets;
  const changed = changedTitles(edits);
  const causes = causesOfUpgrades(fleets, changed);
  const byResource = new Map<string, string[]>();
  function add(title: string, sentences: string[]): void {
    const known = once(byResource, title, (): string[] => []);
    for (const sentence of sentences) known.push(sentence);
  }

  for (const [name, upgrade] of after.upgrades) {
    const cause = causes.get(`Upgrade ${name}`);
    if (cause) add(cause, rolloutEffects(before.upgrades.get(name), upgrade));
  }
  for (const [name, upgrade] of before.upgrades)
    if (!after.upgrades.has(name)) add(`Upgrade ${name}`, deletedUpgradeEffects(upgrade));

  const compare = clusterComparer(fleets, now);
  const counts = new Map<string, Map<string, Counted>>();
  const ofClusters = new Map<string, Counted>();
  const names = changed.size > 0 ? new Set([...before.clusters.keys(), ...after.clusters.keys()]) : [];
  for (const name of [...names].sort()) {
    for (const { effect, starts, needsCluster } of compare(name)) {
      const { owner = "" } = effect;
      const cause = needsCluster ? undefined : changed.has(owner) ? owner : causes.get(owner);
      if (!cause) add(`Cluster ${name}`, [sentenceForOne(effect, starts)]);
      addTo(cause ? once(counts, cause, () => new Map()) : ofClusters, effect, name, starts);
    }
  }
  for (const [cause, counted] of counts) add(cause, [...counted.values()].map(sentenceForMany));
  return { byResource, ofClusters: [...ofClusters.values()].map(sentenceForMany) };
}
