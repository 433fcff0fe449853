import { describe, expect, it, vi } from "vitest";
import { InvalidResources } from "../../../../shared/errors.ts";
import { MINUTE } from "../../../../shared/time/clock.ts";
import { cluster, OS_IMAGE, plan, secret, upgrade } from "../../../support/documents.ts";
import { allOf, useFleet } from "../../../support/sandbox-fleet.ts";

const os = (spec = {}) => plan("os", { version: "1", ...OS_IMAGE, ...spec });
const up = (spec = {}) => upgrade("up", ["os"], spec);
const containing = (text) => expect.stringContaining(text);
const resultsOf = ({ items }) => [...new Set(items.map(({ result }) => result))];
const expression = (text) => ({ name: "c", resource: { apiVersion: "v1", kind: "Node", expression: text } });

describe("one invalid document", () => {
  it.each([
    ["a missing Plan", upgrade("other", ["oss"]), ["spec", "plans", 0], "did you mean os?"],
    ["a wrong name label", cluster("a", {}, { "fleetroll/name": "b" }), expect.anything(), "not its name"],
    ["a repeat", os({ version: "2" }), [], "given twice"],
    [
      "a broken expression",
      upgrade("other", ["os"], { checks: [expression("object.")] }),
      expect.anything(),
      "expression",
    ],
    ["too large a Secret", secret("big", { key: "x".repeat(300_000) }), [], "256 KiB"],
  ])("such as %s is named, and nothing is written", async (_what, bad, path, words) => {
    const { home } = await useFleet();
    const transact = vi.spyOn(home.home.store, "transact");
    const good = [cluster("edge", { paused: true }), secret("key", { key: "k" }), os(), up()];
    const error = await home.apply([...good, bad]).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(InvalidResources);
    expect(error.problems).toMatchObject([{ path, message: containing(words) }]);
    expect(transact).not.toHaveBeenCalled();
  });
});

describe("a Secret of a check or a notification", () => {
  const USES = {
    check: { checks: [{ name: "c", http: { url: "https://shop.example.com" }, secret: "key" }] },
    webhook: { notify: [{ webhook: "https://hooks.example.com", secret: "key" }] },
    slack: { notify: [{ slack: { secret: "key" } }] },
  };
  const container = (more) => ({ upgrade: { ...OS_IMAGE.upgrade, ...more } });
  const MOUNTS = {
    secrets: { secrets: [{ name: "key" }] },
    envFrom: container({ envFrom: [{ secretRef: { name: "key" } }] }),
    envs: container({ envs: [{ name: "K", valueFrom: { secretKeyRef: { name: "key", key: "key" } } }] }),
    imagePullSecrets: { imagePullSecrets: [{ name: "key" }] },
  };

  it.each([...Object.keys(MOUNTS).map((mount) => ["check", mount]), ["webhook", "secrets"], ["slack", "secrets"]])(
    "(%s) never reaches a cluster by a Plan's %s, whichever is applied first",
    async (use, mount) => {
      const { home } = await useFleet({});
      const thief = plan("thief", { ...OS_IMAGE, ...MOUNTS[mount] }, { namespace: "elsewhere" });
      const refused = { problems: [{ message: containing("Secret key") }] };
      await expect(home.apply([os(), up(USES[use]), thief])).rejects.toMatchObject(refused);
      await home.apply([os(), up(USES[use])]);
      await expect(home.apply([thief])).rejects.toMatchObject(refused);
      await home.apply([up(), thief]);
      await expect(home.apply([up(USES[use])])).rejects.toMatchObject(refused);
    },
  );
});

