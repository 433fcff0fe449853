import { readFileSync } from "node:fs";
import { describe, expect, it, onTestFinished } from "vitest";
import { stringify } from "yaml";
import { readResources } from "../../../cli/input/read-resources.ts";
import { UserError } from "../../../shared/errors.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { Cli } from "../../support/cli.ts";
import { cluster, OS_IMAGE, plan, upgrade } from "../../support/documents.ts";
import { allOf, useFleet } from "../../support/sandbox-fleet.ts";

const LISTS = ["listClusters", "listPlans", "listUpgrades", "listRollouts", "listNodes", "listEvents"];
const os = (name, version) => plan(name, { version, ...OS_IMAGE }, { labels: { owner: name } });

/** The name of the Upgrade `up-eu` begins as those of the rollouts of `up` do. */
async function busyFleet() {
  const t = await useFleet({});
  await t.add("a", { region: "eu" }, 2);
  await t.add("a-b", { region: "us" });
  await t.add("c", { region: "eu" }, 1);
  const eu = {
    ...upgrade("eu", ["y"], { clusters: { matchLabels: { region: "eu" } } }),
    metadata: { name: "up-eu", labels: { team: "eu" } },
  };
  for (const version of ["1", "2"]) {
    await t.home.apply([os("x", version), os("y", "1"), upgrade("up", ["x"]), eu]);
    await t.world.runFor(2 * MINUTE);
  }
  return t;
}

function labelOf({ metadata, name, cluster: owner, plan: of }) {
  return metadata?.name ?? (of ? `${owner}/${name} ${of}` : name);
}

it("gives the same items in pages of any size, with and without a filter", async () => {
  const { home } = await busyFleet();
  for (const list of LISTS) {
    const filters = [{}, list === "listEvents" ? { name: "up" } : { selector: "owner!=x,region!=us" }];
    for (const filter of list === "listPlans" ? filters : [...filters, { cluster: "a" }]) {
      const whole = await allOf(home.api[list], { ...filter, limit: 500 });
      expect(whole, list).not.toEqual([]);
      for (const limit of [1, 2, 3]) {
        expect((await home.api[list]({ ...filter, limit })).items.length).toBeLessThanOrEqual(limit);
        expect(await allOf(home.api[list], { ...filter, limit }), `${list} by ${limit}`).toEqual(whole);
      }
    }
  }
});

it("filters by name, by labels and by cluster", async () => {
  const { home } = await busyFleet();
  for (const [list, query, expected] of [
    ["listClusters", { selector: "region=eu" }, ["a", "c"]],
    ["listClusters", { selector: "fleetroll/name in (a-b,c)" }, ["a-b", "c"]],
    ["listClusters", { name: "a" }, ["a"]],
    ["listPlans", { selector: "owner=y" }, ["y"]],
    ["listUpgrades", { selector: "!team" }, ["up"]],
    ["listUpgrades", { cluster: "a-b" }, ["up"]],
    ["listRollouts", {}, ["up-1", "up-2", "up-eu-1"]],
    ["listRollouts", { name: "up" }, ["up-1", "up-2"]],
    ["listRollouts", { name: "up-eu" }, ["up-eu-1"]],
    ["listRollouts", { name: "up-2" }, ["up-2"]],
    ["listRollouts", { selector: "team=eu" }, ["up-eu-1"]],
    ["listRollouts", { name: "up-eu-1", cluster: "a-b" }, []],
    ["listNodes", { selector: "region=us" }, ["a-b/s1 x"]],
    ["listNodes", { name: "w2" }, ["a/w2 x", "a/w2 y"]],
    ["listNodes", { name: "w1", cluster: "c" }, ["c/w1 x", "c/w1 y"]],
  ]) {
    expect((await allOf(home.api[list], query)).map(labelOf), JSON.stringify([list, query])).toEqual(expected);
  }
  const events = await allOf(home.api.listEvents, { name: "up-2", cluster: "a-b" });
  expect(events.map(({ type }) => type).sort()).toEqual([
    "ClusterStarted",
    "ClusterSucceeded",
    "NodeStarted",
    "NodeSucceeded",
  ]);
});

