import { describe, expect, it } from "vitest";
import { jobManifestSchema } from "../../../shared/model/observations.ts";
import { resourceSchema } from "../../../shared/model/resource.ts";
import { HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { plan, secret, upgrade } from "../../support/documents.ts";
import { CANARY, documents } from "../../support/sandbox-fleet.ts";
import { expectUntouched } from "../../support/sandbox-history.ts";
import { BEGIN, END, QUIET, SMOKE, UP, useHooks } from "./hooks.ts";

const PREPARE = { ...SMOKE, name: "prepare", when: "beforeCluster" };
const retries = (amount: number) => ({ strategy: { retries: amount } });

type Hooks = Awaited<ReturnType<typeof useHooks>>;

function untilHookRuns({ world, edge }: Hooks, times = 1): Promise<void> {
  return world.runUntil(
    () => edge.history.filter(({ type, step }) => type === "podStarted" && step === "hook").length >= times,
  );
}

async function preview(t: Hooks, hooks: object[]) {
  const resources = documents({ hooks }).map((each) => resourceSchema.parse(each));
  return (await t.api.preview({ resources })).items[0].clusters;
}

describe("a job hook", () => {
  it("runs before the first node or after the last, and before any receiver hears of a success", async () => {
    const t = await useHooks();
    await t.apply([END, SMOKE, PREPARE]);
    await untilHookRuns(t, 2);
    expect(await t.clusterStatus("edge")).toMatchObject({ phase: "Running", reason: "HookRunning" });
    expect(t.told()).toEqual([]);

    expect((await t.ended()).phase).toBe("Succeeded");
    const pods = t.edge.history.flatMap(({ type, plan }) => (/^pod(Started|Ended)$/.test(type) ? plan : []));
    expect(pods.join(" ")).toBe("prepare prepare k3s k3s k3s k3s smoke smoke");
    expect(t.told()).toEqual(["edge end Succeeded"]);
  });

  it("makes a Job that an agent of the first release accepts", async () => {
    const t = await useHooks();
    await t.apply([PREPARE]);
    await untilHookRuns(t);
    const { manifest } = t.edge.history[0];
    expect(jobManifestSchema.parse(manifest)).toEqual(manifest);
    // Such an agent refuses a container of any other name, whatever later versions add to that schema.
    expect(["prepare", "pull", "snapshot", "upgrade"]).toContain(manifest.spec.template.spec.containers[0].name);
  });

  it("fails the cluster after strategy.retries, with its masked log, and passes on a retry", async () => {
    const t = await useHooks();
    const logs = [
      "starting",
      "key s3cr3t-signing-key",
      "GET ?sig=0a1b2c3d4e",
      "0a1b2c3d4e",
      "the till does not answer",
    ];
    t.edge.script({ step: "hook", exitCode: 7, logs, times: 2 });
    await t.home.apply([secret("cmdb", { key: "s3cr3t-signing-key" })]);
    const smoke = { ...SMOKE, job: { ...SMOKE.job, args: ["https://shop.test/?sig=0a1b2c3d4e"] } };
    await t.apply([{ ...BEGIN, secret: "cmdb" }, smoke, END], retries(1));

    const { phase, reason, message } = await t.ended();
    expect([phase, reason]).toEqual(["Failed", "HookFailed"]);
    expect(message).toContain(
      "had 2 failed pods, the last with exit code 7. Its last lines: starting | key *** | GET ?sig=*** | *** | the till does not answer.",
    );
    expect(JSON.stringify(t.edge.history)).toContain("sig=0a1b2c3d4e");
    expect(JSON.stringify(await t.api.listUpgrades({}))).not.toContain("0a1b2c3d4e");
    expect(t.edge.counts().actions.putSecret).toBeUndefined();

    await t.api.retry(UP);
    expect((await t.ended()).phase).toBe("Succeeded");
    expect(t.hookJobs()).toEqual(["smoke", "smoke"]);
    expect(t.told()).toEqual(["edge begin", "edge end Failed HookFailed", "edge end Succeeded"]);
    expect(new Set(t.calls.map(({ data }) => data.maintenance)).size).toBe(1);
  });

  it("must still pass in a later rollout that finds every node upgraded", async () => {
    const t = await useHooks();
    t.edge.script({ step: "hook", exitCode: 1 });
    for (const _rollout of [1, 2]) {
      await t.apply([SMOKE]);
      expect(await t.ended()).toMatchObject({ phase: "Failed", reason: "HookFailed" });
      await t.api.delete({ kind: "upgrades", name: "up" });
    }
    expect(t.hookJobs()).toEqual(["smoke", "smoke"]);
  });

  it.each([
    ["hangs", { hold: true, logs: ["waiting for the till"] }, "Its last lines: waiting for the till"],
    ["cannot pull its image", { imagePull: true }, "Its pod cannot start: Back-off pulling image"],
  ])("blocks the cluster at its timeout if it %s", async (_what, script, detail) => {
    const t = await useHooks();
    t.edge.script({ step: "hook", ...script });
    await t.apply([{ ...PREPARE, timeout: "3m" }]);
    await t.world.runFor(4 * MINUTE);
    const { phase, reason, message } = await t.clusterStatus("edge");
    expect([phase, reason]).toEqual(["Blocked", "HookFailed"]);
    expect(message).toContain(`did not end within its timeout of 3m. ${detail}`);
    expectUntouched(t.edge);
  });

  it("replaces a deleted Job, within strategy.retries", async () => {
    const t = await useHooks();
    await t.apply([PREPARE], retries(1));
    for (const times of [1, 2]) {
      await untilHookRuns(t, times);
      t.edge.deleteJob(t.edge.jobs()[0]);
    }
    expect((await t.statusAfter(HOUR)).message).toContain("its Job was deleted before it ended");
    expect(t.hookJobs()).toEqual(["prepare", "prepare"]);
  });

  it("is not run again after a pause or a restart", async () => {
    const t = await useHooks();
    await t.apply([PREPARE]);
    await untilHookRuns(t);
    await t.api.pause(UP);
    await t.home.restart();
    await t.world.runFor(3 * HOUR);
    expectUntouched(t.edge);
    await t.api.resume(UP);
    expect((await t.ended()).phase).toBe("Succeeded");
    expect(t.hookJobs()).toEqual(["prepare"]);
  });

  const NEWER = { version: "v1.34.9+k3s1" };
  it.each([
    ["an edit of its timeout", 1, (t) => t.apply([{ ...PREPARE, timeout: "30m" }])],
    ["an edit of its image", 2, (t) => t.apply([{ ...PREPARE, job: { image: "example/smoke:2" } }])],
    ["its removal", 1, (t) => t.apply([])],
    [
      "an abort and a retry",
      1,
      (t) =>
        t.api
          .abort(UP)
          .then(() => t.world.runFor(MINUTE))
          .then(() => t.api.retry(UP)),
    ],
    ["a new target", 2, (t) => t.apply([PREPARE], {}, NEWER)],
    [
      "a pause, and another Upgrade",
      1,
      (t) => t.api.pause(UP).then(() => t.home.apply([plan("other"), upgrade("two", ["other"])])),
    ],
    [
      "a deletion, and another Upgrade",
      1,
      (t) =>
        t.api
          .delete({ kind: "upgrades", name: "up" })
          .then(() => t.home.apply([plan("other"), upgrade("two", ["other"])])),
    ],
  ])("has the cluster to itself until it ends, after %s", async (_what, jobs, happen) => {
    const t = await useHooks();
    const job = t.edge.script({ step: "hook", hold: true, times: 1 });
    await t.apply([PREPARE]);
    await untilHookRuns(t);
    await happen(t);
    await t.world.runFor(3 * MINUTE);
    expect(t.edge.jobs()).toHaveLength(1);
    job.release();
    await t.world.runUntil(() => t.edge.jobs().some(({ step }) => step === "upgrade"));
    expect(t.hookJobs()).toHaveLength(jobs);
  });

  it("still runs in an upgraded cluster that is then held, before the next stage", async () => {
    const t = await useHooks({ a: { ring: "canary" }, b: { ring: "canary" }, prod: {} }, { workers: 0 });
    t.clusters.b.script({ step: "hook", exitCode: 1 });
    await t.apply([SMOKE], { stages: [CANARY, { name: "rest" }] });
    await t.untilPodRuns("b");
    await t.api.pause(UP);
    await t.world.runFor(2 * MINUTE);
    await t.api.hold({ cluster: "b", until: "2027-03-01" });
    await t.world.runFor(MINUTE);
    expect(t.hookJobs("b")).toEqual([]);
    await t.api.resume(UP);
    expect(await t.ended()).toMatchObject({ phase: "Failed", reason: "HookFailed" });
    expect(t.touched()).toEqual(["a", "b"]);
  });

  it("does not begin during a pause, and the cluster does not succeed without it", async () => {
    const t = await useHooks({ edge: {} }, { workers: 0 });
    await t.apply([SMOKE]);
    await t.untilPodRuns("edge");
    await t.api.pause(UP);
    await t.world.runFor(HOUR);
    expect([t.hookJobs(), (await t.clusterStatus("edge")).reason]).toEqual([[], "Paused"]);
    await t.api.resume(UP);
    expect([(await t.ended()).phase, t.hookJobs()]).toEqual(["Succeeded", ["smoke"]]);
  });
});

describe("plan", () => {
  it("names the hooks in the same words for every cluster, and runs none", async () => {
    const t = await useHooks({ edge: {}, other: {} });
    const clusters = await preview(t, [END, BEGIN, QUIET, SMOKE]);
    for (const { notes, blockers } of clusters) {
      expect(blockers).toEqual([]);
      expect(notes.slice(-3)).toEqual([
        "Hooks before the first node: begin.",
        "Silences while nodes are in progress: quiet.",
        "Hooks after the last node: smoke and end.",
      ]);
    }
    expect([clusters.length, t.calls, t.alertmanager.silences, t.edge.history]).toEqual([2, [], [], []]);
  });

  const token = { name: "TOKEN", valueFrom: { secretKeyRef: { name: "till", key: "token" } } };
  it.each([
    ["NamespaceMissing", { namespace: "shop" }, () => {}],
    ["SecretMissing", { env: [token] }, () => {}],
    ["Forbidden", { env: [token] }, (edge) => edge.forbid("secret")],
  ])("finds %s, which also keeps a rollout from touching a node", async (reason, job, arrange) => {
    const t = await useHooks();
    arrange(t.edge);
    const hooks = [BEGIN, { ...SMOKE, job: { ...SMOKE.job, ...job } }];
    expect((await preview(t, hooks))[0].blockers).toEqual([{ reason, message: expect.stringContaining("hook smoke") }]);
    await t.apply(hooks);
    expect((await t.statusAfter(10 * MINUTE)).reason).toBe(reason);
    expect([t.calls, t.edge.history]).toEqual([[], []]);
  });
});
