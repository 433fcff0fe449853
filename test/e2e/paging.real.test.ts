// A real `serve`, Alertmanager and Prometheus, and the pager behind them.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { sendAlerts } from "../../shared/notifiers/alertmanager.ts";
import { HOUR } from "../../shared/time/clock.ts";
import { lacksAlertmanager, useAlertmanager } from "../support/alertmanager.ts";
import { NEW, NO_RETRIES, OLD, plan, secret, upgrade } from "../support/documents.ts";
import { eventually, useCli, useSharedControlPlane } from "../support/fixtures.ts";
import { useHandlerContext, useServer } from "../support/handler-context.ts";
import { NIGHTLY } from "../support/nightly.ts";
import { SERVER } from "../support/nodes.ts";
import { lacksPrometheus, MONITORING, usePrometheus } from "../support/prometheus.ts";
import { flagsFor } from "../support/run.ts";
import { useServe } from "../support/serve.ts";

const cluster = await useSharedControlPlane();

async function usePager() {
  const pager = await useServer();
  const alertmanager = await useAlertmanager(pager.url);
  const alerts = () => pager.calls.flatMap(({ body }) => JSON.parse(body).alerts);
  const pages = () => alerts().map(({ status, labels }) => `${status} ${labels.alertname}`);
  await cluster.kubelet.addNodes(SERVER);
  cluster.kubelet.script({ node: "s1", exitCode: 1, times: 1 });
  return { alertmanager, alerts, pages, target: { alertmanager: { url: alertmanager.url } } };
}

/** Every query of the dashboard, as Grafana fills it in. */
function dashboardQueries(): { title: string; query: string }[] {
  const { panels, templating } = JSON.parse(readFileSync(join(MONITORING, "grafana-dashboard.json"), "utf8"));
  const { allValue, query } = templating.list.find(({ name }) => name === "upgrade");
  const fill = (expr) => expr.replaceAll("$upgrade", allValue).replaceAll("$__rate_interval", "1m");
  return [
    { title: "The variable", query: query.replace(/^label_values\((\w+), (\w+)\)$/, '$1{$2!=""}') },
    ...panels.flatMap(({ title, targets }) => targets.map(({ expr }) => ({ title, query: fill(expr) }))),
  ];
}

async function expectMonitored(prometheus: Awaited<ReturnType<typeof usePrometheus>>): Promise<void> {
  await eventually(async () => {
    expect(await prometheus.query("fleetroll_stage_reason_clusters")).toMatchObject([
      { labels: { upgrade: "k3s", stage: "all", phase: "Failed", reason: "JobFailed" }, value: 1 },
    ]);
    for (const { title, query } of dashboardQueries()) expect(await prometheus.query(query), title).not.toEqual([]);
    const rules = await prometheus.rules();
    expect(rules.filter(({ health }) => health !== "ok")).toEqual([]);
    expect(rules.filter(({ state }) => state !== "inactive").map(({ name }) => name)).toEqual([
      "FleetrollRolloutStopped",
    ]);
    // A rule on a metric or a label that does not exist would be just as healthy, and as quiet.
    for (const { name, query } of rules) {
      for (const metric of query.match(/\b(fleetroll_\w+|up\{.*?\})/g))
        expect(await prometheus.query(metric), name).not.toEqual([]);
    }
  });
  expect(await prometheus.query("fleetroll_clusters")).toMatchObject([{ labels: { version: OLD }, value: 1 }]);
  expect(await prometheus.query("fleetroll_rollout_target")).toMatchObject([{ labels: { version: NEW } }]);
}

