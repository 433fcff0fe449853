import { describe, expect, it } from "vitest";
import { HOUR, MINUTE } from "../../../../shared/time/clock.ts";
import { restored, saved, storageOf } from "../../../support/backups.ts";
import { calendar, cluster, OS_IMAGE, plan, recipeUpgrade, secret, upgrade } from "../../../support/documents.ts";
import { allOf, FAILS, useFleet } from "../../../support/sandbox-fleet.ts";
import type { SandboxHome } from "../../../support/sandbox-pipeline.ts";
import { applyWith, diffAs, everything, PRUNE } from "../diff/roles.ts";
import { runUntilKilled } from "./killed.ts";

const os = (name = "os", spec = {}) => plan(name, { version: "1", ...OS_IMAGE, ...spec });
const FROZEN = calendar("frozen", { freezes: [{ from: "2027-01-01", to: "2027-02-01" }] });
const KEEP = secret("keep", { a: "b" });

async function stored({ api }: SandboxHome): Promise<string[]> {
  const lists = [api.listCalendars, api.listClusters, api.listPlans, api.listSecrets, api.listUpgrades];
  return (await Promise.all(lists.map((list) => allOf(list)))).flat().map(({ metadata }) => metadata.name);
}

async function expectRefused(home: SandboxHome, documents: object[], words: RegExp, flags = PRUNE): Promise<void> {
  await home.stop();
  const before = await everything(home);
  await expect(applyWith(home, [...documents, secret("new", {})], flags)).rejects.toThrow(words);
  expect(await everything(home)).toBe(before);
  expect((await diffAs("viewer", home, documents, flags)).problems[0].message).toMatch(words);
  await home.restart();
}

describe("a set", () => {
  it("has only what its own applies have stored last, of every kind, and never what a run has", async () => {
    const { home, world, events } = await useFleet();
    const mine = [calendar("cal"), cluster("declared"), os(), secret("s", {}), upgrade("up", ["os"]), os("moves")];
    await applyWith(home, [...mine, KEEP], PRUNE);
    await home.apply([os("loose"), os("os", { concurrency: 2 })]);
    await home.apply([upgrade("ran", ["os"])], {});
    const { warnings } = await applyWith(home, [os("moves"), os("theirs")], { applySet: "other" });
    expect(warnings).toEqual([expect.stringContaining("This takes from other sets: Plan moves from git.")]);
    await world.runFor(10 * MINUTE);

    await applyWith(home, [KEEP], { ...PRUNE, reason: "tidy" });
    expect(await stored(home)).toEqual(["edge", "loose", "moves", "theirs", "keep", "ran"]);
    expect(await events("Deleted")).toHaveLength(5);
    expect(await events("Deleted")).toContainEqual(
      expect.objectContaining({
        message: "Upgrade up was pruned from the set git.",
        upgrade: "up",
        by: "tester",
        note: "tidy",
      }),
    );
  });

  it("is joined without a new rollout, and outlasts an export, an import and a restore", async () => {
    const t = await useFleet();
    const documents = [calendar("cal"), cluster("edge"), os(), upgrade("up", ["os"]), secret("s", {})];
    await t.home.apply(documents);
    await t.ended();
    const { items } = await applyWith(t.home, documents, { applySet: "git" });
    expect(items.map(({ fields }) => fields)).toEqual(Array(5).fill(["applyset"]));
    expect(await t.statusAfter(MINUTE)).toMatchObject({ rollout: "up-1", phase: "Succeeded" });

    const lists = [t.api.listCalendars, t.api.listClusters, t.api.listPlans, t.api.listUpgrades];
    const again = await t.home.apply((await Promise.all(lists.map((list) => allOf(list)))).flat());
    expect(again.items.map(({ result }) => result)).toEqual(Array(4).fill("unchanged"));
    const { warnings } = await t.api.label({ cluster: "edge", set: { a: "b" } });
    expect(warnings).toEqual([expect.stringContaining("is in the set git")]);
    await t.api.importAgent({ name: "edge" });
    await t.home.stop();
    const next = await restored(t.world, await saved(storageOf(t.home.home), t.world.timeline));
    const { items: pruned } = await diffAs("viewer", next, [KEEP], PRUNE);
    expect(pruned.filter(({ action }) => action === "delete")).toHaveLength(5);
  });
});

