import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { expect, it, onTestFinished } from "vitest";
import { OPERATIONS } from "../../../shared/model/api/operations.ts";
import { VERSION } from "../../../shared/product.ts";
import { documents, expectNoCredential, installAgent, PASSWORD, startAgent } from "../../support/agent.ts";
import { createAuthority } from "../../support/certificates.ts";
import { NEW } from "../../support/documents.ts";
import { filesIn } from "../../support/files.ts";
import { eventually, useCli, useControlPlane } from "../../support/fixtures.ts";
import { startGate } from "../../support/gate.ts";
import { listen } from "../../support/loopback.ts";
import { SERVER } from "../../support/nodes.ts";
import { expectFinished } from "../../support/run.ts";
import { listed, useServe } from "../../support/serve.ts";

const cluster = await useControlPlane();

async function importShip({ cli }): Promise<string> {
  const { json } = await cli.json(["import", "ship", "--agent", "--label", "ring=sea"]);
  expect(json).toEqual({ name: "ship", token: expect.any(String) });
  return json.token;
}

function untilListed(cli, status) {
  return eventually(async () => expect(await listed(cli, "clusters")).toMatchObject([{ status }]));
}

/** It takes every tunnel to that port. */
async function useProxy(port: number) {
  const tunnels = [];
  const server = createServer().on("connect", async ({ url }, client) => {
    tunnels.push(url);
    const upstream = connect(port, "127.0.0.1");
    for (const socket of [client, upstream]) socket.on("error", () => {});
    onTestFinished(() => void [client, upstream].map((socket) => socket.destroy()));
    await once(upstream, "connect");
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    client.pipe(upstream).pipe(client);
  });
  onTestFinished(() => void server.close());
  return { url: `http://127.0.0.1:${await listen(server)}`, tunnels };
}

it("plans, fails with logs, and upgrades through a proxy, a private authority and the least RBAC, with no kubeconfig in the pipeline", async () => {
  await cluster.kubelet.addNodes(SERVER, "w1", "w2");
  const kubeconfig = await installAgent(cluster);
  await cluster.workloads.addReplicaSet({ name: "till", nodes: ["w1"] });
  const [cli, authority] = [useCli(), createAuthority()];
  const { cert, key } = authority.server({ names: ["pipeline.test"] });
  const served = await useServe({
    cli,
    flags: ["--tls-cert", cli.write("cert.pem", cert), "--tls-key", cli.write("key.pem", key)],
  });
  const [token, proxy] = [await importShip(served), await useProxy(Number(new URL(served.url).port))];

  const doubter = startAgent("https://pipeline.test", token, kubeconfig, { HTTPS_PROXY: proxy.url });
  await doubter.waitFor("unknown authority");
  expect(await doubter.terminate()).toMatchObject({ code: 0 });
  await untilListed(cli, {
    reason: "Unreachable",
    message: expect.stringContaining("has not called this pipeline yet"),
  });
  const agent = startAgent("https://pipeline.test", token, kubeconfig, {
    HTTPS_PROXY: proxy.url,
    FLEETROLL_CA: authority.cert,
  });
  await untilListed(cli, { nodes: 3, agent: { version: VERSION } });
  expect((await cli.run(["get", "clusters"])).stdout).toMatch(
    new RegExp(`AGENT +HEARD.*\\nship .*${VERSION} +\\d+s ago +ring=sea`),
  );
  expect(new Set(proxy.tunnels)).toEqual(new Set(["pipeline.test:443"]));

  const file = cli.write("up.yaml", ...documents({ strategy: { retries: 0 } }));
  const planned = await cli.json(["plan", "-f", file, "--detailed-exitcode"]);
  expect(planned).toMatchObject({
    code: 2,
    json: { items: [{ clusters: [{ blockers: [], nodes: [{ name: "s1" }, { evicts: [expect.any(String)] }, {}] }] }] },
  });

  cluster.kubelet.script({ node: "w2", times: 1, exitCode: 1, logs: [`login with ${PASSWORD}`, "disk full"] });
  await cli.run(["apply", "-f", file]);
  expect(await cli.run(["wait", "k3s"])).toMatchObject({ code: 3 });
  const explained = (await cli.run(["explain", "ship/w2"])).stdout;
  expect(explained).toContain("disk full");
  await cli.run(["retry", "k3s"]);
  expect(await cli.run(["wait", "k3s"])).toMatchObject({ code: 0 });
  await expectFinished(cluster);

  await cluster.kubelet.addNodes("late");
  await eventually(async () => expect(await cluster.node("late")).toMatchObject({ version: NEW, cordoned: false }));
  const held = [explained, served.process.stderr, agent.stderr, ...Object.values(filesIn(cli.home))];
  expectNoCredential(held, token, cluster.credential.token);

  await cli.run(["token", "revoke", "ship", "--agent"]);
  await cluster.kubelet.removeNode("late");
  expect(await agent.ended).toMatchObject({ code: 1, stderr: expect.stringContaining("rotated or revoked") });
});

it("upgrades each node once by the recipe, though the agent is killed, runs twice, and loses its connection", async () => {
  await cluster.kubelet.addNodes(SERVER, "w1", "w2");
  const served = await useServe();
  const [token, client] = [await importShip(served), await startGate(Number(new URL(served.url).port))];
  onTestFinished(() => client.stop());
  const start = () => startAgent(`http://127.0.0.1:${client.port}`, token, cluster.kubeconfig);
  for (const { method, path } of Object.values(OPERATIONS))
    expect((await served.ask(method, path.replaceAll(/\{\w+\}/g, "ship"), { token })).status).toBe(401);
  expect((await served.ask("POST", "/v1/agents/ship/exchange", { body: {} })).status, "nor is an admin an agent").toBe(
    401,
  );

  const [first, onW1, onW2] = [start(), ...["w1", "w2"].map((node) => cluster.kubelet.script({ node, hold: true }))];
  const spec = { clusters: {}, kubernetes: { version: NEW, snapshot: false }, strategy: { prePull: false } };
  await served.apply({ apiVersion: "fleetroll/v1", kind: "Upgrade", metadata: { name: "k3s" }, spec });
  await onW1.reached();
  await first.kill();
  onW1.release();
  await served.until("k3s", { reason: "Unreachable", message: expect.stringContaining("ship: The cluster's agent") });

  start();
  start();
  await onW2.reached();
  client.close();
  onW2.release();
  await served.until("k3s", { reason: "Unreachable" });
  client.open();
  await served.until("k3s", { phase: "Succeeded", ended: true });
  await expectFinished(cluster);
  expect((await cluster.history()).nodes("job-created", "upgrade")).toEqual(["s1", "w1", "w2"]);
});
