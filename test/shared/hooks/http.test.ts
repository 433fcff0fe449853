import { createHmac } from "node:crypto";
import { describe, expect, it } from "vitest";
import { DAY, HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { NEW, secret } from "../../support/documents.ts";
import { server, worker } from "../../support/nodes.ts";
import { CANARY, documents, FAILS, KILLS } from "../../support/sandbox-fleet.ts";
import { expectUntouched, timesOf } from "../../support/sandbox-history.ts";
import { BEGIN, END, QUIET, SMOKE, UP, useHooks } from "./hooks.ts";

const EDGE = { ...UP, cluster: "edge" };

describe("an http hook", () => {
  it("is a signed POST, once before the first node and once after the last", async () => {
    const t = await useHooks();
    const key = Buffer.from("a key of twenty-four byte");
    await t.home.apply([secret("cmdb", { key: `whsec_${key.toString("base64")}` })]);
    await t.apply([{ ...BEGIN, secret: "cmdb" }, END]);

    expect((await t.ended()).phase).toBe("Succeeded");
    await t.world.runFor(HOUR);
    expect(t.told()).toEqual(["edge begin", "edge end Succeeded"]);
    const [begin, end] = t.calls;
    expect(begin.url.href).toBe("https://cmdb.test/edge/begin");
    const { "webhook-id": id, "webhook-timestamp": at, "webhook-signature": signature } = begin.headers;
    expect(signature).toBe(`v1,${createHmac("sha256", key).update(`${id}.${at}.${begin.body}`).digest("base64")}`);
    expect(JSON.parse(begin.body)).toMatchObject({
      type: "beforeCluster",
      data: {
        id,
        upgrade: "up",
        rollout: "up-1",
        stage: "all",
        targets: [{ name: "k3s", version: NEW }],
        rollback: false,
      },
    });
    expect(end.data.maintenance).toBe(begin.data.maintenance);
    expect(end.data.id).not.toBe(id);
    expect(begin.at).toBeLessThanOrEqual(timesOf(t.edge, "jobCreated")[0]);
    expect(end.at).toBeGreaterThanOrEqual(timesOf(t.edge, "podEnded").at(-1));
    expect((await t.events("HookPassed")).length).toBe(2);
  });

  it("keeps the secret parts of its URL out of what is stored and shown", async () => {
    const t = await useHooks();
    const url = "https://cmdb.test/T0123456789abcdefXYZ/begin?c=$(CLUSTER)&token=hunter2hunter2";
    t.server.statuses.begin = 500;
    await t.apply([{ ...BEGIN, http: { url } }]);
    await t.world.runFor(5 * MINUTE);

    expect(t.calls[0].url.href).toBe(url.replace("$(CLUSTER)", "edge"));
    const stored = await t.home.home.store.query({ partition: "upgrades", prefix: "", limit: 10 });
    const shown = [stored, await t.api.listUpgrades({}), await t.status(), await t.events()];
    expect(JSON.stringify(shown)).not.toMatch(/hunter2|T0123456789/);
    expect(JSON.stringify(shown[1])).toContain("https://cmdb.test/(hidden)");
  });

  it("is repeated with the same id and body after a crash that loses its answer", async () => {
    const t = await useHooks();
    t.server.around = (_url, _request, answer) => {
      const answered = answer();
      if (t.calls.length % 2 === 1) throw new Error("killed");
      return answered;
    };
    await t.apply([BEGIN, END]);
    for (const crash of [1, 2]) await expect(t.ended(), `crash ${crash}`).rejects.toThrow("killed");

    expect((await t.ended()).phase).toBe("Succeeded");
    const bodies = t.calls.map(({ body }) => body);
    expect(bodies).toEqual([bodies[0], bodies[0], bodies[2], bodies[2]]);
  });

  it("is not called for a cluster with nothing to upgrade", async () => {
    const t = await useHooks({ edge: {} }, { nodes: [server("s1", { version: NEW }), worker("w1", { version: NEW })] });
    await t.home.apply([
      { ...documents()[1], spec: { clusters: {}, kubernetes: { version: NEW }, hooks: [BEGIN, QUIET, SMOKE, END] } },
    ]);

    expect((await t.ended()).phase).toBe("Succeeded");
    expect([t.calls, t.alertmanager.silences, t.hookJobs()]).toEqual([[], [], []]);
  });

  it("has new ids for a node that joins a finished cluster", async () => {
    const t = await useHooks();
    await t.apply([BEGIN, END]);
    await t.ended();
    t.edge.addNode(worker("late"));
    await t.world.runFor(13 * HOUR);

    expect(t.told()).toEqual(["edge begin", "edge end Succeeded", "edge begin", "edge end Succeeded"]);
    expect(new Set(t.calls.map(({ data }) => data.id)).size).toBe(4);
  });
});

describe("a beforeCluster hook", () => {
  it.each([
    ["an approval", { stages: [{ name: "all", approval: true }] }],
    ["a window", { windows: [{ start: "23:00", duration: "1h", timeZone: "UTC" }] }],
    ["a freeze", { freezes: [{ name: "sales", from: "2027-01-01", to: "2027-02-01" }] }],
  ])("does not run while the cluster waits for %s", async (_what, spec) => {
    const t = await useHooks();
    await t.apply([BEGIN, QUIET], spec);
    await t.world.runFor(HOUR);
    expect([t.calls, t.alertmanager.silences]).toEqual([[], []]);
  });

  it("runs for one cluster at a time, as slots and stages allow", async () => {
    const t = await useHooks({ a: {}, b: {}, c: { ring: "canary" } });
    await t.apply([BEGIN, END], { stages: [CANARY, { name: "rest" }] });
    await t.ended();
    expect(t.told()).toEqual(["c", "a", "b"].flatMap((name) => [`${name} begin`, `${name} end Succeeded`]));
  });

  it("lets the cluster go on by itself if it passes within its timeout", async () => {
    const t = await useHooks();
    t.server.statuses.begin = 503;
    await t.apply([BEGIN]);
    expect(await t.statusAfter(MINUTE)).toMatchObject({
      reason: "HookFailed",
      message: expect.stringMatching(/answered 503\. It is tried again until/),
    });
    delete t.server.statuses.begin;
    expect((await t.ended()).phase).toBe("Succeeded");
  });

  it.each([
    ["the cluster", EDGE],
    ["every failure", UP],
  ])("blocks with no node touched, until a retry of %s", async (_what, command) => {
    const t = await useHooks();
    t.server.statuses.second = 302;
    await t.apply([BEGIN, { ...BEGIN, name: "second", http: { url: "https://cmdb.test/second" } }, QUIET]);
    await t.world.runFor(5 * MINUTE);
    const tries = t.calls.length;
    await t.world.runFor(HOUR);

    expect(await t.clusterStatus("edge")).toMatchObject({
      phase: "Blocked",
      reason: "HookFailed",
      message: expect.stringMatching(
        /hook second has failed: .* a redirect is not followed.* fleetroll retry up edge\b.* fleetroll skip up edge/,
      ),
    });
    expect([t.calls.length, t.edge.history, t.alertmanager.silences]).toEqual([tries, [], []]);
    delete t.server.statuses.second;
    await t.api.retry(command);
    expect((await t.ended()).phase).toBe("Succeeded");
    expect(t.told()).toEqual(["edge begin", "edge second"]);
    expect(new Set(t.calls.map(({ data }) => data.id)).size).toBe(2);
  });

  it("comes first even for a node whose pod is refused", async () => {
    const t = await useHooks();
    t.server.statuses.begin = 503;
    await t.apply([BEGIN, END]);
    await t.world.runFor(30 * SECOND);
    t.edge.refusePods({ by: "policy" });
    await t.world.runFor(MINUTE);
    expect([t.told(), t.edge.nodes().map(({ annotations }) => annotations)]).toEqual([[], [{}, {}]]);
  });

  it("is taken by a retry or a skip of every failure while it is still being tried", async () => {
    const t = await useHooks();
    t.server.statuses.begin = 503;
    await t.apply([{ ...BEGIN, timeout: "1h" }, END]);
    await t.world.runFor(MINUTE);
    expect((await t.api.retry(UP)).message).toContain("tries cluster edge again");
    await t.world.runFor(MINUTE);
    await t.api.skip(UP);
    await t.world.runFor(SECOND);
    expect(t.told()).toEqual(["edge end Skipped SkippedByUser"]);
  });

  it("starts afresh when it is edited", async () => {
    const t = await useHooks();
    t.server.statuses.typo = 404;
    await t.apply([{ ...BEGIN, http: { url: "https://cmdb.test/typo" } }]);
    await t.world.runFor(5 * MINUTE);
    await t.apply([BEGIN]);
    expect((await t.ended()).phase).toBe("Succeeded");
  });

  it.each([
    ["the cluster", EDGE],
    ["every failure", UP],
  ])("is followed by the end after a skip of %s", async (_what, command) => {
    const t = await useHooks();
    t.server.statuses.begin = 500;
    await t.apply([BEGIN, END]);
    await t.world.runFor(5 * MINUTE);
    await t.api.skip(command);
    await t.world.runFor(SECOND);
    expect(t.told()).toEqual(["edge end Skipped SkippedByUser"]);
    expectUntouched(t.edge);
  });

  it.each([
    ["a pause", (t) => t.api.pause(UP), (t) => t.api.resume(UP)],
    ["a hold", (t) => t.api.hold({ cluster: "edge", until: "2027-03-01" }), (t) => t.api.unhold({ cluster: "edge" })],
  ])("is not repeated after %s between two nodes, which ends only the silence", async (_what, stop, goOn) => {
    const t = await useHooks();
    await t.apply([BEGIN, QUIET, END]);
    await t.untilPodRuns("edge");
    await stop(t);
    await t.world.runFor(MINUTE);
    expect(t.alertmanager.active()).toEqual([]);
    await t.world.runFor(3 * HOUR);
    expect(t.told()).toEqual(["edge begin"]);

    await goOn(t);
    await t.world.runUntil(() => t.alertmanager.active().length === 1);
    await t.world.runFor(5 * MINUTE);
    expect(t.told()).toEqual(["edge begin", "edge end Succeeded"]);
  });
});

describe("an afterCluster hook", () => {
  it("fails the cluster, holds back the next stage, and is all that a retry repeats", async () => {
    const t = await useHooks({ edge: { ring: "canary" }, other: {} });
    t.server.statuses.second = 500;
    const second = { ...END, name: "second", http: { url: "https://cmdb.test/second" } };
    await t.apply([BEGIN, END, second], { stages: [CANARY, { name: "rest" }] });

    expect(await t.ended()).toMatchObject({ phase: "Failed", reason: "HookFailed" });
    expect(t.touched()).toEqual(["edge"]);
    delete t.server.statuses.second;
    await t.api.retry(UP);
    expect((await t.ended()).phase).toBe("Succeeded");
    expect(t.told().filter((line) => line.startsWith("edge"))).toEqual([
      "edge begin",
      "edge end Succeeded",
      "edge second Failed HookFailed",
      "edge second Succeeded",
    ]);
  });

  it.each([
    ["a node fails", "Failed JobFailed", (t) => t.edge.script({ node: "w1", ...FAILS })],
    ["the cluster is lost", "Failed LostDuringUpgrade", (t) => t.edge.script({ node: "w1", ...KILLS })],
    ["an abort", "Aborted Aborted", (t) => t.api.abort(UP)],
    ["a skip", "Skipped SkippedByUser", (t) => t.api.skip(EDGE)],
    ["the Upgrade is deleted", "Aborted UpgradeDeleted", (t) => t.api.delete({ kind: "upgrades", name: "up" })],
    ["the cluster is deleted", "Aborted ClusterDeleted", (t) => t.api.delete({ kind: "clusters", name: "edge" })],
  ])("is told the outcome after %s, and no Job runs", async (_what, outcome, happen) => {
    const t = await useHooks();
    await t.apply([BEGIN, QUIET, SMOKE, END]);
    await t.untilPodRuns("edge");
    await happen(t);
    await t.world.runFor(10 * MINUTE);
    expect(t.told()).toEqual(["edge begin", `edge end ${outcome}`]);
    expect([t.hookJobs(), t.alertmanager.active()]).toEqual([[], []]);
  });

  it.each([
    ["an abort", "Aborted Aborted", (t) => t.api.abort(UP)],
    ["a new target", "Aborted Superseded", (t, hooks) => t.apply(hooks, {}, { version: "v1.34.9+k3s1" })],
    ["the Upgrade is deleted", "Aborted UpgradeDeleted", (t) => t.api.delete({ kind: "upgrades", name: "up" })],
    ["the cluster is deleted", "Aborted ClusterDeleted", (t) => t.api.delete({ kind: "clusters", name: "edge" })],
  ])("is told at once after %s, though the cluster is paused and does not answer", async (_what, outcome, happen) => {
    const t = await useHooks();
    const hooks = [BEGIN, { ...END, http: { url: "https://cmdb.test/end?token=hunter2" } }];
    await t.apply(hooks);
    await t.untilPodRuns("edge");
    await t.api.pause(UP);
    await t.world.runFor(HOUR);
    t.edge.takeApiAway({});
    await happen(t, hooks);
    await t.world.runFor(2 * SECOND);
    expect(t.told()).toEqual(["edge begin", `edge end ${outcome}`]);
  });

  it("is not told of a success again by a later rollout that finds nothing to do", async () => {
    const t = await useHooks();
    t.server.statuses.second = 500;
    const hooks = [END, { ...END, name: "second", http: { url: "https://cmdb.test/second" } }];
    await t.apply(hooks);
    await t.ended();
    delete t.server.statuses.second;
    await t.api.delete({ kind: "upgrades", name: "up" });
    await t.apply(hooks);
    expect((await t.ended()).phase).toBe("Succeeded");
    expect(t.told()).toEqual(["edge end Succeeded", "edge second Failed HookFailed", "edge second Succeeded"]);
  });

  it("leaves a warning if it is removed before the end", async () => {
    const t = await useHooks();
    await t.apply([BEGIN, END]);
    await t.untilPodRuns("edge");
    await t.apply([]);
    await t.ended();
    expect(await t.events("Warning")).toMatchObject([{ message: expect.stringContaining("hook end was removed") }]);
  });

  it("hears of one end before the next beginning", async () => {
    const t = await useHooks();
    await t.apply([BEGIN, END]);
    await t.untilPodRuns("edge");
    t.server.statuses.end = 503;
    await t.apply([BEGIN, END], {}, { version: "v1.34.9+k3s1" });
    await t.world.runFor(MINUTE);
    delete t.server.statuses.end;
    await t.ended();
    expect(t.told()).toEqual(["edge begin", "edge end Aborted Superseded", "edge begin", "edge end Succeeded"]);
  });

  it("is sent a failure for a day, and then given up with a warning", async () => {
    const t = await useHooks();
    t.edge.script(FAILS);
    t.server.statuses.end = 503;
    await t.apply([END]);
    expect(await t.ended()).toMatchObject({ reason: "JobFailed" });
    await t.world.runFor(DAY + HOUR);
    const tries = t.calls.length;
    await t.world.runFor(HOUR);

    expect(t.calls.length).toBe(tries);
    expect(t.calls.at(-1).at - t.calls[0].at).toBeGreaterThanOrEqual(DAY);
    expect(new Set(t.calls.map(({ body }) => body)).size).toBe(1);
    expect((await t.events("Warning")).map(({ message }) => message.split(". ").at(-1))).toEqual([
      "It is tried again.",
      "It is not tried again.",
    ]);
  });

  it("keeps a deleted cluster only until its timeout", async () => {
    const t = await useHooks();
    t.server.statuses.end = 503;
    await t.apply([END]);
    await t.untilPodRuns("edge");
    await t.api.delete({ kind: "clusters", name: "edge" });
    await t.world.runFor(4 * MINUTE);
    await expect(t.api.explain({ cluster: "edge" })).rejects.toThrow(/no cluster/i);
  });
});

describe("a rollback", () => {
  it("tells the http hooks, waits for none that fails, and runs no Job", async () => {
    const t = await useHooks({ edge: {} }, { nodes: [server("s1", { version: "v1.34.1+k3s1" })] });
    const spec = { clusters: {}, kubernetes: { version: "v1.34.2+k3s1" }, hooks: [BEGIN, QUIET, SMOKE, END] };
    await t.home.apply([{ ...documents()[1], spec }]);
    expect((await t.ended()).phase).toBe("Succeeded");
    t.server.statuses.begin = 500;
    await t.api.rollback(UP);
    await t.world.runFor(10 * MINUTE);

    expect(t.edge.nodes()[0].kubeletVersion).toBe("v1.34.1+k3s1");
    expect(t.calls.slice(2).map(({ data }) => [data.hook, data.rollback, data.outcome])).toEqual([
      ["begin", true, undefined],
      ["end", true, "Succeeded"],
    ]);
    expect([t.hookJobs(), t.alertmanager.silences.length]).toEqual([["smoke"], 2]);
    expect((await t.events("HookFailed"))[0].message).toContain("A rollback goes on without it");
  });
});
