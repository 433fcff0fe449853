import { describe, expect, it } from "vitest";
import { setRetention } from "../../../../functions/sweep/prune.ts";
import { resourceSchema } from "../../../../shared/model/resource.ts";
import { recordEvent } from "../../../../shared/state/events.ts";
import { createState, transact } from "../../../../shared/state/transaction.ts";
import { DAY, HOUR, isoTime, MINUTE } from "../../../../shared/time/clock.ts";
import { allAt, useDistribution } from "../../../support/distributions.ts";
import { NEW, NEWER, OLD, OS_PATCH } from "../../../support/documents.ts";
import { server, worker } from "../../../support/nodes.ts";
import { useCluster } from "../../../support/sandbox-cluster.ts";
import { allOf, CANARY, documents, FAILS, useFleet, useRings } from "../../../support/sandbox-fleet.ts";

const UP = { upgrade: "up" };

/** As "Approved by tester (why) [overrides]". */
async function eventsOf({ home }, name: string): Promise<string[]> {
  return (await allOf(home.api.listRolloutEvents, { name })).map(({ type, cluster, by, note, overrides }) =>
    [type, cluster, by && `by ${by}`, note && `(${note})`, overrides && `[${overrides}]`].filter(Boolean).join(" "),
  );
}

async function endsOf({ home }, name: string): Promise<string[]> {
  return (await allOf(home.api.listRolloutNodes, { name }))
    .filter(({ endedAt }) => endedAt)
    .map((each) => `${each.cluster}/${each.node} ${each.component} ${each.from} ${each.to} ${each.outcome}`);
}

function applyFor({ api }, reason: string, files: object[]) {
  return api.apply({ resources: files.map((file) => resourceSchema.parse(file)), reason });
}

/** Events that two processes write in the same millisecond have no order. */
function later({ world, home }) {
  world.timeline.advanceTo(world.timeline.now() + 1);
  return home.api;
}

const stateOf = ({ home: { home }, world }) => createState(home.store, home.queue, world.timeline);

it("has an old rollout's commands, overrides and nodes, and nothing of the next one", async () => {
  const t = await useRings(["canary-1", "prod-1", "prod-2", "prod-3"]);
  const stages = [CANARY, { name: "prod", approval: true }];
  await t.api.hold({ cluster: "prod-3", until: "2030-01-01", reason: "refit" });
  await t.world.runFor(MINUTE);
  t.clusters["canary-1"].script({ ...FAILS, times: 1 });
  await applyFor(t, "CHG-1", documents({ stages }));
  await t.ended();
  await later(t).retry({ ...UP, reason: "flaky" });
  await t.untilReason("ApprovalNeeded");
  await later(t).pauseAll({ reason: "incident" });
  await later(t).resumeAll({});
  await later(t).skip({ ...UP, cluster: "prod-2" });
  await later(t).expedite({ ...UP, cluster: "prod-1", ignoreCalendar: true });
  await later(t).approve({ ...UP, stage: "prod", reason: "CAB of Monday" });
  await t.ended();
  await later(t).unhold({ cluster: "prod-3" });
  await t.world.runFor(10 * MINUTE);

  const override = { windows: true, until: "2030-01-01T00:00:00Z", reason: "CVE" };
  await applyFor(t, "CHG-2", documents({ override }, { version: NEWER }));
  await t.world.runFor(10 * MINUTE);
  await t.api.pause({ ...UP });

  expect(await eventsOf(t, "up-1")).toEqual([
    ...["Applied by tester (CHG-1)", "Started", "ClusterHeld prod-3 by tester (refit)", "Failed canary-1", "Failed"],
    ...["Retried by tester (flaky)", "Paused by tester (incident)", "Resumed by tester", "Skipped prod-2 by tester"],
    ...["Expedited prod-1 by tester [OutsideWindow,Frozen]", "Approved by tester (CAB of Monday)", "Succeeded"],
    "Unheld prod-3 by tester",
  ]);
  expect(await endsOf(t, "up-1")).toEqual([
    `canary-1/s1 kubelet ${OLD} ${NEW} Failed`,
    ...["canary-1", "prod-1", "prod-3"].map((name) => `${name}/s1 kubelet ${OLD} ${NEW} Succeeded`),
  ]);
  expect(await t.api.reportRollout({ name: "up-1" })).toMatchObject({
    phase: "Succeeded",
    complete: true,
    warnings: [expect.stringMatching(/^1 cluster has not succeeded in this rollout\. /)],
  });

  expect(await eventsOf(t, "up")).toEqual([
    "Applied by tester (CHG-2; CVE) [OutsideWindow]",
    "Started",
    "Succeeded",
    "Paused by tester",
  ]);
  expect(await endsOf(t, "up")).toContain(`prod-2/s1 kubelet ${OLD} ${NEWER} Succeeded`);
});

