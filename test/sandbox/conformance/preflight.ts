import { describe, expect, it } from "vitest";

export function preflightContract() {
  describe("what the preflight reads", () => {
    it("has every node's pods, and each budget's counts", async ({ world, read, pods }) => {
      await world.addWorkload({ name: "db", node: "w2", kind: "bare", emptyDir: true });
      await world.addWorkload({ name: "web", node: "w1", kind: "ReplicaSet" });
      await world.protect("web", "keep-one");
      const [[web], [db]] = [await pods("w1"), await pods("w2")];
      expect(await read({ kind: "allPods" })).toEqual([
        { ...db, node: "w2", ready: true },
        { ...web, node: "w1", ready: true },
      ]);
      const budget = { namespace: "default", name: "keep-one", selector: { matchLabels: { app: "web" } } };
      const counts = { expected: 1, needed: 1, healthy: 1, letsUnreadyGo: false };
      await world.until(async () => expect(await read({ kind: "budgets" })).toMatchObject([{ ...budget, ...counts }]));
    });

    it("has the server's readiness, a deprecated API once it is called, and a node's pressures", async ({
      world,
      read,
      node,
    }) => {
      await world.callDeprecatedApi();
      await world.fillDisk("w1");
      expect(await read({ kind: "readiness" })).toEqual({ ready: true, failing: [] });
      const { apis } = await read({ kind: "deprecatedApis" });
      expect(apis).toContainEqual({ apiVersion: "v1", resource: "endpoints", removedIn: "" });
      expect([(await node("w1")).pressures, (await node("w2")).pressures]).toEqual([["DiskPressure"], undefined]);
    });

    it("is refused to one who may only read nodes, but for the readiness", async ({ world }) => {
      const client = await world.connectAsNodeReader();
      for (const kind of ["allPods", "budgets"]) {
        await expect(client.read({ kind })).rejects.toMatchObject({ reason: "Forbidden" });
      }
      expect(await client.read({ kind: "deprecatedApis" })).toEqual({ unread: expect.stringContaining("/metrics") });
      expect(await client.read({ kind: "readiness" })).toMatchObject({ ready: true });
      const wanted = ["/readyz", "/metrics"].map((resource) => ({ verb: "get", group: "", resource }));
      expect(await client.read({ kind: "permissions", wanted })).toEqual([true, false]);
    });
  });
}
