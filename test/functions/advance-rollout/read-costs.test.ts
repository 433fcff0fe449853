import { expect, it } from "vitest";
import { readCosts } from "../../../bench/scale/counting.ts";
import { listAll } from "../../../cli/session.ts";
import { bytesOf, MAX_LIST_BYTES } from "../../../functions/api/reply-size.ts";
import { createHandlerContext } from "../../../runtime/embedded/pipeline.ts";
import { ranges } from "../../../shared/state/keys.ts";
import { TASK } from "../../../shared/state/record-types.ts";
import { Transaction } from "../../../shared/state/transaction.ts";
import { OLD, plan, upgrade } from "../../support/documents.ts";
import { useSandbox } from "../../support/sandbox-pipeline.ts";

const nodesOf = (count) => Array.from({ length: count }, (_, index) => ({ name: `n${index}`, version: OLD }));

it("reads no more for a status, a page or an explanation when the fleet has grown", async () => {
  const { world, home } = await useSandbox();
  async function costsWith(from, to) {
    for (let index = from; index < to; index++) await world.addCluster({ name: `c${index}`, nodes: nodesOf(1) });
    await world.runFor(1);
    const costs = await readCosts(createHandlerContext(home.home, home.outside), {
      upgrade: "up",
      cluster: "c100",
      node: "n0",
    });
    return costs.map(({ request, reads, bytesRead }) => ({ request, reads, bytesRead }));
  }
  await home.apply([plan("k3s"), upgrade("up", ["k3s"], { stages: [{ name: "all", approval: true }] })]);
  const small = await costsWith(100, 205);
  expect(small.map(({ reads }) => reads)).toEqual([6, 208, 2, 2, 11, 11]);
  expect(await costsWith(205, 310)).toEqual(small);
});

it("ends a page of large clusters early, and lists each of them once", async () => {
  const { world, home } = await useSandbox();
  const names = Array.from({ length: 10 }, (_, index) => `c${index}`);
  const annotations = { note: "x".repeat(240_000) };
  for (const name of names) {
    await world.addCluster({ name, nodes: nodesOf(1) });
    await home.apply([{ apiVersion: "fleetroll/v1", kind: "Cluster", metadata: { name, annotations }, spec: {} }]);
  }
  expect(await home.api.listClusters({})).toMatchObject({ items: { length: 8 }, next: "c7" });
  const all = await listAll((after) => home.api.listClusters({ after }));
  expect(all.map(({ metadata }) => metadata.name)).toEqual(names);
});

it("shows fewer nodes of each cluster when a status would be too large, and says so", async () => {
  const { world, home, ended } = await useSandbox();
  for (const name of ["a", "b"]) await world.addCluster({ name, nodes: nodesOf(4) });
  await home.apply([plan("k3s", { version: OLD }), upgrade("up", ["k3s"])]);
  expect((await ended("up")).truncated).toBe(false);
  const context = createHandlerContext(home.home, home.outside);
  const transaction = new Transaction(context);
  for (const cluster of ["a", "b"]) {
    const tasks = await context.table.all(TASK, ranges.tasks("up", cluster));
    for (const task of tasks) transaction.overwrite(TASK, { ...task, warnings: ["x".repeat(300_000)] });
  }
  await transaction.commit();
  const { clusters, truncated } = await home.status("up");
  expect([clusters.map(({ nodes }) => nodes.length), truncated]).toEqual([[3, 3], true]);
  expect(bytesOf(clusters)).toBeLessThan(MAX_LIST_BYTES);
});