it("leaves out what was deleted, and keeps its history", async () => {
  const { home, world } = await busyFleet();
  await home.api.delete({ kind: "clusters", name: "a" });
  await home.api.delete({ kind: "upgrades", name: "up-eu" });
  await world.runFor(MINUTE);
  const labels = async (list) => (await allOf(home.api[list], { limit: 1 })).map(labelOf);
  expect([await labels("listClusters"), await labels("listUpgrades")]).toEqual([["a-b", "c"], ["up"]]);
  expect(await labels("listNodes")).toEqual(["a-b/s1 x", "c/s1 x", "c/w1 x"]);
  expect(await labels("listRollouts")).toContain("up-eu-1");
  expect((await allOf(home.api.listEvents, { cluster: "a" })).at(-1)).toMatchObject({ type: "Deleted" });
});

it("refuses a misspelt name, a broken selector and a filter that cannot apply, and survives any page token", async () => {
  const { home } = await busyFleet();
  for (const [list, query, words] of [
    ["listClusters", { name: "a-c" }, "Did you mean"],
    ["listUpgrades", { name: "up-ue" }, "up-eu"],
    ["listRollouts", { name: "up-ue" }, "up-eu"],
    ["listRollouts", { name: "up-9" }, "up-9"],
    ["listNodes", { cluster: "nowhere" }, "nowhere"],
    ["listNodes", { selector: "a in (" }, "a in ("],
    ["listNodes", { after: "/x" }, "page"],
    ["listPlans", { cluster: "a" }, "--cluster"],
    ["listEvents", { selector: "a=b" }, "no labels"],
  ]) {
    const error = await home.api[list](query).catch((thrown) => thrown);
    expect(error, JSON.stringify([list, query])).toBeInstanceOf(UserError);
    expect(error.message).toContain(words);
  }
  for (const list of LISTS) {
    for (const after of ["", "/", "a/", "zz/zz", "\ud800", "x".repeat(2048)]) {
      const page = await home.api[list]({ after }).catch((thrown) => thrown);
      expect(page instanceof UserError || Array.isArray(page.items), `${list} ${page}`).toBe(true);
    }
  }
});

describe("what get prints", () => {
  function newCli() {
    const cli = new Cli();
    onTestFinished(() => cli.stop());
    return cli;
  }

  it("can be applied again unchanged, for Plans and Upgrades", async () => {
    const cli = newCli();
    const example = readFileSync(new URL("../../../examples/fleet.yaml", import.meta.url), "utf8");
    expect(await cli.run(["apply", "-f", "-"], { stdin: example })).toMatchObject({ code: 0 });
    const printed = await Promise.all(["plans", "upgrades"].map((kind) => cli.run(["get", kind, "-o", "yaml"])));
    const { json } = await cli.json(["apply", "-f", cli.write("again.yaml", ...printed.map(({ stdout }) => stdout))]);
    expect(json.items.map(({ result }) => result)).toEqual(["unchanged", "unchanged", "unchanged"]);
  });

  it("can be applied again unchanged, for Clusters", async () => {
    const { home } = await useFleet({ plain: {}, edge: { ring: "true", id: "007" } });
    const freezes = [{ from: "2027-12-20", to: "2028-01-03" }];
    await home.apply([
      cluster("edge", { timeZone: "Asia/Tokyo", windows: [{ start: "22:00", duration: "6h" }], freezes }),
    ]);
    const file = newCli().write("clusters.yaml", stringify({ items: (await home.api.listClusters({})).items }));
    const { resources } = await readResources({ file: [file], set: [] });
    expect((await home.api.apply({ resources })).items.map(({ result }) => result)).toEqual(["unchanged", "unchanged"]);
  });

  it.each([[["--cluster", "typo"]], [["typo"]]])(
    "is an error for the events of %j, which never existed",
    async (words) => {
      expect(await newCli().run(["get", "events", ...words])).toMatchObject({
        code: 1,
        stderr: expect.stringContaining("typo"),
      });
    },
  );
});
