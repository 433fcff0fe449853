import { describe, expect, it, vi } from "vitest";
import { createHandlerContext } from "../../../../runtime/embedded/pipeline.ts";
import { Undecryptable } from "../../../../shared/adapters/vault.ts";
import { replayJournal } from "../../../../shared/apply/journal.ts";
import { UserError } from "../../../../shared/errors.ts";
import { ranges } from "../../../../shared/state/keys.ts";
import { HOUR, MINUTE } from "../../../../shared/time/clock.ts";
import { cluster, OS_IMAGE, plan, secret, upgrade } from "../../../support/documents.ts";
import { allOf, useFleet } from "../../../support/sandbox-fleet.ts";
import { killAt, runUntilKilled } from "./killed.ts";

const os = (version, name = "os") => plan(name, { version, ...OS_IMAGE });
const others = (amount) => Array.from({ length: amount }, (_, index) => os("1", `p${index}`));
const APPROVED = { stages: [{ name: "all", approval: true }] };

const applyUntil = (home, documents, isFatal) => runUntilKilled(home, isFatal, () => home.apply(documents));
const writesPlan = (name) => (_count, writes) => writes.some(({ item }) => item?.key.sort === name);
const journalRecords = async (home) =>
  (await home.home.store.query({ ...ranges.journalParts(), prefix: "", limit: 9 })).items;

async function upgradedOnce() {
  const t = await useFleet();
  await t.home.apply([os("1"), upgrade("up", ["os"])]);
  expect(await t.statusAfter(MINUTE)).toMatchObject({ phase: "Succeeded" });
  return t;
}

describe("an apply that is too large for one transaction", () => {
  it("takes effect whole or not at all, wherever it is killed", async () => {
    const documents = [os("2"), ...others(60), secret("key", { a: "b" }), upgrade("up", ["os"], APPROVED)];
    const outcomes = new Set();
    for (let at = 0, ended = false; !ended; at++) {
      const { home, statusAfter, starts } = await upgradedOnce();
      ended = await applyUntil(home, documents, (count) => count >= at);
      await home.restart();
      const { rollout, reason } = await statusAfter(2 * MINUTE);
      outcomes.add(`${(await allOf(home.api.listPlans)).length} Plans, ${rollout} ${reason ?? "done"}`);
      expect(starts("edge")).toHaveLength(1);
    }
    expect([...outcomes]).toEqual(["1 Plans, up-1 done", "61 Plans, up-2 ApprovalNeeded"]);
  });

  it("is finished by handlers that have no time, since each writes at least once", async () => {
    const { home } = await upgradedOnce();
    await applyUntil(home, others(60), writesPlan("p30"));
    const hurried = { ...createHandlerContext(home.home, home.outside), timeIsUp: () => true };
    let calls = 1;
    while (!(await replayJournal(hurried)) && calls < 20) calls++;
    expect(calls).toBeGreaterThan(2);
    expect(await journalRecords(home)).toEqual([]);
  });

  it("says that the rest will be stored, if the store refuses a part", async () => {
    const { home } = await useFleet();
    await home.stop();
    killAt(home, (count, writes) => {
      if (writesPlan("p30")(count, writes)) throw new UserError("The disk is full.", "unavailable");
    });
    await expect(home.apply(others(60))).rejects.toThrow("The disk is full. This apply was recorded");
  });

  it("starts nothing while only a part is stored, and says so", async () => {
    const { home, statusAfter, starts } = await useFleet();
    await home.apply([cluster("edge", { paused: true }), os("1"), upgrade("up", ["os"])]);
    expect(await statusAfter(MINUTE)).toMatchObject({ reason: "Paused" });
    const documents = [cluster("edge"), os("2"), ...others(300), upgrade("up", ["os"], APPROVED)];
    const { queue } = home.home;
    const send = queue.send.bind(queue);
    const away = vi
      .spyOn(queue, "send")
      .mockImplementation((messages) => send(messages.filter((message) => message.queue !== "finish-apply")));
    await applyUntil(home, documents, writesPlan("p98"));
    await home.restart();
    expect(await statusAfter(MINUTE)).toMatchObject({
      rollout: "up-1",
      message: expect.stringContaining("A large apply is being stored"),
    });
    away.mockRestore();
    await home.apply([]);
    expect(await statusAfter(MINUTE)).toMatchObject({ rollout: "up-2", reason: "ApprovalNeeded" });
    expect(await allOf(home.api.listPlans)).toHaveLength(301);
    expect(starts("edge")).toEqual([]);
  });

  it("is finished before a later apply or delete, which it does not undo", async () => {
    const { home, statusAfter, events } = await upgradedOnce();
    await applyUntil(home, [...others(60), os("2")], writesPlan("p30"));
    await home.api.delete({ kind: "plans", name: "p59" });
    await applyUntil(home, [...others(120).slice(60), os("3")], writesPlan("p90"));
    await home.apply([os("4")]);
    await home.restart();
    expect(await statusAfter(MINUTE)).toMatchObject({ phase: "Succeeded", targets: [{ version: "4" }] });
    expect(await allOf(home.api.listPlans)).toHaveLength(120);
    expect((await events("Applied")).filter(({ message }) => message.includes("Plan p"))).toHaveLength(120);
    expect(await journalRecords(home)).toEqual([]);
  });

  it("keeps its Secrets encrypted meanwhile, and leaves nothing if it was killed before it counted", async () => {
    const { home, world } = await useFleet({});
    await applyUntil(home, [...others(60), secret("key", { password: "hunter2" })], writesPlan("journal"));
    const left = await journalRecords(home);
    expect(left).toHaveLength(1);
    expect(JSON.stringify(left)).not.toContain("hunter2");
    await home.restart();
    await world.runFor(HOUR + 5 * MINUTE);
    expect([await journalRecords(home), await allOf(home.api.listPlans)]).toEqual([[], []]);
  });

  it("pauses the Upgrades if the key is lost before the rest is stored", async () => {
    const { home, statusAfter, starts } = await upgradedOnce();
    await applyUntil(home, [os("2"), ...others(60), upgrade("up", ["os"], APPROVED)], writesPlan("p30"));
    vi.spyOn(home.home.vault, "open").mockRejectedValueOnce(new Undecryptable("another key"));
    await home.apply([]);
    await home.restart();
    expect(await statusAfter(MINUTE)).toMatchObject({
      reason: "Paused",
      message: expect.stringContaining("apply them again"),
    });
    expect(starts("edge")).toHaveLength(1);
  });
});

it("does not start a relabelled cluster under its old stage, though the apply was killed before it moved it", async () => {
  const { home, statusAfter, starts } = await useFleet({ edge: { ring: "canary" } });
  const stages = [{ name: "canary", clusters: { matchLabels: { ring: "canary" } } }, ...APPROVED.stages];
  await home.apply([cluster("edge", { paused: true }), os("1"), upgrade("up", ["os"], { stages })]);
  await statusAfter(MINUTE);
  await applyUntil(home, [cluster("edge", {}, { ring: "shop" })], (count) => count >= 1);
  await home.restart();
  await statusAfter(10 * MINUTE);
  expect(starts("edge")).toEqual([]);
});
