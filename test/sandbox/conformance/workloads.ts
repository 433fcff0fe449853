import { describe, expect, it } from "vitest";
import { workloadOf } from "../../../shared/model/workload.ts";
import { DONE, STALE } from "./fixture.ts";

const WEB = { apiVersion: "apps/v1", kind: "Deployment", namespace: "default", name: "web" };

export function workloadsContract() {
  describe("a workload", () => {
    it("shows its replicas and its pods, or that it was deleted", async ({ world, read }) => {
      await world.addDeployment("web", 2);
      await world.addWorkload({ name: "other", node: "w1", kind: "ReplicaSet" });
      const [web, absent] = await read({ kind: "workloads", wanted: [WEB, { ...WEB, name: "absent" }] });
      expect(web).toMatchObject({
        owner: { desired: 2, ready: 2, surges: true },
        ready: 2,
        existing: 2,
        complete: true,
      });
      expect(web.pods.map(workloadOf)).toEqual([WEB, WEB]);
      expect(absent).toEqual({ owner: "deleted", pods: [], ready: 0, existing: 0, complete: true });
    });

    it("is counted by its status when it is large", async ({ world, read }) => {
      await world.addDeployment("web", 31);
      expect(await read({ kind: "workloads", wanted: [WEB] })).toMatchObject([
        { pods: [], ready: 31, complete: false },
      ]);
    });

    it("says of a DaemonSet whether a node lacks its pod", async ({ world, read }) => {
      await world.addWorkload({ name: "agent", node: "w1", kind: "DaemonSet" });
      const wanted = [{ ...WEB, kind: "DaemonSet", name: "agent" }];
      expect(await read({ kind: "workloads", wanted })).toMatchObject([{ owner: { uncreated: 0 }, pods: [] }]);
    });

    it("gets a new pod and keeps its revision when it is restarted", async ({ world, read, act }) => {
      await world.addDeployment("web", 1);
      const [{ owner, pods }] = await read({ kind: "workloads", wanted: [WEB] });
      const restart = { kind: "restartDeployment", namespace: "default", name: "web", run: "r1" };
      expect(await act({ ...restart, uid: "a-namesake" })).toEqual(STALE);
      expect(await act({ ...restart, uid: owner.uid })).toEqual(DONE);
      await world.until(async () => {
        const [after] = await read({ kind: "workloads", wanted: [WEB] });
        expect(after).toMatchObject({ owner: { revision: owner.revision, restartedBy: "r1" }, ready: 1, existing: 1 });
        expect(after.pods[0].uid).not.toBe(pods[0].uid);
        expect(after.pods[0].scheduledAt).toBeGreaterThanOrEqual(after.pods[0].createdAt);
      });
    });
  });
}
