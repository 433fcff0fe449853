import { beforeEach, describe, expect, it } from "vitest";
import { DONE, NAMESPACE, STALE } from "./fixture.ts";

const PLACE = { namespace: NAMESPACE, name: "patch" };
const SECRET = { kind: "secret", ...PLACE };
const DATA = { "run.sh": btoa("true\n") };
/** What system-upgrade-controller makes of that name and data. */
const HASH = "h2dhcfg4fc";

const put = (content, resourceVersion) => ({
  kind: "putSecret",
  ...PLACE,
  resourceVersion,
  content: { type: "Opaque", data: DATA, ...content },
});

export function secretsContract() {
  describe("a Secret", () => {
    beforeEach(({ makeRoomForJobs }) => makeRoomForJobs());

    it("shows its hash and that fleetroll made it, but no value", async ({ read, must }) => {
      expect(await read(SECRET)).toBeNull();
      await must(put());
      expect(await read(SECRET)).toEqual({ resourceVersion: expect.any(String), hash: HASH, madeByFleetroll: true });
    });

    it("that somebody else made is not created over", async ({ world, read, act }) => {
      await world.addSecret(NAMESPACE, PLACE.name, DATA);
      expect(await act(put({ data: {} }))).toEqual(STALE);
      expect(await read(SECRET)).toMatchObject({ hash: HASH, madeByFleetroll: false });
    });

    it("is replaced whole, and only from its newest resourceVersion", async ({ read, act, must }) => {
      await must(put({ data: { other: btoa("value") } }));
      const { resourceVersion, hash } = await read(SECRET);
      expect(hash).not.toBe(HASH);
      expect(await act(put({}, resourceVersion))).toEqual(DONE);
      expect(await act(put({ data: {} }, resourceVersion))).toEqual(STALE);
      expect(await read(SECRET)).toMatchObject({ hash: HASH });
    });

    it("is not created by a replacement", async ({ read, act }) => {
      expect(await act(put({}, "1"))).toEqual(STALE);
      expect(await read(SECRET)).toBeNull();
    });

    for (const [what, first, second] of [
      ["other data when it is immutable", { immutable: true }, { immutable: true, data: {} }],
      ["another type", {}, { type: "example.com/other" }],
    ]) {
      it(`refuses ${what}`, async ({ read, act, must }) => {
        await must(put(first));
        const before = await read(SECRET);
        expect(await act(put(second, before.resourceVersion))).toEqual({
          result: "refused",
          status: 422,
          message: expect.stringContaining("immutable"),
        });
        expect(await read(SECRET)).toEqual(before);
      });
    }
  });
}
