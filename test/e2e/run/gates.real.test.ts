import { request } from "node:https";
import { describe, expect, it } from "vitest";
import { failure, startStub } from "../../shared/kube/stub-server.ts";
import { startAgent } from "../../support/agent.ts";
import { plan, upgrade } from "../../support/documents.ts";
import { eventually, useCli, useSharedControlPlane, writeKubeconfig } from "../../support/fixtures.ts";
import { SERVER } from "../../support/nodes.ts";
import { flagsFor, statusIn, statusOf } from "../../support/run.ts";
import { useServe } from "../../support/serve.ts";

const cluster = await useSharedControlPlane();

const CORDONS = plan("k3s", { cordon: true });

/** Stands before the API server, and answers the first cordon with 429. `hazards` has every cordon and Job that came. */
async function throttling(retryAfter: number) {
  const { server, certificateAuthority: ca, token, clientCertificate: cert, clientKey: key } = cluster.credential;
  const hazards: string[] = [];
  const stub = await startStub(({ method, path, query, headers, body, response }) => {
    const cordon = method === "PATCH" && body.includes('"unschedulable":true');
    if (cordon || (method === "POST" && path.endsWith("/jobs") && !query.dryRun))
      hazards.push(cordon ? "cordon" : "Job");
    if (cordon && hazards.length === 1) return failure(429, "busy", { headers: { "retry-after": `${retryAfter}` } });
    const { host: _host, authorization: _own, ...kept } = headers;
    const options = { method, ca, cert, key, headers: { ...kept, ...(token && { authorization: `Bearer ${token}` }) } };
    const upstream = request(`${server}${path}?${new URLSearchParams(query)}`, options, (reply) => {
      response.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders();
      reply.pipe(response);
    });
    response.on("close", () => upstream.destroy());
    upstream.on("error", () => response.destroy()).end(body);
    return undefined;
  });
  return { hazards, credential: stub.credential, kubeconfig: writeKubeconfig({ ship: stub.credential }) };
}

describe("when the API server answers the cordon with 429 and Retry-After, nothing is sent after", () => {
  it("pause, from another process on the same home", async () => {
    await cluster.kubelet.addNodes(SERVER);
    const proxy = await throttling(7);
    const cli = useCli();
    cli.spawn(["run", ...flagsFor(cli, proxy, CORDONS)]);
    await eventually(() => proxy.hazards.length > 0);

    expect(await cli.run(["pause", "run"])).toMatchObject({ code: 0 });
    const sent = [...proxy.hazards];

    await eventually(async () => expect(await statusOf(cli)).toMatchObject({ phase: "Paused", inProgress: 0 }));
    expect(proxy.hazards).toEqual(sent);
  });

  it.each(["directly", "through an agent"])("abort, by --server, %s", async (way) => {
    await cluster.kubelet.addNodes(SERVER);
    // An agent has 5 s to send what it is handed.
    const proxy = await throttling(way === "directly" ? 7 : 3);
    const served = await useServe();
    if (way === "directly") {
      await served.import("ship", proxy.credential);
    } else {
      const { json } = await served.ask("POST", "/v1/agents", { body: { name: "ship" } });
      startAgent(served.url, json.token, proxy.kubeconfig);
    }
    await served.apply(CORDONS, upgrade("k3s", ["k3s"]));
    await eventually(() => proxy.hazards.length > 0);

    expect(await served.remote(["abort", "k3s"])).toMatchObject({ code: 0 });
    const sent = [...proxy.hazards];

    await served.until("k3s", { phase: "Aborted", ended: true });
    expect(proxy.hazards).toEqual(sent);
  });
});

it("run waits at a stage that has verified nothing, and says how to go on", async () => {
  await cluster.kubelet.addNodes(SERVER);
  const cli = useCli();
  const stages = [{ name: "canary", clusters: { matchLabels: { ring: "canray" } } }, { name: "prod" }];
  const file = cli.write("fleet.yaml", CORDONS, upgrade("k3s", ["k3s"], { stages }));
  await cli.run(["import", "ship", "--kubeconfig", cluster.kubeconfig]);
  const planned = await cli.run(["plan", "-f", file]);
  expect(planned).toMatchObject({ code: 3, stdout: expect.stringContaining("blocker (NothingVerified)") });

  const run = cli.spawn(["run", "-f", file, "--imported", "-o", "json"]);
  await eventually(() => expect(run.stderr).toMatch(/NothingVerified.*fleetroll skip k3s --stage canary/));
  expect(await cli.run(["wait", "k3s", "--timeout", "1s"])).toMatchObject({ code: 4 });
  expect(await cluster.jobs()).toEqual([]);
  expect(await cli.run(["skip", "k3s", "--stage", "canary", "--reason", "no lab"])).toMatchObject({ code: 0 });

  const result = await run.ended;
  expect([result.code, statusIn(result).phase]).toEqual([0, "Succeeded"]);
});
