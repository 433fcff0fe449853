import { expect, it, vi } from "vitest";
import { createHandlerContext } from "../../../../runtime/embedded/pipeline.ts";
import { FleetMetrics } from "../../../../runtime/embedded/serve/fleet-metrics.ts";
import { CLUSTER } from "../../../../shared/state/record-types.ts";
import { transact } from "../../../../shared/state/transaction.ts";
import { NEW, OLD } from "../../../support/documents.ts";
import { CANARY, documents, FAILS, useFleet, useRings } from "../../../support/sandbox-fleet.ts";

function scraper({ home }) {
  const metrics = new FleetMetrics(createHandlerContext(home.home, home.outside));
  return async (hasToken = true) => (await (await metrics.collect(hasToken)).metrics()).split("\n");
}

it("counts by stage, reason and version, but only for a scrape with a token", async () => {
  const t = await useRings(["canary-1", "store-1", "store-2", "store-3"]);
  for (const name of ["store-1", "store-2"]) t.clusters[name].script(FAILS);
  await t.home.apply(documents({ stages: [CANARY, { name: "rest", maxFailures: 1 }] }));
  await t.ended();
  const scrape = scraper(t);
  expect(await scrape()).toEqual(
    expect.arrayContaining([
      'fleetroll_rollout_reason{upgrade="up",reason="JobFailed"} 1',
      'fleetroll_stage_clusters{upgrade="up",stage="canary",phase="Succeeded"} 1',
      'fleetroll_stage_clusters{upgrade="up",stage="rest",phase="Pending"} 1',
      'fleetroll_stage_reason_clusters{upgrade="up",stage="rest",phase="Failed",reason="JobFailed"} 2',
      `fleetroll_clusters{distribution="k3s",version="${NEW}"} 1`,
      `fleetroll_nodes{distribution="k3s",version="${OLD}"} 3`,
    ]),
  );
  expect(String(await scrape())).not.toMatch(/store-|canary-|credential_expiry/);
  const series = (await scrape(false)).filter((line) => /^\w/.test(line));
  expect([...new Set(series.map((line) => line.replace(/phase="\w+"| \d+$/g, "")))]).toEqual([
    'fleetroll_rollout_phase{upgrade="up",}',
    'fleetroll_rollout_clusters{upgrade="up",}',
    'fleetroll_rollout_deferred_clusters{upgrade="up"}',
  ]);
});

it("has 51 series for 600 clusters with as many versions, and does not read them for the next scrape", async () => {
  const t = await useFleet({});
  for (let first = 0; first < 600; first += 100) {
    await transact(createHandlerContext(t.home.home, t.home.outside), (transaction) => {
      for (let index = first; index < first + 100; index++) {
        const inventory = { distribution: "k3s", version: `v1.33.${index}`, nodes: 0, kubelets: {}, at: 0 };
        transaction.overwrite(CLUSTER, {
          name: `c${index}`,
          labels: {},
          spec: {},
          server: "",
          credentialId: "",
          inventory,
        });
      }
    });
  }
  const scrape = scraper(t);
  const series = (await scrape()).filter((line) => line.startsWith("fleetroll_clusters{"));
  expect([series.length, series.at(-1)]).toEqual([51, 'fleetroll_clusters{distribution="other",version="other"} 550']);
  const query = vi.spyOn(t.home.home.store, "query");
  await scrape();
  expect(query.mock.calls.map(([{ partition }]) => partition)).toEqual(["upgrades"]);
});