describe.skipIf(lacksAlertmanager() || lacksPrometheus())("paging and monitoring", () => {
  it("serve pages once for a failure, keeps that alive past kill -9, and resolves it", async () => {
    const flags = ["--external-url", "https://fleetroll.example.com"];
    const [{ alertmanager, alerts, pages, target }, first] = await Promise.all([usePager(), useServe({ flags })]);
    const prometheus = await usePrometheus(new URL(first.url).host, await first.tokenFor("viewer"));
    // A certificate, so that the fleet has a credential that expires.
    const { credential } = await cluster.addUser("pager", [{ apiGroups: ["*"], resources: ["*"], verbs: ["*"] }]);
    await first.import("edge", credential);
    const hooks = [{ name: "quiet", silence: { url: alertmanager.url, matchers: ['cluster="$(CLUSTER)"'] } }];
    await first.apply(plan("k3s"), upgrade("k3s", ["k3s"], { ...NO_RETRIES, hooks, notify: [target] }));

    await eventually(() => expect(pages()).toEqual(["firing FleetrollClusterFailed"]));
    expect(alerts()).toMatchObject([
      {
        labels: { upgrade: "k3s", cluster: "edge", reason: "JobFailed", severity: "critical" },
        generatorURL: "https://fleetroll.example.com/#/clusters/edge",
      },
    ]);
    await expectMonitored(prometheus);
    for (const path of ["/metrics", "/healthz", "/", "/openapi.json", "/v1/clusters", "/v1/clusters/x/explanation"])
      expect((await first.ask("GET", path, { token: null })).text, path).not.toMatch(/\bedge\b/);
    const scrapes = [first.token, "unknown"].map((token) => first.ask("GET", "/metrics", { token }));
    expect((await Promise.all(scrapes)).map(({ status }) => status)).toEqual([200, 401]);

    await Promise.all([prometheus.stop(), first.process.kill()]);
    expect(await alertmanager.firing()).toHaveLength(1);
    await alertmanager.restart();
    expect(await alertmanager.firing()).toEqual([]);
    const second = await useServe({ cli: first.cli, flags });
    await eventually(async () => expect(await alertmanager.firing()).toHaveLength(1));
    if (NIGHTLY) {
      // This time only the timer sends it again.
      await alertmanager.restart();
      await eventually(async () => expect(await alertmanager.firing()).toHaveLength(1));
    }

    // Alertmanager reports the end only of what it has reported since its start.
    await eventually(() => expect(pages()).toHaveLength(NIGHTLY ? 3 : 2));
    expect(await second.ask("POST", "/v1/upgrades/k3s/retry", { body: {} })).toMatchObject({ status: 200 });
    await eventually(() => expect(pages().at(-1)).toBe("resolved FleetrollClusterFailed"));
    expect(await alertmanager.firing()).toEqual([]);
  });

  it.each([HOUR, -HOUR])("an alert fires and is resolved by a clock that is %i ms off", async (offset) => {
    const [{ url, firing }, { context, clock }] = [await useAlertmanager(), useHandlerContext()];
    clock.time += offset;
    const alert = { type: "Failed", upgrade: "up", cluster: "edge", message: "It has failed.", since: clock.time };
    expect([await sendAlerts(context, { url }, [alert]), (await firing()).length]).toEqual([undefined, 1]);
    const ended = { ...alert, endedAt: clock.time };
    expect([await sendAlerts(context, { url }, [ended]), await firing()]).toEqual([undefined, []]);
  });

  it("a failed run leaves its alert firing, until an abort with nothing running resolves it", async () => {
    const { alertmanager, pages, target } = await usePager();
    const [cli, slack] = [useCli(), await useServer()];
    const notify = [
      target,
      { slack: { secret: "slack" }, events: ["Started", "ClusterStarted", "Failed", "Resolved"] },
    ];
    const documents = [
      secret("slack", { url: `${slack.url}/hunter2` }),
      upgrade("up", ["k3s"], { ...NO_RETRIES, notify }),
    ];
    const told = () => slack.calls.flatMap(({ body }) => JSON.parse(body).text.match(/(?<=^fleetroll: )\w+/gm));
    expect(await cli.run(["run", ...flagsFor(cli, cluster, plan("k3s"), ...documents)])).toMatchObject({ code: 3 });
    expect([(await alertmanager.firing()).length, told()]).toEqual([1, ["Started", "ClusterStarted", "Failed"]]);
    await eventually(() => expect(pages()).toEqual(["firing FleetrollClusterFailed"]));

    expect(await cli.run(["abort", "up"])).toMatchObject({
      code: 0,
      stderr: expect.not.stringContaining("notification"),
    });
    expect([await alertmanager.firing(), told().slice(3)]).toEqual([[], ["Resolved"]]);
    await eventually(() => expect(pages().slice(1)).toEqual(["resolved FleetrollClusterFailed"]));

    slack.reply = { status: 404, body: "no /hunter2" };
    const tested = await cli.run(["notify", "test", "up"]);
    expect(tested).toMatchObject({
      code: 3,
      stdout: expect.stringMatching(/^Sent to Alertmanager.*\nCould not.* 404/),
    });
    expect(tested.stdout + tested.stderr).not.toContain("hunter2");
    await eventually(() => expect(pages().slice(2)).toEqual(["firing FleetrollTest"]));
  });
});
