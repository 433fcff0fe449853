import { describe, expect, it } from "vitest";

export function otherControllersContract() {
  describe("system-upgrade-controller's Plans", () => {
    it("are none in a cluster without their CRD", async ({ read }) => {
      expect(await read({ kind: "rivalPlans", names: ["agent-plan"] })).toEqual([]);
    });

    it("are found by name, with whether the controller runs beside them", async ({ world, read }) => {
      await world.addRivalPlan("active", "agent-plan", true);
      await world.addRivalPlan("abandoned", "server-plan", false);
      const named = (...names) => read({ kind: "rivalPlans", names });
      expect(await named("agent-plan", "other")).toEqual([
        { namespace: "active", name: "agent-plan", controllerRuns: true },
      ]);
      expect(await named("server-plan")).toEqual([
        { namespace: "abandoned", name: "server-plan", controllerRuns: false },
      ]);
      expect(await named()).toEqual([]);
    });

    it("are found by an image that upgrades k3s or RKE2, if that is asked", async ({ world, read }) => {
      await world.addRivalPlan("idle", "servers", false, "mirror.example.com/rancher/k3s-upgrade");
      await world.addRivalPlan("other", "patch", false, "alpine:3");
      expect(await read({ kind: "rivalPlans", names: [], orUpgradeImage: true })).toEqual([
        { namespace: "idle", name: "servers", controllerRuns: false },
      ]);
      expect(await read({ kind: "rivalPlans", names: ["absent"] })).toEqual([]);
    });
  });

  describe("Rancher's version management", () => {
    it.for([true, false])("is told from its agent's features: %s", async (managesVersion, { world, read }) => {
      expect(await read({ kind: "rancherManagesVersion" })).toBe(false);
      await world.importIntoRancher(managesVersion);
      expect(await read({ kind: "rancherManagesVersion" })).toBe(managesVersion);
    });
  });
}
