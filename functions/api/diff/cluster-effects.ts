import { once } from "../../../shared/data/collections.ts";
import { isApproved } from "../../../shared/engine/rollout/stage-gate.ts";
import { type ClusterRecord, isImported } from "../../../shared/model/records/cluster-record.ts";
import { NO_STAGE } from "../../../shared/model/records/cluster-rollout.ts";
import { calendarEffects } from "./calendar-effects.ts";
import type { Fleet, Fleets } from "./fleet.ts";
import { calendarKey, type Placement, place } from "./placement.ts";
import { startsRollout } from "./rollout-effects.ts";
import { type ClusterEffect, keyOf } from "./sentences.ts";
import { type Start, startFinder } from "./starts.ts";

// Compares one cluster before and after a change.

/** Undefined for a stage that needs none. */
function approvalOf({ upgrades }: Fleet, upgrade: string, stage: string): "given" | "awaited" | undefined {
  const { record, rollout } = upgrades.get(upgrade) ?? {};
  if (!record?.resource.spec.stages?.some(({ name, approval }) => name === stage && approval)) return undefined;
  return rollout && isApproved(rollout, stage) ? "given" : "awaited";
}

/** Names an approval that a cluster gets past by entering a stage. `left` has the stages that it leaves for it. */
function bypassOf({ before, after }: Fleets, upgrade: string, stage: string, left: [string, string][]): string {
  const approval = approvalOf(after, upgrade, stage);
  if (approval === "given") return ", which is already approved";
  const [skippedIn, skipped] = left.find((place) => approvalOf(before, ...place)) ?? [];
  if (approval || skipped === undefined) return "";
  return `, which needs no approval${skippedIn === upgrade ? "" : `, unlike stage ${skipped} of Upgrade ${skippedIn}`}`;
}

function moveEffects(fleets: Fleets, before: Placement | undefined, after: Placement | undefined): ClusterEffect[] {
  const left = [...(before?.stages ?? [])].filter(([name]) => !after?.stages.has(name));
  return [...new Set([...(before?.stages.keys() ?? []), ...(after?.stages.keys() ?? [])])].flatMap((name) => {
    const [was, is, owner] = [before?.stages.get(name), after?.stages.get(name), `Upgrade ${name}`];
    if (was === is) return [];
    if (is === undefined) return { start: "Takes", end: ` out of ${owner}`, owner };
    if (is === NO_STAGE)
      return { start: "Leaves", end: ` in no stage of ${owner}, which upgrades no such cluster`, owner };
    const enters = was === undefined || was === NO_STAGE;
    const to = ` to stage ${is} of ${owner}${bypassOf(fleets, name, is, enters ? left : [[name, was]])}`;
    return { start: enters ? "Adds" : "Moves", end: enters ? to : ` from stage ${was}${to}`, owner, frees: name };
  });
}

function ownEffects(before: ClusterRecord | undefined, after: ClusterRecord | undefined): ClusterEffect[] {
  if (!after) return before && isImported(before) ? [{ start: "Deletes the credential of" }] : [];
  if (!before) return [{ start: "Declares", end: ", which nothing reaches before an import" }];
  if (Boolean(before.spec.paused) === Boolean(after.spec.paused)) return [];
  return [after.spec.paused ? { start: "Pauses" } : { start: "Ends the pause of", frees: true }];
}

function explains({ frees, blocked }: ClusterEffect, upgrade: string, { at }: Start): boolean {
  return (frees === true || frees === upgrade) && (blocked?.(at) ?? true);
}

/** An effect on one cluster, with the starts that it brings forward. */
interface EffectWithStarts {
  effect: ClusterEffect;
  starts: Start[];
  /** It would not come about if the Cluster stayed as it is. */
  needsCluster: boolean;
}

/** Clusters that are alike share the work. */
export function clusterComparer(fleets: Fleets, now: number): (name: string) => EffectWithStarts[] {
  const { before, after } = fleets;
  const [startBefore, startAfter] = [startFinder(before, now), startFinder(after, now)];
  const ofCalendars = new Map<string, ClusterEffect[]>();
  const restarted = new Set(
    [...after.upgrades].flatMap(([name, upgrade]) => (startsRollout(before.upgrades.get(name), upgrade) ? name : [])),
  );

  function between(was: Placement | undefined, is: Placement | undefined): ClusterEffect[] {
    const bound =
      was && is && once(ofCalendars, calendarKey(was) + calendarKey(is), () => calendarEffects(was, is, now));
    return [...ownEffects(was?.cluster, is?.cluster), ...(bound ?? []), ...moveEffects(fleets, was, is)];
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
      starts: sooner.flatMap(([upgrade, start]) => (explains(effect, upgrade, start) ? start : [])),
      needsCluster: !regardless.has(keyOf(effect)),
    }));
    const unexplained = sooner.filter(
      ([upgrade, start]) => start.stageOpen && !effects.some((each) => explains(each, upgrade, start)),
    );
    const others = unexplained.map(([upgrade]): EffectWithStarts => {
      const owner = `Upgrade ${upgrade}`;
      return {
        effect: { start: `Lets ${owner} start nodes within 24 hours on`, owner, frees: upgrade },
        starts: [],
        needsCluster: false,
      };
    });
    return [...found, ...others];
  };
}
