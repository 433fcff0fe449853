import { constants, createSecureServer } from "node:http2";
import { connect, createServer as createTcpServer } from "node:net";
import { pipeline } from "node:stream";
import { text } from "node:stream/consumers";
import { createSecureContext, createServer as createTlsServer } from "node:tls";
import { describe, expect, it } from "vitest";
import { HttpClient } from "../../../shared/http/client.ts";
import { eventually } from "../../support/eventually.ts";
import { startGate } from "../../support/gate.ts";
import { listen } from "../../support/loopback.ts";
import {
  authority,
  clientFor,
  errorFrom,
  list,
  manualClock,
  NEVER,
  ok,
  READ,
  serverPair,
  slowHandshake,
  stopAfterTest,
  TOKEN,
  WRITE,
} from "../kube/stub-server.ts";

const send = ({ response }, { status, body } = ok()) => response.writeHead(status).end(JSON.stringify(body));

/** A server that offers both versions of HTTP, as an API server does. */
async function startServer(answer = (call) => send(call), options = {}) {
  const calls = [];
  const server = createSecureServer({ ...serverPair, allowHTTP1: true, ...options }, async (request, response) => {
    const { method, url, httpVersion, headers, rawHeaders, stream } = request;
    const call = { method, url, httpVersion, headers, rawHeaders, stream, session: stream?.session, response };
    calls.push(Object.assign(call, { body: await text(request) }));
    answer(call, calls.length);
  });
  const sockets = stopAfterTest(server);
  const port = await listen(server);
  const credential = { server: `https://127.0.0.1:${port}`, certificateAuthority: authority.cert, token: TOKEN };
  const client = (changes = {}, clientOptions = {}) =>
    clientFor({ ...credential, ...changes }, { env: {}, ...clientOptions });
  return { calls, sockets, port, client, sessions: () => new Set(calls.map((call) => call.session)).size };
}

