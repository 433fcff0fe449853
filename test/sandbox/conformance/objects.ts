import { describe, expect, it } from "vitest";

export const VOLUME = { apiVersion: "storage.example.com/v1", kind: "Volume" };
export const VOLUMES = { kind: "objects", apiVersion: VOLUME.apiVersion, objectKind: VOLUME.kind };

export function objectsContract() {
  describe("the objects of a kind", () => {
    it("come whole, from every namespace, in order", async ({ world, read }) => {
      const status = { state: "attached", replicas: 3, load: 0.5, conditions: [{ ok: true }] };
      await world.addVolume("kube-system", "a", { state: "detached" });
      await world.addVolume("default", "b", status);
      const { objects } = await read(VOLUMES);
      expect(objects).toMatchObject([
        { key: "default/b", content: { ...VOLUME, metadata: { namespace: "default", name: "b" }, status } },
        { key: "kube-system/a", content: { status: { state: "detached" } } },
      ]);
      expect(objects[0].content.metadata).not.toHaveProperty("managedFields");
    });

    it("are none once deleted, which is not an unknown kind", async ({ world, read }) => {
      const remove = await world.addVolume("default", "a", {});
      await remove();
      expect(await read(VOLUMES)).toEqual({ objects: [] });
    });

    it("are unknown by another group, version or kind", async ({ world, read }) => {
      await world.addVolume("default", "a", {});
      for (const other of [
        { apiVersion: "other.example.com/v1" },
        { apiVersion: "storage.example.com/v2" },
        { apiVersion: "storage.example.com" },
        { apiVersion: "v1" },
        { apiVersion: "../v1" },
        { apiVersion: "storage.example.com/v1/disks" },
        { objectKind: "volume" },
        { apiVersion: "v1", objectKind: "Binding" },
      ]) {
        expect(await read({ ...VOLUMES, ...other }), JSON.stringify(other)).toEqual({ unlisted: "unknown-kind" });
      }
    });

    it("are never Secrets", async ({ world, read }) => {
      await world.addSecret("default", "login", { password: "aHVudGVyMg==" });
      expect(await read({ kind: "objects", apiVersion: "v1", objectKind: "Secret" })).toEqual({ unlisted: "secret" });
    });

    it("are forbidden to one who may not list them", async ({ world }) => {
      await world.addVolume("default", "a", {});
      const client = await world.connectAsNodeReader();
      await expect(client.read(VOLUMES)).rejects.toMatchObject({ reason: "Forbidden" });
    });

    it("are not listed past 32 MiB", async ({ world, read }) => {
      const mebibyte = "x".repeat(2 ** 20);
      await Promise.all(Array.from({ length: 33 }, (_, index) => world.addVolume("default", `v${index}`, mebibyte)));
      expect(await read(VOLUMES)).toEqual({ unlisted: "too-large" });
    });
  });
}
