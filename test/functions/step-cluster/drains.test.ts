import { describe, expect, it } from "vitest";
import type { PodSetup } from "../../../sandbox/cluster.ts";
import { HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { START } from "../../support/sandbox-pipeline.ts";
import { type Scene, UPGRADE, useScene, workers } from "./node-scene.ts";

type Pod = Partial<PodSetup>;
const WEB = { app: "web" };
/** Lets the drain itself meet what the preflight would have stopped at. */
const UNFORESEEN = { ignore: ["DisruptionBudget", "UnmanagedPod", "LocalData", "DaemonSetPod"] };

async function withPod(pod: Pod = {}): Promise<Scene> {
  const scene = await useScene(workers(1));
  scene.edge.addPod({ name: "web", node: "w1", labels: WEB, ...pod });
  return scene;
}

async function withBudget(): Promise<{ scene: Scene; budget: { release(): void } }> {
  const scene = await withPod();
  return { scene, budget: scene.edge.addBudget({ name: "keep-one", matchLabels: WEB, minAvailable: 1 }) };
}

function upgraded(...removals: string[]): string[] {
  return ["cordon w1", ...removals, "jobCreated w1", "uncordon w1"];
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
    const scene = await withPod(pod);
    await scene.apply({ drain, cordon: false });
    expect(await scene.after()).toMatchObject({ phase: "Succeeded" });
    expect(scene.story()).toEqual(upgraded("eviction web"));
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
    const scene = await withPod(pod);
    await scene.apply({ drain });
    expect(await scene.after()).toMatchObject({ phase: "Succeeded" });
    expect(scene.story()).toEqual(upgraded());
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
      const scene = await withPod(pod);
      scene.edge.addPod({ name: "ordinary", node: "w1" });
      await scene.apply({ drain }, spec);
      const status = await scene.after();
      expect(status).toMatchObject({ phase: "Failed", reason, node: { w1: { phase: "Failed", reason } } });
      expect(status.message).toMatch(/w1 .* pod default\/web .*not cordoned/);
      expect(scene.story()).toEqual([]);
    }
  });

  it("name the spelling of the option that the Plan has, since it may not have both", async () => {
    const scene = await withPod({ emptyDir: true });
    await scene.apply({ drain: { deleteLocalData: false } });
    expect((await scene.after()).message).toContain("drain.deleteLocalData: true");
  });

  it("evict nothing for a Plan that only cordons", async () => {
    const scene = await withPod({ controller: "none" });
    await scene.apply();
    await scene.after();
    expect(scene.story()).toEqual(upgraded());
  });

  it.each([
    [undefined, 30],
    [-1, 30],
    [0, 0],
    [120, 120],
  ])("give a pod, for a gracePeriod of %s, %i seconds", async (gracePeriod, seconds) => {
    const scene = await withPod({ stuck: true });
    await scene.apply({ drain: { gracePeriod } });
    await scene.after(10 * SECOND);
    const evictedAt = scene.edge.history.find(({ type }) => type === "eviction")?.at ?? 0;
    const deletionAt = scene.edge.pods().find(({ name }) => name === "web")?.deletionAt ?? 0;
    expect(deletionAt / SECOND - Math.floor(evictedAt / SECOND)).toBe(seconds);
  });

  it.each([
    ["retry", (scene: Scene) => scene.home.api.retry(UPGRADE), { drain: {} }],
    ["a mended Plan", (scene: Scene) => scene.apply({ drain: { force: true } }), { drain: {} }],
  ])("are asked again after %s", async (remedy, mend, spec) => {
    const scene = await withPod({ controller: "none" });
    await scene.apply(spec);
    await scene.after();
    await mend(scene);
    expect((await scene.after()).phase).toBe(remedy === "retry" ? "Failed" : "Succeeded");
  });
});

