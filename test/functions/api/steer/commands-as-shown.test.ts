import { describe, expect, it } from "vitest";
import { MINUTE } from "../../../../shared/time/clock.ts";
import { OS_IMAGE, plan, upgrade } from "../../../support/documents.ts";
import { useFleet } from "../../../support/sandbox-fleet.ts";

const os = (spec = {}) => plan("os", { version: "1", ...OS_IMAGE, ...spec });
const CANARY = { name: "canary", clusters: { matchLabels: { ring: "canary" } }, concurrency: 2, maxFailures: 2 };
const refused = (words) => ({ code: "conflict", message: expect.stringContaining(words) });

/** Canary `a` has failed. Canary `b` is at work, and fails at `failB`. Stage `rest` needs approval. */
async function shown() {
  const t = await useFleet({ a: { ring: "canary" }, b: { ring: "canary" }, c: {} });
  const { home, clusters, statusAfter } = t;
  clusters.a.script({ exitCode: 1 });
  const held = clusters.b.script({ exitCode: 1, hold: true });
  const stages = [CANARY, { name: "rest", approval: true }];
  await home.apply([os(), upgrade("up", ["os"], { stages, strategy: { retries: 0 } })]);
  const { rollout, revision, counts } = await statusAfter(MINUTE);
  expect(counts).toMatchObject({ Failed: 1, Running: 1 });
  const failB = async () => {
    held.release();
    expect((await statusAfter(MINUTE)).counts).toMatchObject({ Failed: 2 });
  };
  const commands = () => t.events("Approved", "Skipped", "Retried", "Resumed");
  return { ...t, api: home.api, seen: { upgrade: "up", rollout, revision }, failB, commands };
}

describe("a command with a revision", () => {
  it("is carried out while nothing but time has passed", async () => {
    const { api, seen, statusAfter, home } = await shown();
    await home.apply([os()]);
    await statusAfter(MINUTE);
    await api.approve({ ...seen, stage: "rest" });
    expect((await api.skip(seen)).message).toBe("Rollout up-1 skips cluster a.");
  });

  it("is refused once another cluster has failed, unless it lists its clusters", async () => {
    const { api, seen, failB, commands, statusAfter } = await shown();
    await failB();
    for (const give of [
      () => api.skip(seen),
      () => api.skip({ ...seen, failedWith: "JobFailed" }),
      () => api.skip({ ...seen, stage: "canary" }),
      () => api.retry(seen),
      () => api.approve({ ...seen, stage: "rest" }),
    ])
      await expect(give()).rejects.toMatchObject(refused("a cluster has failed"));
    expect(await commands()).toEqual([]);
    const listed = { ...seen, failedWith: "JobFailed", clusters: ["a"] };
    expect((await api.retry(listed)).message).toBe("Rollout up-1 tries cluster a again.");
    await statusAfter(MINUTE);
    await api.skip(listed);
    expect((await statusAfter(MINUTE)).counts).toMatchObject({ Skipped: 1, Failed: 1 });
    await expect(api.skip(listed)).rejects.toMatchObject(refused("among a has failed"));
  });

  it("is refused for a cluster that has failed since it was explained, and not for another", async () => {
    const { api, seen, failB } = await shown();
    const about = async (cluster) => ({
      ...seen,
      cluster,
      revision: (await api.explain({ cluster })).upgrades[0].revision,
    });
    const [a, b] = [await about("a"), await about("b")];
    await failB();
    await expect(api.skip(b)).rejects.toMatchObject(refused("cluster b has failed"));
    await api.skip(a);
    await expect(api.retry(a)).rejects.toMatchObject(refused("cluster a has failed, or was retried or skipped"));
  });

  it("is refused after an edit of a Plan, whether or not the rollout has taken that in", async () => {
    const { api, seen, home, statusAfter, commands } = await shown();
    await home.apply([os({ concurrency: 2 })]);
    for (let round = 0; round < 2; round++) {
      for (const kind of ["skip", "retry", "abort", "resume"])
        await expect(api[kind](seen)).rejects.toMatchObject(refused("was edited"));
      await expect(api.approve({ ...seen, stage: "rest" })).rejects.toMatchObject(refused("was edited"));
      expect(await statusAfter(MINUTE)).toMatchObject({ rollout: "up-1" });
    }
    expect(await commands()).toEqual([]);
  });

  it("does not undo an abort or a pause that its giver has not seen", async () => {
    const { api, seen, statusAfter } = await shown();
    await api.abort({ upgrade: "up" });
    await expect(api.retry({ ...seen, clusters: ["a"] })).rejects.toMatchObject(refused("aborted"));
    await api.pause({ upgrade: "up", reason: "lunch" });
    const { revision } = await statusAfter(MINUTE);
    expect((await api.resume({ upgrade: "up" })).message).toMatch(/lifts the pause by .* \(lunch\)/);
    await api.pause({ upgrade: "up", reason: "outage" });
    await expect(api.resume({ ...seen, revision })).rejects.toMatchObject(refused("paused"));
  });
});

it("an approval that is given just after an edit does not carry to the edited Plan, and says so", async () => {
  const { home, statusAfter, starts } = await useFleet();
  await home.apply([os(), upgrade("up", ["os"], { stages: [{ name: "all", approval: true }] })]);
  await statusAfter(MINUTE);
  await home.stop();
  await home.apply([os({ upgrade: { ...OS_IMAGE.upgrade, args: ["--all"] } })]);
  const { warnings } = await home.api.approve({ upgrade: "up", stage: "all" });
  expect(warnings).toEqual([expect.stringContaining("as they were before")]);
  await home.restart();
  expect(await statusAfter(MINUTE)).toMatchObject({ rollout: "up-1", reason: "ApprovalNeeded" });
  expect(starts("edge")).toEqual([]);
});

it("a receipt names every cluster that its command affected", async () => {
  const names = ["a", "b", "c", "d", "e"];
  const { home, clusters, statusAfter } = await useFleet(Object.fromEntries(names.map((name) => [name, {}])));
  for (const name of names) clusters[name].script({ exitCode: 1 });
  const stages = [{ name: "all", concurrency: 5 }];
  await home.apply([os(), upgrade("up", ["os"], { stages, strategy: { retries: 0 } })]);
  await statusAfter(MINUTE);
  expect((await home.api.skip({ upgrade: "up" })).message).toContain("clusters a, b, c, d and e");
});