describe("over HTTP/2", () => {
  it("watches, reads and actions share one connection, which close() ends", async () => {
    const isWatch = (call) => call.url.includes("watch=");
    const server = await startServer((call) =>
      isWatch(call) ? call.response.writeHead(200) : send(call, call.url.includes("limit=") ? list([]) : ok()),
    );
    const client = server.client();
    const stop = client.watch(() => {});
    expect(await Promise.all([client.read(READ), client.act(WRITE, NEVER)])).toEqual([true, { result: "done" }]);
    await eventually(() => server.calls.filter(isWatch).length === 3);
    expect(JSON.parse(server.calls.find((call) => call.method === "POST").body).kind).toBe("Namespace");
    stop();
    await eventually(() => server.calls.every((call) => call.stream.destroyed));
    await client.read(READ);
    expect([server.sockets.size, server.sessions()]).toEqual([1, 1]);
    client.close();
    await eventually(() => server.sockets.size === 0);
  });

  it.each([{}, { DISABLE_HTTP2: "1" }])(
    "a DELETE carries its preconditions, and each group its header, with %j",
    async (env) => {
      const server = await startServer();
      const client = server.client({ impersonate: { user: "me", groups: ["a", "b"] } }, { env });
      const action = { kind: "deleteLease", resourceVersion: "7" };
      expect(await client.act(action, NEVER)).toEqual({ result: "done" });
      const [{ method, body, rawHeaders }] = server.calls;
      expect([method, JSON.parse(body).preconditions]).toEqual(["DELETE", { resourceVersion: "7" }]);
      expect(rawHeaders.filter((_, index) => rawHeaders[index - 1] === "impersonate-group")).toEqual(["a", "b"]);
    },
  );

  it("is not spoken with DISABLE_HTTP2", async () => {
    const server = await startServer();
    for (const env of [{}, { DISABLE_HTTP2: "1" }]) await server.client({}, { env }).read(READ);
    expect(server.calls.map((call) => call.httpVersion)).toEqual(["2.0", "1.1"]);
  });

  it("a connection that has died is replaced for a read, but leaves an action's result unknown", async () => {
    const server = await startServer((call, count) => (count % 2 ? send(call) : call.session.destroy()));
    const client = server.client();
    await client.read(READ);
    expect(await client.read(READ)).toBe(true);
    expect((await errorFrom(client.act(WRITE, NEVER))).message).toContain("closed the connection");
    expect(server.calls.map((call) => call.method)).toEqual(["GET", "GET", "GET", "POST"]);
  });

  it("an action that the server did not take is sent once more, then on a connection of its own, and no more", async () => {
    const refuse = ({ stream, response }) =>
      stream ? stream.close(constants.NGHTTP2_REFUSED_STREAM) : response.destroy();
    const server = await startServer((call, count) => (count === 2 ? send(call) : refuse(call)));
    const client = server.client();
    expect(await client.act(WRITE, NEVER)).toEqual({ result: "done" });
    expect(await errorFrom(client.act(WRITE, NEVER))).toMatchObject({ reason: "Unreachable" });
    expect(server.calls.map((call) => call.httpVersion)).toEqual(["2.0", "2.0", "2.0", "2.0", "1.1"]);
  });

  it.each([{}, { DISABLE_HTTP2: "1" }])("a 401 whose body never comes is Unauthorized, with %j", async (env) => {
    const server = await startServer(({ response }) => response.writeHead(401, { "content-length": 99 }).write("{"));
    expect(await errorFrom(server.client({}, { env }).read(READ))).toMatchObject({ reason: "Unauthorized" });
  });

  it("requests that are cut off by the hang-up after another's 401 are Unauthorized too, and later ones are not", async () => {
    const server = await startServer((call, count) => {
      if (count === 3) send(call, { status: 401, body: {} });
      if (count > 3) call.session.destroy();
    });
    const client = server.client();
    const errors = [1, 2, 3].map(() => errorFrom(client.act(WRITE, NEVER)));
    await Promise.race(errors);
    server.calls[0].session.destroy();
    expect((await Promise.all(errors)).map(({ reason }) => reason)).toEqual(Array(3).fill("Unauthorized"));
    expect(await errorFrom(client.act(WRITE, NEVER))).toMatchObject({ reason: "Unreachable" });
  });

  it("after a graceful GOAWAY the reply is still read, and the next request gets a new connection", async () => {
    const server = await startServer((call) => {
      call.session.close();
      send(call);
    });
    const client = server.client();
    for (const _ of [1, 2]) expect(await client.act(WRITE, NEVER)).toEqual({ result: "done" });
    expect(server.sessions()).toBe(2);
  });

  it("a connection that has timed out is not used again", async () => {
    const server = await startServer((call, count) => count > 1 && send(call));
    const client = server.client({}, { callDeadlineMs: 1000 });
    expect((await errorFrom(client.read(READ))).message).toContain("did not answer");
    await eventually(() => client.read(READ));
    expect(server.calls.at(-1).session).not.toBe(server.calls[0].session);
    await eventually(() => server.sockets.size === 1);
  });

  it("a reply that is cut off is not taken for a whole one", async () => {
    const server = await startServer(({ response }) => {
      response.write("apiserver_current_inflight_requests 1\n", () => setImmediate(gate.close));
    });
    const gate = await startGate(server.port);
    const answer = await server.client({ server: `https://127.0.0.1:${gate.port}` }).read({ kind: "deprecatedApis" });
    gate.stop();
    expect(answer).toEqual({ unread: expect.any(String) });
  });

  it("no request waits behind the server's limit of streams, where it could outlast its expiry", async () => {
    const server = await startServer((call, count) => count !== 2 && send(call), {
      settings: { maxConcurrentStreams: 1 },
    });
    const client = server.client();
    await client.read(READ);
    const held = client.read(READ);
    await eventually(() => server.calls.length === 2);
    expect(await client.act(WRITE, NEVER)).toEqual({ result: "done" });
    send(server.calls[1]);
    expect(await held).toBe(true);
    await eventually(() => server.sockets.size === 1);
  });

  it("actions that come together on a new connection keep to a limit of streams that has not arrived yet", async () => {
    const together = 4;
    const answerAll = (_call, count) => count === together && server.calls.map((call) => send(call));
    const server = await startServer(answerAll, { settings: { maxConcurrentStreams: 1 } });
    const client = server.client();
    const answers = await Promise.all(Array.from({ length: together }, () => client.act(WRITE, NEVER)));
    expect(answers).toEqual(Array(together).fill({ result: "done" }));
    expect(server.sessions()).toBe(together);
  });

  it("an action that waited for a limit that never arrived goes on a new connection", async () => {
    const server = await startServer();
    const mute = createTlsServer({ ...serverPair, ALPNProtocols: ["h2"] }, (socket) => socket.resume());
    const sockets = stopAfterTest(mute);
    const ports = [await listen(mute), server.port];
    const front = createTcpServer((socket) => pipeline(socket, connect(ports.shift(), "127.0.0.1"), socket, () => {}));
    stopAfterTest(front);
    const url = new URL(`https://127.0.0.1:${await listen(front)}`);
    const http = new HttpClient(
      { server: url, insecure: false, trust: createSecureContext({ ca: authority.cert }) },
      { http2: true },
    );
    const givesUp = new AbortController();
    const first = http.send({ method: "GET", path: "/", headers: {} }, givesUp.signal).catch((error) => error);
    const action = http.send({ method: "POST", path: "/", headers: {} }, new AbortController().signal);
    await new Promise((resolve) => mute.once("secureConnection", (socket) => socket.once("data", resolve)));
    givesUp.abort();
    http.reconnect();
    expect(await first).toBe(givesUp.signal.reason);
    expect((await action).status).toBe(200);
    expect(server.calls.map((call) => call.method)).toEqual(["POST"]);
    await eventually(() => sockets.size === 0);
    http.close();
  });

  it("an action that expired while connecting is not sent", async () => {
    const clock = manualClock();
    const server = await startServer(undefined, slowHandshake(clock));
    const client = server.client({ tlsServerName: "localhost" }, { clock });
    expect(await client.act(WRITE, clock.time + 1000)).toEqual({ result: "expired" });
    await client.read(READ);
    expect(server.calls.map((call) => call.method)).toEqual(["GET"]);
  });

  it("a client certificate that is missing, and a token that no header can carry, are named", async () => {
    const strict = await startServer(undefined, { ca: authority.cert, requestCert: true, rejectUnauthorized: true });
    expect((await errorFrom(strict.client().read(READ))).message).toContain("refused the client certificate");
    const client = (await startServer()).client({ token: "two\nlines" });
    expect((await errorFrom(client.read(READ))).message).toContain("HTTP cannot carry");
  });
});