describe("a disruption budget", () => {
  it.each([{}, { timeout: 0 }, { skipWaitForDeleteTimeout: 1 }, { force: true, gracePeriod: 0 }])(
    "blocks a drain of %j for as long as it lasts, which then resumes unaided",
    async (drain) => {
      const { scene, budget } = await withBudget();
      await scene.apply({ drain }, UNFORESEEN);
      const status = await scene.after(20 * MINUTE);
      expect(status).toMatchObject({ phase: "Blocked", reason: "DisruptionBudget" });
      expect(status.message).toMatch(/default\/web.*keep-one/);
      expect(scene.story("evictionRefused").length).toBeLessThanOrEqual((20 * MINUTE) / (5 * SECOND) + 1);

      budget.release();
      expect(await scene.after(MINUTE)).toMatchObject({ phase: "Succeeded" });
      expect(scene.story()).toEqual(upgraded("eviction web"));
    },
  );

  it("is bypassed by disableEviction", async () => {
    const { scene } = await withBudget();
    await scene.apply({ drain: { disableEviction: true } }, UNFORESEEN);
    await scene.after();
    expect(scene.story()).toEqual(upgraded("podDeleted web"));
  });

  it.each(["90s", 90e9])("fails the drain at a timeout of %s, and the node is uncordoned", async (timeout) => {
    const { scene } = await withBudget();
    await scene.apply({ drain: { timeout } }, UNFORESEEN);
    expect(await scene.after(85 * SECOND)).toMatchObject({ phase: "Blocked" });
    const status = await scene.after(10 * SECOND);
    expect(status).toMatchObject({ phase: "Failed", reason: "DrainTimeout" });
    expect(status.message).toMatch(/default\/web.*keep-one.*not cordoned/);
    expect(scene.story()).toEqual(["cordon w1", "uncordon w1"]);
  });

  it("holds back only its own pods", async () => {
    const { scene } = await withBudget();
    scene.edge.addPod({ name: "zebra", node: "w1" });
    await scene.apply({ drain: {} }, UNFORESEEN);
    expect(await scene.after()).toMatchObject({ reason: "DisruptionBudget" });
    expect(scene.story()).toEqual(["cordon w1", "eviction zebra"]);
  });

  it("lets several nodes drain at once, one replica at a time", async () => {
    const scene = await useScene(workers(3));
    for (const node of ["w1", "w2", "w3"]) scene.edge.addPod({ name: `web-${node}`, node, labels: WEB });
    scene.edge.addBudget({ name: "most", matchLabels: WEB, maxUnavailable: 1 });
    await scene.apply({ drain: {}, concurrency: 3 }, UNFORESEEN);
    expect(await scene.after()).toMatchObject({ phase: "Succeeded" });
    expect(scene.story("evictionRefused")).not.toEqual([]);
    expect(scene.story("podDeleted")).toEqual([]);
  });

  it("is named as the obstacle when two cover one pod", async () => {
    const { scene } = await withBudget();
    scene.edge.addBudget({ name: "second", matchLabels: WEB, minAvailable: 0 });
    await scene.apply({ drain: {} }, UNFORESEEN);
    const status = await scene.after();
    expect(status).toMatchObject({ phase: "Blocked", reason: "DisruptionBudget" });
    expect(status.message).toMatch(/default\/web.*more than one/);
  });

  it("gives way to a Plan whose drain is mended meanwhile", async () => {
    const { scene } = await withBudget();
    await scene.apply({ drain: {} }, UNFORESEEN);
    await scene.after();
    await scene.apply({ drain: { disableEviction: true } }, UNFORESEEN);
    expect(await scene.after()).toMatchObject({ phase: "Succeeded" });
  });
});