describe("a prune is refused, and changes nothing,", () => {
  it("without a set, or without resources", async () => {
    const { home, api } = await useFleet();
    await applyWith(home, [os()], PRUNE);
    await home.apply([upgrade("ran", ["os"])], {});
    await expect(applyWith(home, [KEEP], { prune: true })).rejects.toThrow("--prune needs --applyset NAME");
    await expect(applyWith(home, [], PRUNE)).rejects.toThrow("would delete all of the set git");
    await expect(applyWith(home, await allOf(api.listUpgrades), PRUNE)).rejects.toThrow("would delete all");
    await expect(applyWith(home, [KEEP], { ...PRUNE, run: {} })).rejects.toThrow("prunes nothing");
    expect(await stored(home)).toEqual(["edge", "os", "ran"]);
  });

  it("for a Plan or a Secret that something else names, in the files or not", async () => {
    const { home } = await useFleet({});
    const [mounting, mounted, signing] = [
      os("os", { secrets: [{ name: "mounted" }] }),
      secret("mounted", {}),
      secret("signing", {}),
    ];
    const up = upgrade("up", ["os"], { notify: [{ webhook: "https://hooks.example.com/", secret: "signing" }] });
    await applyWith(home, [mounting, mounted, signing], PRUNE);
    await home.apply([up]);
    await expectRefused(home, [mounted, signing], /named by Upgrade up\. Put its file back/);
    await expectRefused(home, [mounted, signing, up], /cannot be pruned: it is named by Upgrade up/);
    await expectRefused(home, [mounting, signing], /named by Plan os/);
    await expectRefused(home, [mounting, mounted], /named by Upgrade up/);
    await applyWith(home, [os(), { ...signing, metadata: { name: "signing", namespace: "moved" } }], PRUNE);
    expect(await stored(home)).toEqual(["os", "signing", "up"]);
  });

  it("for an Upgrade that is in progress, paused, aborted or rolled back", async () => {
    const t = await useFleet();
    const { home, api } = t;
    await applyWith(home, [recipeUpgrade({ version: "v1.33.5+k3s1" }), FROZEN], PRUNE);
    await t.world.runFor(MINUTE);
    await expectRefused(home, [KEEP], /up-1 is in progress.*fleetroll delete upgrade up/);
    await api.abort({ upgrade: "up" });
    await expectRefused(home, [KEEP], /up-1 was aborted/);
    await api.delete({ kind: "calendars", name: "frozen" });
    await api.retry({ upgrade: "up" });
    expect(await t.ended()).toMatchObject({ phase: "Succeeded" });
    await api.pause({ upgrade: "up" });
    await expectRefused(home, [KEEP], /it is paused/);
    await api.resume({ upgrade: "up" });
    await api.rollback({ upgrade: "up" });
    await t.ended();
    await expectRefused(home, [KEEP], /was rolled back/);
  });

  it("for an imported Cluster, until clusters may be pruned", async () => {
    const { home } = await useFleet({ a: {}, b: {} });
    await applyWith(home, [cluster("a"), cluster("b"), KEEP], PRUNE);
    await expectRefused(home, [KEEP], /would lose its credential\. The same goes for b\..*--prune-clusters/);
    await applyWith(home, [KEEP], { ...PRUNE, pruneClusters: true });
    expect(await stored(home)).toEqual(["keep"]);
    expect(await everything(home)).not.toContain('"credential"');
  });
});

it("prunes a failed Upgrade, and names the node that it has left cordoned", async () => {
  const t = await useFleet({ edge: {} }, { workers: 1 });
  t.clusters.edge.script(FAILS);
  await applyWith(t.home, [os(), upgrade("up", ["os"], { strategy: { retries: 0 } })], PRUNE);
  await t.ended();
  expect((await applyWith(t.home, [KEEP], PRUNE)).warnings).toEqual([
    expect.stringContaining("Left cordoned after a failure: edge/"),
  ]);
});

it("lets a rollout go on as soon as its Calendar is pruned", async () => {
  const t = await useFleet();
  await applyWith(t.home, [os(), upgrade("up", ["os"]), FROZEN], PRUNE);
  expect(await t.statusAfter(MINUTE)).toMatchObject({ reason: "Frozen" });
  await applyWith(t.home, [os(), upgrade("up", ["os"])], PRUNE);
  expect(await t.ended(HOUR)).toMatchObject({ phase: "Succeeded" });
});

