import { describe, expect, it } from "vitest";
import { HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { NEW, secret, WORKERS } from "../../support/documents.ts";
import { server, worker } from "../../support/nodes.ts";
import { timesOf } from "../../support/sandbox-history.ts";
import { QUIET, useHooks } from "./hooks.ts";

const LONG_JOBS = { jobActiveDeadlineSecs: 7200 };

describe("a silence", () => {
  it("is one silence from before the first node until the cluster has finished", async () => {
    const t = await useHooks({ edge: {} }, { jobMs: 4 * MINUTE });
    await t.apply([QUIET], {}, LONG_JOBS);
    expect((await t.ended()).phase).toBe("Succeeded");

    expect(t.alertmanager.silences).toHaveLength(1);
    const [{ startsAt, endsAt }] = t.alertmanager.silences;
    expect(Date.parse(startsAt)).toBeLessThanOrEqual(timesOf(t.edge, "jobCreated")[0]);
    expect(Date.parse(endsAt)).toBeGreaterThanOrEqual(timesOf(t.edge, "podEnded").at(-1));
    expect(t.alertmanager.active()).toEqual([]);
  });

  it("keeps a cluster's name as text, leaves out fleetroll's own alerts, and logs in", async () => {
    const t = await useHooks({ "eu.1": {} });
    const logins = new Set<string>();
    t.server.around = (_url, { headers }, answer) => logins.add(headers.authorization) && answer();
    await t.home.apply([secret("alerts", { token: "abc" })]);
    const matchers = ['instance =~ "$(CLUSTER)-\\d+"', "severity!=page"];
    await t.apply([{ ...QUIET, secret: "alerts", silence: { ...QUIET.silence, matchers } }]);
    await t.ended();

    expect(t.alertmanager.silences[0].matchers).toEqual([
      { name: "instance", value: "eu\\.1-\\d+", isRegex: true, isEqual: true },
      { name: "severity", value: "page", isRegex: false, isEqual: false },
      { name: "alertname", value: "Fleetroll.*", isRegex: true, isEqual: false },
    ]);
    expect([...logins]).toEqual(["Bearer abc"]);
  });

  it("ends when the cluster stalls, and comes back with its progress", async () => {
    const t = await useHooks();
    const pull = t.edge.script({ node: "s1", imagePull: true });
    await t.apply([QUIET], {}, LONG_JOBS);
    await t.world.runFor(29 * MINUTE);
    expect(t.alertmanager.active()).toHaveLength(1);
    await t.world.runFor(3 * MINUTE);
    expect([(await t.events("Stalled")).length, t.alertmanager.active()]).toEqual([1, []]);

    pull.release();
    await t.world.runUntil(() => timesOf(t.edge, "jobCreated").length === 2);
    expect(t.alertmanager.active()).toHaveLength(1);
  });

  it("ends when a node fails, though another is still in progress", async () => {
    const t = await useHooks({ edge: {} }, { nodes: [server("s1", { version: NEW }), worker("w1"), worker("w2")] });
    t.edge.script({ node: "w1", exitCode: 1 });
    t.edge.script({ node: "w2", hold: true });
    await t.apply([QUIET], {}, { ...LONG_JOBS, concurrency: 2, nodeSelector: WORKERS });
    await t.world.runFor(2 * MINUTE);
    expect([(await t.clusterStatus("edge")).phase, t.alertmanager.silences.length, t.alertmanager.active()]).toEqual([
      "Running",
      1,
      [],
    ]);
  });

  it("ends when a Job with no deadline hangs", async () => {
    const t = await useHooks();
    t.edge.script({ hold: true });
    await t.apply([QUIET], {}, { jobActiveDeadlineSecs: 0 });
    await t.world.runFor(32 * MINUTE);
    expect([(await t.clusterStatus("edge")).phase, t.alertmanager.silences.length, t.alertmanager.active()]).toEqual([
      "Running",
      1,
      [],
    ]);
  });

  it("is renewed while a server's upgrade takes the API away", async () => {
    const t = await useHooks();
    t.edge.script({ node: "s1", apiAway: { forMs: 15 * MINUTE } });
    await t.apply([QUIET], {}, LONG_JOBS);
    await t.world.runFor(14 * MINUTE);
    expect([t.alertmanager.silences.length, t.alertmanager.active().length]).toEqual([1, 1]);
  });

  it("is not doubled by a crash that loses its id", async () => {
    const t = await useHooks();
    t.server.around = (_url, { method }, answer) => {
      const answered = answer();
      if (method !== "POST") return answered;
      t.server.around = (_url, _request, answer) => answer();
      throw new Error("killed");
    };
    await t.apply([QUIET]);
    await expect(t.ended()).rejects.toThrow("killed");
    await t.ended();
    expect([t.alertmanager.silences.length, t.alertmanager.active()]).toEqual([1, []]);
  });

  it("is replaced when its matchers are edited", async () => {
    const t = await useHooks({ edge: {} }, { jobMs: HOUR });
    await t.apply([QUIET], {}, LONG_JOBS);
    await t.untilPodRuns("edge");
    await t.apply([{ ...QUIET, silence: { ...QUIET.silence, matchers: ["site=$(CLUSTER)"] } }], {}, LONG_JOBS);
    await t.world.runFor(5 * SECOND);
    expect(t.alertmanager.active().map(({ matchers }) => matchers[0].name)).toEqual(["site"]);
  });

  it("delays no new target while it cannot be ended, and is then taken over", async () => {
    const t = await useHooks();
    const hooks = [{ ...QUIET, timeout: "1h" }];
    await t.apply(hooks);
    await t.untilPodRuns("edge");
    t.server.around = () => ({ problem: "alerts.test refused the connection" });
    await t.apply(hooks, {}, { version: "v1.34.9+k3s1" });
    await t.world.runUntil(() => timesOf(t.edge, "jobCreated").length === 2, MINUTE);
    t.server.around = (_url, _request, answer) => answer();
    await t.ended();
    expect([t.alertmanager.silences.length, t.alertmanager.active()]).toEqual([1, []]);
  });

  it("holds up no rollout while Alertmanager is down, says so, and is set once it is back", async () => {
    const t = await useHooks({ edge: {} }, { jobMs: 10 * MINUTE });
    t.server.around = () => ({ problem: "alerts.test refused the connection" });
    await t.apply([QUIET], {}, LONG_JOBS);
    await t.world.runFor(5 * MINUTE);

    const warning = expect.stringContaining("hook quiet could not silence the cluster's alerts: alerts.test refused");
    expect(await t.clusterStatus("edge")).toMatchObject({
      reason: "JobRunning",
      warnings: expect.arrayContaining([warning]),
    });
    expect((await t.events("Warning")).map(({ message }) => message)).toEqual([warning]);
    t.server.around = (_url, _request, answer) => answer();
    await t.world.runFor(MINUTE);
    expect(t.alertmanager.active()).toHaveLength(1);
    expect((await t.clusterStatus("edge")).warnings).not.toContainEqual(warning);
  });
});
