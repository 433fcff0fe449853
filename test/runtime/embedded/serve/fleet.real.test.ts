import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";
import { beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { NEW, OLD, plan, upgrade } from "../../../support/documents.ts";
import { eventually, useChannelServer, useCli, useControlPlane, writeKubeconfig } from "../../../support/fixtures.ts";
import { listen } from "../../../support/loopback.ts";
import { SERVER } from "../../../support/nodes.ts";
import { expectFinished } from "../../../support/run.ts";
import { useServe } from "../../../support/serve.ts";

const [canary, store] = await Promise.all([useControlPlane("canary"), useControlPlane("store")]);
const KEY = `whsec_${btoa("the key that signs webhooks")}`;
const STAGES = [
  { name: "canary", clusters: { matchLabels: { ring: "canary" } } },
  { name: "production", approval: true },
];

beforeEach(async () => {
  await Promise.all([canary.kubelet.addNodes(SERVER), store.kubelet.addNodes(SERVER, "w1")]);
});

async function serveBoth() {
  const served = await useServe();
  await served.import("canary", canary.credential, { ring: "canary" });
  await served.import("store", store.credential, { ring: "production" });
  await Promise.all([canary.mark(), store.mark()]);
  return served;
}

/** Gives the documents' parts that notify it, and what it has received with a good signature. */
async function useReceiver() {
  const received = [];
  const server = createServer(async (request, response) => {
    received.push(new Webhook(KEY).verify(await text(request), request.headers));
    response.end();
  });
  onTestFinished(() => server.close().closeAllConnections());
  const notify = [{ webhook: `http://127.0.0.1:${await listen(server)}/hook`, secret: "hook" }];
  const secret = { apiVersion: "v1", kind: "Secret", metadata: { name: "hook" }, stringData: { key: KEY } };
  return { received, notify, secret };
}

describe("serve", () => {
  it("notices by its watch a node that joins after the rollout has succeeded", async () => {
    const served = await serveBoth();
    await served.apply(plan("k3s"), upgrade("k3s", ["k3s"]));
    await served.until("k3s", { phase: "Succeeded", ended: true });
    for (const name of ["late-1", "late-2"]) {
      await store.kubelet.addNodes(name);
      await eventually(async () => expect(await store.node(name)).toMatchObject({ version: NEW, cordoned: false }));
      await served.until("k3s", { rollout: "k3s-1", phase: "Succeeded", ended: true });
    }
  });

  it("takes a release to the canary, waits for approval, and finishes production across kill -9", async () => {
    const [channels, { received, notify, secret }, first] = [
      await useChannelServer(),
      await useReceiver(),
      await serveBoth(),
    ];
    const channel = channels.release("stable", "v1.33.3+k3s1");
    await first.apply(
      secret,
      plan("k3s", { channel }),
      upgrade("k3s", ["k3s"], { poll: "1s", stages: STAGES, notify }),
    );
    await first.until("k3s", { rollout: "k3s-1", stages: [{ phase: "Succeeded" }, {}] });

    channels.release("stable", NEW);
    await first.until("k3s", { rollout: "k3s-2", reason: "ApprovalNeeded" });
    await eventually(() => expectFinished(canary));
    const data = expect.objectContaining({ rollout: "k3s-2", stage: "production" });
    await eventually(() => expect(received).toContainEqual(expect.objectContaining({ type: "ApprovalNeeded", data })));
    await first.process.kill();
    const second = await useServe({ cli: first.cli });
    expect((await second.remote(["explain", "store"])).stdout).toContain("fleetroll approve k3s production");
    expect(store.audit.writes()).toEqual([]);

    const job = store.kubelet.script({ node: "w1", hold: true });
    const operator = { FLEETROLL_TOKEN: await second.tokenFor("operator") };
    expect(await second.remote(["approve", "k3s", "production"], operator)).toMatchObject({ code: 0 });
    await job.reached();
    await second.process.kill();
    job.release();
    const third = await useServe({ cli: first.cli });

    expect(await third.remote(["wait", "k3s"])).toMatchObject({ code: 0 });
    await third.until("k3s", { rollout: "k3s-2", stages: [{}, { phase: "Succeeded", approvedBy: "a-operator" }] });
    await eventually(() => expectFinished(store));
    expect((await store.history()).nodes("job-created", "upgrade")).toEqual(["s1", "w1"]);
    const logs = [first, second, third].flatMap((served) => served.logs());
    expect(logs.filter(({ level }) => level === "error")).toEqual([]);
    expect(JSON.stringify(logs).includes(store.credential.token)).toBe(false);
  });

  it("gives production no write at all when the canary fails", async () => {
    const [{ received, notify, secret }, served] = [await useReceiver(), await serveBoth()];
    canary.kubelet.script({ exitCode: 1 });
    const stages = [STAGES[0], { name: "production" }];
    await served.apply(secret, plan("k3s"), upgrade("k3s", ["k3s"], { stages, notify, strategy: { retries: 0 } }));

    expect(await served.remote(["wait", "k3s"])).toMatchObject({
      code: 3,
      stdout: expect.stringContaining("JobFailed"),
    });
    await served.ask("POST", "/v1/clusters/store/events", { body: {} });
    await eventually(() => expect(received[0]).toMatchObject({ type: "Failed", data: { cluster: "canary" } }));
    await served.process.terminate();

    expect(store.audit.requests().filter(({ verb }) => !["get", "list", "watch"].includes(verb))).toEqual([]);
  });

  it("is not held up by a cluster that never answers, and catches it up later", async () => {
    const served = await serveBoth();
    canary.gate.hang();
    await served.apply(plan("k3s"), upgrade("k3s", ["k3s"], { stages: [{ name: "all", maxUnreachable: 1 }] }));

    await served.until("k3s", { phase: "Succeeded", deferred: 1 });
    await eventually(() => expectFinished(store));

    canary.gate.open();
    await served.ask("POST", "/v1/clusters/canary/events", { body: {} });
    await served.until("k3s", { rollout: "k3s-1", deferred: 0, counts: { Succeeded: 2 } });
    await eventually(() => expectFinished(canary));
  });

  it("upgrades a node that joins, when it is told that the cluster has changed", async () => {
    const served = await useServe();
    await served.import("canary", canary.credential);
    await served.apply(plan("k3s"), upgrade("k3s", ["k3s"]));
    await served.until("k3s", { phase: "Succeeded", ended: true });

    await canary.kubelet.addNodes("late");
    expect(await served.ask("POST", "/v1/clusters/canary/events", { body: {} })).toMatchObject({ status: 202 });

    await eventually(() => expectFinished(canary));
    await served.until("k3s", { rollout: "k3s-1", phase: "Succeeded" });
    expect((await canary.history()).nodes("job-created", "upgrade")).toEqual(["s1", "late"]);
  });

  it.each([
    ["upgrade", "k3s"],
    ["cluster", "store"],
  ])("sees the node in progress through, and starts no other, after delete %s", async (kind, name) => {
    const served = await useServe();
    await served.import("store", store.credential);
    const job = store.kubelet.script({ hold: true });
    await served.apply(plan("k3s"), upgrade("k3s", ["k3s"]));
    await job.reached();

    expect(await served.remote(["delete", kind, name])).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("store/s1"),
    });
    job.release();

    await eventually(() =>
      store.audit.writes().some(({ verb, resource }) => `${verb} ${resource}` === "delete leases"),
    );
    expect(await store.nodes()).toMatchObject([
      { version: NEW, cordoned: false },
      { version: OLD, cordoned: false },
    ]);
    expect((await served.ask("GET", `/v1/${kind}s`)).json.items).toEqual([]);
  });
});