describe("wherever it is killed", () => {
  const plans = (prefix, amount) => Array.from({ length: amount }, (_, index) => os(`${prefix}${index}`));

  it("an apply that swaps one freeze for another is whole or absent, and starts no node", async () => {
    const outcomes = new Set();
    for (let at = 0, ended = false; !ended; at++) {
      const { home, world, touched } = await useFleet();
      await applyWith(home, [FROZEN, os(), upgrade("up", ["os"]), ...plans("old", 30)], PRUNE);
      const documents = [os(), upgrade("up", ["os"], { freezes: FROZEN.spec.freezes }), os("new")];
      ended = await runUntilKilled(
        home,
        (count) => count >= at,
        () => applyWith(home, documents, PRUNE),
      );
      await home.restart();
      await world.runFor(MINUTE);
      outcomes.add((await stored(home)).length);
      expect(touched()).toEqual([]);
    }
    expect([...outcomes]).toEqual([34, 4]);
  });

  it("a deletion of many is whole or absent", async () => {
    const outcomes = new Set();
    const resources = plans("p", 60).map(({ kind, metadata }) => ({ kind, name: metadata.name }));
    for (let at = 0, ended = false; !ended; at++) {
      const { home, world } = await useFleet({});
      await home.apply(plans("p", 61));
      ended = await runUntilKilled(
        home,
        (count) => count >= at,
        () => home.api.deleteResources({ resources }),
      );
      await home.restart();
      await world.runFor(MINUTE);
      outcomes.add((await stored(home)).length);
    }
    expect([...outcomes]).toEqual([61, 1]);
  });

  it("a cluster that is imported before the rest is stored keeps its credential", async () => {
    const t = await useFleet({});
    await applyWith(t.home, [FROZEN, cluster("edge"), KEEP], PRUNE);
    const deletesIt = (_count, writes) => writes.some(({ item }) => item?.value.deletedAt);
    expect(await runUntilKilled(t.home, deletesIt, () => applyWith(t.home, [KEEP], PRUNE))).toBe(false);
    await t.add("edge");
    await t.home.restart();
    await t.world.runFor(MINUTE);
    expect(await stored(t.home)).toEqual(["edge", "keep"]);
  });
});

it("deletes all that is named or nothing, never a run's, and warns of what stays without its Plan", async () => {
  const { home, api, events, statusAfter } = await useFleet();
  await home.apply([FROZEN, os(), upgrade("up", ["os"]), KEEP]);
  await home.apply([upgrade("ran", ["os"])], {});
  const resources = [
    { kind: "Plan", name: "os" },
    { kind: "Secret", name: "keep", namespace: "system-upgrade" },
    { kind: "Upgrade", name: "ran" },
  ] as const;
  await expect(api.deleteResources({ resources })).rejects.toThrow(
    "Upgrade ran belongs to fleetroll run, so nothing was deleted",
  );
  expect(await stored(home)).toHaveLength(6);
  const { warnings } = await api.deleteResources({ resources, ignoreNotFound: true, reason: "done" });
  expect(warnings).toEqual([expect.stringContaining("Plan os is still named by Upgrade up.")]);
  expect(await stored(home)).toEqual(["frozen", "edge", "ran", "up"]);
  expect((await events("Deleted")).map(({ note }) => note)).toEqual(["done", "done"]);
  expect(await statusAfter(MINUTE)).toMatchObject({ reason: "PlanMissing" });
});

it("keeps the changed fields and the reason in the audit trail, beside an override's own", async () => {
  const { home, events } = await useFleet({});
  const stages = [{ name: "first" }, { name: "second", approval: true }];
  await home.apply([os(), upgrade("up", ["os"], { stages })]);
  const override = { windows: true, until: "2027-01-05T00:00:00Z", reason: "a fix" };
  const edited = upgrade("up", ["os"], { stages: [stages[0], { name: "second" }], override });
  const fields = ["spec.stages[second].approval", "spec.override"];
  expect((await applyWith(home, [edited], { reason: "ticket 7" })).items).toEqual([
    { kind: "Upgrade", name: "up", result: "changed", fields },
  ]);
  expect((await events("Applied")).at(-1)).toMatchObject({ fields, note: "ticket 7; a fix", by: "tester" });
});
