import { apiFor } from "../../../functions/api/api.ts";
import { QUEUES } from "../../../shared/model/messages.ts";
import { HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { OLD, plan, upgrade } from "../../support/documents.ts";
import type { Violation } from "../checker/contract.ts";
import { applyCommand, importCommand } from "../faults/user-faults.ts";
import { Home } from "../home.ts";
import { runEmbedded, runOnLambda } from "../runtimes.ts";
import { withVirtualTime } from "../scheduler.ts";
import { User } from "../user.ts";
import { World } from "../world.ts";
import { Agents } from "./agents.ts";

export const HOMES = { "on Lambda": runOnLambda, embedded: runEmbedded };

function stageShip(_dice, fleet) {
  const nodes = ["s1", "w1", "w2"].map((name) => ({
    name,
    roles: name === "s1" ? ["control-plane"] : [],
    version: OLD,
  }));
  return [{ cluster: fleet.add({ name: "ship", nodes, jobMs: 3 * SECOND }), labels: {} }];
}

/** One cluster of three nodes with an agent, and no fault but those that the script brings about. */
function shipIn(world: World, where: keyof typeof HOMES) {
  const { scheduler, timeline, checker, violations } = world;
  const [cluster] = world.clusters;
  const user = new User(new Home(world, "a"));
  HOMES[where](user.home);
  const deployment = world.agents.addDeployment(user.home, cluster);
  deployment.addReplica();
  const api = apiFor(user.home.faultFreeContext(), "user");
  const run = (ms: number, done = (): boolean => false): Promise<void> =>
    scheduler.runUntil(timeline.now() + ms, () => {
      violations.push(...checker.afterStep());
      return !done();
    });
  const did = (type: string, node?: string) =>
    cluster.history.filter((entry) => entry.type === type && (node ?? entry.node) === entry.node);
  return {
    ...{ world, cluster, deployment, user, api, did },
    runFor: (ms: number) => run(ms),
    async runUntil(done: () => boolean): Promise<void> {
      await run(HOUR, done);
      if (!done()) throw new Error(`This had not come true after an hour: ${done}`);
    },
    /** Upgrades every node, one at a time. */
    apply: (ofPlan = {}, ofUpgrade = {}): void =>
      void user.run(applyCommand(plan("all", ofPlan), upgrade("up", ["all"], ofUpgrade))),
    order: (kind: "pause" | "resume" | "retry"): void => void user.run({ kind, upgrade: "up" }),
    /** The cluster's part in the rollout. */
    standing: async () => (await api.status({ upgrade: "up" })).clusters[0],
    /** What `get clusters` shows. */
    listed: async () => (await api.listClusters({})).items[0].status,
    cordoned: () => cluster.nodes().flatMap(({ name, unschedulable }) => (unschedulable ? name : [])),
  };
}

export type Ship = ReturnType<typeof shipIn>;

/** Plays the script, and gives what the checker has found in it and at its end. */
export async function voyage(where: keyof typeof HOMES, script: (ship: Ship) => Promise<void>): Promise<Violation[]> {
  const world = new World(1, 0, false, stageShip);
  world.agents = new Agents(world, 1);
  await withVirtualTime(world.timeline, async () => {
    const ship = shipIn(world, where);
    void ship.user.run(importCommand(world.fleetClusters[0]));
    await ship.runFor(5 * SECOND);
    await script(ship);
    const { home } = ship.user;
    const before = home.handled;
    await ship.runFor(5 * MINUTE);
    const deadLetters = (await Promise.all(QUEUES.map((queue) => home.queue.deadLetters(queue, 10)))).flat().length;
    const idlePeriod = { ms: 5 * MINUTE, messages: home.handled - before };
    world.violations.push(...(await world.checker.atEnd([{ pipeline: "a", api: ship.api, deadLetters, idlePeriod }])));
  });
  return world.violations;
}
