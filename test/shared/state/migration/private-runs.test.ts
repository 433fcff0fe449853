import { expect, it } from "vitest";
import { createHandlerContext } from "../../../../runtime/embedded/pipeline.ts";
import { NO_QUEUE } from "../../../../shared/adapters/queue.ts";
import { keys, ranges } from "../../../../shared/state/keys.ts";
import { makeRunsPrivate } from "../../../../shared/state/migration/private-runs.ts";
import { CLUSTER, PLAN, SECRET, UPGRADE } from "../../../../shared/state/record-types.ts";
import { Transaction } from "../../../../shared/state/transaction.ts";
import { MINUTE } from "../../../../shared/time/clock.ts";
import { cluster, NEW, OLD, OS_IMAGE, plan, secret, upgrade } from "../../../support/documents.ts";
import { allOf, useFleet } from "../../../support/sandbox-fleet.ts";

const FREEZE = { freezes: [{ from: "2027-12-20", to: "2027-12-30" }] };
const patch = (version: string) => plan("os", { version, ...OS_IMAGE, secrets: [{ name: "repo" }] });

/**
 * Records as format 1 has them. A run is at work on `lab`, which only it knows, and has `shop` still to do. The standing
 * Upgrade has adopted `stray` from an earlier run, and is at work there.
 */
async function formatOne() {
  const t = await useFleet({ shop: {} });
  const { home, world, add } = t;
  const jobs = [await add("lab", {}, 1), await add("stray", {}, 1)].map((each) =>
    each.script({ node: "s1", hold: true }),
  );
  await home.apply([secret("repo", { token: "t" }), patch("1"), cluster("lab", FREEZE)]);
  await home.apply([upgrade("run", ["os"])], { clusters: ["lab", "shop"] });
  await world.runFor(MINUTE);
  await home.apply([plan("k3s"), upgrade("up", ["k3s"], { stages: [{ name: "all", concurrency: 3 }] })]);
  await world.runFor(MINUTE);
  await home.stop();

  const context = createHandlerContext(home.home, home.outside);
  const { table } = context;
  const transaction = new Transaction(context);
  const run = await table.get(UPGRADE, keys.upgrade("run"));
  transaction.put(UPGRADE, { ...run, run: undefined }, run);
  transaction.discard(keys.plan("os", "run"));
  for (const own of await table.all(SECRET, ranges.secrets(undefined, "run"))) transaction.remove(SECRET, own);
  for (const name of ["lab", "stray"]) {
    const record = await table.get(CLUSTER, keys.cluster(name));
    transaction.overwrite({ ...CLUSTER, key: () => keys.cluster(name) }, { ...record, fromRun: true });
  }
  await transaction.commit();
  return { ...t, jobs, migration: { ...context, queue: NO_QUEUE } };
}

it.each([1, 4, 7, Infinity])("runs of format 1 become private, though cut off after %d writes", async (writes) => {
  const { home, world, clusters, starts, jobs, migration } = await formatOne();
  let left = writes;
  const transact = (some) => (left-- > 0 ? migration.store.transact(some) : Promise.reject(new Error("cut off")));
  const first = makeRunsPrivate.run({ ...migration, store: { ...migration.store, transact } });
  await (writes === Infinity ? first : expect(first).rejects.toThrow("cut off"));
  await makeRunsPrivate.run(migration);

  await home.restart();
  await home.apply([patch("2")]);
  for (const job of jobs) job.release();
  await world.runFor(10 * MINUTE);

  expect(await home.status("run")).toMatchObject({ rollout: "run-1", phase: "Succeeded", counts: { Succeeded: 2 } });
  expect(await home.status("up")).toMatchObject({ phase: "Succeeded", ended: true, counts: { Succeeded: 1 } });
  expect((await migration.table.get(PLAN, keys.plan("os", "run"))).resource.spec.version).toBe("1");
  expect(["lab", "shop", "stray"].map((name) => starts(name).length)).toEqual([2, 2, 1]);
  expect(["s1", "w1"].map((name) => clusters.lab.node(name).kubeletVersion)).toEqual([OLD, OLD]);
  expect(["s1", "w1"].map((name) => clusters.stray.node(name))).toMatchObject([
    { kubeletVersion: NEW, unschedulable: false },
    { kubeletVersion: OLD },
  ]);
  expect(await allOf(home.api.listClusters)).toMatchObject([
    { metadata: { name: "lab" }, spec: FREEZE, status: { reason: "NotImported" } },
    { metadata: { name: "shop" } },
    { metadata: { name: "stray" }, status: { fromRun: true } },
  ]);

  await home.api.importCluster({ name: "stray", credential: world.fleet.credentialOf("stray") });
  await world.runFor(5 * MINUTE);
  expect(clusters.stray.node("w1").kubeletVersion).toBe(NEW);
});
