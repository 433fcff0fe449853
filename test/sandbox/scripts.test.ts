import { describe, expect, test, vi } from "vitest";
import { SandboxCluster } from "../../sandbox/cluster.ts";
import { virtualTimeline } from "../../sandbox/timeline.ts";
import { HOUR, MINUTE, SECOND } from "../../shared/time/clock.ts";

const OLD = "v1.33.4+k3s1";
const NEW = "v1.34.1+k3s1";
const PLACE = { namespace: "default", name: "job" };

function manifest({ node = "w1", step = "upgrade", version = "v1.34.1-k3s1", pod = {}, ...spec } = {}) {
  const marks = { labels: { "upgrade.cattle.io/controller": "fleetroll" }, annotations: { "fleetroll/node": node } };
  const env = [{ name: "SYSTEM_UPGRADE_PLAN_LATEST_VERSION", value: version }];
  const template = {
    metadata: marks,
    spec: { hostPID: true, containers: [{ name: step, image: "up:1", env }], ...pod },
  };
  return { metadata: { ...PLACE, ...marks }, spec: { backoffLimit: 2, template, ...spec } };
}

function setUp() {
  const timeline = virtualTimeline(0);
  const nodes = ["w1", "w2"].map((name) => ({ name, version: OLD, lease: true }));
  const cluster = new SandboxCluster({ name: "edge", timeline, nodes, timings: { podStartMs: 0 } });
  const client = cluster.client();
  const act = (action) => client.act(action, Infinity);
  return {
    timeline,
    cluster,
    client,
    act,
    pass: (ms: number) => timeline.advanceTo(timeline.now() + ms),
    start: (options = {}) => act({ kind: "createJob", job: manifest(options) }),
    job: () => cluster.jobs()[0],
    times: (type: string) => cluster.history.filter((entry) => entry.type === type).map(({ at }) => at),
    evict: (name: string) =>
      act({ ...cluster.pods().find((pod) => pod.name === name), kind: "removePod", evict: true }),
  };
}