describe("a pod that stays Terminating", () => {
  it("blocks a drain without a timeout, by name, until the advice is taken", async () => {
    const scene = await withPod({ stuck: true });
    await scene.apply({ drain: {} });
    const status = await scene.after(HOUR);
    expect(status).toMatchObject({ phase: "Blocked", reason: "Draining" });
    expect(status.message).toMatch(/default\/web, Terminating.*set drain.skipWaitForDeleteTimeout/);

    await scene.apply({ drain: { skipWaitForDeleteTimeout: 60 } });
    expect(await scene.after()).toMatchObject({ phase: "Succeeded" });
  });

  it("is passed over once skipWaitForDeleteTimeout has passed after its grace period, and no sooner", async () => {
    const scene = await withPod({ stuck: true });
    await scene.apply({ drain: { gracePeriod: 60, skipWaitForDeleteTimeout: 120 } });
    const status = await scene.after(175 * SECOND);
    expect(status.node.w1).toMatchObject({ phase: "Draining" });
    expect(status.message).not.toContain("set drain.skipWaitForDeleteTimeout");
    expect(await scene.after(MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect(scene.story()).toEqual(upgraded("eviction web"));
  });

  it.each([
    [undefined, "set"],
    [600, "lower"],
  ])("fails the drain at its timeout, with skipWaitForDeleteTimeout %s", async (skipWaitForDeleteTimeout, verb) => {
    const scene = await withPod({ stuck: true });
    await scene.apply({ drain: { timeout: "2m", skipWaitForDeleteTimeout } });
    const status = await scene.after();
    expect(status).toMatchObject({ phase: "Failed", reason: "DrainTimeout" });
    expect(status.message).toMatch(new RegExp(`default/web, Terminating.*${verb} drain.skipWaitForDeleteTimeout`));
    expect(scene.story()).toEqual(["cordon w1", "eviction web", "uncordon w1"]);
  });

  it("is not blamed while its grace period, longer than the timeout, still runs", async () => {
    const scene = await withPod({ stuck: true });
    await scene.apply({ drain: { timeout: "1m", gracePeriod: 600 } });
    expect((await scene.after()).message).toContain("Raise drain.timeout");
  });
});

describe("while a node drains", () => {
  it("a namesake on another node is left alone", async () => {
    const scene = await withPod({ controller: "StatefulSet" });
    const slow = scene.edge.addPod({ name: "slow", node: "w1", stuck: true });
    await scene.apply({ drain: {} });
    await scene.after();
    slow.release();
    expect(await scene.after()).toMatchObject({ phase: "Succeeded" });
    expect(scene.story("eviction").sort()).toEqual(["eviction slow", "eviction web"]);
    expect(scene.edge.pods().find(({ name }) => name === "web")).toMatchObject({ node: "s1", phase: "Running" });
  });

  it("an outage of the API does not use up the timeout", async () => {
    const { scene, budget } = await withBudget();
    await scene.apply({ drain: { timeout: "3m" } }, UNFORESEEN);
    await scene.after(MINUTE);
    scene.edge.takeApiAway({ forMs: 5 * MINUTE });
    budget.release();
    expect(await scene.after(2 * MINUTE)).toMatchObject({ phase: "Blocked", reason: "Unreachable" });
    expect(await scene.after(15 * MINUTE)).toMatchObject({ phase: "Succeeded" });
  });

  it("a missing permission to evict is named, and the drain resumes once it is granted", async () => {
    const scene = await withPod();
    const denial = scene.edge.forbid("removePod");
    await scene.apply({ drain: {} }, { ignore: ["Forbidden"] });
    expect(await scene.after()).toMatchObject({ phase: "Blocked", reason: "Forbidden" });
    denial.release();
    await scene.after();
    expect(scene.story()).toEqual(upgraded("eviction web"));
  });

  it("a restart neither repeats an eviction nor forgets the timeout", async () => {
    const scene = await withPod({ stuck: true });
    await scene.apply({ drain: { timeout: "3m" } });
    await scene.after(2 * MINUTE);
    await scene.home.restart();
    expect(await scene.after(70 * SECOND)).toMatchObject({ phase: "Failed", reason: "DrainTimeout" });
    expect(scene.story()).toEqual(["cordon w1", "eviction web", "uncordon w1"]);
  });

  it.each([
    ["stays lifted", false],
    ["is replaced by somebody's own", true],
  ])("pods that came while the cordon %s are evicted too", async (_how, again) => {
    const scene = await useScene(workers(1));
    const hold = await scene.holdAt("drain");
    scene.edge.uncordon("w1");
    scene.edge.addPod({ name: "late", node: "w1" });
    if (again) scene.edge.cordon("w1");
    hold.release();
    await scene.after();
    expect(scene.story("eviction", "jobCreated")).toEqual(["eviction slow", "eviction late", "jobCreated w1"]);
    expect(scene.cordoned()).toEqual(again ? ["w1"] : []);
  });

  it("somebody who keeps lifting the cordon does not put off the timeout", async () => {
    const { scene } = await withBudget();
    await scene.apply({ drain: { timeout: "3m" } }, UNFORESEEN);
    for (let minute = 0; minute < 4; minute++) {
      await scene.after(MINUTE);
      scene.edge.uncordon("w1");
    }
    expect(await scene.after(SECOND)).toMatchObject({ phase: "Failed", reason: "DrainTimeout" });
  });

  it("a protected pod that came while the cordon was lifted stops it", async () => {
    const scene = await useScene(workers(1));
    await scene.holdAt("drain");
    scene.edge.uncordon("w1");
    scene.edge.addPod({ name: "late", node: "w1", controller: "none" });
    expect(await scene.after()).toMatchObject({ phase: "Failed", reason: "UnmanagedPod" });
    expect(scene.cordoned()).toEqual([]);
  });
});
