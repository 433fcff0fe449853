import { describe, expect, it } from "vitest";
import { createHandlerContext } from "../../../runtime/embedded/pipeline.ts";
import { targetsDigest } from "../../../shared/engine/target/target-set.ts";
import { keys } from "../../../shared/state/keys.ts";
import { abortsBelongToVersions } from "../../../shared/state/migration/aborted-versions.ts";
import { RESOLUTION, ROLLOUT } from "../../../shared/state/record-types.ts";
import { Transaction } from "../../../shared/state/transaction.ts";
import { HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { CHANNEL, OS_IMAGE, plan, secret, upgrade } from "../../support/documents.ts";
import { useFleet } from "../../support/sandbox-fleet.ts";

const MOUNTS = { secrets: [{ name: "repo", path: "/repo" }] };
const os = (spec = {}, name = "os") => plan(name, { version: "1", ...OS_IMAGE, ...MOUNTS, ...spec });
const repo = (password = "old") => secret("repo", { password });
const up = (spec = {}, plans = ["os"]) => upgrade("up", plans, spec);
const STOPPED = { phase: "Aborted", reason: "Aborted", ended: true, message: expect.stringContaining("retry up") };

/** Aborts what the documents lead to, before any node has started. */
async function abortAll(t, documents, run = undefined) {
  await t.home.api.pauseAll({});
  await t.home.apply(documents, run);
  const receipt = await t.home.api.abort({ upgrade: "up" });
  await t.home.api.resumeAll({});
  return receipt;
}

describe("an aborted version", () => {
  it.each([
    ["a mounted Secret is rotated", [repo("new")]],
    ["its Plan gets another hash", [os({ serviceAccountName: "other" })]],
    ["its Plan is renamed", [os({}, "patch"), up({}, ["patch"])]],
    ["the Upgrade gets another Plan", [os({ version: "7" }, "more"), up({}, ["os", "more"])]],
  ])("stays stopped when %s, until a retry", async (_change, documents) => {
    const t = await useFleet();
    const { home, statusAfter, starts } = t;
    expect((await abortAll(t, [repo(), os(), up()])).message).toContain("Nothing more is upgraded to 1.");
    await home.apply(documents);
    const warnings = [expect.stringContaining("Version 1 was aborted before, in rollout up-1")];
    expect(await statusAfter(20 * MINUTE)).toMatchObject({ ...STOPPED, rollout: "up-1", warnings });
    expect(starts("edge")).toEqual([]);
    expect((await home.api.retry({ upgrade: "up" })).warnings).toEqual([]);
    expect(await home.status("up")).toMatchObject({ rollout: "up-2", ended: false });
    expect(await statusAfter(5 * MINUTE)).toMatchObject({ phase: "Succeeded", warnings: [] });
  });

  it("is named by the apply that rotates a Secret, and outlasts the scheduled times after it", async () => {
    const { home, statusAfter, rollouts } = await useFleet();
    await home.apply([repo(), os(), up({ schedule: { cron: "*/10 * * * *", repeat: true } })]);
    await statusAfter(12 * MINUTE);
    await home.api.abort({ upgrade: "up" });
    const { notes, warnings } = await home.apply([repo("new")]);
    expect(notes.join()).not.toContain("new rollout");
    expect(warnings).toEqual([expect.stringContaining("stays aborted")]);
    expect(await statusAfter(HOUR)).toMatchObject(STOPPED);
    expect(await rollouts()).toEqual(["up-1 1 Aborted"]);
  });

  it("stops the same run again, with another hash or more clusters", async () => {
    const t = await useFleet({ a: {}, b: {} });
    const { home, statusAfter, starts } = t;
    await abortAll(t, [repo(), os(), up()], { clusters: ["a"] });
    for (const clusters of [["a"], ["a", "b"]]) {
      await home.apply([repo("new"), os(), up()], { clusters });
      expect(await statusAfter(MINUTE)).toMatchObject(STOPPED);
    }
    expect([starts("a"), starts("b")]).toEqual([[], []]);
    await home.api.retry({ upgrade: "up" });
    expect(await statusAfter(3 * MINUTE)).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 2 } });
  });

  it.each([
    ["the applied Upgrade", undefined],
    ["a run on other clusters", { clusters: ["a"] }],
  ])("of %s stops a run of the same files, whose retry is for that run alone", async (_whose, first) => {
    const t = await useFleet({ a: {}, b: {} });
    const { home, statusAfter, starts } = t;
    await abortAll(t, [repo(), os(), up()], first);
    await statusAfter(MINUTE);
    const run = async () => {
      await home.apply([repo(), os(), up()], { clusters: ["b"] });
      expect(await statusAfter(2 * MINUTE)).toMatchObject(STOPPED);
      return home.status("up.run");
    };
    expect(await run()).toMatchObject({ ...STOPPED, message: expect.stringContaining("retry up.run") });
    await home.api.retry({ upgrade: "up.run" });
    expect(await run()).toMatchObject({ phase: "Succeeded" });
    expect([starts("a").length, starts("b").length]).toEqual([0, 1]);
  });

  it("stays stopped when another Plan of its rollout moves on", async () => {
    const t = await useFleet();
    const { home, statusAfter, starts } = t;
    await abortAll(t, [repo(), os(), os({ version: "7" }, "more"), up({}, ["os", "more"])]);
    await home.apply([os({ version: "8" }, "more")]);
    expect(await statusAfter(MINUTE)).toMatchObject(STOPPED);
    expect(starts("edge")).toEqual([]);
    await home.apply([os({ version: "2" })]);
    expect(await statusAfter(5 * MINUTE)).toMatchObject({ rollout: "up-2", phase: "Succeeded" });
  });

  it("is not that of a Plan which had succeeded before, so the other one's fix rolls", async () => {
    const t = await useFleet();
    const { home, statusAfter } = t;
    await home.apply([repo(), os(), os({}, "more"), up({}, ["os", "more"])]);
    await statusAfter(5 * MINUTE);
    await abortAll(t, [os({ version: "2" })]);
    await home.apply([os({ version: "3" })]);
    expect(await statusAfter(5 * MINUTE)).toMatchObject({ rollout: "up-3", phase: "Succeeded" });
  });

  it("outlasts a later version, and a retry that had nothing to do with it", async () => {
    const t = await useFleet();
    const { home, statusAfter, starts } = t;
    await abortAll(t, [repo(), os(), up()]);
    await home.apply([os({ version: "2" })]);
    await statusAfter(2 * MINUTE);
    await home.api.retry({ upgrade: "up" });
    await home.apply([repo("new"), os()]);
    expect(await statusAfter(MINUTE)).toMatchObject(STOPPED);
    expect(starts("edge")).toHaveLength(1);
    expect((await home.api.retry({ upgrade: "up" })).message).toContain("may install 1 again");
    expect(await statusAfter(2 * MINUTE)).toMatchObject({ rollout: "up-3", phase: "Succeeded" });
  });

  it("holds when format 1 has stored it, and its channel comes back to it under another hash", async () => {
    const t = await useFleet();
    const { home, statusAfter, release, rollouts } = t;
    release("1");
    await abortAll(t, [repo(), plan("os", { channel: CHANNEL, ...OS_IMAGE, ...MOUNTS }), up({ poll: "1m" })]);
    release("2");
    await statusAfter(3 * MINUTE);
    const context = createHandlerContext(home.home, home.outside);
    const stored = await context.table.get(RESOLUTION, keys.resolution("up"));
    const { plans } = await context.table.get(ROLLOUT, keys.rollout("up", 1));
    const transaction = new Transaction(context);
    transaction.put(RESOLUTION, { ...stored, aborted: undefined, barred: [targetsDigest(plans)] }, stored);
    expect(await transaction.commit()).toBe(true);
    await abortsBelongToVersions.run(context);
    release("1");
    await home.apply([repo("new")]);
    expect((await statusAfter(3 * MINUTE)).warnings).toEqual([expect.stringContaining("Version 1 was aborted")]);
    expect(await rollouts()).toEqual(["up-1 1 Aborted", "up-2 2 Succeeded", "up-3 2 Succeeded"]);
  });
});