describe("a Job", () => {
  test("gets its verdict after its pod has ended, is collected after its TTL, and leaves no timer", async () => {
    const { timeline, cluster, act, pass, start, job } = setUp();
    expect(timeline.nextAt()).toBeUndefined();
    await start({ activeDeadlineSeconds: 900 });
    pass(SECOND);
    expect([job().pods[0].phase, job().verdict]).toEqual(["Succeeded", undefined]);
    pass(SECOND);
    expect([job().verdict.succeeded, timeline.nextAt()]).toEqual([true, undefined]);
    await act({ kind: "expireJob", ...PLACE, uid: job().uid, ttlSeconds: 60 });
    pass(MINUTE);
    expect([cluster.jobs(), cluster.pods(), timeline.nextAt()]).toEqual([[], [], undefined]);
  });

  test.each([
    [{}, {}, NEW],
    [{ version: "v1.34.3-rc3-rke2r1" }, {}, "v1.34.3+rke2r1"],
    [{ version: "v1.34.3" }, {}, "v1.34.3"],
    [{ version: "noble" }, {}, OLD],
    [{ step: "prepare" }, {}, OLD],
    [{}, { keepVersion: true }, OLD],
    [{}, { version: "v1.35.0" }, "v1.35.0"],
    [{}, { exitCode: 1 }, OLD],
    [{}, { exitCode: 1, times: 1 }, NEW],
    [{}, { exitCode: 1, node: "w2" }, NEW],
    [{}, { exitCode: 1, step: "pull" }, NEW],
    [{}, { exitCode: 1, plan: "other" }, NEW],
  ])("of %j under the script %j leaves its node at %s", async (options, script, version) => {
    const { cluster, pass, start } = setUp();
    cluster.script(script);
    await start(options);
    pass(HOUR);
    expect(cluster.nodes().map((node) => node.kubeletVersion)).toEqual([version, OLD]);
  });

  test("that always fails backs off, gives up, and shows its log without a Secret's values", async () => {
    const { cluster, client, pass, start, job, times } = setUp();
    cluster.putSecret({ namespace: "default", name: "s" }, { type: "Opaque", data: { token: btoa("hunter2") } });
    cluster.script({ exitCode: 3, logs: ["token hunter2 refused"] });
    await start();
    pass(HOUR);
    expect(times("podStarted")).toEqual([0, 11_000, 32_000]);
    expect(job()).toMatchObject({ failedPods: 3, verdict: { reason: "BackoffLimitExceeded" } });
    const [line] = await client.read({ kind: "logs", namespace: "default", pod: job().pods[2].name, mask: ["s"] });
    expect(line).toMatch(/^token \S+ refused$/);
    expect(line).not.toContain("hunter2");
  });

  const obstacles = [
    ["a hang", (cluster) => cluster.script({ hold: true }), { pods: [{ phase: "Running" }] }],
    [
      "a missing image",
      (cluster) => cluster.script({ imagePull: true }),
      { pods: [{ started: false, waiting: { reason: "ImagePullBackOff" } }] },
    ],
    ["a policy", (cluster) => cluster.refusePods({ by: "policy" }), { pods: [] }],
    ["a quota", (cluster) => cluster.refusePods({ by: "quota" }), { pods: [] }],
  ];

  test.each(obstacles)("waits on %s without a timer, and goes on when released", async (_, stage, waiting) => {
    const { timeline, cluster, pass, start, job } = setUp();
    const hold = stage(cluster);
    await start();
    pass(HOUR);
    expect(job()).toMatchObject(waiting);
    expect(timeline.nextAt()).toBeUndefined();
    hold.release();
    pass(MINUTE);
    expect(job().verdict.succeeded).toBe(true);
  });

  test.each(obstacles)("held up by %s fails at its deadline, for good", async (_, stage) => {
    const { cluster, pass, start, job } = setUp();
    const hold = stage(cluster);
    await start({ activeDeadlineSeconds: 60 });
    pass(2 * MINUTE);
    hold.release();
    pass(HOUR);
    expect(job()).toMatchObject({ pods: [], verdict: { reason: "DeadlineExceeded" } });
    expect(cluster.node("w1").kubeletVersion).toBe(OLD);
  });

  test("that is deleted is outlived by its pod, which changes nothing", async () => {
    const { cluster, client, pass, start } = setUp();
    await start();
    pass(950);
    cluster.deleteJob(PLACE);
    expect(await client.read({ kind: "jobs", node: "w1" })).toMatchObject({ jobs: [], pods: [{ phase: "Running" }] });
    pass(HOUR);
    expect([cluster.pods(), cluster.node("w1").kubeletVersion]).toEqual([[], OLD]);
  });

  test("loses its pod with its node, and cannot place the next", async () => {
    const { cluster, pass, start, job } = setUp();
    await start();
    pass(1);
    cluster.removeNode("w1");
    pass(HOUR);
    expect(job()).toMatchObject({ failedPods: 1, pods: [{ waiting: { reason: "Unschedulable" } }] });
  });
});

