import { fileURLToPath } from "node:url";
import { describe, expect, it } from "vitest";
import { readResources } from "../../../cli/input/read-resources.ts";
import type { Releasable } from "../../../sandbox/cluster.ts";
import { MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { server, worker } from "../../support/nodes.ts";
import { type TestCluster, useCluster } from "../../support/sandbox-cluster.ts";
import { nodesOf } from "../../support/sandbox-history.ts";

async function example(name: string) {
  const file = fileURLToPath(new URL(`../../../examples/${name}.yaml`, import.meta.url));
  return (await readResources({ file: [file], set: [] })).resources;
}

const CEPH = { apiVersion: "ceph.rook.io/v1", kind: "CephCluster" };
const RECOVERY_MS = 2 * MINUTE;

/**
 * Rook as far as a drain can tell. One budget lets a single OSD go. Once one is down it gives way to budgets that hold
 * every other host's OSDs, until all are back and the placement groups have recovered.
 */
function runRook({ edge, world }: TestCluster, hosts: string[]): void {
  const namespace = "rook-ceph";
  const owner = { ...CEPH, name: "ceph" };
  for (const host of hosts) {
    for (const disk of ["a", "b"]) {
      const labels = { role: "osd", domain: `at-${host}` };
      edge.addWorkload({ name: `osd-${host}-${disk}`, namespace, nodes: [host], labels, pinned: true });
    }
  }
  let budgets: Releasable[] = [];
  let drained: string | undefined;
  let cleanAt = 0;
  const reconcile = (): void => {
    const now = world.timeline.now();
    const up = edge.pods().filter((pod) => pod.labels.role === "osd" && pod.ready);
    const down = hosts.find((host) => up.filter(({ node }) => node === host).length < 2);
    if (down) cleanAt = now + RECOVERY_MS;
    drained = now < cleanAt ? (drained ?? down) : undefined;
    for (const budget of budgets) budget.release();
    const held = hosts.filter((host) => host !== drained);
    const wanted = drained
      ? held.map((host) => ({ name: `osd-${host}`, matchLabels: { domain: `at-${host}` }, maxUnavailable: 0 }))
      : [{ name: "osd", matchLabels: { role: "osd" }, maxUnavailable: 1 }];
    budgets = wanted.map((budget) => edge.addBudget({ ...budget, namespace, owner }));
    const ceph = drained
      ? { health: "HEALTH_WARN", details: { OSD_FLAGS: {}, PG_DEGRADED: {} } }
      : { health: "HEALTH_OK" };
    edge.putObject({ ...CEPH, metadata: { namespace, name: "ceph" }, status: { ceph } });
    world.timeline.after(2 * SECOND, reconcile);
  };
  reconcile();
}

it("examples/rook-ceph.yaml upgrades a cluster that has Rook's budgets, and lets Ceph recover between nodes", async () => {
  const version = "v1.33.4+rke2r1";
  const t = await useCluster([server("s1", { version }), worker("w1", { version }), worker("w2", { version })]);
  runRook(t, ["s1", "w1", "w2"]);
  const [plan, upgrade] = await example("rook-ceph");
  await t.apply([{ ...plan, spec: { ...plan.spec, channel: undefined, version: "v1.33.5+rke2r1" } }], upgrade.spec);
  expect((await t.ended()).status.phase).toBe("Succeeded");
  expect(nodesOf(t.edge, "eviction")).toEqual(["s1", "s1", "w1", "w1", "w2", "w2"]);
  const at = (type: string, node: string) => t.edge.history.find((each) => each.type === type && each.node === node).at;
  expect(at("cordon", "w1") - at("uncordon", "s1")).toBeGreaterThan(RECOVERY_MS - 5 * SECOND);
});

describe("examples/os-patch.yaml", () => {
  const labels = { "example.com/os-patch": "true" };

  it.each([
    ["only cordons a lone node", [], []],
    ["drains a node that has a neighbour", [worker("w1")], [expect.stringMatching(/^eviction s1 /)]],
  ])("%s", async (_what, others, evictions) => {
    const t = await useCluster([server("s1", { labels }), ...others]);
    t.edge.addPod({ name: "web", node: "s1" });
    await t.apply(await example("os-patch"));
    const { cluster } = await t.ended();
    expect(cluster.phase).toBe("Succeeded");
    expect(t.lines("cordon", "eviction", "uncordon")).toEqual(["cordon s1", ...evictions, "uncordon s1"]);
    expect((cluster.warnings ?? []).filter((each) => /only node|until the node/.test(each))).toEqual([]);
  });
});
