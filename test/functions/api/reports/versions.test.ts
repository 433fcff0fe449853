import { expect, it } from "vitest";
import { BUILT_IN_SUPPORT } from "../../../../shared/distributions/support-dates.ts";
import { endOfLife, isSupported, osEndOfLife } from "../../../../shared/engine/support.ts";
import { versionsReportSchema } from "../../../../shared/model/api/reports.ts";
import { supportTableSchema } from "../../../../shared/model/support.ts";
import { keys } from "../../../../shared/state/keys.ts";
import { HOUR } from "../../../../shared/time/clock.ts";
import { restored, saved, storageOf } from "../../../support/backups.ts";
import { cluster } from "../../../support/documents.ts";
import { server, worker } from "../../../support/nodes.ts";
import { allOf, useFleet } from "../../../support/sandbox-fleet.ts";

const at = (version: string, osImage?: string) => ({ version, shows: { osImage } });

async function useVersions() {
  const t = await useFleet({});
  const add = (name, labels, ...nodes) => t.world.addCluster({ name, nodes }, labels);
  await add(
    "mixed",
    { ring: "a" },
    server("s1", at("v1.35.1+k3s1", "Ubuntu 24.04.3 LTS")),
    worker("w1", at("v1.31.2+k3s1", "Ubuntu 20.04.6 LTS")),
  );
  await add("new", { ring: "b" }, server("s1", at("v1.99.0+k3s1", "Plan 9")));
  const recent = await add("recent", { ring: "a" }, server("s1", at("v1.35.1+k3s1")));
  const report = async (query = {}) => versionsReportSchema.parse(await t.api.reportVersions(query));
  return { ...t, recent, report };
}

it("gives a cluster its oldest node's version, and calls nothing supported that the table lacks", async () => {
  const t = await useVersions();
  await t.home.apply([cluster("declared")]);
  const { items, supportTable, warnings } = await t.report();

  expect(items.map((item) => [item.cluster, item.version, item.endOfLife, item.supported, item.reason])).toEqual([
    ["declared", undefined, undefined, undefined, "NotImported"],
    ["mixed", "v1.31.2+k3s1", "2025-11-11", false, undefined],
    ["new", "v1.99.0+k3s1", undefined, undefined, undefined],
    ["recent", "v1.35.1+k3s1", "2027-02-28", true, undefined],
  ]);
  expect(
    items.flatMap(({ nodes }) => nodes.map((node) => [node.supported, node.osEndOfLife, node.osSupported])),
  ).toEqual([
    [true, "2029-05-31", true],
    [false, "2025-05-29", false],
    [undefined, undefined, undefined],
    [true, undefined, undefined],
  ]);
  expect([supportTable, warnings]).toEqual([{ updated: BUILT_IN_SUPPORT.updated, builtIn: true, stale: false }, []]);
  expect(await allOf(t.api.reportVersions, { selector: "ring=a", limit: 1 })).toEqual([items[1], items[3]]);
});

it("says which clusters have no stored nodes or do not answer, and fills the nodes in by itself", async () => {
  const t = await useVersions();
  await t.home.home.store.transact([{ type: "delete", key: keys.nodeInventory("mixed", 0), expect: "any" }]);
  expect((await t.report()).items[0]).toMatchObject({ version: "v1.31.2+k3s1", nodesUnknown: true, nodes: [] });

  t.recent.takeApiAway();
  await t.world.runFor(13 * HOUR);
  expect((await t.report()).items.map(({ nodes, reason }) => [nodes.length, reason])).toEqual([
    [2, undefined],
    [1, undefined],
    [1, "Unreachable"],
  ]);
});

it("uses the user's table in place of its own, on the record, and says when that is stale", async () => {
  const t = await useVersions();
  const table = {
    updated: "2026-01-01",
    kubernetes: { "1.99": "2040-01-01" },
    distributions: { k3s: { "1.31": "2028-01-01" } },
  };
  await expect(t.api.setSupportTable({ table: { ...table, updated: "2062-01-01" } })).rejects.toThrow("in the future");
  await t.api.setSupportTable({ table, reason: "our contract" });
  await t.api.setSupportTable({ table });

  const { items, supportTable, warnings } = await t.report();
  expect(items.map(({ endOfLife: end, supported }) => [end, supported])).toEqual([
    // Its server's version is not in this table.
    ["2028-01-01", undefined],
    ["2040-01-01", true],
    [undefined, undefined],
  ]);
  expect([supportTable, warnings.length]).toEqual([{ updated: "2026-01-01", builtIn: false, stale: true }, 1]);
  expect(await t.events("Applied")).toMatchObject([{ by: "tester", note: "our contract" }]);

  await t.api.resetSupportTable({});
  expect(await t.api.getSupportTable({})).toEqual(supportTableSchema.parse(BUILT_IN_SUPPORT));
});

it("reports the same from a restored backup, before any cluster has been read", async () => {
  const t = await useVersions();
  await t.api.setSupportTable({ table: { updated: "2027-01-01", kubernetes: { "1.99": "2040-01-01" } } });
  const next = await restored(t.world, await saved(storageOf(t.home.home), t.world.timeline));
  expect(await next.api.reportVersions({})).toEqual(await t.report());
});

it("matches an OS at the end of a word, leaves a vendor's platform unknown, and includes the last day", () => {
  const images = ["Amazon Linux 2", "Amazon Linux 2023.6.20241010", "Rocky Linux 9.4 (Blue Onyx)", "Rocky Linux 90"];
  expect(images.map((image) => osEndOfLife(BUILT_IN_SUPPORT, image))).toEqual([
    "2026-06-30",
    "2029-06-30",
    "2032-05-31",
    undefined,
  ]);
  expect(["kubeadm", "eks"].map((each) => endOfLife(BUILT_IN_SUPPORT, each, "v1.30.4"))).toEqual([
    "2025-07-15",
    undefined,
  ]);
  const midnight = Date.parse("2025-11-12");
  expect([midnight - 1, midnight].map((now) => isSupported("2025-11-11", now))).toEqual([true, false]);
});

it("does not call a cluster supported for its oldest node, when a newer node's support has ended", async () => {
  const t = await useVersions();
  const kubernetes = { "1.31": "2035-01-01", "1.35": "2026-12-31" };
  await t.api.setSupportTable({ table: { updated: "2027-01-01", kubernetes } });
  expect((await t.report()).items[0]).toMatchObject({ cluster: "mixed", endOfLife: "2026-12-31", supported: false });
});