describe("an outage", () => {
  test("that kills the first pod shows when the node is back, and the next pod succeeds", async () => {
    const { cluster, pass, start, job, times } = setUp();
    cluster.script({ times: 1, reboot: { from: "start", afterMs: 500, forMs: MINUTE } });
    await start();
    pass(HOUR);
    expect(times("podEnded")).toEqual([60_500, 71_500]);
    expect(job()).toMatchObject({ pods: [{ exitCode: 255 }, { exitCode: 0 }], verdict: { succeeded: true } });
  });

  test("after the Job stops the node's Lease before the node shows as down", async () => {
    const { cluster, client, pass, start } = setUp();
    const read = async () => [
      cluster.node("w1").ready,
      (await client.read({ kind: "nodeLease", node: "w1" })).renewTime,
    ];
    cluster.script({ reboot: { afterMs: 14 * SECOND, noticedAfterMs: 40 * SECOND } });
    await start();
    pass(50 * SECOND);
    expect(await read()).toEqual([true, "1970-01-01T00:00:10.000000Z"]);
    pass(HOUR);
    expect(await read()).toEqual([false, "1970-01-01T00:00:10.000000Z"]);
    cluster.setReady("w1", true);
    expect(await read()).toEqual([true, "1970-01-01T01:00:50.000000Z"]);
  });

  test("of the API is announced when it begins and ends, and hides what happens between", async () => {
    const { cluster, client, pass, start } = setUp();
    cluster.script({ apiAway: { afterMs: 100, forMs: MINUTE } });
    await start();
    pass(1);
    const onChange = vi.fn();
    client.watch(onChange);
    for (const step of [99, 10 * SECOND]) {
      pass(step);
      await expect(client.read({ kind: "identity" })).rejects.toMatchObject({ reason: "Unreachable" });
      expect(onChange).toHaveBeenCalledTimes(1);
    }
    pass(MINUTE);
    expect((await client.read({ kind: "jobs", node: "w1" })).jobs).toMatchObject([{ verdict: { succeeded: true } }]);
    expect(onChange).toHaveBeenCalledTimes(2);
  });
});

describe("a workload", () => {
  test.each([{ minAvailable: 1 }, { maxUnavailable: 1 }])(
    "under %j leaves as its successors come up",
    async (limit) => {
      const { cluster, pass, evict } = setUp();
      for (const name of ["a", "b"]) cluster.addPod({ name, node: "w1", labels: { app: "shop" } });
      cluster.addBudget({ name: "shop-budget", matchLabels: { app: "shop" }, ...limit });
      cluster.cordon("w1");
      cluster.cordon("w2");
      expect(await evict("a")).toEqual({ result: "done" });
      pass(HOUR);
      expect(await evict("b")).toMatchObject({ status: 429, message: expect.stringContaining("shop-budget") });
      cluster.uncordon("w2");
      pass(SECOND);
      expect(await evict("b")).toEqual({ result: "done" });
      pass(SECOND);
      expect(cluster.pods().map(({ node, phase }) => `${node} ${phase}`)).toEqual(["w2 Running", "w2 Running"]);
    },
  );

  test.each([
    [-1, 30_000],
    [5, 5000],
    [0, undefined],
  ])("removed with a grace period of %i s is dated %s", async (gracePeriodSeconds, deletionAt) => {
    const { cluster, act } = setUp();
    cluster.addPod({ name: "a", node: "w1", controller: "none" });
    await act({ ...cluster.pods()[0], kind: "removePod", evict: false, gracePeriodSeconds });
    expect(cluster.pods().map((pod) => pod.deletionAt)).toEqual(deletionAt === undefined ? [] : [deletionAt]);
  });

  test("that is stuck stays until released, and its namesake then starts on another node", async () => {
    const { cluster, pass, evict } = setUp();
    const stuck = cluster.addPod({ name: "db-0", node: "w1", controller: "StatefulSet", stuck: true });
    const [{ uid }] = cluster.pods();
    await evict("db-0");
    pass(HOUR);
    expect(cluster.pods()).toMatchObject([{ uid, node: "w1", deletionAt: 30 * SECOND }]);
    stuck.release();
    expect(cluster.pods()).toMatchObject([{ name: "db-0", node: "w2", uid: expect.not.stringMatching(uid) }]);
  });
});

test("what RBAC forbids is refused until it is allowed, and every call is counted", async () => {
  const { cluster, client, start } = setUp();
  const holds = [cluster.forbid("createJob"), cluster.forbid("nodes")];
  expect(await start()).toMatchObject({ result: "refused", status: 403 });
  await expect(client.read({ kind: "nodes", which: "all" })).rejects.toMatchObject({ reason: "Forbidden" });
  await expect(client.read({ kind: "dryRun", job: manifest() })).rejects.toMatchObject({ reason: "Forbidden" });
  for (const hold of holds) hold.release();
  expect(await start()).toEqual({ result: "done" });
  expect(cluster.counts()).toEqual({ reads: { nodes: 1, dryRun: 1 }, actions: { createJob: 2 } });
});
