import { describe, expect, it } from "vitest";
import { CONTROLLER_LABEL, CONTROLLER_NAME, HOSTNAME_LABEL, NODE_LABEL } from "../../../shared/model/labels.ts";

export function drainsContract() {
  describe("what a drain reads", () => {
    it("has a pod's claims, their volumes, and where those are attached", async ({ world, read, pods, node }) => {
      await world.addWorkload({ name: "db", node: "w1", kind: "bare", claim: "data" });
      const csi = { driver: "csi.example.com", handle: "pv-data" };
      const [data, absent] = ["data", "absent"].map((name) => ({ namespace: "default", name }));
      expect(await pods()).toMatchObject([{ claims: ["data"] }]);
      expect(await read({ kind: "claims", claims: [data, absent] })).toEqual([
        { ...data, volume: "pv-data", csi },
        absent,
      ]);
      expect((await node()).volumesAttached).toEqual(["kubernetes.io/csi/csi.example.com^pv-data"]);
      const volumes = [{ volume: "pv-data", csi }, { volume: "pv-other" }];
      expect(await read({ kind: "attachments", node: "w1", volumes })).toEqual(["pv-data"]);
      expect(await read({ kind: "attachments", node: "w2", volumes })).toEqual([]);
    });

    it("has a placement only for a pod that not every node can take", async ({ world, pods }) => {
      await world.addWorkload({ name: "free", node: "w1", kind: "bare" });
      await world.addWorkload({ name: "tied", node: "w1", kind: "ReplicaSet", pinned: true });
      const placements = (await pods()).map(({ placement }) => placement);
      expect(placements).toEqual([undefined, { nodeSelector: { [HOSTNAME_LABEL]: "w1" } }]);
    });

    it("has the pods of system-upgrade-controller's Jobs, but not its own or fleetroll's", async ({ world, read }) => {
      const theirs = { [CONTROLLER_LABEL]: "system-upgrade-controller" };
      const labelsByPod = {
        controller: theirs,
        theirs: { ...theirs, [NODE_LABEL]: "w1" },
        ours: { [CONTROLLER_LABEL]: CONTROLLER_NAME, [NODE_LABEL]: "w1" },
      };
      for (const [name, labels] of Object.entries(labelsByPod)) {
        await world.addWorkload({ name, node: "w1", kind: "bare", labels });
      }
      expect(await read({ kind: "rivalPods" })).toEqual([{ namespace: "default", name: "theirs", node: "w1" }]);
    });
  });
}
