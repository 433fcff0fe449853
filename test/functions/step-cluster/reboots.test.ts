import { describe, expect, it } from "vitest";
import { MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { NEW, OS_PATCH, plan, upgrade } from "../../support/documents.ts";
import { server, worker } from "../../support/nodes.ts";
import { saying } from "../../support/report.ts";
import { type TestCluster, useCluster } from "../../support/sandbox-cluster.ts";

/** It goes on renewing its Lease for 12 s, and stays Ready for 40 s more. */
const LATE_REBOOT = { afterMs: 12 * SECOND, noticedAfterMs: 40 * SECOND };

function withLeases(): Promise<TestCluster> {
  return useCluster([server("s1", { version: NEW }), worker("w1", { lease: true }), worker("w2", { lease: true })]);
}

/** From the end of w1's last pod to the Job of w2. */
function gapMs({ edge }: TestCluster): number {
  const at = (type: string, node: string): number =>
    edge.history.findLast((entry) => entry.type === type && entry.node === node)?.at ?? Number.NaN;
  return at("jobCreated", "w2") - at("podEnded", "w1");
}

describe("after a Plan that is no Kubernetes upgrade, a node with a Lease", () => {
  it.each([5 * SECOND, 2 * MINUTE])("is back on its new boot ID, when it is down for %d ms", async (forMs) => {
    const t = await withLeases();
    t.edge.script({ node: "w1", reboot: { ...LATE_REBOOT, forMs } });
    await t.apply([plan("os", OS_PATCH)]);

    expect((await t.ended()).status.phase).toBe("Succeeded");
    expect(gapMs(t)).toBeGreaterThanOrEqual(LATE_REBOOT.afterMs + forMs);
    expect(gapMs(t)).toBeLessThan(LATE_REBOOT.afterMs + forMs + 3 * SECOND);
  });

  it("is back after 30 s of renewals if it does not reboot, whatever the verifyTimeout", async () => {
    const t = await withLeases();
    await t.apply([plan("os", OS_PATCH)], { strategy: { verifyTimeout: "20s" } });

    expect((await t.ended()).status.phase).toBe("Succeeded");
    expect(gapMs(t)).toBeGreaterThanOrEqual(30 * SECOND);
    expect(gapMs(t)).toBeLessThan(45 * SECOND);
  });

  it("has failed if its renewals stop, though it still shows as Ready", async () => {
    const t = await withLeases();
    t.edge.script({ node: "w1", reboot: { ...LATE_REBOOT, noticedAfterMs: 60 * MINUTE } });
    await t.apply([plan("os", OS_PATCH)]);

    expect((await t.ended()).nodes).toMatchObject({
      w1: saying("Failed", "NodeNotReady", "Lease"),
      w2: { phase: "Pending" },
    });
  });

  it("is not taken for back on the strength of a reboot that killed an earlier pod", async () => {
    const t = await withLeases();
    t.edge.script({ node: "w1", reboot: { ...LATE_REBOOT, forMs: MINUTE } });
    t.edge.script({ node: "w1", times: 1, reboot: { from: "start", forMs: MINUTE } });
    await t.apply([plan("os", OS_PATCH)]);

    expect((await t.ended()).status.phase).toBe("Succeeded");
    expect(gapMs(t)).toBeGreaterThanOrEqual(LATE_REBOOT.afterMs + MINUTE);
  });

  it("is known to have rebooted by a home that takes it over", async () => {
    const t = await withLeases();
    t.edge.script({ node: "w1", reboot: { ...LATE_REBOOT, forMs: 5 * SECOND } });
    await t.apply([plan("os", OS_PATCH)]);
    await t.until("podEnded w1 upgrade");
    await t.home.stop();
    await t.world.runFor(MINUTE);
    const other = await t.world.addHome();
    await other.api.importCluster({ name: "edge", credential: t.world.fleet.credentialOf("edge") });
    await other.apply([plan("os", OS_PATCH), upgrade("up", ["os"])]);

    await t.world.runFor(15 * SECOND);
    expect(t.lines("jobCreated").slice(-2)).toEqual(["jobCreated w1 upgrade", "jobCreated w2 upgrade"]);
  });
});

it.each([
  { name: "k3s", spec: {} },
  { name: "os", spec: { ...OS_PATCH, postCompleteDelay: "1s" } },
])("a node waits for no reboot under $spec", async ({ name, spec }) => {
  const t = await withLeases();
  await t.apply([plan(name, spec)]);
  await t.ended();

  expect(gapMs(t)).toBeLessThan(20 * SECOND);
});

it("a renewal that has lapsed while the node's workloads were awaited verifies nothing", async () => {
  const t = await withLeases();
  t.edge.addWorkload({ name: "web", nodes: ["w1"], startMs: 2 * MINUTE });
  t.edge.script({ node: "w1", reboot: { afterMs: 15 * SECOND, noticedAfterMs: 60 * MINUTE } });
  await t.apply([plan("k3s", { drain: {} })]);

  expect((await t.ended()).nodes).toMatchObject({
    w1: saying("Failed", "NodeNotReady", "Lease"),
    w2: { phase: "Pending" },
  });
});
