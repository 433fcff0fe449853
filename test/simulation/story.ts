import { apiFor } from "../../functions/api/api.ts";
import { UserError } from "../../shared/errors.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { ACCIDENTS, befall } from "./accidents.ts";
import type { UserAct } from "./checker/contract.ts";
import { runEmbedded } from "./embedded-home.ts";
import { HARMLESS } from "./faults.ts";
import { Home } from "./home.ts";
import { runOnLambda } from "./lambda-home.ts";
import { stageUpgrades, type Wishes } from "./stage-upgrades.ts";
import { strikeAfter, strikeSometime } from "./timing.ts";
import { User } from "./user.ts";
import { applying, importing, indulge, WHIMS } from "./whims.ts";
import type { World } from "./world.ts";

/** These have to be there before a Job is, or before the preflight. */
const EARLY = /InJob|^job|^image|Pressure|NotReady|^rival|^removed/;

const COMMON_ACCIDENTS = ["jobDeleted", "jobDeleted", "serverDown", "serverDown", "userCordons", "jobRebootsNode"];
const COMMON_WHIMS = ["userPauses", "userPauses", "userEditsTarget", "userEditsTarget", "userRetries"];

/** Some come several times over, since a second blow finds what the first has left. */
function someOf(dice: World["dice"], names: string[], kinds: number): string[] {
  return Array.from({ length: kinds }, () => Array(dice.pick([1, 1, 1, 2, 3])).fill(dice.pick(names))).flat();
}

/** The worst moment for a stop: an action has been decided and recorded, and has yet to be sent. */
function stopBeforeSending(world: World, users: User[]): void {
  const { dice } = world;
  let left = dice.between(1, dice.pick([2, 8]));
  world.beforeHazard = ({ pipeline, upgrade }) => {
    if (--left !== 0 || world.healedAt !== undefined) return 0;
    const user = users.find(({ home }) => home.name === pipeline);
    const [stop, goOn] = dice.pick([
      ["pause", "resume"],
      ["abort", "retry"],
    ] as const);
    world.faults.record("userStopsBeforeSending", upgrade);
    void user.does({ kind: stop, upgrade });
    world.lasting(dice.between(5, 60) * SECOND, () => void user.does({ kind: goOn, upgrade }));
    return dice.between(1, 12 * SECOND);
  };
}

/** A canary that had passed goes down, for good or for a while, before the next stage is approved. */
function killCanary(world: World): void {
  const { dice, sites } = world;
  const { cluster } = sites[0];
  if (world.faults.struck.canaryDiesBeforeApproval) return;
  const forMs = dice.maybe(0.5, dice.between(5, 90) * SECOND);
  if (dice.chance(0.3)) cluster.takeApiAway({ forMs });
  else cluster.reboot(dice.pick(cluster.nodes()).name, { forMs });
  world.faults.record("canaryDiesBeforeApproval", cluster.name);
  world.checker.look();
}

export const TIMED_FAULTS = ["userStopsBeforeSending", "canaryDiesBeforeApproval"];

/** Reads the status as a person would, and, while the faults last, approves stages and retries failures. */
export async function lookIn(user: User, wishes: Wishes): Promise<void> {
  const { world, name } = user.home;
  const api = apiFor(user.home.calmContext(), "user");
  for (const { metadata, spec } of wishes.documents.filter(({ kind }) => kind === "Upgrade")) {
    const status = await api.status({ upgrade: metadata.name }).catch((error) => {
      if (!(error instanceof UserError)) world.sawError(`${name}, at status,`, error);
    });
    if (!status) continue;
    world.sawReasonsIn(JSON.stringify(status));
    world.trace?.detail(`${name} status: ${JSON.stringify(status)}`);
    if (world.healedAt !== undefined) continue;
    if (status.counts.Failed && world.dice.chance(0.5)) void user.does({ kind: "retry", upgrade: metadata.name });
    if (status.reason === "NothingVerified" && world.dice.chance(0.3)) {
      void user.does({ kind: "skip", upgrade: metadata.name, stage: "canary" });
    }
    if (status.reason !== "ApprovalNeeded") continue;
    const approve = (): void => {
      for (const stage of spec.stages?.filter(({ approval }) => approval) ?? []) {
        void user.does({ kind: "approve", upgrade: metadata.name, stage: stage.name });
      }
    };
    if (world.plot.canaryDies && status.stages[0].phase === "Succeeded") killCanary(world);
    world.scheduler.after(world.dice.between(1, 3 * SECOND), approve);
  }
}

function addPipeline(world: World, name: string, wishes: Wishes, afterMs: number): User {
  const user = new User(new Home(world, name));
  const onLambda = world.dice.chance(0.6);
  world.trace?.note(`${name} runs ${onLambda ? "on Lambda" : "embedded"}`);
  (onLambda ? runOnLambda : runEmbedded)(user.home);
  world.scheduler.after(afterMs, async () => {
    const late = world.sites.length > 1 ? world.dice.maybe(0.15, world.dice.pick(world.sites)) : undefined;
    for (const site of world.sites) if (site !== late) await user.insists(importing(site));
    await user.insists(applying(...wishes.documents));
    if (late) world.lasting(world.dice.between(0, 60 * SECOND), () => void user.insists(importing(late)));
  });
  return user;
}

/** Sets up the pipelines, and lays down all that is to go wrong in the next `stormMs`. */
export function stageStory(world: World, stormMs: number): { users: User[]; wishes: Wishes } {
  const { dice, scheduler, plot } = world;
  world.trace?.note(`the plot is ${JSON.stringify(plot)}`);
  for (const { cluster } of world.sites) {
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
  world.faults.begin(plot.calm);
  const wishes = stageUpgrades(world);
  const users = [addPipeline(world, "a", wishes, 0)];
  if (dice.chance(0.1)) users.push(addPipeline(world, "b", wishes, dice.between(0, 20 * SECOND)));

  // Two pipelines are given the same files. An order goes to one of them.
  const perform = (act: UserAct): void => {
    for (const user of act.kind === "apply" ? users : [dice.pick(users)]) void user.does(act);
  };
  const accidents = [...Object.keys(ACCIDENTS), ...COMMON_ACCIDENTS].filter(
    (name) => !plot.calm || HARMLESS.includes(name),
  );
  for (const name of someOf(dice, accidents, dice.pick([0, 1, 2, 3, 4, 6]))) {
    const happen = (): boolean => befall(world, wishes, name);
    if (EARLY.test(name) && dice.chance(0.6)) strikeAfter(world, dice.between(0, 2 * SECOND), happen);
    else strikeSometime(world, stormMs, happen);
  }
  for (const name of someOf(
    dice,
    [...Object.keys(WHIMS), ...COMMON_WHIMS],
    plot.calm ? 0 : dice.pick([0, 0, 1, 1, 2, 4]),
  )) {
    strikeSometime(world, stormMs, () => indulge(world, wishes, name, perform));
  }
  if (!plot.calm && dice.chance(0.06)) stopBeforeSending(world, users);
  for (const user of users) {
    strikeSometime(world, stormMs, () => void lookIn(user, wishes));
    for (const share of [0.2, 0.5, 0.99]) scheduler.after(share * stormMs, () => void lookIn(user, wishes));
  }
  return { users, wishes };
}
