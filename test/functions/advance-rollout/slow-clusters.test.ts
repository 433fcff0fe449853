import { expect, it } from "vitest";
import { observeCluster } from "../../../functions/observe-cluster/handler.ts";
import { createHandlerContext } from "../../../runtime/embedded/pipeline.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { plan, upgrade } from "../../support/documents.ts";
import { intercept } from "../../support/intercept.ts";
import { useFleet } from "../../support/sandbox-fleet.ts";

it("a cluster that takes seconds to plan says what blocks it, and is not planned without end", async () => {
  const { world, home, clusters, statusAfter } = await useFleet();
  const mostReads = 200;
  let reads = 0;
  await intercept(home, (client) => ({
    read(read) {
      // Past the limit it is quick, so that endless planning fails this test and does not hang it.
      if (++reads < mostReads) world.timeline.advanceTo(world.timeline.now() + 800);
      return client.read(read);
    },
  }));
  clusters.edge.setReady("s1", false);
  await home.apply([plan("all"), upgrade("up", ["all"])]);

  expect(await statusAfter(MINUTE)).toMatchObject({ clusters: [{ phase: "Blocked", reason: "NodeNotReady" }] });
  expect(reads).toBeLessThan(mostReads);
});

it("refreshes that race each other read the cluster twice each at most, and what they saw is stored", async () => {
  const { home, clusters } = await useFleet();
  await home.stop();
  clusters.edge.addNode({ name: "w1", version: clusters.edge.node("s1").kubeletVersion });
  const before = clusters.edge.counts().reads.identity;
  const reads = Array.from({ length: 10 }, () =>
    observeCluster(createHandlerContext(home.home, home.outside), { cluster: "edge" }),
  );
  await Promise.all(reads);

  expect(clusters.edge.counts().reads.identity - before).toBeLessThanOrEqual(2 * reads.length);
  expect(await home.api.listClusters({})).toMatchObject({ items: [{ status: { nodes: 2 } }] });
});
