import { expect, it } from "vitest";
import { DAY } from "../../shared/model/clock.ts";
import { NEW, OLD, plan, upgrade } from "../support/documents.ts";
import { useSandbox } from "../support/sandbox-pipeline.ts";

it("upgrades a server before its workers, and then leaves the cluster alone", async () => {
  const { world, home, ended } = await useSandbox();
  const edge = await world.addCluster({
    name: "edge",
    nodes: [
      { name: "a-worker", version: OLD },
      { name: "z-server", roles: ["control-plane"], version: OLD },
    ],
  });
  await home.apply([plan("k3s"), upgrade("kubernetes", ["k3s"])]);

  expect(await ended("kubernetes")).toMatchObject({
    phase: "Succeeded",
    rollout: "kubernetes-1",
    counts: { Succeeded: 1 },
  });
  expect(edge.history.filter(({ type }) => type === "jobCreated").map(({ node }) => node)).toEqual([
    "z-server",
    "a-worker",
  ]);
  expect(edge.nodes()).toMatchObject([1, 2].map(() => ({ kubeletVersion: NEW, unschedulable: false })));
  expect(edge.lease()).toBeNull();

  const { actions } = edge.counts();
  await world.runFor(DAY);
  expect(edge.counts().actions).toEqual(actions);
  expect(await home.status("kubernetes")).toMatchObject({ phase: "Succeeded", ended: true });
});
