import { describe, expect, it } from "vitest";
import { OLD_VERSION } from "../../support/kube/kubelet.ts";
import { DONE, STALE } from "./fixture.ts";

export function nodesContract() {
  describe("nodes", () => {
    it("are shown trimmed, and as null when there is none", async ({ node }) => {
      expect(await node()).toEqual({
        name: "w1",
        uid: expect.stringMatching(/./),
        resourceVersion: expect.stringMatching(/./),
        labels: expect.objectContaining({ "kubernetes.io/hostname": "w1" }),
        annotations: {},
        unschedulable: false,
        cordonedByOther: false,
        ready: true,
        readySince: expect.any(Number),
        bootId: expect.stringMatching(/./),
        scaleDown: {},
        kubeletVersion: OLD_VERSION,
      });
      expect(await node("absent")).toBeNull();
    });

    it("are listed by name: all, the servers by any role label's key, or those not ready", async ({ world, read }) => {
      await world.addNodes(
        { name: "s3", labels: { "node-role.kubernetes.io/master": "true" } },
        { name: "s2", labels: { "node-role.kubernetes.io/control-plane": "" } },
        { name: "s10", labels: { "node-role.kubernetes.io/etcd": "true" } },
      );
      await world.setReady("w2", false);
      const names = async (which) => (await read({ kind: "nodes", which })).map(({ name }) => name);
      expect(await names("all")).toEqual(["s10", "s2", "s3", "w1", "w2"]);
      expect(await names("servers")).toEqual(["s10", "s2", "s3"]);
      expect(await names("not-ready")).toEqual(["w2"]);
    });

    it("are unsteady when not Ready, or Ready anew since their upgrade", async ({ world, read, node, patchNode }) => {
      const names = async (since) => (await read({ kind: "nodes", which: "unsteady", since })).map(({ name }) => name);
      const { readySince } = await node();
      const markDone = (verifiedAt) => {
        const run = { run: "r", plan: "k3s", version: "v1", hash: "a".repeat(56), from: "v0", fleetroll: "0.1.0" };
        const mark = { ...run, at: new Date(verifiedAt).toISOString(), readySince: verifiedAt };
        return patchNode({ annotations: { "upgraded.fleetroll/k3s": JSON.stringify(mark) } });
      };
      await markDone(readySince);
      expect(await names(0)).toEqual([]);
      await markDone(readySince - 1000);
      expect([await names(readySince), await names(readySince + 1)]).toEqual([["w1"], []]);
      await world.setReady("w2", false);
      expect(await names(readySince + 1)).toEqual(["w2"]);
    });

    it("take a cordon, labels and annotations in one patch, and lose them by null", async ({ node, patchNode }) => {
      const annotations = { "fleetroll/cordon": "ours", "example.com/note": "theirs" };
      expect(await patchNode({ unschedulable: true, labels: { a: "1", b: "" }, annotations })).toEqual(DONE);
      const cordoned = await node();
      expect(cordoned).toMatchObject({ unschedulable: true, cordonedByOther: false, labels: { a: "1", b: "" } });
      expect(cordoned.annotations).toEqual({ "fleetroll/cordon": "ours" });

      await patchNode({ labels: { a: null } });
      expect(await node()).toMatchObject({ unschedulable: true, labels: { b: "" } });
      expect((await node()).labels).not.toHaveProperty("a");

      await patchNode({ unschedulable: false, annotations: { "fleetroll/cordon": null } });
      expect(await node()).toEqual(expect.objectContaining({ unschedulable: false, annotations: {} }));
    });

    it("show the annotations that keep an autoscaler from removing them", async ({ node, patchNode }) => {
      await patchNode({ annotations: { "karpenter.sh/do-not-disrupt": "true", "karpenter.sh/other": "true" } });
      expect((await node()).scaleDown).toEqual({ "karpenter.sh/do-not-disrupt": "true" });
    });

    it("keep their resourceVersion through a patch that changes nothing", async ({ node, patchNode }) => {
      await patchNode({ labels: { a: "1" } });
      const before = await node();
      expect(await patchNode({ labels: { a: "1", absent: null }, unschedulable: false })).toEqual(DONE);
      expect(await node()).toEqual(before);
    });

    it("find a patch stale once they have changed, or gone", async ({ world, node, act }) => {
      const cordon = ({ name, resourceVersion }) =>
        act({ kind: "patchNode", name, resourceVersion, unschedulable: true });
      const [first, second] = [await node("w1"), await node("w2")];
      await world.setReady("w1", false);
      await world.removeNode("w2");
      expect([await cordon(first), await cordon(second)]).toEqual([STALE, STALE]);
      expect(await node()).toMatchObject({ unschedulable: false });

      await world.addNodes({ name: "w2" });
      expect((await node("w2")).uid).not.toBe(second.uid);
      expect(await cordon(second)).toEqual(STALE);
    });

    it("refuse a patch with an invalid label, whole", async ({ node, patchNode }) => {
      const before = await node();
      expect(await patchNode({ unschedulable: true, labels: { version: "v1.34.1+k3s1" } })).toEqual({
        result: "refused",
        status: 422,
        message: expect.stringContaining("v1.34.1+k3s1"),
      });
      expect(await node()).toEqual(before);
    });

    it("credit a cordon to whoever set it first", async ({ world, node, patchNode }) => {
      await world.cordonByHand("w1");
      await patchNode({ unschedulable: true }, "w1");
      await patchNode({ unschedulable: true }, "w2");
      await world.cordonByHand("w2");
      expect(await node("w1")).toMatchObject({ unschedulable: true, cordonedByOther: true });
      expect(await node("w2")).toMatchObject({ unschedulable: true, cordonedByOther: false });

      await patchNode({ unschedulable: false }, "w1");
      expect(await node("w1")).toMatchObject({ unschedulable: false, cordonedByOther: false });
    });

    it("renew their Lease, where they have one, without changing themselves", async ({ world, read, node }) => {
      await world.addNodes({ name: "w3", heartbeat: true });
      const before = await node("w3");
      const renewedAt = async () => Date.parse((await read({ kind: "nodeLease", node: "w3" })).renewTime);
      const first = await renewedAt();
      await world.until(async () => expect(await renewedAt()).toBeGreaterThan(first));
      expect(await node("w3")).toEqual(before);
      expect(await read({ kind: "nodeLease", node: "w1" })).toBeNull();
      expect(await read({ kind: "nodeLease", node: "absent" })).toBeNull();
    });
  });
}
