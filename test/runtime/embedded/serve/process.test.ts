import { once } from "node:events";
import { statSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, it } from "vitest";
import { createAuthority } from "../../../support/certificates.ts";
import { plan, upgrade } from "../../../support/documents.ts";
import { eventually, useCli } from "../../../support/fixtures.ts";
import { listed, useServe } from "../../../support/serve.ts";

it("SIGTERM ends it cleanly though a request is half sent, and it starts again with the same token", async () => {
  const served = await useServe();
  await served.apply(plan("p"));
  const socket = connect(Number(new URL(served.url).port), "127.0.0.1").on("error", () => {});
  const head = `Host: x\r\nAuthorization: Bearer ${served.token}\r\nContent-Length: 9\r\nExpect: 100-continue`;
  socket.write(`POST /v1/apply HTTP/1.1\r\n${head}\r\n\r\n`);
  await once(socket, "data");

  expect(await served.process.terminate()).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^Dashboard, .*\n$/),
  });

  expect(served.logs().map(({ message }) => message)).toContain("Stopped");
  expect(served.logs().filter(({ level }) => level !== "info")).toEqual([]);
  expect(statSync(join(served.cli.home, "admin-token")).mode & 0o077).toBe(0);
  const again = await useServe({ cli: served.cli });
  expect((await again.ask("GET", "/v1/plans", { token: served.token })).json.items).toHaveLength(1);
});

it("logs lines of JSON that hold no credential, and counts what it does", async () => {
  const served = await useServe({ env: { FLEETROLL_TOKEN: "the-admin-token-of-this-test" } });
  const secret = { apiVersion: "v1", kind: "Secret", metadata: { name: "s" }, stringData: { key: "hunter2" } };
  await served.apply(secret, plan("p"), upgrade("u", ["p"]));
  await served.ask("GET", "/v1/hunter2?token=hunter2", { token: "hunter2" });
  await served.ask("POST", "/v1/pause", { body: { reason: "two\nlines \u001b[31m" } });
  await served.until("u", { rollout: "u-1" });

  const { text: metrics, headers } = await served.ask("GET", "/metrics", { token: null });
  await served.process.terminate();

  expect(headers.get("content-type")).toMatch(/^text\/plain/);
  expect(metrics).toMatch(/^fleetroll_rollout_phase\{upgrade="u",phase="\w+"\} 1$/m);
  expect(metrics).toContain('fleetroll_http_request_duration_seconds_count{operation="apply",status="200"} 1');
  expect(metrics).toMatch(/^fleetroll_messages_total\{handler="resolve-channel"\} [1-9]/m);
  const logs = served.logs();
  for (const line of logs) expect(Object.keys(line).slice(0, 3)).toEqual(["time", "level", "message"]);
  expect(logs).toContainEqual(expect.objectContaining({ operation: "apply", status: 200, by: "admin" }));
  expect(logs).toContainEqual(expect.objectContaining({ message: "request", status: 401 }));
  expect(logs).toContainEqual(expect.objectContaining({ type: "Paused", by: "admin" }));
  expect(served.process.stderr + metrics).not.toMatch(/hunter2|aHVudGVyMg|the-admin-token/);
});

it("serves TLS, which a client trusts only through its authority", async () => {
  const cli = useCli();
  const authority = createAuthority();
  const { cert, key } = authority.server();
  const flags = ["--tls-cert", cli.write("cert.pem", cert), "--tls-key", cli.write("key.pem", key)];
  const served = await useServe({ cli, flags });

  expect(served.url).toMatch(/^https:/);
  const trust = { NODE_EXTRA_CA_CERTS: cli.write("ca.pem", authority.cert) };
  expect(await served.remote(["get", "plans", "-o", "json"], trust)).toMatchObject({ code: 0 });
  expect(await served.remote(["get", "plans"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("NODE_EXTRA_CA_CERTS"),
  });
  const mismatched = await useCli().run(["serve", ...flags.with(3, cli.write("other.pem", authority.key))]);
  expect(mismatched).toMatchObject({ code: 1, stderr: expect.stringContaining("not a certificate and its key") });
});

it("refuses to start, with the remedy, on a bad flag, a port in use or a home in use", async () => {
  const served = await useServe();
  const free = ["--listen", "127.0.0.1:0"];
  for (const [cli, flags, words] of [
    [useCli(), ["--listen", "localhost"], "127.0.0.1:7600"],
    [useCli(), ["--listen", new URL(served.url).host], "something else listens there"],
    [useCli(), [...free, "--tls-cert", "cert.pem"], "--tls-key"],
    [useCli(), [...free, "--retention", "soon"], "90d"],
    [served.cli, free, "(serve, process"],
  ]) {
    expect(await cli.run(["serve", ...flags])).toMatchObject({ code: 1, stderr: expect.stringContaining(words) });
  }
});

it("does not make an admin's token of a viewer's that is left in FLEETROLL_TOKEN", async () => {
  const cli = useCli();
  const env = { FLEETROLL_TOKEN: (await cli.run(["token", "create", "ci", "--role", "viewer"])).stdout.trim() };

  expect(await cli.run(["serve", "--listen", "127.0.0.1:0"], { env })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("FLEETROLL_TOKEN holds a token from fleetroll token create"),
  });
});

it("answers 400 to what is not HTTP, outlasts a caller that hangs up, and still logs only JSON", async () => {
  const served = await useServe();
  const send = (request) => connect(Number(new URL(served.url).port), "127.0.0.1").end(request);
  const head = `POST /v1/apply HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer ${served.token}\r\n`;

  for (const request of [
    "hello\r\n\r\n",
    "GET /v1/plans HTTP/1.1\r\nHost: [\r\n\r\n",
    `${head}Transfer-Encoding: chunked\r\n\r\n5\r\n{"res`,
    `${head}Content-Length: 99\r\n\r\n{"res`,
  ]) {
    expect(await text(send(request))).toMatch(/^HTTP\/1.1 400/);
  }

  const endless = connect(Number(new URL(served.url).port), "127.0.0.1");
  endless.write(`${head}Content-Length: 99999999999\r\n\r\n`);
  expect(await text(endless)).toMatch(/^HTTP\/1.1 413/);

  expect((await served.ask("GET", "/v1/plans")).status).toBe(200);
  await served.process.terminate();
  expect(served.logs().filter(({ level }) => level !== "info")).toEqual([]);
});

it("--retention prunes old events, and keeps the resources", async () => {
  const cli = useCli();
  await cli.run(["apply", "-f", cli.write("plan.yaml", plan("p"))]);
  expect(await listed(cli, "events")).toHaveLength(1);

  const served = await useServe({ cli, flags: ["--retention", "1ms"] });

  await eventually(async () => expect((await served.ask("GET", "/v1/events")).json.items).toEqual([]));
  expect(await listed(cli, "plans")).toHaveLength(1);
});