it("has a run's --ignore, the blocker that it let through, a skipped stage and an override that came later", async () => {
  const t = await useCluster();
  t.addBudget();
  await t.home.apply(documents({}, { drain: {} }), { clusters: ["edge"], ignore: ["Frozen", "DisruptionBudget"] });
  await t.after(MINUTE);
  expect(await eventsOf(t, "up")).toEqual([
    "Applied by tester [DisruptionBudget,Frozen]",
    "Started",
    "BlockerIgnored edge [DisruptionBudget]",
  ]);

  const fleet = await useRings(["prod-1"]);
  const stages = [CANARY, { name: "prod" }];
  await fleet.home.apply(documents({ stages }));
  await fleet.untilReason("NothingVerified");
  const override = { freezes: ["holidays"], until: "2030-01-01T00:00:00Z", reason: "CVE" };
  await applyFor({ api: later(fleet) }, "CHG-3", documents({ stages, override }));
  await later(fleet).skip({ ...UP, stage: "canary" });
  await fleet.ended();
  expect((await eventsOf(fleet, "up")).slice(2, 4)).toEqual([
    "Applied by tester (CHG-3; CVE) [Frozen]",
    "Skipped by tester [NothingVerified]",
  ]);
});

it("keeps a node with the rollout that started it, however many events later it ends", async () => {
  const t = await useFleet();
  const job = t.clusters.edge.script({ hold: true, times: 1 });
  await t.home.apply(documents({}, { jobActiveDeadlineSecs: 86_400 }));
  await t.untilPodRuns("edge");
  await t.home.apply(documents({}, { version: NEWER }));
  await t.world.runFor(MINUTE);
  t.world.timeline.advanceTo(t.world.timeline.now() + 61 * MINUTE);
  for (let batch = 0; batch < 11; batch++)
    await transact(stateOf(t), (transaction) => {
      for (let index = 0; index < 100; index++) recordEvent(transaction, { type: "Warning", message: "Noise." });
    });
  job.release();
  await t.ended();

  expect(await endsOf(t, "up-1")).toEqual([`edge/s1 kubelet ${OLD} ${NEW} Succeeded`]);
  expect(await endsOf(t, "up-2")).toEqual([`edge/s1 kubelet ${NEW} ${NEWER} Succeeded`]);
});

it("has who ordered a rollback and why, and its nodes on their way back", async () => {
  const t = await useDistribution("k3s", allAt("v1.34.6", "s1", "w1"));
  await t.runRecipe();
  await later(t).rollback({ ...UP, ignore: ["Frozen"], reason: "leaks memory" });
  await t.ended();

  expect(await t.home.api.reportRollout({ name: "up" })).toMatchObject({
    name: "up-2",
    rollback: { of: "up-1" },
    complete: true,
  });
  expect(await eventsOf(t, "up-2")).toEqual(["RollbackOrdered by tester (leaks memory) [Frozen]", "RolledBack"]);
  expect(await endsOf(t, "up-2")).toEqual(
    ["w1", "s1"].map((node) => `edge/${node} kubelet v1.34.7+k3s1 v1.34.6+k3s1 Succeeded`),
  );
  expect((await eventsOf(t, "up-1")).at(-1)).toBe("Aborted by tester (leaks memory)");
});