describe("apply says", () => {
  it("that kustomize has rewritten a freeze's dates, whose last day still holds", async () => {
    const { home, world, starts } = await useFleet();
    const today = `${new Date(world.timeline.now()).toISOString().slice(0, 10)}T00:00:00Z`;
    const freezes = [{ name: "holidays", from: "2020-12-20T00:00:00Z", to: today }];
    const { warnings } = await home.apply([os(), up({ freezes }), cluster("edge", { freezes })]);
    expect(warnings).toEqual([
      expect.stringMatching(/"holidays" of Upgrade up .*kustomize.* write from: "2020-12-20"/),
      containing('"holidays" of Cluster edge'),
    ]);
    await world.runFor(10 * MINUTE);
    expect(starts("edge")).toEqual([]);
  });

  it("that a Plan does nothing alone, which is true", async () => {
    const { home, world, starts } = await useFleet();
    expect((await home.apply([os()])).notes).toEqual(["Plan os does nothing until an Upgrade names it."]);
    await world.runFor(10 * MINUTE);
    expect(starts("edge")).toEqual([]);
  });

  it("how many clusters each stage has, which have none, and which clusters have no stage", async () => {
    const { home } = await useFleet({ a: { ring: "prod" }, b: {} });
    const stages = ["canary", "prod"].map((ring) => ({ name: ring, clusters: { matchLabels: { ring } } }));
    expect(await home.apply([os(), up({ stages })])).toMatchObject({
      notes: ["Upgrade up selects 2 clusters: 0 in canary, 1 in prod."],
      warnings: [containing("no stage for b"), containing("Stage canary of Upgrade up has no cluster")],
    });
  });

  it("that a selector matches nothing, that a Secret is missing, and that a pause outlasts it", async () => {
    const { home } = await useFleet({ a: { ring: "prod" } });
    await home.api.pauseAll({});
    const spec = { clusters: { matchLabels: { ring: "prd" } }, notify: [{ slack: { secret: "chat" } }] };
    const { warnings } = await home.apply([os(), up(spec)]);
    expect(warnings).toEqual([containing("prod"), containing("resume --all"), containing("Secret chat")]);
  });

  it("whether an edited Plan runs finished nodes again, and whether an abort stands", async () => {
    const { home, statusAfter } = await useFleet();
    await home.apply([os(), up()]);
    await statusAfter(MINUTE);
    await home.api.abort({ upgrade: "up" });
    expect(await home.apply([os({ concurrency: 2 })])).toMatchObject({
      notes: [containing("Upgrade up uses"), containing("will not run again")],
      warnings: [containing("stays aborted")],
    });
    expect(await statusAfter(MINUTE)).toMatchObject({ rollout: "up-1", phase: "Aborted" });
    expect(await home.apply([os({ version: "2" })])).toMatchObject({
      notes: [containing("Upgrade up uses"), containing("makes a new rollout")],
      warnings: [],
    });
    expect(await statusAfter(MINUTE)).toMatchObject({ rollout: "up-2", phase: "Succeeded" });
  });
});

describe("a Cluster document", () => {
  it("keeps the labels if it has none, and otherwise warns of all that it takes away", async () => {
    const { home } = await useFleet({ edge: { ring: "canary", region: "eu" } });
    const shown = async () => (await home.api.listClusters({})).items[0];
    const spec = { paused: true, windows: [{ start: "22:00", duration: "1h" }] };
    expect((await home.apply([cluster("edge", spec)])).warnings).toEqual([]);
    expect(await shown()).toMatchObject({ metadata: { labels: { ring: "canary", region: "eu" } }, spec });
    const { warnings } = await home.apply([cluster("edge", {}, { ring: "prod" })]);
    expect(warnings).toEqual([containing("leaves out: region."), containing("leaves out: windows and paused.")]);
    expect((await shown()).metadata.labels).toEqual({ ring: "prod", "fleetroll/name": "edge" });
  });

  it("brings a relabelled cluster to the target, with no new rollout", async () => {
    const { home, statusAfter, starts } = await useFleet({ a: { in: "y" }, b: {} });
    await home.apply([os(), up({ clusters: { matchLabels: { in: "y" } } })]);
    await statusAfter(MINUTE);
    await home.apply([cluster("b", {}, { in: "y" })]);
    expect(await statusAfter(MINUTE)).toMatchObject({ rollout: "up-1", counts: { Succeeded: 2 } });
    expect([starts("a").length, starts("b").length]).toEqual([1, 1]);
  });
});

it("takes hundreds of documents", async () => {
  const names = Array.from({ length: 243 }, (_, index) => `store-${index}`);
  const { home } = await useFleet(Object.fromEntries(names.map((name) => [name, {}])));
  const plans = ["a", "b", "c"];
  const documents = [
    upgrade("up", plans),
    ...plans.map((name) => plan(name)),
    ...names.map((name) => cluster(name, { timeZone: "Europe/Berlin" })),
  ];
  const transact = vi.spyOn(home.home.store, "transact");
  await expect(home.apply([...documents, upgrade("other", ["unknown"])])).rejects.toThrow(InvalidResources);
  expect(transact).not.toHaveBeenCalled();

  expect((await home.apply(documents)).items).toHaveLength(247);
  expect((await allOf(home.api.listClusters)).filter(({ spec }) => spec.timeZone)).toHaveLength(243);
  expect(resultsOf(await home.apply(documents))).toEqual(["unchanged"]);
});

it("takes Plans that are too many, and too large, for one transaction", async () => {
  const { home } = await useFleet({});
  const bulky = { upgrade: { ...OS_IMAGE.upgrade, args: ["x".repeat(100_000)] } };
  await home.apply(Array.from({ length: 120 }, (_, index) => plan(`p${index}`, index < 45 ? bulky : {})));
  expect(await allOf(home.api.listPlans)).toHaveLength(120);
});
