import { resourceSchema } from "../../shared/model/resource.ts";
import { isoTime, MINUTE, SECOND } from "../../shared/time/clock.ts";
import type { UserAct } from "./checker/contract.ts";
import { freezeFrom, windowsOf } from "./stage-calendar.ts";
import { type Site, TARGET_MINOR } from "./stage-fleet.ts";
import { type Document, drainOf, stagesOf, versionAfter, type Wishes } from "./stage-upgrades.ts";
import type { World } from "./world.ts";

interface Scene {
  world: World;
  dice: World["dice"];
  wishes: Wishes;
  upgrade: Document;
  plans: Document[];
  site: Site;
}

/** An act, and perhaps another that takes it back a while later. */
type Whim = (scene: Scene) => UserAct[];

export function applying(...documents: Document[]): UserAct {
  return { kind: "apply", resources: documents.map((each) => resourceSchema.parse(JSON.parse(JSON.stringify(each)))) };
}

export function importing({ cluster, labels }: Site): UserAct {
  return { kind: "import", cluster: cluster.name, labels };
}

function edited(document: Document, change: object): UserAct[] {
  Object.assign(document.spec, change);
  return [applying(document)];
}

function clusterAs({ cluster, labels }: Site, spec: object): UserAct {
  return applying({ apiVersion: "fleetroll/v1", kind: "Cluster", metadata: { name: cluster.name, labels }, spec });
}

function order(kind: "pause" | "resume" | "abort" | "retry" | "skip", { upgrade }: Scene, aim: object = {}): UserAct {
  return { kind, upgrade: upgrade.metadata.name, ...aim };
}

function aimOf({ dice, site: { cluster } }: Scene): object {
  return { cluster: cluster.name, node: dice.maybe(0.5, dice.pick(cluster.nodes()).name) };
}

/** What the user does through fleetroll, at any moment. */
export const WHIMS: Record<string, Whim> = {
  userPauses: (scene) => [order("pause", scene), order("resume", scene)],
  userPausesAll: () => [{ kind: "pauseAll" }, { kind: "resumeAll" }],
  userPausesCluster: ({ site }) => [clusterAs(site, { paused: true }), clusterAs(site, {})],
  userAborts: (scene) => [order("abort", scene), order("retry", scene)],
  userRetries: (scene) => [order("retry", scene, scene.dice.chance(0.5) ? aimOf(scene) : {})],
  userSkips: (scene) => [order("skip", scene, aimOf(scene))],
  userEditsTarget({ dice, upgrade, plans }) {
    const holders = upgrade.spec.kubernetes ? [upgrade.spec.kubernetes] : plans.map(({ spec }) => spec);
    if (holders[0].version === undefined) return [];
    const version = versionAfter(dice, holders[0].version);
    // A recipe's `via` would have a gap before the next minor.
    if (holders[0].via && version.startsWith(`v1.${TARGET_MINOR + 1}`))
      holders[0].via = [...new Set([...holders[0].via, `v1.${TARGET_MINOR}.5`])];
    for (const holder of holders) holder.version = version;
    return [applying(...plans, upgrade)];
  },
  userEditsPace({ dice, upgrade, plans }) {
    const pace = { concurrency: dice.between(1, 3), drain: dice.maybe(0.5, drainOf(dice)) };
    if (plans.length > 0) return edited(dice.pick(plans), pace);
    return edited(upgrade, { strategy: { ...upgrade.spec.strategy, [dice.pick(["servers", "workers"])]: pace } });
  },
  userEditsStages: ({ world, upgrade }) => edited(upgrade, { stages: stagesOf(world) }),
  userEditsCalendar({ dice, upgrade, world, site }) {
    const now = world.timeline.now();
    const calendar = dice.chance(0.6) ? { freezes: [freezeFrom(dice, now)] } : { windows: windowsOf(dice) };
    if (dice.chance(0.3)) return [clusterAs(site, calendar), clusterAs(site, {})];
    const override = dice.maybe(0.2, { windows: true, until: isoTime(now + MINUTE), reason: "an urgent fix" });
    return edited(upgrade, { ...calendar, override });
  },
  userExcludesVersion({ upgrade, plans }) {
    const version = plans[0]?.spec.version;
    if (version === undefined) return [];
    return [...edited(upgrade, { excludeVersions: [version] }), ...edited(upgrade, { excludeVersions: undefined })];
  },
  userRelabelsCluster({ site }) {
    site.labels = { ring: site.labels.ring === "canary" ? "production" : "canary" };
    return [clusterAs(site, {})];
  },
  userDeletesUpgrade: ({ upgrade }) => [
    { kind: "delete", what: "upgrades", name: upgrade.metadata.name },
    applying(upgrade),
  ],
  userDeletesPlan: ({ plans: [plan] }) =>
    plan ? [{ kind: "delete", what: "plans", name: plan.metadata.name }, applying(plan)] : [],
  userDeletesCluster: ({ site }) => [{ kind: "delete", what: "clusters", name: site.cluster.name }, importing(site)],
};

export function indulge(world: World, wishes: Wishes, name: string, perform: (act: UserAct) => void): void {
  const { dice } = world;
  const upgrade = dice.pick(wishes.documents.filter(({ kind }) => kind === "Upgrade"));
  const plans = wishes.documents.filter(({ metadata }) => upgrade.spec.plans?.includes(metadata.name));
  const [act, undo] = WHIMS[name]({ world, dice, wishes, upgrade, plans, site: dice.pick(world.sites) });
  if (!act) return;
  world.faults.record(name, upgrade.metadata.name);
  perform(act);
  if (undo && dice.chance(0.85)) world.lasting(dice.between(0, dice.pick([3, 20, 90]) * SECOND), () => perform(undo));
}
