import { expect, it, vi } from "vitest";
import { previewAllPages } from "../../../cli/commands/plan.ts";
import { judgeFleet } from "../../../shared/engine/rollout/fleet-blockers.ts";
import { resourceSchema } from "../../../shared/model/resource.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { CHANNEL, cluster, NEW, plan, recipeUpgrade, upgrade } from "../../support/documents.ts";
import { server } from "../../support/nodes.ts";
import { CANARY, documents, FAILS, numbered, useRings } from "../../support/sandbox-fleet.ts";

vi.mock("../../../cli/output/print.ts", async (original) => ({ ...(await original()), say() {}, warn() {} }));

const parse = (given) => given.map((each) => resourceSchema.parse(each));
const FOLLOWING = [plan("k3s", { version: undefined, channel: CHANNEL }), upgrade("up", ["k3s"])];
const stopChannel = (minor) => `https://update.k3s.io/v1-release/channels/v1.${minor}`;

/** Runs `meanwhile` after the first page. */
function interrupted({ api }, meanwhile) {
  return {
    async preview(input) {
      const reply = await api.preview(input);
      if (input.after === undefined) await meanwhile();
      return reply;
    },
  };
}

/** The same, with every page worked out from all of the files and the whole fleet. */
async function withoutShortcuts({ api }, input) {
  const pages = [await api.preview(input)];
  while (pages.at(-1).next) pages.push(await api.preview({ ...input, after: pages.at(-1).next }));
  return [judgeFleet({ ...pages[0].items[0], clusters: pages.flatMap(({ items }) => items[0].clusters) }, false)];
}

it.each([false, true])(
  "reads and sends in proportion to the fleet, with Clusters in the files: %s",
  async (declared) => {
    async function costOf(size: number) {
      const names = numbered("prod", size);
      const t = await useRings(names);
      const cost = { read: 0, sent: 0 };
      const { store } = t.home.home;
      const { get, query } = store;
      await t.world.runFor(0);
      store.get = (key) => {
        cost.read++;
        return get.call(store, key);
      };
      store.query = async (request) => {
        const page = await query.call(store, request);
        cost.read += page.items.length;
        return page;
      };
      const preview = (input) => {
        cost.sent += input.resources.length;
        return t.api.preview(input);
      };
      const last = names.toSorted().at(-1);
      // Most pages have no cluster that it selects.
      const up = recipeUpgrade({ version: NEW }, { clusters: { matchLabels: { "fleetroll/name": last } } });
      const resources = parse([up, ...(declared ? names.map((name) => cluster(name, { timeZone: "UTC" })) : [])]);
      expect(await previewAllPages({ preview }, { resources, asApply: true })).toMatchObject([
        { blockers: [], clusters: [{ name: last }] },
      ]);
      return cost;
    }
    const [small, large] = [await costOf(100), await costOf(400)];
    expect(small.read).toBeGreaterThan(100);
    expect(large.read / small.read).toBeLessThan(5);
    expect(large.sent).toBeLessThanOrEqual(8 + (declared ? 2 * 400 : 0));
  },
);

it.each([true, undefined])("gives each page its own Clusters, with asApply %s", async (asApply) => {
  const t = await useRings(numbered("prod", 110));
  // More than a page of them are not imported, and a run does not add those to the fleet.
  const names = [...numbered("prod", 110).filter((_name, index) => index % 3 > 0), ...numbered("prod-7-new", 70), "z"];
  const declared = names.map((name) => cluster(name, { paused: true }, { ring: "canary" }));
  const input = { resources: parse([...declared, ...documents({ stages: [CANARY, { name: "prod" }] })]), asApply };
  const found = await previewAllPages(t.api, input);
  expect(found[0].clusters.filter(({ stage }) => stage === "canary")).toHaveLength(73);
  expect(found).toEqual(await withoutShortcuts(t, input));
});

it("knows on a later page of a failed cluster that the files take out of its stage", async () => {
  const t = await useRings(["a-1", ...numbered("m", 50), "z-1"]);
  for (const name of ["a-1", "z-1"]) t.clusters[name].script(FAILS);
  const ends = { matchExpressions: [{ key: "ring", operator: "In", values: ["a", "z"] }] };
  const given = documents({ clusters: ends, stages: [{ name: "all", concurrency: 2, maxFailures: 1 }] });
  await t.home.apply(given);
  await t.ended();
  const input = { resources: parse([...given, cluster("a-1", {}, { ring: "out" })]), asApply: true };
  const found = await previewAllPages(t.api, input);
  expect(found[0].clusters).toMatchObject([{ name: "z-1", countsAs: undefined }]);
  expect(found).toEqual(await withoutShortcuts(t, input));
});

it("keeps the first page's target when the channel moves, and asks it once", async () => {
  const t = await useRings(numbered("prod", 60));
  t.release(NEW);
  const api = interrupted(t, () => t.release("v1.34.2+k3s1"));
  const [{ clusters }] = await previewAllPages(api, { resources: parse(FOLLOWING), asApply: true });
  expect(clusters.flatMap(({ nodes }) => nodes.map(({ to }) => to))).toEqual(Array(60).fill(NEW));
  expect(t.channelReads).toEqual([CHANNEL]);
});

it("keeps the stops for an old cluster of a later page, and finds those of one that was last seen newer", async () => {
  const t = await useRings([...numbered("prod", 110), "z-1"]);
  await t.world.addCluster({ name: "prod-5-old", nodes: [server("s1", { version: "v1.32.3+k3s1" })] });
  await t.world.runFor(0);
  t.clusters["z-1"].setVersion("s1", "v1.31.7+k3s1");
  t.release("v1.33.5+k3s1", stopChannel(33));
  t.release("v1.32.9+k3s1", stopChannel(32));
  const api = interrupted(t, () => t.release("v1.33.4+k3s1", stopChannel(33)));
  const [{ clusters }] = await previewAllPages(api, { resources: parse([recipeUpgrade({ version: NEW })]) });
  const stopsOf = (wanted) => [...new Set(clusters.find(({ name }) => name === wanted).nodes.map(({ to }) => to))];
  expect(stopsOf("prod-5-old")).toEqual(["v1.33.5+k3s1", NEW]);
  expect(stopsOf("z-1")).toEqual(["v1.32.9+k3s1", "v1.33.5+k3s1", NEW]);
});

it("says so if the applied Upgrade takes another target between two pages", async () => {
  const t = await useRings(numbered("prod", 60));
  const apply = async (version) => {
    await t.home.apply(documents({ clusters: { matchLabels: { ring: "none" } } }, { version }));
    await t.world.runFor(MINUTE);
  };
  await apply(NEW);
  const api = interrupted(t, () => apply("v1.34.2+k3s1"));
  await expect(previewAllPages(api, { resources: [] })).rejects.toThrow("The target of Upgrade up changed while");
});

it("refuses a resolved that no page gave, or that comes without after", async () => {
  const { api } = await useRings([]);
  await expect(api.preview({ resources: [], after: "a", resolved: "{" })).rejects.toThrow("Start again");
  await expect(api.preview({ resources: [], resolved: "[]" })).rejects.toThrow("give it with after");
});
