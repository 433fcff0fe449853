import { describe, expect, it } from "vitest";
import { outgoing } from "../../../shared/state/transaction.ts";
import { HOUR, isoTime, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { NEW, OLD } from "../../support/documents.ts";
import { without } from "../guards.ts";
import { AGENT_GUARDS } from "./guards.ts";
import { loadAgents } from "./load.ts";
import type { Ship } from "./voyage.ts";

const NODES = ["s1", "w1", "w2"];

const { HOMES, voyage } = await loadAgents();
const unguarded = {
  expiry: await loadAgents([without(AGENT_GUARDS.expiry)]),
  basis: await loadAgents([without(AGENT_GUARDS.basis)]),
};

async function expectUpgradedOnce({ cluster, did, standing, cordoned }: Ship, nodes = NODES) {
  expect(await standing()).toMatchObject({ phase: "Succeeded" });
  expect(cluster.nodes().map(({ kubeletVersion }) => kubeletVersion)).toEqual(nodes.map(() => NEW));
  expect(did("podStarted").map(({ node }) => node)).toEqual(nodes);
  expect(cordoned()).toEqual([]);
}

/** The first cordon has just begun to wait for the agent. */
async function untilCordonWaits(ship: Ship) {
  let waits = false;
  ship.deployment.server.log.onHazard.push(() => {
    waits = true;
  });
  await ship.runUntil(() => waits);
}

/** Scripts in which the first cordon reaches the agent too late, or would. */
const LATE = {
  async pausedInTheTable(ship: Ship) {
    ship.apply();
    await untilCordonWaits(ship);
    ship.deployment.server.stall(8 * SECOND);
    ship.order("pause");
    await ship.runFor(2 * MINUTE);
  },
  async pausedOnItsWay(ship: Ship) {
    ship.apply();
    await untilCordonWaits(ship);
    ship.deployment.network.nextCallDelayMs = 8 * SECOND;
    await ship.runUntil(() => ship.deployment.network.nextCallDelayMs === 0);
    ship.order("pause");
    await ship.runFor(2 * MINUTE);
  },
  async frozenOnItsWay(ship: Ship) {
    const now = ship.world.timeline.now();
    ship.apply({}, { freezes: [{ name: "storm", from: isoTime(now + 3 * SECOND), to: isoTime(now + HOUR) }] });
    await untilCordonWaits(ship);
    ship.deployment.network.nextCallDelayMs = 4 * SECOND;
    await ship.runFor(2 * MINUTE);
  },
};

describe.each(Object.keys(HOMES))("an agent whose pipeline runs %s", (where) => {
  const sail = async (script) => expect(await voyage(where, script)).toEqual([]);

  it("is killed after each of its actions, before it can reply, and every node is upgraded once", () =>
    sail(async (ship) => {
      const kinds = new Set();
      ship.deployment.onActed = ({ kind }, worker) => {
        kinds.add(kind);
        worker.die();
      };
      ship.cluster.addPod({ name: "shop", node: "w1", controller: "ReplicaSet" });
      ship.apply({ drain: {} });
      await ship.runFor(HOUR);
      expect([...kinds]).toEqual(expect.arrayContaining(["putLease", "patchNode", "removePod", "createJob"]));
      await expectUpgradedOnce(ship);
    }));

  it("goes down with its own node, and sees that node through when both are back", () =>
    sail(async (ship) => {
      ship.deployment.replicas[0].node = "w1";
      ship.apply();
      await ship.runUntil(() => ship.did("podEnded", "w1").length > 0);
      ship.cluster.reboot("w1", { forMs: 2 * MINUTE });
      await ship.runFor(100 * SECOND);
      expect([ship.deployment.running, ship.cordoned()]).toEqual([[], ["w1"]]);
      expect(await ship.standing()).toMatchObject({ phase: "Blocked", reason: "Unreachable" });
      await ship.runFor(5 * MINUTE);
      await expectUpgradedOnce(ship);
    }));

  it("shares the calls with a second one, and every node is upgraded once", () =>
    sail(async (ship) => {
      const actors = new Set();
      ship.deployment.onActed = (_action, worker) => actors.add(worker);
      ship.deployment.addReplica();
      ship.apply();
      await ship.runFor(5 * MINUTE);
      expect(actors.size).toBe(2);
      expect(ship.did("cordon").map(({ node }) => node)).toEqual(NODES);
      await expectUpgradedOnce(ship);
    }));

  it("loses its link for an hour while idle: its cluster is Unreachable, and a node that joined catches up", () =>
    sail(async (ship) => {
      ship.apply();
      await ship.runFor(10 * MINUTE);
      ship.deployment.network.drop(HOUR, false);
      ship.cluster.addNode({ name: "w3", version: OLD });
      await ship.runFor(HOUR - SECOND);
      expect(await ship.listed()).toMatchObject({ reason: "Unreachable" });
      expect(await ship.standing()).toMatchObject({ phase: "Succeeded" });
      await ship.runFor(5 * MINUTE);
      expect((await ship.listed()).reason).toBeUndefined();
      await expectUpgradedOnce(ship, [...NODES, "w3"]);
    }));

  it("loses its link for an hour between nodes: none is cordoned meanwhile, and the rest follow by themselves", () =>
    sail(async (ship) => {
      ship.apply();
      await ship.runUntil(() => ship.did("podStarted", "s1").length > 0);
      // Or else the next node would begin in the pass that ends this one.
      ship.order("pause");
      await ship.runFor(MINUTE);
      ship.deployment.network.drop(HOUR, true);
      ship.order("resume");
      await ship.runFor(HOUR - SECOND);
      expect(await ship.standing()).toMatchObject({ phase: "Blocked", reason: "Unreachable" });
      expect([ship.did("versionChanged").length, ship.cordoned()]).toEqual([1, []]);
      await ship.runFor(3 * MINUTE);
      await expectUpgradedOnce(ship);
    }));

  it.each(NODES)("loses its link for an hour with %s at work: the upgrade goes on by itself", (node) =>
    sail(async (ship) => {
      ship.apply();
      await ship.runUntil(() => ship.did("podStarted", node).length > 0);
      ship.deployment.network.drop(HOUR, false);
      await ship.runFor(HOUR - SECOND);
      expect(await ship.standing()).toMatchObject({ phase: "Blocked", reason: "Unreachable" });
      await ship.runFor(5 * MINUTE);
      await expectUpgradedOnce(ship);
    }),
  );

  it("loses its link for three hours with a node at work: the cluster is lost, and a retry upgrades no node twice", () =>
    sail(async (ship) => {
      ship.apply();
      await ship.runUntil(() => ship.did("podStarted", "w1").length > 0);
      ship.deployment.network.drop(3 * HOUR, false);
      await ship.runFor(3 * HOUR + 5 * MINUTE);
      expect(await ship.standing()).toMatchObject({ phase: "Failed", reason: "LostDuringUpgrade" });
      expect(ship.cordoned()).toEqual(["w1"]);
      ship.order("retry");
      await ship.runFor(5 * MINUTE);
      await expectUpgradedOnce(ship);
    }));

  it("is silent when a rollout begins: its cluster is Unreachable, and catches up soon after it is back", () =>
    sail(async (ship) => {
      ship.deployment.network.drop(40 * MINUTE, true);
      await ship.runFor(3 * MINUTE);
      ship.apply();
      await ship.runFor(37 * MINUTE - SECOND);
      const unreachable = { reason: "Unreachable", message: expect.stringContaining("was last heard from") };
      expect([await ship.listed(), await ship.standing()]).toMatchObject([unreachable, unreachable]);
      expect(ship.cluster.history).toEqual([]);
      // Sooner than the next look that the pipeline would have taken by itself.
      await ship.runFor(MINUTE);
      expect((await ship.listed()).reason).toBeUndefined();
      await expectUpgradedOnce(ship);
    }));

  it("is so far away that planning takes seconds, and its cluster still says what blocks it", () =>
    sail(async (ship) => {
      ship.deployment.network.latencyMs = 400;
      ship.cluster.setReady("s1", false);
      ship.apply();
      await ship.runFor(MINUTE);
      expect(await ship.standing()).toMatchObject({ phase: "Blocked", reason: "NodeNotReady" });
    }));

  it("is so far away that each action expires while the cluster is read, and its cluster says so", () =>
    sail(async (ship) => {
      ship.deployment.network.latencyMs = 1700;
      ship.apply();
      const said = [];
      for (let second = 0; second < 180; second++) {
        await ship.runFor(SECOND);
        said.push((await ship.standing())?.message);
      }
      expect(said).toContainEqual(expect.stringContaining("Its connection is too slow"));
      ship.deployment.network.latencyMs = 0;
      await ship.runFor(5 * MINUTE);
      await expectUpgradedOnce(ship);
    }));

  it("is 1.4 s away and back, and still drains a node while the next in line has to wait for it", () =>
    sail(async (ship) => {
      ship.deployment.network.latencyMs = 700;
      ship.cluster.addWorkload({ name: "cni", kind: "DaemonSet" });
      ship.cluster.addWorkload({ name: "shop", nodes: ["w1", "w2"] });
      ship.apply({ concurrency: 2, drain: {} });
      await ship.runFor(15 * MINUTE);
      await expectUpgradedOnce(ship);
    }));

  it("is not asked again and again by looks that race each other over a slow link", () =>
    sail(async (ship) => {
      ship.deployment.network.latencyMs = 500;
      const before = ship.cluster.counts().reads.identity;
      const looks = Array.from({ length: 10 }, (_, n) =>
        outgoing({ type: "observe-cluster", cluster: "ship" }, n * 100),
      );
      void ship.user.home.queue.send(looks);
      await ship.runFor(5 * MINUTE);
      expect(ship.cluster.counts().reads.identity - before).toSatisfy(
        (reads) => reads > 0 && reads <= 2 * looks.length,
      );
    }));

  it.each([
    ["a pause while it waited in the table", LATE.pausedInTheTable, "basis", /after a pause was stored/],
    ["a pause while it was on its way", LATE.pausedOnItsWay, "expiry", /after a pause was stored/],
    ["a freeze began while it was on its way", LATE.frozenOnItsWay, "expiry", /after it had expired/],
  ])("does not carry out a cordon after %s, as it would without the guard", async (_when, script, guard, harm) => {
    await sail(async (ship) => {
      await script(ship);
      expect(ship.did("cordon")).toEqual([]);
    });
    expect(await unguarded[guard].voyage(where, script)).toContainEqual({
      promise: "Calendar",
      message: expect.stringMatching(harm),
    });
  });
});
