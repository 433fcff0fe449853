import { text } from "node:stream/consumers";
import type { V1Job } from "@kubernetes/client-node";
import { Webhook } from "standardwebhooks";
import { expect, it } from "vitest";
import { serve } from "../../shared/http/servers.ts";
import { installAgent, startAgent } from "../../support/agent.ts";
import { lacksAlertmanager, useAlertmanager } from "../../support/alertmanager.ts";
import { NO_RETRIES, plan, secret, upgrade } from "../../support/documents.ts";
import { eventually, pathOf, useCli, useSharedControlPlane } from "../../support/fixtures.ts";
import { SERVER } from "../../support/nodes.ts";
import { expectFinished, flagsFor, statusOf } from "../../support/run.ts";
import { useServe } from "../../support/serve.ts";

const cluster = await useSharedControlPlane();

const KEY = `whsec_${btoa("the key that signs hooks")}`;
const SMOKE = { name: "smoke", when: "afterCluster", job: { image: "example/smoke:1", command: ["./check"] } };

async function hookJobs(): Promise<V1Job[]> {
  const jobs = await cluster.api.list<V1Job>(pathOf("jobs"));
  return jobs.filter(({ metadata }) => metadata.labels["fleetroll/hook"]);
}

it.skipIf(lacksAlertmanager())("runs each hook once through kill -9, and its silence lapses meanwhile", async () => {
  await cluster.kubelet.addNodes(SERVER);
  await cluster.workloads.addNamespace("shop", { labels: { "pod-security.kubernetes.io/enforce": "restricted" } });
  const alertmanager = await useAlertmanager();
  const told = new Map<string, string>();
  const host = await serve(async (request, response) => {
    const { data } = new Webhook(KEY).verify(await text(request), request.headers);
    told.set(data.id, `${request.url} ${data.outcome}`);
    response.end();
  });
  const hooks = [
    { name: "begin", when: "beforeCluster", http: { url: `http://${host}/$(UPGRADE)/begin` }, secret: "cmdb" },
    { name: "quiet", silence: { url: alertmanager.url, matchers: ["upgrade=$(UPGRADE)"] }, timeout: "2s" },
    { name: "end", when: "afterCluster", http: { url: `http://${host}/$(UPGRADE)/end` }, secret: "cmdb" },
    { ...SMOKE, job: { ...SMOKE.job, namespace: "shop" } },
  ];
  const node = cluster.kubelet.script({ hold: true });
  const cli = useCli();
  const args = [
    "run",
    ...flagsFor(cli, cluster, secret("cmdb", { key: KEY }), plan("k3s"), upgrade("up", ["k3s"], { hooks })),
  ];

  const first = cli.spawn(args);
  await node.reached();
  await alertmanager.fire({ alertname: "NodeDown", upgrade: "up" });
  const [{ id, endsAt }] = await eventually(async () => {
    const active = await alertmanager.active();
    expect([active.length, await alertmanager.silenced()]).toEqual([1, ["NodeDown"]]);
    return active;
  });
  await eventually(async () => (await alertmanager.active()).some((each) => each.id !== id || each.endsAt > endsAt));
  await first.kill();
  await eventually(async () => expect(await alertmanager.silenced()).toEqual([]));

  const second = cli.spawn(args);
  await eventually(async () => expect(await alertmanager.active()).toHaveLength(1));
  node.release();
  expect(await second.ended).toMatchObject({ code: 0 });
  await expectFinished(cluster);
  expect([...told.values()]).toEqual(["/up/begin undefined", "/up/end Succeeded"]);
  expect(await alertmanager.active()).toEqual([]);
  const pod = { serviceAccountName: "fleetroll-hook", automountServiceAccountToken: false };
  expect(await hookJobs()).toMatchObject([{ spec: { template: { spec: pod } }, status: { succeeded: 1 } }]);
});

it("tells the end from abort, on a home that nothing works on", async () => {
  await cluster.kubelet.addNodes(SERVER);
  const outcomes = [];
  const host = await serve(async (request, response) => {
    const { outcome } = JSON.parse(await text(request)).data;
    if (outcome) outcomes.push(outcome);
    response.writeHead(outcome ? 200 : 409).end();
  });
  const hooks = ["beforeCluster", "afterCluster"].map((when) => ({
    name: when.toLowerCase(),
    when,
    http: { url: `http://${host}` },
    timeout: "1s",
  }));
  const cli = useCli();
  const run = cli.spawn(["run", ...flagsFor(cli, cluster, plan("k3s"), upgrade("up", ["k3s"], { hooks }))]);
  await eventually(async () =>
    expect(await statusOf(cli, "up")).toMatchObject({ inProgress: 0, reason: "HookFailed" }),
  );
  await run.kill();

  expect(await cli.run(["abort", "up"])).toMatchObject({ code: 0 });
  expect(outcomes).toEqual(["Aborted"]);
});

it("goes on telling a failure before run exits, and warns of a hook that never accepts it", async () => {
  await cluster.kubelet.addNodes(SERVER);
  cluster.kubelet.script({ exitCode: 1 });
  let tries = 0;
  const host = await serve(({ url }, response) => response.writeHead(url === "/slow" && ++tries > 1 ? 200 : 503).end());
  const hooks = [
    { name: "slow", when: "afterCluster", http: { url: `http://${host}/slow` } },
    { name: "down", when: "afterCluster", http: { url: `http://${host}/down` }, timeout: "1s" },
  ];
  const cli = useCli();
  const { code, stderr } = await cli.run([
    "run",
    ...flagsFor(cli, cluster, plan("k3s"), upgrade("up", ["k3s"], { hooks, ...NO_RETRIES })),
  ]);
  expect([code, tries]).toEqual([3, 2]);
  expect(stderr.match(/The hook \w+ of Upgrade up has not been told/g)).toEqual([
    "The hook down of Upgrade up has not been told",
  ]);
});

it("runs a Job through an agent with the least RBAC, and plan says where it cannot", async () => {
  await cluster.kubelet.addNodes(SERVER);
  const kubeconfig = await installAgent(cluster);
  const own = { namespace: "system-upgrade" };
  await cluster.api.create(pathOf("secrets", own), secret("till", { token: "the-token-of-the-till" }));
  const { cli, url } = await useServe();
  startAgent(url, (await cli.json(["import", "ship", "--agent"])).json.token, kubeconfig);
  const fileWith = (job: object): string => {
    const hooks = [{ ...SMOKE, job: { ...SMOKE.job, ...job } }];
    return cli.write("up.yaml", plan("k3s", {}, own), upgrade("up", ["k3s"], { hooks, ...NO_RETRIES }));
  };

  const elsewhere = fileWith({ namespace: "default" });
  await eventually(async () =>
    expect((await cli.run(["plan", "-f", elsewhere])).stdout).toContain("--namespace default"),
  );

  cluster.kubelet.script({
    container: "prepare",
    times: 1,
    exitCode: 3,
    logs: ["sent the-token-of-the-till", "no till"],
  });
  const env = [{ name: "TOKEN", valueFrom: { secretKeyRef: { name: "till", key: "token" } } }];
  await cli.run(["apply", "-f", fileWith({ env })]);
  expect(await cli.run(["wait", "up"])).toMatchObject({ code: 3 });
  expect((await cli.json(["explain", "ship"])).json).toMatchObject({
    reason: "HookFailed",
    message: expect.stringContaining("exit code 3. Its last lines: sent *** | no till."),
  });
  await cli.run(["retry", "up"]);
  expect(await cli.run(["wait", "up"])).toMatchObject({ code: 0 });
  expect(await hookJobs()).toHaveLength(2);
});
