import { apiFor } from "../../functions/api/api.ts";
import { UserError } from "../../shared/errors.ts";
import { SECOND } from "../../shared/time/clock.ts";
import type { UserCommand } from "./checker/contract.ts";
import { HARMLESS } from "./faults/call-faults.ts";
import { CLUSTER_FAULTS, injectClusterFault } from "./faults/cluster-faults.ts";
import { EXCEPTIONS } from "./faults/exceptions.ts";
import { orderRollback, pickRelease } from "./faults/going-back.ts";
import { applyCommand, importCommand, injectUserFault, USER_FAULTS } from "./faults/user-faults.ts";
import { generateUpgrades, type Inputs } from "./generate-upgrades.ts";
import { Home } from "./home.ts";
import { scheduleHookFaults } from "./hooks.ts";
import { runEmbedded, runOnLambda } from "./runtimes.ts";
import { User } from "./user.ts";
import type { World } from "./world.ts";

/** Returns false if there was nothing to apply it to, and is then tried again later. */
type Injection = () => unknown;

function injectAfter(world: World, ms: number, inject: Injection): void {
  const { scheduler, random } = world;
  const attempt = (): void => {
    if (world.faultsStoppedAt === undefined && inject() === false)
      injectAfter(world, random.between(0, 2 * SECOND), inject);
  };
  scheduler.after(ms, () => scheduler.duringHandler(random.pick([1, 3 * SECOND]), attempt));
}

/** Usually just after one of fleetroll's actions, when a fault does the most harm. */
export function injectSometime(world: World, withinMs: number, inject: Injection): void {
  const { random } = world;
  if (random.chance(0.35)) {
    // Early more often than late, since many rollouts are over soon.
    injectAfter(world, Math.floor(random.fraction() ** 2 * withinMs), inject);
    return;
  }
  let actions = random.between(1, random.pick(world.profile.theme ? [8, 30, 80] : [3, 8, 20]));
  world.onAction.push(() => --actions === 0 && injectAfter(world, 0, inject));
}

/** These faults must be in place before a Job is created, or before the preflight. */
const EARLY = /InJob|^job|^image|Pressure|NotReady|^rival|^removed/;

const COMMON_CLUSTER_FAULTS = ["jobDeleted", "jobDeleted", "serverDown", "serverDown", "userCordons", "jobRebootsNode"];
const COMMON_USER_FAULTS = ["userPauses", "userPauses", "userEditsTarget", "userEditsTarget", "userRetries"];

/** Some are repeated, since a second fault finds what the first left behind. */
function someOf(random: World["random"], names: string[], kinds: number): string[] {
  return Array.from({ length: kinds }, () => Array(random.pick([1, 1, 1, 2, 3])).fill(random.pick(names))).flat();
}

/** Pauses or aborts at the worst moment: an action has been decided and recorded, but not yet sent. */
function stopBeforeSending(world: World, users: User[]): void {
  const { random } = world;
  let left = random.between(1, random.pick([2, 8]));
  world.beforeHazard = ({ pipeline, upgrade }) => {
    if (--left !== 0 || world.faultsStoppedAt !== undefined) return 0;
    const user = users.find(({ home }) => home.name === pipeline);
    const [stop, goOn] = random.pick([
      ["pause", "resume"],
      ["abort", "retry"],
    ] as const);
    world.faults.record("userStopsBeforeSending", upgrade);
    void user.run({ kind: stop, upgrade });
    world.undoAfter(random.between(5, 60) * SECOND, () => void user.run({ kind: goOn, upgrade }));
    return random.between(1, 12 * SECOND);
  };
}

/** A canary that had passed goes down, for good or for a while, before the next stage is approved. */
function killCanary(world: World): void {
  const { random, fleetClusters } = world;
  const { cluster } = fleetClusters[0];
  if (world.faults.injected.canaryDiesBeforeApproval) return;
  const forMs = random.maybe(0.5, random.between(5, 90) * SECOND);
  if (random.chance(0.3)) cluster.takeApiAway({ forMs });
  else cluster.reboot(random.pick(cluster.nodes()).name, { forMs });
  world.faults.record("canaryDiesBeforeApproval", cluster.name);
  world.checker.resample();
}

export const TIMED_FAULTS = ["userStopsBeforeSending", "canaryDiesBeforeApproval"];

/** Reads the status as a person would, and, while the faults last, approves stages and retries failures. */
export async function checkStatus(user: User, inputs: Inputs): Promise<void> {
  const { world, name } = user.home;
  const api = apiFor(user.home.faultFreeContext(), "user");
  for (const { metadata, spec } of inputs.documents.filter(({ kind }) => kind === "Upgrade")) {
    const status = await api.status({ upgrade: metadata.name }).catch((error) => {
      if (!(error instanceof UserError)) world.sawError(`${name}, at status,`, error);
    });
    if (!status) continue;
    world.sawReasonsIn(JSON.stringify(status));
    world.trace?.detail(`${name} status: ${JSON.stringify(status)}`);
    if (world.faultsStoppedAt !== undefined) continue;
    const mayRollBack = world.profile.theme === "going-back" && !status.rollback;
    if (mayRollBack && world.random.chance(status.ended ? 0.7 : 0.15)) orderRollback(world, user, inputs);
    else if ((status.counts.Failed || status.reason === "HookFailed") && world.random.chance(0.5))
      void user.run({ kind: "retry", upgrade: metadata.name });
    if (status.reason === "NothingVerified" && world.random.chance(0.3)) {
      void user.run({ kind: "skip", upgrade: metadata.name, stage: "canary" });
    }
    if (status.reason !== "ApprovalNeeded") continue;
    const approve = (): void => {
      for (const stage of spec.stages?.filter(({ approval }) => approval) ?? []) {
        void user.run({ kind: "approve", upgrade: metadata.name, stage: stage.name });
      }
    };
    if (world.profile.canaryDies && status.stages[0].phase === "Succeeded") killCanary(world);
    world.scheduler.after(world.random.between(1, 3 * SECOND), approve);
  }
}

