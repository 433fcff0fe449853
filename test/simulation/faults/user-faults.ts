import { resourceSchema } from "../../../shared/model/resource.ts";
import { isoTime, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import type { UserCommand } from "../checker/contract.ts";
import { type FleetCluster, TARGET_MINOR } from "../generate-fleet.ts";
import {
  type Document,
  type Inputs,
  randomDrain,
  randomFreeze,
  randomStages,
  randomWindows,
  versionAfter,
} from "../generate-upgrades.ts";
import type { World } from "../world.ts";

interface FaultContext {
  world: World;
  random: World["random"];
  inputs: Inputs;
  upgrade: Document;
  plans: Document[];
  fleetCluster: FleetCluster;
}

/** Returns a command, and optionally a second that undoes it a while later. */
export type UserFault = (context: FaultContext) => UserCommand[];

export function applyCommand(...documents: Document[]): UserCommand {
  return { kind: "apply", resources: documents.map((each) => resourceSchema.parse(JSON.parse(JSON.stringify(each)))) };
}

export function importCommand({ cluster, labels }: FleetCluster): UserCommand {
  return { kind: "import", cluster: cluster.name, labels };
}

function edited(document: Document, change: object): UserCommand[] {
  Object.assign(document.spec, change);
  return [applyCommand(document)];
}

function clusterAs({ cluster, labels }: FleetCluster, spec: object): UserCommand {
  return applyCommand({ apiVersion: "fleetroll/v1", kind: "Cluster", metadata: { name: cluster.name, labels }, spec });
}

function upgradeCommand(
  kind: "pause" | "resume" | "abort" | "retry" | "skip",
  { upgrade }: FaultContext,
  target: object = {},
): UserCommand {
  return { kind, upgrade: upgrade.metadata.name, ...target };
}

function targetOf({ random, fleetCluster: { cluster } }: FaultContext): object {
  return { cluster: cluster.name, node: random.maybe(0.5, random.pick(cluster.nodes()).name) };
}

/** Commands that a user may run at any moment. */
export const USER_FAULTS: Record<string, UserFault> = {
  userPauses: (context) => [upgradeCommand("pause", context), upgradeCommand("resume", context)],
  userPausesAll: () => [{ kind: "pauseAll" }, { kind: "resumeAll" }],
  userPausesCluster: ({ fleetCluster }) => [clusterAs(fleetCluster, { paused: true }), clusterAs(fleetCluster, {})],
  userAborts: (context) => [upgradeCommand("abort", context), upgradeCommand("retry", context)],
  userRetries: (context) => [upgradeCommand("retry", context, context.random.chance(0.5) ? targetOf(context) : {})],
  userSkips: (context) => [upgradeCommand("skip", context, targetOf(context))],
  userEditsTarget({ random, upgrade, plans }) {
    const holders = upgrade.spec.kubernetes ? [upgrade.spec.kubernetes] : plans.map(({ spec }) => spec);
    if (holders[0]?.version === undefined) return [];
    const version = versionAfter(random, holders[0].version);
    // A recipe's `via` would have a gap before the next minor.
    if (holders[0].via && version.startsWith(`v1.${TARGET_MINOR + 1}`))
      holders[0].via = [...new Set([...holders[0].via, `v1.${TARGET_MINOR}.5`])];
    for (const holder of holders) holder.version = version;
    return [applyCommand(...plans, upgrade)];
  },
  userEditsPace({ random, upgrade, plans }) {
    const pace = { concurrency: random.between(1, 3), drain: random.maybe(0.5, randomDrain(random)) };
    if (plans.length > 0) return edited(random.pick(plans), pace);
    return edited(upgrade, { strategy: { ...upgrade.spec.strategy, [random.pick(["servers", "workers"])]: pace } });
  },
  userEditsStages: ({ world, upgrade }) => edited(upgrade, { stages: randomStages(world) }),
  userEditsCalendar({ random, upgrade, world, fleetCluster }) {
    const now = world.timeline.now();
    const calendar = random.chance(0.6) ? { freezes: [randomFreeze(random, now)] } : { windows: randomWindows(random) };
    if (random.chance(0.3)) return [clusterAs(fleetCluster, calendar), clusterAs(fleetCluster, {})];
    const override = random.maybe(0.2, { windows: true, until: isoTime(now + MINUTE), reason: "an urgent fix" });
    return edited(upgrade, { ...calendar, override });
  },
  userExcludesVersion({ upgrade, plans }) {
    const version = plans[0]?.spec.version;
    if (version === undefined) return [];
    return [...edited(upgrade, { excludeVersions: [version] }), ...edited(upgrade, { excludeVersions: undefined })];
  },
  userRelabelsCluster({ fleetCluster }) {
    fleetCluster.labels = { ring: fleetCluster.labels.ring === "canary" ? "production" : "canary" };
    return [clusterAs(fleetCluster, {})];
  },
  userDeletesUpgrade: ({ upgrade }) => [
    { kind: "delete", what: "upgrades", name: upgrade.metadata.name },
    applyCommand(upgrade),
  ],
  userDeletesPlan: ({ plans: [plan] }) =>
    plan ? [{ kind: "delete", what: "plans", name: plan.metadata.name }, applyCommand(plan)] : [],
  userDeletesCluster: ({ fleetCluster }) => [
    { kind: "delete", what: "clusters", name: fleetCluster.cluster.name },
    importCommand(fleetCluster),
  ],
};

export function injectUserFault(
  world: World,
  inputs: Inputs,
  name: string,
  perform: (command: UserCommand) => void,
  faults = USER_FAULTS,
): void {
  const { random } = world;
  const upgrade = random.pick(inputs.documents.filter(({ kind }) => kind === "Upgrade"));
  const plans = inputs.documents.filter(({ metadata }) => upgrade.spec.plans?.includes(metadata.name));
  const [command, undo] = faults[name]({
    world,
    random,
    inputs,
    upgrade,
    plans,
    fleetCluster: random.pick(world.fleetClusters),
  });
  if (!command) return;
  world.faults.record(name, upgrade.metadata.name);
  perform(command);
  if (undo && random.chance(0.85))
    world.undoAfter(random.between(0, random.pick([3, 20, 90]) * SECOND), () => perform(undo));
}
