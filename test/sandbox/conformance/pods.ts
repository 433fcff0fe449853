import { describe, expect, it } from "vitest";
import { DONE, STALE } from "./fixture.ts";

const removal = ({ namespace, name, uid }, options) => ({ kind: "removePod", namespace, name, uid, ...options });

export function podsContract() {
  describe("the pods on a node", () => {
    it("show what a drain needs to know", async ({ world, pods }) => {
      await world.addWorkload({ name: "web", node: "w1", kind: "ReplicaSet", emptyDir: true });
      await world.addWorkload({ name: "debug", node: "w1", kind: "bare" });
      await world.addWorkload({ name: "etcd", node: "w1", kind: "mirror" });
      await world.addWorkload({ name: "agent", node: "w1", kind: "DaemonSet" });
      await world.addWorkload({ name: "elsewhere", node: "w2", kind: "bare" });

      const plain = {
        namespace: "default",
        name: expect.any(String),
        uid: expect.any(String),
        labels: expect.any(Object),
        phase: "Running",
        mirror: false,
        hasEmptyDir: false,
        node: "w1",
        ready: true,
        createdAt: expect.any(Number),
        startedAt: expect.any(Number),
        readySince: expect.any(Number),
      };
      // Only a pod that the scheduler has placed has that time.
      const shown = (await pods()).map(({ scheduledAt: _scheduledAt, ...pod }) => pod);
      expect(Object.fromEntries(shown.map((pod) => [pod.labels.app, pod]))).toEqual({
        web: { ...plain, hasEmptyDir: true, controller: { apiVersion: "apps/v1", kind: "ReplicaSet", name: "web" } },
        debug: plain,
        etcd: expect.objectContaining({ mirror: true }),
        // Its controller also ties it to the node, which the sandbox has no need to show.
        agent: expect.objectContaining({
          ...plain,
          controller: { apiVersion: "apps/v1", kind: "DaemonSet", name: "agent" },
        }),
      });
      expect(await pods("absent")).toEqual([]);
    });

    it("include a Job's pod, also once it has finished", async ({ makeRoomForJobs, start, untilJobs, pods }) => {
      await makeRoomForJobs();
      const { name } = await start();
      await untilJobs({ pods: [{ phase: "Succeeded" }] });
      expect(await pods()).toMatchObject([
        {
          phase: "Succeeded",
          controller: { kind: "Job", name },
          labels: { "upgrade.cattle.io/controller": "fleetroll" },
        },
      ]);
    });

    it("tell whether their DaemonSet exists", async ({ world, read }) => {
      await world.addWorkload({ name: "agent", node: "w1", kind: "DaemonSet" });
      const exists = (namespace, name) => read({ kind: "exists", resource: "daemonSet", namespace, name });
      expect(await exists("default", "agent")).toBe(true);
      expect(await exists("default", "absent")).toBe(false);
      expect(await exists("kube-system", "agent")).toBe(false);
    });

    for (const evict of [true, false]) {
      const removed = evict ? "evicted" : "deleted";

      it(`are Terminating for their grace period when ${removed}, and then gone`, async ({ world, pods, act }) => {
        const finish = await world.addStuckPod("debug", "w1");
        const [pod] = await pods();
        const before = world.now();
        expect(await act(removal(pod, { evict, gracePeriodSeconds: 600 }))).toEqual(DONE);
        const [{ deletionAt }] = await pods();
        // The API server keeps whole seconds.
        expect(deletionAt).toBeGreaterThan(before + 599_000);
        expect(deletionAt).toBeLessThanOrEqual(world.now() + 600_000);
        expect(await act(removal(pod, { evict }))).toEqual(DONE);

        finish();
        await world.until(async () => expect(await pods()).toEqual([]));
        expect(await act(removal(pod, { evict }))).toEqual(STALE);
      });

      it(`are not ${removed} under another pod's UID`, async ({ world, pods, act }) => {
        await world.addWorkload({ name: "debug", node: "w1", kind: "bare" });
        const [pod] = await pods();
        expect(await act(removal({ ...pod, uid: "a-namesake" }, { evict }))).toEqual(STALE);
        expect(await pods()).toEqual([pod]);
      });
    }

    it("move to another node when evicted from a cordoned one", async ({ world, pods, must, patchNode }) => {
      await world.addWorkload({ name: "web", node: "w1", kind: "ReplicaSet" });
      const [pod] = await pods();
      await patchNode({ unschedulable: true });
      await must(removal(pod, { evict: true }));
      await world.until(async () => {
        expect(await pods("w1")).toEqual([]);
        expect(await pods("w2")).toMatchObject([{ labels: { app: "web" }, phase: "Running" }]);
      });
    });

    it("are kept by a disruption budget, which the refusal names, until it is lifted", async ({ world, pods, act }) => {
      await world.addWorkload({ name: "web", node: "w1", kind: "ReplicaSet" });
      const lift = await world.protect("web", "keep-the-shop-open");
      const [pod] = await pods();
      expect(await act(removal(pod, { evict: true }))).toEqual({
        result: "refused",
        status: 429,
        message: expect.stringMatching(/disruption budget.*keep-the-shop-open/s),
      });
      expect(await pods()).toEqual([pod]);

      await lift();
      expect(await act(removal(pod, { evict: true }))).toEqual(DONE);
    });

    it("cannot be evicted under two budgets, which is a refusal and no outage", async ({ world, pods, act }) => {
      await world.addWorkload({ name: "web", node: "w1", kind: "ReplicaSet" });
      await world.protect("web", "one");
      await world.protect("web", "another");
      const [pod] = await pods();
      expect(await act(removal(pod, { evict: true }))).toEqual({
        result: "refused",
        status: 500,
        message: expect.stringContaining("more than one PodDisruptionBudget"),
      });
    });

    it("are deleted in spite of a disruption budget", async ({ world, pods, must }) => {
      await world.addWorkload({ name: "web", node: "w1", kind: "ReplicaSet" });
      await world.protect("web", "keep-the-shop-open");
      const [pod] = await pods();
      await must(removal(pod, { evict: false }));
      await world.until(async () => expect((await pods()).map(({ uid }) => uid)).not.toContain(pod.uid));
    });
  });
}
