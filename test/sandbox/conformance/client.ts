import { describe, expect, it, vi } from "vitest";
import { ClusterError } from "../../../shared/errors.ts";
import { aJob, DONE, NEW_VERSION } from "./fixture.ts";

export function clientContract() {
  describe("a client", () => {
    it("gives the same identity as every other client of its cluster", async ({ read, world }) => {
      const identity = await read({ kind: "identity" });
      expect(identity).toEqual({ uid: expect.stringMatching(/.{8}/), version: expect.stringMatching(/^v1\.\d+\.\d+/) });
      expect(await world.connect().read({ kind: "identity" })).toEqual(identity);
    });

    it("sends nothing after an action's expiry", async ({ client, world, node }) => {
      const before = await node();
      const cordon = { kind: "patchNode", name: "w1", resourceVersion: before.resourceVersion, unschedulable: true };
      expect(await client.act(cordon, world.now() - 1)).toEqual({ result: "expired" });
      expect(await node()).toEqual(before);
    });

    it("rejects reads and actions while the cluster is away, and works once it is back", async ({
      world,
      node,
      act,
    }) => {
      const { resourceVersion } = await node();
      const cordon = { kind: "patchNode", name: "w1", resourceVersion, unschedulable: true };
      world.setReachable(false);
      for (const error of await Promise.all([node(), act(cordon)].map((call) => call.catch((thrown) => thrown)))) {
        expect(error).toBeInstanceOf(ClusterError);
        expect(error.reason).toBe("Unreachable");
      }
      world.setReachable(true);
      expect(await world.until(() => act(cordon))).toEqual(DONE);
    });

    it("rejects reads and actions when its credential is not accepted", async ({ world }) => {
      const client = world.connectAsStranger();
      const unauthorized = { reason: "Unauthorized" };
      await expect(client.read({ kind: "node", name: "w1" })).rejects.toMatchObject(unauthorized);
      await expect(client.act({ kind: "createNamespace", name: "new" }, world.now() + 60_000)).rejects.toMatchObject(
        unauthorized,
      );
    });

    it("names a missing permission, except where it can do without the answer", async ({ world }) => {
      const client = await world.connectAsNodeReader();
      const { resourceVersion } = await client.read({ kind: "node", name: "w1" });
      const cordon = { kind: "patchNode", name: "w1", resourceVersion, unschedulable: true };
      expect(await client.act(cordon, world.now() + 60_000)).toEqual({
        result: "refused",
        status: 403,
        message: expect.stringContaining('cannot patch resource "nodes"'),
      });
      const forbidden = { reason: "Forbidden", message: expect.stringMatching(/pods|jobs/) };
      for (const read of [
        { kind: "pods", node: "w1" },
        { kind: "jobs", node: "w1" },
        { kind: "dryRun", job: aJob() },
      ]) {
        await expect(client.read(read)).rejects.toMatchObject(forbidden);
      }
      expect(await client.read({ kind: "warning", namespace: "default", uid: "any" })).toBeNull();
      expect(await client.read({ kind: "logs", namespace: "default", pod: "any", mask: [] })).toEqual([]);
      expect(await client.read({ kind: "rivalPlans", names: ["agent-plan"] })).toEqual([]);
    });

    it("says which of some permissions its credential has, in the order asked", async ({ world, read }) => {
      const wanted = [
        { verb: "patch", group: "", resource: "nodes" },
        { verb: "list", group: "", resource: "nodes" },
        { verb: "get", group: "", resource: "pods/log", namespace: "default" },
        { verb: "get", group: "", resource: "nodes", name: "w1" },
      ];
      expect(await read({ kind: "permissions", wanted })).toEqual([true, true, true, true]);
      const reader = await world.connectAsNodeReader();
      expect(await reader.read({ kind: "permissions", wanted })).toEqual([false, true, false, true]);
      expect(await reader.read({ kind: "permissions", wanted: [] })).toEqual([]);
    });

    it("gives answers that a caller may keep, which later changes leave alone", async ({ client, node, patchNode }) => {
      client.watch(() => {});
      const before = await node();
      const copy = JSON.parse(JSON.stringify(before));
      await patchNode({ labels: { tier: "gold" }, annotations: { "fleetroll/step": "1" } });
      expect(before).toEqual(copy);
    });
  });

  describe("a client that watches", () => {
    /** Gives a function that waits for a callback after which `check` passes: what a caller that never polls sees. */
    async function watching({ client, world, node, jobs }) {
      let calls = 0;
      client.watch(() => calls++);
      await Promise.all([node(), jobs()]);
      return async (change, check) => {
        let seen = calls;
        await change();
        await world.until(async () => {
          if (calls === seen) return false;
          seen = calls;
          await check();
          return true;
        });
      };
    }

    it("calls back when a node changes, joins or leaves", async ({ client, world, node, jobs }) => {
      const heard = await watching({ client, world, node, jobs });
      await heard(
        () => world.setReady("w1", false),
        async () => expect(await node()).toMatchObject({ ready: false }),
      );
      await heard(
        () => world.addNodes({ name: "w3" }),
        async () => expect(await node("w3")).not.toBeNull(),
      );
      await heard(
        () => world.removeNode("w2"),
        async () => expect(await node("w2")).toBeNull(),
      );
    });

    it("calls back as a Job's pod starts and as the Job ends", async ({
      client,
      world,
      node,
      jobs,
      makeRoomForJobs,
    }) => {
      await makeRoomForJobs();
      const release = world.scriptJobs({ kind: "hold" });
      const heard = await watching({ client, world, node, jobs });
      await heard(
        () => world.connect().act({ kind: "createJob", job: aJob() }, world.now() + 60_000),
        async () => expect(await jobs()).toMatchObject({ pods: [{ phase: "Running" }] }),
      );
      await heard(release, async () => {
        expect(await jobs()).toMatchObject({ jobs: [{ verdict: { succeeded: true } }] });
        expect(await node()).toMatchObject({ kubeletVersion: NEW_VERSION });
      });
    });

    it("calls back when the cluster goes away and comes back, and answers from no old cache", async ({
      client,
      world,
      node,
      jobs,
    }) => {
      const heard = await watching({ client, world, node, jobs });
      await heard(
        () => world.setReachable(false),
        () => expect(node()).rejects.toBeInstanceOf(ClusterError),
      );
      await world.setReady("w1", false);
      await heard(
        () => world.setReachable(true),
        async () => expect(await node()).toMatchObject({ ready: false }),
      );
    });

    it("stops calling one listener back, and goes on with another", async ({ client, world, node, jobs }) => {
      const heard = await watching({ client, world, node, jobs });
      const stopped = vi.fn();
      client.watch(stopped)();
      await heard(
        () => world.setReady("w1", false),
        async () => expect(await node()).toMatchObject({ ready: false }),
      );
      expect(stopped).not.toHaveBeenCalled();
    });

    it("reads its own writes at once", async ({
      client,
      node,
      read,
      jobs,
      must,
      start,
      patchNode,
      makeRoomForJobs,
      world,
    }) => {
      await makeRoomForJobs();
      world.scriptJobs({ kind: "hold" });
      client.watch(() => {});
      for (const round of ["1", "2", "3", "4", "5"]) {
        expect(await patchNode({ labels: { round } })).toEqual(DONE);
        expect(await node()).toMatchObject({ labels: { round } });
        expect((await read({ kind: "nodes", which: "all" }))[0]).toMatchObject({ labels: { round } });

        const job = await start();
        await must({ kind: "expireJob", ...job, ttlSeconds: 900 });
        expect((await jobs()).jobs).toMatchObject([{ ...job, hasTtl: true }]);
        await must({ kind: "deleteJob", ...job });
        expect((await jobs()).jobs).toEqual([]);
      }
    });

    it("sees somebody else's write at once in a fresh read", async ({ client, world, node, read }) => {
      client.watch(() => {});
      await node();
      await world.cordonByHand("w1");
      expect(await read({ kind: "node", name: "w1", fresh: true })).toMatchObject({ unschedulable: true });
      await world.setReady("w2", false);
      expect(await read({ kind: "nodes", which: "not-ready", fresh: true })).toMatchObject([{ name: "w2" }]);
    });
  });
}
