import { describe, expect, it } from "vitest";
import { formatStatus } from "../../../cli/output/status.ts";
import { displayPhase } from "../../../shared/model/phases.ts";
import { HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { plan, upgrade } from "../../support/documents.ts";
import { UPGRADE } from "../../support/sandbox-cluster.ts";
import { CANARY, documents, useFleet, useRings } from "../../support/sandbox-fleet.ts";

const FREEZE = { freezes: [{ name: "sale", from: "2027-01-01", to: "2027-01-17" }] };

function cluster(name: string, spec: object): object {
  return { apiVersion: "fleetroll/v1", kind: "Cluster", metadata: { name }, spec };
}

describe("a rollout in which nothing moves", () => {
  it("reads as waiting for a freeze, and until when, in its status and in both lists", async () => {
    const t = await useFleet();
    await t.home.apply(documents(FREEZE));
    const status = await t.statusAfter(MINUTE);
    const waiting = { reason: "Frozen", until: "2027-01-18T00:00:00.000Z" };
    expect(status).toMatchObject({ phase: "Running", waiting, stages: [{ phase: "Running", waiting }] });
    expect(formatStatus(status)[0]).toBe("Upgrade up, rollout up-1: Waiting (Frozen) until Mon 2027-01-18 00:00 UTC");
    expect((await t.api.listUpgrades({})).items[0].status.waiting).toEqual(waiting);
    expect((await t.api.listRollouts({})).items[0].waiting).toEqual(waiting);
  });

  it("waits until the first of its clusters can start, which need not be the one in its message", async () => {
    const t = await useFleet({ a: {}, b: {} });
    await t.home.apply([
      cluster("a", FREEZE),
      cluster("b", { timeZone: "Asia/Tokyo", windows: [{ start: "23:00", duration: "2h" }] }),
      ...documents(),
    ]);
    const waiting = { reason: "OutsideWindow", until: "2027-01-04T14:00:00.000Z" };
    expect(await t.statusAfter(MINUTE)).toMatchObject({ reason: "Frozen", waiting });
    await t.world.runFor(HOUR + 55 * MINUTE);
    await t.untilPodRuns("b");
    expect(displayPhase(await t.status())).toBe("Running");
    expect((await t.statusAfter(10 * MINUTE)).waiting).toEqual({ reason: "Frozen", until: "2027-01-18T00:00:00.000Z" });
  });

  it("goes by the window of the Plan that is next", async () => {
    const t = await useFleet();
    const window = { days: ["tuesday"], startTime: "03:00", endTime: "05:00" };
    await t.home.apply([plan("first"), plan("second", { window }), upgrade("up", ["first", "second"])]);
    const { waiting } = await t.statusAfter(10 * MINUTE);
    expect(waiting).toEqual({ reason: "OutsideWindow", until: "2027-01-05T03:00:00.000Z" });
  });

  it("waits for a soak and then for an approval, while a stage whose turn has not come is only Pending", async () => {
    const t = await useRings(["canary-1", "prod-1"]);
    const stages = [
      { ...CANARY, soak: "1h" },
      { name: "prod", approval: true },
    ];
    await t.home.apply(documents({ stages }));
    const soaking = await t.statusAfter(5 * MINUTE);
    expect(soaking.waiting).toEqual({ reason: "Soaking", until: soaking.stages[0].soaksUntil });
    expect(soaking.stages.map(displayPhase)).toEqual(["Waiting", "Pending"]);
    const asking = await t.statusAfter(HOUR + 5 * MINUTE);
    expect(asking.waiting).toEqual({ reason: "ApprovalNeeded" });
    expect(asking.stages.map(displayPhase)).toEqual(["Succeeded", "Waiting"]);
  });

  it("waits for the hold that ends first", async () => {
    const t = await useFleet({ a: {}, b: {} });
    await t.api.hold({ cluster: "a", until: "2027-03-01T00:00:00Z" });
    await t.api.hold({ cluster: "b", until: "2027-02-01T00:00:00Z" });
    await t.home.apply(documents());
    expect((await t.statusAfter(MINUTE)).waiting).toEqual({ reason: "Held", until: "2027-02-01T00:00:00.000Z" });
  });

  it("waits for its schedule before there is a rollout", async () => {
    const t = await useFleet();
    await t.home.apply(documents({ schedule: { cron: "0 2 * * 6" } }));
    const waiting = { reason: "NotScheduled", until: "2027-01-09T02:00:00.000Z" };
    expect(await t.statusAfter(MINUTE)).toMatchObject({ phase: "Pending", waiting });
  });
});

it.each([
  ["pause", "Paused", "Paused"],
  ["abort", "Aborted", "Stopped"],
] as const)("after %s in mid-stage, the stages read as stopped, and say why", async (command, reason, word) => {
  const t = await useRings(["canary-1", "canary-2", "prod-1"]);
  await t.home.apply(documents({ stages: [{ ...CANARY, concurrency: 1 }, { name: "prod" }] }));
  await t.untilPodRuns("canary-1");
  await t.api[command](UPGRADE);
  const status = await t.statusAfter(MINUTE);
  expect(status.waiting).toBeUndefined();
  expect(status.stages).toMatchObject(Array(2).fill({ stopped: true, reason }));
  expect(formatStatus(status)).toContainEqual(expect.stringMatching(`^canary +${word} +.*1 Succeeded +${reason}$`));
});

it("does not hide one cluster's stuck node behind another's freeze", async () => {
  const t = await useFleet({ a: {}, b: {} });
  t.clusters.b.script({ imagePull: true });
  await t.home.apply([cluster("a", FREEZE), ...documents({}, { jobActiveDeadlineSecs: 3600 })]);
  const status = await t.statusAfter(4 * MINUTE);
  expect(status.clusters.map(({ phase }) => phase)).toEqual(["Blocked", "Blocked"]);
  expect([status, ...status.stages].map(displayPhase)).toEqual(["Running", "Running"]);
  expect(status.reason).toBe(status.clusters[1].reason);
});

it("counts no progress for a cluster that has no node to upgrade", async () => {
  const t = await useFleet();
  await t.home.apply(documents({}, { nodeSelector: { matchLabels: { gpu: "yes" } } }));
  expect((await t.ended()).clusters).toMatchObject([{ reason: "NoNodesSelected", progress: undefined }]);
});