it("has the kernels of an OS patch, as the inventory does after each node", async () => {
  const shows = { kernel: "6.1.0-39" };
  const t = await useCluster([server("s1", { shows, lease: true }), worker("w1", { shows, lease: true })]);
  t.edge.script({ step: "prepare", logs: ["changed: 0"] });
  t.edge.script({ node: "s1", step: "prepare", exitCode: 75, logs: ["changed: 3"] });
  await t.home.apply([
    { apiVersion: "fleetroll/v1", kind: "Upgrade", metadata: { name: "up" }, spec: { clusters: {}, os: {} } },
  ]);
  await t.until("podStarted s1 upgrade");
  t.edge.show("s1", { kernel: "6.1.0-40" });
  await t.until("podStarted w1 prepare");
  expect((await t.home.api.reportVersions({})).items[0].nodes.map(({ kernel }) => kernel)).toEqual([
    "6.1.0-40",
    "6.1.0-39",
  ]);

  await t.ended();
  expect(await endsOf(t, "up")).toEqual([
    "edge/s1 kernel 6.1.0-39 6.1.0-40 Succeeded",
    "edge/w1 kernel 6.1.0-39 6.1.0-39 Succeeded",
  ]);
});

it("has the Plan's own versions where the Plan leaves Kubernetes alone", async () => {
  const t = await useFleet();
  for (const version of ["2027.1", "2027.2"]) {
    await t.home.apply(documents({}, { ...OS_PATCH, version }));
    await t.world.runFor(5 * MINUTE);
  }
  expect(await endsOf(t, "up")).toEqual(["edge/s1 plan 2027.1 2027.2 Succeeded"]);
});

it("says when retention has deleted evidence, still knows who applied, and refuses what it cannot find", async () => {
  const t = await useFleet();
  for (const version of [NEW, NEWER]) {
    await applyFor(t, version, documents({}, { version }));
    await t.world.runFor(5 * MINUTE);
  }
  await setRetention(stateOf(t), HOUR);
  await t.world.runFor(2 * HOUR);
  await t.api.pause(UP);

  const report = await t.api.reportRollout({ name: "up" });
  expect(report).toMatchObject({ complete: false, warnings: [expect.stringContaining("retention has deleted")] });
  expect(await eventsOf(t, "up")).toEqual([`Applied by tester (${NEWER})`, "Paused by tester"]);
  await expect(t.api.reportRollout({ name: "up-1" })).rejects.toThrow("older than the retention period");
  await expect(t.api.reportRollout({ name: "up-3" })).rejects.toThrow("fleetroll get rollouts");
  await expect(t.api.reportRollout({ name: "upp" })).rejects.toThrow("Did you mean up?");
  await expect(t.api.listRolloutNodes({ name: "up", after: "x" })).rejects.toThrow("not the next of any page");
});

describe("events of a period", () => {
  it("are read from its start and no further than its end, with whole days", async () => {
    const t = await useFleet();
    for (const note of ["4th", "5th", "6th", "7th"]) {
      await transact(stateOf(t), (transaction) => recordEvent(transaction, { type: "Warning", message: note }));
      t.world.timeline.advanceTo(t.world.timeline.now() + DAY);
    }
    const messages = async (query) => (await allOf(t.api.listEvents, query)).map(({ message }) => message);
    expect(await messages({ since: "2027-01-05", until: "2027-01-06", limit: 1 })).toEqual(["5th", "6th"]);

    const noon = (day: number) => isoTime(Date.UTC(2027, 0, day, 12));
    const page = await t.api.listEvents({ since: noon(5), until: noon(6), limit: 2 });
    expect([page.items.map(({ message }) => message), page.next]).toEqual([["5th"], undefined]);
    await expect(t.api.listEvents({ since: noon(6), until: noon(5) })).rejects.toThrow("--since is after --until");
  });
});

it("has a control plane's own version, where the server's kubelet is behind it", async () => {
  const t = await useDistribution("kubeadm", { s1: { version: "v1.33.2", controlPlane: "v1.33.5" } });
  await t.runRecipe();
  expect(await endsOf(t, "up")).toEqual([
    "edge/s1 control-plane v1.33.5 v1.34.3 Succeeded",
    "edge/s1 kubelet v1.33.2 v1.34.3 Succeeded",
  ]);
});

it("names the clusters that a successful rollout has left behind, though no event or node does", async () => {
  const t = await useRings(["prod-1", "prod-2"]);
  t.clusters["prod-2"].takeApiAway();
  await t.home.apply(documents({ stages: [{ name: "prod", maxUnreachable: 1 }] }));
  await t.ended();
  expect(await t.api.reportRollout({ name: "up" })).toMatchObject({
    phase: "Succeeded",
    warnings: [expect.stringMatching(/^1 cluster has not succeeded in this rollout: prod-2 \(Unreachable\)\./)],
  });
});
