import { describe, expect, it } from "vitest";
import { DONE, STALE } from "./fixture.ts";

const LEASE = { kind: "clusterLease" };
const put = (fields) => ({ kind: "putLease", holder: "laptop", transitions: 0, durationSeconds: 600, ...fields });

export function leaseContract() {
  describe("the cluster's Lease", () => {
    it("is absent until it is created, and only one of two creations wins", async ({ read, act }) => {
      expect(await read(LEASE)).toBeNull();
      const holders = ["laptop", "ci"];
      const outcomes = await Promise.all(holders.map((holder) => act(put({ holder }))));
      expect(outcomes).toEqual(expect.arrayContaining([DONE, STALE]));
      expect(await read(LEASE)).toEqual({
        uid: expect.stringMatching(/./),
        resourceVersion: expect.stringMatching(/./),
        holder: holders[outcomes.findIndex(({ result }) => result === "done")],
        transitions: 0,
        remainingMs: expect.toSatisfy((ms) => ms > 500_000 && ms <= 600_000),
      });
    });

    it("is replaced only from its newest resourceVersion", async ({ read, act, must }) => {
      await must(put());
      const { uid, resourceVersion } = await read(LEASE);
      expect(await act(put({ resourceVersion, holder: "ci", transitions: 1 }))).toEqual(DONE);
      expect(await act(put({ resourceVersion }))).toEqual(STALE);
      expect(await read(LEASE)).toMatchObject({ uid, holder: "ci", transitions: 1 });
    });

    it("can be left to nobody", async ({ read, must }) => {
      await must(put());
      await must(put({ resourceVersion: (await read(LEASE)).resourceVersion, holder: "" }));
      expect(await read(LEASE)).toMatchObject({ holder: "" });
    });

    it("lapses, for every client, and a renewal revives it", async ({ world, read, must }) => {
      await must(put({ durationSeconds: 1 }));
      const other = world.connect();
      await world.until(async () => expect((await other.read(LEASE)).remainingMs).toBeLessThan(0));
      await must(put({ resourceVersion: (await read(LEASE)).resourceVersion }));
      expect((await other.read(LEASE)).remainingMs).toBeGreaterThan(500_000);
    });

    it("is deleted only from its newest resourceVersion, and no renewal brings it back", async ({
      read,
      act,
      must,
    }) => {
      await must(put());
      const old = await read(LEASE);
      await must(put({ resourceVersion: old.resourceVersion, transitions: 1 }));
      const { resourceVersion } = await read(LEASE);
      expect(await act({ kind: "deleteLease", resourceVersion: old.resourceVersion })).toEqual(STALE);
      expect(await act({ kind: "deleteLease", resourceVersion })).toEqual(DONE);
      expect(await act({ kind: "deleteLease", resourceVersion })).toEqual(STALE);
      expect(await act(put({ resourceVersion }))).toEqual(STALE);
      expect(await read(LEASE)).toBeNull();

      await must(put());
      expect((await read(LEASE)).uid).not.toBe(old.uid);
    });
  });
}