describe("an aborted version of a built-in upgrade", () => {
  const builtIn = (kubernetes, spec = {}) => ({ ...up(), spec: { clusters: {}, kubernetes, ...spec } });
  const version = (cluster) => cluster.node("s1").kubeletVersion;
  const add = (world, name, at) =>
    world.addCluster({ name, nodes: [{ name: "s1", roles: ["control-plane"], version: at }] }, { name });

  it("holds its own distribution while another moves on, and joins after a retry", async () => {
    const t = await useFleet({});
    const { world, home, statusAfter } = t;
    const [k3s, rke2] = [await add(world, "k3s", "v1.34.1+k3s1"), await add(world, "rke2", "v1.34.1+rke2r1")];
    await abortAll(t, [builtIn({ version: "v1.34.2" })]);
    await home.apply([builtIn({ version: { k3s: "v1.34.3+k3s1", rke2: "v1.34.2+rke2r1" } })]);
    expect(await statusAfter(10 * MINUTE)).toMatchObject({ rollout: "up-2", reason: "Aborted", ended: false });
    expect([k3s, rke2].map(version)).toEqual(["v1.34.3+k3s1", "v1.34.1+rke2r1"]);
    await home.api.retry({ upgrade: "up" });
    expect(await statusAfter(10 * MINUTE)).toMatchObject({ rollout: "up-2", phase: "Succeeded" });
    expect(version(rke2)).toBe("v1.34.2+rke2r1");
  });

  it("does not come back for another distribution", async () => {
    const t = await useFleet({});
    const { world, home, statusAfter } = t;
    await add(world, "k3s", "v1.34.1+k3s1");
    await abortAll(t, [builtIn({ version: "v1.34.2" })]);
    const rke2 = await add(world, "rke2", "v1.34.1+rke2r1");
    await home.apply([builtIn({ version: "v1.34.2" }, { clusters: { matchLabels: { name: "rke2" } } })]);
    expect(await statusAfter(10 * MINUTE)).toMatchObject(STOPPED);
    expect(version(rke2)).toBe("v1.34.1+rke2r1");
  });

  it("is not installed as a stop on the way to a later one", async () => {
    const t = await useFleet({});
    const { world, home, statusAfter } = t;
    const k3s = await add(world, "k3s", "v1.31.4+k3s1");
    await abortAll(t, [builtIn({ version: "v1.32.5" })]);
    await home.apply([builtIn({ version: "v1.33.4", via: ["v1.32.5"] })]);
    const message = expect.stringContaining("leads through v1.32.5+k3s1");
    expect(await statusAfter(5 * MINUTE)).toMatchObject({ reason: "Aborted", message });
    expect(version(k3s)).toBe("v1.31.4+k3s1");
    await home.api.retry({ upgrade: "up" });
    expect(await statusAfter(15 * MINUTE)).toMatchObject({ phase: "Succeeded" });
  });
});
