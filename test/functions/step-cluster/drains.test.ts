import { describe, expect, it } from "vitest";
import type { PodSetup } from "../../../sandbox/cluster.ts";
import { HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { workers } from "../../support/nodes.ts";
import { type TestCluster, UPGRADE, useCluster } from "../../support/sandbox-cluster.ts";
import { START } from "../../support/sandbox-pipeline.ts";
import { stallAt } from "./stall-node.ts";

type Pod = Partial<PodSetup>;
const WEB = { app: "web" };
/** Lets the drain itself meet what the preflight would have stopped at. */
const UNFORESEEN = { ignore: ["DisruptionBudget", "UnmanagedPod", "LocalData", "DaemonSetPod"] };

async function withPod(pod: Pod = {}): Promise<TestCluster> {
  const t = await useCluster(workers(1));
  t.edge.addPod({ name: "web", node: "w1", labels: WEB, ...pod });
  return t;
}

async function withBudget(): Promise<{ t: TestCluster; budget: { release(): void } }> {
  const t = await withPod();
  return { t, budget: t.edge.addBudget({ name: "keep-one", matchLabels: WEB, minAvailable: 1 }) };
}

function upgraded(...removals: string[]): string[] {
  return ["cordon w1", ...removals, "jobCreated w1 upgrade", "uncordon w1"];
}

describe("a drain's options", () => {
  it.each<[Pod, object]>([
    [{}, {}],
    [{ controller: "StatefulSet" }, {}],
    [{ controller: "Job" }, {}],
    [{ emptyDir: true }, {}],
    [{ emptyDir: true }, { deleteLocalData: true }],
    [{ controller: "none" }, { force: true }],
    [{ controller: "DaemonSet", orphaned: true }, { force: true }],
    [{ controller: "none", emptyDir: true, phase: "Succeeded" }, { deleteEmptydirData: false }],
    [{ controller: "DaemonSet", phase: "Failed" }, { ignoreDaemonSets: false }],
    [{}, { podSelector: { matchLabels: WEB } }],
  ])("evict the pod %j under %j", async (pod, drain) => {
    const t = await withPod(pod);
    await t.applyPlan({ drain, cordon: false });
    expect((await t.after()).cluster).toMatchObject({ phase: "Succeeded" });
    expect(t.actions()).toEqual(upgraded("eviction w1 web"));
  });

  it.each<[Pod, object]>([
    [{ controller: "DaemonSet" }, { force: true }],
    [{ controller: "DaemonSet", emptyDir: true }, { deleteEmptydirData: false }],
    [
      { controller: "Node", emptyDir: true },
      { deleteEmptydirData: false, force: true },
    ],
    [{ controller: "none" }, { podSelector: { matchLabels: { app: "other" } } }],
    [{ labels: { ...WEB, "upgrade.cattle.io/controller": "any" } }, { podSelector: { matchLabels: WEB } }],
    [{ controller: "none", stuck: true, deletionAt: START - HOUR }, { skipWaitForDeleteTimeout: 60 }],
    [{ node: "s1", controller: "none" }, {}],
  ])("leave the pod %j under %j", async (pod, drain) => {
    const t = await withPod(pod);
    await t.applyPlan({ drain });
    expect((await t.after()).cluster).toMatchObject({ phase: "Succeeded" });
    expect(t.actions()).toEqual(upgraded());
  });

  it.each<[Pod, object, string]>([
    [{ controller: "none" }, {}, "UnmanagedPod"],
    [{ controller: "none" }, { disableEviction: true }, "UnmanagedPod"],
    [{ controller: "DaemonSet", orphaned: true }, {}, "UnmanagedPod"],
    [{ controller: "DaemonSet" }, { ignoreDaemonSets: false, force: true }, "DaemonSetPod"],
    [{ emptyDir: true }, { deleteEmptydirData: false, force: true }, "LocalData"],
    [{ emptyDir: true }, { deleteLocalData: false }, "LocalData"],
  ])("protect the pod %j under %j as %s, and nothing is touched", async (pod, drain, reason) => {
    for (const spec of [{}, UNFORESEEN]) {
      const t = await withPod(pod);
      t.edge.addPod({ name: "ordinary", node: "w1" });
      await t.applyPlan({ drain }, spec);
      const { cluster, nodes } = await t.after();
      expect(cluster).toMatchObject({ phase: "Failed", reason });
      expect(nodes).toMatchObject({ w1: { phase: "Failed", reason } });
      expect(cluster.message).toMatch(/w1 .* pod default\/web .*not cordoned/);
      expect(t.actions()).toEqual([]);
    }
  });

  it("name the spelling of the option that the Plan has, since it may not have both", async () => {
    const t = await withPod({ emptyDir: true });
    await t.applyPlan({ drain: { deleteLocalData: false } });
    expect((await t.after()).cluster.message).toContain("drain.deleteLocalData: true");
  });

  it("evict nothing for a Plan that only cordons", async () => {
    const t = await withPod({ controller: "none" });
    await t.applyPlan();
    await t.after();
    expect(t.actions()).toEqual(upgraded());
  });

  it.each([
    [undefined, 30],
    [-1, 30],
    [0, 0],
    [120, 120],
  ])("give a pod, for a gracePeriod of %s, %i seconds", async (gracePeriod, seconds) => {
    const t = await withPod({ stuck: true });
    await t.applyPlan({ drain: { gracePeriod } });
    await t.after(10 * SECOND);
    const evictedAt = t.edge.history.find(({ type }) => type === "eviction")?.at ?? 0;
    const deletionAt = t.edge.pods().find(({ name }) => name === "web")?.deletionAt ?? 0;
    expect(deletionAt / SECOND - Math.floor(evictedAt / SECOND)).toBe(seconds);
  });

  it.each([
    ["retry", (t: TestCluster) => t.home.api.retry(UPGRADE), { drain: {} }],
    ["a fixed Plan", (t: TestCluster) => t.applyPlan({ drain: { force: true } }), { drain: {} }],
  ])("are asked again after %s", async (remedy, fix, spec) => {
    const t = await withPod({ controller: "none" });
    await t.applyPlan(spec);
    await t.after();
    await fix(t);
    expect((await t.after()).cluster.phase).toBe(remedy === "retry" ? "Failed" : "Succeeded");
  });
});

describe("a disruption budget", () => {
  it.each([{}, { timeout: 0 }, { skipWaitForDeleteTimeout: 1 }, { force: true, gracePeriod: 0 }])(
    "blocks a drain of %j for as long as it lasts, which then resumes unaided",
    async (drain) => {
      const { t, budget } = await withBudget();
      await t.applyPlan({ drain }, UNFORESEEN);
      const { cluster } = await t.after(20 * MINUTE);
      expect(cluster).toMatchObject({ phase: "Blocked", reason: "DisruptionBudget" });
      expect(cluster.message).toMatch(/default\/web.*keep-one/);
      expect(t.actions("evictionRefused").length).toBeLessThanOrEqual((20 * MINUTE) / (5 * SECOND) + 1);

      budget.release();
      expect((await t.after(MINUTE)).cluster).toMatchObject({ phase: "Succeeded" });
      expect(t.actions()).toEqual(upgraded("eviction w1 web"));
    },
  );

  it("is bypassed by disableEviction", async () => {
    const { t } = await withBudget();
    await t.applyPlan({ drain: { disableEviction: true } }, UNFORESEEN);
    await t.after();
    expect(t.actions()).toEqual(upgraded("podDeleted w1 web"));
  });

  it.each(["90s", 90e9])("fails the drain at a timeout of %s, and the node is uncordoned", async (timeout) => {
    const { t } = await withBudget();
    await t.applyPlan({ drain: { timeout } }, UNFORESEEN);
    expect((await t.after(85 * SECOND)).cluster).toMatchObject({ phase: "Blocked" });
    const { cluster } = await t.after(10 * SECOND);
    expect(cluster).toMatchObject({ phase: "Failed", reason: "DrainTimeout" });
    expect(cluster.message).toMatch(/default\/web.*keep-one.*not cordoned/);
    expect(t.actions()).toEqual(["cordon w1", "uncordon w1"]);
  });

  it("holds back only its own pods", async () => {
    const { t } = await withBudget();
    t.edge.addPod({ name: "zebra", node: "w1" });
    await t.applyPlan({ drain: {} }, UNFORESEEN);
    expect((await t.after()).cluster).toMatchObject({ reason: "DisruptionBudget" });
    expect(t.actions()).toEqual(["cordon w1", "eviction w1 zebra"]);
  });

  it("lets several nodes drain at once, one replica at a time", async () => {
    const t = await useCluster(workers(3));
    for (const node of ["w1", "w2", "w3"]) t.edge.addPod({ name: `web-${node}`, node, labels: WEB });
    t.edge.addBudget({ name: "most", matchLabels: WEB, maxUnavailable: 1 });
    await t.applyPlan({ drain: {}, concurrency: 3 }, UNFORESEEN);
    expect((await t.after()).cluster).toMatchObject({ phase: "Succeeded" });
    expect(t.actions("evictionRefused")).not.toEqual([]);
    expect(t.actions("podDeleted")).toEqual([]);
  });

  it("is named as the obstacle when two cover one pod", async () => {
    const { t } = await withBudget();
    t.edge.addBudget({ name: "second", matchLabels: WEB, minAvailable: 0 });
    await t.applyPlan({ drain: {} }, UNFORESEEN);
    const { cluster } = await t.after();
    expect(cluster).toMatchObject({ phase: "Blocked", reason: "DisruptionBudget" });
    expect(cluster.message).toMatch(/default\/web.*more than one/);
  });

  it("gives way to a Plan whose drain is fixed meanwhile", async () => {
    const { t } = await withBudget();
    await t.applyPlan({ drain: {} }, UNFORESEEN);
    await t.after();
    await t.applyPlan({ drain: { disableEviction: true } }, UNFORESEEN);
    expect((await t.after()).cluster).toMatchObject({ phase: "Succeeded" });
  });
});

describe("a pod that stays Terminating", () => {
  it("blocks a drain without a timeout, by name, until the advice is taken", async () => {
    const t = await withPod({ stuck: true });
    await t.applyPlan({ drain: {} });
    const { cluster } = await t.after(35 * MINUTE);
    expect(cluster).toMatchObject({ phase: "Blocked", reason: "Draining" });
    expect(cluster.message).toMatch(/default\/web, Terminating.*set drain.skipWaitForDeleteTimeout/);

    await t.applyPlan({ drain: { skipWaitForDeleteTimeout: 60 } });
    expect((await t.after()).cluster).toMatchObject({ phase: "Succeeded" });
  });

  it("is passed over once skipWaitForDeleteTimeout has passed after its grace period, and no sooner", async () => {
    const t = await withPod({ stuck: true });
    await t.applyPlan({ drain: { gracePeriod: 60, skipWaitForDeleteTimeout: 120 } });
    const { cluster, nodes } = await t.after(175 * SECOND);
    expect(nodes.w1).toMatchObject({ phase: "Draining" });
    expect(cluster.message).not.toContain("set drain.skipWaitForDeleteTimeout");
    expect((await t.after(MINUTE)).cluster).toMatchObject({ phase: "Succeeded" });
    expect(t.actions()).toEqual(upgraded("eviction w1 web"));
  });

  it.each([
    [undefined, "set"],
    [600, "lower"],
  ])("fails the drain at its timeout, with skipWaitForDeleteTimeout %s", async (skipWaitForDeleteTimeout, verb) => {
    const t = await withPod({ stuck: true });
    await t.applyPlan({ drain: { timeout: "2m", skipWaitForDeleteTimeout } });
    const { cluster } = await t.after();
    expect(cluster).toMatchObject({ phase: "Failed", reason: "DrainTimeout" });
    expect(cluster.message).toMatch(new RegExp(`default/web, Terminating.*${verb} drain.skipWaitForDeleteTimeout`));
    expect(t.actions()).toEqual(["cordon w1", "eviction w1 web", "uncordon w1"]);
  });

  it("is not blamed while its grace period, longer than the timeout, still runs", async () => {
    const t = await withPod({ stuck: true });
    await t.applyPlan({ drain: { timeout: "1m", gracePeriod: 600 } });
    expect((await t.after()).cluster.message).toContain("Raise drain.timeout");
  });
});

describe("while a node drains", () => {
  it("a namesake on another node is left alone", async () => {
    const t = await withPod({ controller: "StatefulSet" });
    const slow = t.edge.addPod({ name: "slow", node: "w1", stuck: true });
    await t.applyPlan({ drain: {} });
    await t.after();
    slow.release();
    expect((await t.after()).cluster).toMatchObject({ phase: "Succeeded" });
    expect(t.actions("eviction").sort()).toEqual(["eviction w1 slow", "eviction w1 web"]);
    expect(t.edge.pods().find(({ name }) => name === "web")).toMatchObject({ node: "s1", phase: "Running" });
  });

  it("an outage of the API does not use up the timeout", async () => {
    const { t, budget } = await withBudget();
    await t.applyPlan({ drain: { timeout: "3m" } }, UNFORESEEN);
    await t.after(MINUTE);
    t.edge.takeApiAway({ forMs: 5 * MINUTE });
    budget.release();
    expect((await t.after(2 * MINUTE)).cluster).toMatchObject({ phase: "Blocked", reason: "Unreachable" });
    expect((await t.after(15 * MINUTE)).cluster).toMatchObject({ phase: "Succeeded" });
  });

  it("a missing permission to evict is named, and the drain resumes once it is granted", async () => {
    const t = await withPod();
    const denial = t.edge.forbid("removePod");
    await t.applyPlan({ drain: {} }, { ignore: ["Forbidden"] });
    expect((await t.after()).cluster).toMatchObject({ phase: "Blocked", reason: "Forbidden" });
    denial.release();
    await t.after();
    expect(t.actions()).toEqual(upgraded("eviction w1 web"));
  });

  it("a restart neither repeats an eviction nor forgets the timeout", async () => {
    const t = await withPod({ stuck: true });
    await t.applyPlan({ drain: { timeout: "3m" } });
    await t.after(2 * MINUTE);
    await t.home.restart();
    expect((await t.after(70 * SECOND)).cluster).toMatchObject({ phase: "Failed", reason: "DrainTimeout" });
    expect(t.actions()).toEqual(["cordon w1", "eviction w1 web", "uncordon w1"]);
  });

  it.each([
    ["stays lifted", false],
    ["is replaced by somebody's own", true],
  ])("pods that came while the cordon %s are evicted too", async (_how, again) => {
    const t = await useCluster(workers(1));
    const hold = await stallAt(t, "drain");
    t.edge.uncordon("w1");
    t.edge.addPod({ name: "late", node: "w1" });
    if (again) t.edge.cordon("w1");
    hold.release();
    await t.after();
    expect(t.actions("eviction", "jobCreated")).toEqual([
      "eviction w1 slow",
      "eviction w1 late",
      "jobCreated w1 upgrade",
    ]);
    expect(t.cordoned()).toEqual(again ? ["w1"] : []);
  });

  it("somebody who keeps lifting the cordon does not put off the timeout", async () => {
    const { t } = await withBudget();
    await t.applyPlan({ drain: { timeout: "3m" } }, UNFORESEEN);
    for (let minute = 0; minute < 4; minute++) {
      await t.after(MINUTE);
      t.edge.uncordon("w1");
    }
    expect((await t.after(SECOND)).cluster).toMatchObject({ phase: "Failed", reason: "DrainTimeout" });
  });

  it("a protected pod that came while the cordon was lifted stops it", async () => {
    const t = await useCluster(workers(1));
    await stallAt(t, "drain");
    t.edge.uncordon("w1");
    t.edge.addPod({ name: "late", node: "w1", controller: "none" });
    expect((await t.after()).cluster).toMatchObject({ phase: "Failed", reason: "UnmanagedPod" });
    expect(t.cordoned()).toEqual([]);
  });
});
