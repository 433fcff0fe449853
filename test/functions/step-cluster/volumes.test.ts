import { describe, expect, it } from "vitest";
import { HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { DRAIN } from "../../support/documents.ts";
import { naming, saying } from "../../support/report.ts";
import { useCluster } from "../../support/sandbox-cluster.ts";

/** A database on w1, beside a DaemonSet's pod whose volume stays. */
async function withVolume(detachMs: number) {
  const t = await useCluster();
  t.edge.addPod({ name: "db", node: "w1" });
  t.edge.addVolume({ claim: "data", pod: "db", detachMs });
  t.edge.addPod({ name: "agent", node: "w1", controller: "DaemonSet" });
  t.edge.addVolume({ claim: "cache", pod: "agent", detachMs: 0 });
  const at = (type: string): number =>
    t.edge.history.find((entry) => entry.type === type && entry.node === "w1")?.at ?? Number.NaN;
  return { ...t, waited: (): number => at("jobCreated") - at("eviction") };
}

describe("after a drain, the Job waits", () => {
  it.each([
    ["its VolumeAttachment has gone", undefined, 10],
    ["the Node no longer shows it, without the permission for attachments", "attachments", 5],
    ["the Node shows one volume fewer, without the permission for claims", "claims", 5],
  ] as const)("for an evicted pod's volume until %s", async (_until, forbidden, seconds) => {
    const t = await withVolume(10 * SECOND);
    if (forbidden) t.edge.forbid(forbidden);
    await t.applyPlan(DRAIN);
    await t.until("eviction w1");
    expect((await t.after(3 * SECOND)).nodes.w1).toMatchObject(saying("Draining", "Draining", "default/data"));
    expect((await t.ended()).status.phase).toBe("Succeeded");
    expect(t.waited()).toBeGreaterThan(seconds * SECOND);
    expect(t.waited()).toBeLessThan((seconds + 4) * SECOND);
  });

  it("for 2 minutes at most, through a restart and whatever drain.timeout says, and then warns", async () => {
    const t = await withVolume(HOUR);
    await t.applyPlan({ drain: { timeout: "30s" } });
    await t.until("eviction w1");
    await t.after(MINUTE);
    await t.home.restart();
    const { status, nodes } = await t.ended();
    expect(status.phase).toBe("Succeeded");
    expect(Math.round(t.waited() / (5 * SECOND))).toBe(24);
    expect(nodes.w1.warnings).toEqual([naming("default/data", "still attached")]);
  });

  it("for nothing, and asks nothing, when no evicted pod has a claim", async () => {
    const t = await useCluster();
    t.edge.addPod({ name: "web", node: "w1" });
    t.edge.addPod({ name: "agent", node: "w1", controller: "DaemonSet" });
    t.edge.addVolume({ claim: "cache", pod: "agent", detachMs: HOUR });
    await t.applyPlan(DRAIN);
    expect((await t.after(30 * SECOND)).status.phase).toBe("Succeeded");
    expect(Object.keys(t.edge.counts().reads).filter((kind) => /claims|attachments/.test(kind))).toEqual([]);
  });
});