/** Some rollbacks come while a node's upgrade is under way. `checkStatus` orders others later. */
function scheduleGoingBack(world: World, users: User[], inputs: Inputs): void {
  const { random } = world;
  pickRelease(world);
  if (random.chance(0.3)) return;
  let actions = random.between(6, random.pick([15, 30, 50]));
  const order = (): void => orderRollback(world, random.pick(users), inputs);
  world.onAction.push(() => --actions === 0 && injectAfter(world, random.pick([0, 0, 5, 50]) * SECOND, order));
}

function addPipeline(world: World, name: string, inputs: Inputs, afterMs: number): User {
  const user = new User(new Home(world, name));
  const onLambda = world.random.chance(0.6);
  world.trace?.note(`${name} runs ${onLambda ? "on Lambda" : "embedded"}`);
  (onLambda ? runOnLambda : runEmbedded)(user.home);
  world.scheduler.after(afterMs, async () => {
    const late =
      world.fleetClusters.length > 1 ? world.random.maybe(0.15, world.random.pick(world.fleetClusters)) : undefined;
    for (const fleetCluster of world.fleetClusters)
      if (fleetCluster !== late) await user.runUntilAnswered(importCommand(fleetCluster));
    await user.runUntilAnswered(applyCommand(...inputs.documents));
    if (late)
      world.undoAfter(world.random.between(0, 60 * SECOND), () => void user.runUntilAnswered(importCommand(late)));
  });
  return user;
}

/** Sets up the pipelines, and schedules all the faults of the next `faultsMs`. */
export function scheduleScenario(world: World, faultsMs: number): { users: User[]; inputs: Inputs } {
  const { random, scheduler, profile } = world;
  world.trace?.note(`the profile is ${JSON.stringify(profile)}`);
  for (const { cluster } of world.fleetClusters) {
    const nodes = cluster
      .nodes()
      .map((node) => `${node.name} ${node.kubeletVersion}${node.unschedulable ? " cordoned" : ""}`);
    world.trace?.note(`${cluster.name} has ${nodes.join(", ")}`);
    for (const { name, kind, pinned, pods } of world.trace ? cluster.workloads() : []) {
      world.trace?.note(
        `${cluster.name} runs ${kind} ${name}${pinned ? ", pinned," : ""} on ${pods.map(({ node }) => node)}`,
      );
    }
  }
  world.faults.enableSome(profile.harmlessOnly);
  const inputs = generateUpgrades(world);
  const users = [addPipeline(world, "a", inputs, 0)];
  if (random.chance(0.1)) users.push(addPipeline(world, "b", inputs, random.between(0, 20 * SECOND)));

  // Both pipelines get every apply. Any other command goes to one of them.
  const perform = (command: UserCommand): void => {
    for (const user of command.kind === "apply" ? users : [random.pick(users)]) void user.run(command);
  };
  const clusterFaults = [...Object.keys(CLUSTER_FAULTS), ...COMMON_CLUSTER_FAULTS].filter(
    (name) => !profile.harmlessOnly || HARMLESS.includes(name),
  );
  for (const name of someOf(
    random,
    clusterFaults,
    random.pick(profile.theme ? [0, 0, 1, 1, 2, 4] : [0, 1, 2, 3, 4, 6]),
  )) {
    const happen = (): boolean => injectClusterFault(world, inputs, name);
    if (EARLY.test(name) && random.chance(0.6)) injectAfter(world, random.between(0, 2 * SECOND), happen);
    else injectSometime(world, faultsMs, happen);
  }
  for (const name of someOf(
    random,
    [...Object.keys(USER_FAULTS), ...COMMON_USER_FAULTS],
    profile.harmlessOnly ? 0 : random.pick([0, 0, 1, 1, 2, 4]),
  )) {
    injectSometime(world, faultsMs, () => injectUserFault(world, inputs, name, perform));
  }
  if (!profile.harmlessOnly && random.chance(0.06)) stopBeforeSending(world, users);
  if (profile.theme === "exceptions") {
    const common = ["userAppliesCalendar", "userHolds", "userHolds", "userExpedites", "userExpedites"];
    for (const name of someOf(random, [...Object.keys(EXCEPTIONS), ...common], random.between(1, 4)))
      injectSometime(world, faultsMs, () => injectUserFault(world, inputs, name, perform, EXCEPTIONS));
  }
  if (world.hasHooks && !profile.harmlessOnly) scheduleHookFaults(world);
  if (profile.theme === "going-back") scheduleGoingBack(world, users, inputs);
  for (const user of users) {
    injectSometime(world, faultsMs, () => void checkStatus(user, inputs));
    for (const share of [0.2, 0.5, 0.99]) scheduler.after(share * faultsMs, () => void checkStatus(user, inputs));
  }
  return { users, inputs };
}