it("run --all-contexts upgrades the others while one cluster never answers", async () => {
  const cli = useCli();
  const kubeconfig = writeKubeconfig({ canary: canary.credential, store: store.credential });
  canary.gate.hang();

  const run = cli.spawn([
    "run",
    "-f",
    cli.write("k3s.yaml", plan("k3s")),
    "--kubeconfig",
    kubeconfig,
    "--all-contexts",
  ]);

  await eventually(() => expectFinished(store));
  await run.waitFor(/canary.*Unreachable/);
});

it("every command does the same through --server as against the home of a running serve", async () => {
  const [here, there] = await Promise.all([useServe(), useServe()]);
  // Each pipeline has a cluster of its own, under one name.
  await canary.kubelet.addNodes("w1");
  const ways = [
    { cluster: canary, served: here, run: (args) => here.cli.run(args) },
    { cluster: store, served: there, run: (args) => there.remote(args) },
  ];
  const alike = (output) =>
    output
      .replaceAll(/; next check in \w+/g, "")
      .replaceAll(/\d{4}-\d\d-\d\dT[\d:.]+Z|127\.0\.0\.1:\d+|\b(\d+(\.\d+)?(ms|m|s))+\b|\b[0-9a-f]{12}\b/g, "*")
      .replaceAll(/\w+@[\w.-]*\w|\badmin\b/g, "somebody")
      .replaceAll(/ +/g, " ");
  async function both(line, code = 0) {
    const results = await Promise.all(
      ways.map(({ cluster, run }) =>
        run(line.replace("KUBECONFIG", writeKubeconfig({ edge: cluster.credential })).split(" ")),
      ),
    );
    expect(results, line).toMatchObject([{ code }, { code }]);
    expect(alike(results[1].stdout), line).toBe(alike(results[0].stdout));
    return results[1].stdout;
  }
  const file = here.cli.write(
    "k3s.yaml",
    plan("k3s"),
    upgrade("k3s", ["k3s"], { stages: [STAGES[1]], strategy: { retries: 0 } }),
  );
  const plans = here.cli.write("plans.yaml", plan("patch", { version: "v1.34.2+k3s1" }));
  for (const { cluster } of ways) cluster.kubelet.script({ node: "w1", times: 1, exitCode: 1, logs: ["disk full"] });

  await both("import --kubeconfig KUBECONFIG --label ring=production");
  expect(await both(`plan -f ${file} --detailed-exitcode`, 2)).toContain("w1");
  await both(`apply -f ${file}`);
  for (const { served } of ways) await served.until("k3s", { reason: "ApprovalNeeded" });
  await both("pause k3s --reason incident");
  await both("resume k3s");
  await both("approve k3s production --rollout k3s-1");
  await both("wait k3s", 3);
  expect(await both("explain edge/w1")).toContain("disk full");
  await both("retry k3s edge/w1");
  await both("status k3s --watch");
  for (const kind of ["plans", "upgrades", "rollouts", "nodes"]) await both(`get ${kind}`);
  await both("abort k3s");
  await both("delete upgrade k3s");
  await both(`plan -f ${plans} --kubeconfig KUBECONFIG`);
  expect(await both(`run -f ${plans} --kubeconfig KUBECONFIG`)).toContain("Succeeded");

  for (const { cluster } of ways) expect((await cluster.node("w1")).version).toBe("v1.34.2+k3s1");
  const remedy = "fleetroll delete upgrade run";
  await here.process.terminate();
  await (await useServe({ cli: here.cli })).process.waitFor(remedy);
});
