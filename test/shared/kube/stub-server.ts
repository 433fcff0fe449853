// A scripted HTTPS server, for what a real API server cannot be made to do on demand.
import { writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { connect } from "../../../shared/kube/connect.ts";
import { CONTROLLER_LABEL, NODE_LABEL } from "../../../shared/model/labels.ts";
import { systemClock } from "../../../shared/time/clock.ts";
import { createAuthority } from "../../support/certificates.ts";
import { listen } from "../../support/loopback.ts";
import { scratchFolder } from "../../support/processes.ts";

export const authority = createAuthority();
export const serverPair = authority.server();
export const TOKEN = "token-that-must-stay-secret";
export const NEVER = Number.POSITIVE_INFINITY;
export const READ = { kind: "exists", resource: "namespace", namespace: "a", name: "a" } as const;
export const WRITE = { kind: "createNamespace", name: "a" } as const;

export const ok = (body = { metadata: { name: "a" } }) => ({ status: 200, body });
export const list = (items, metadata = {}) => ok({ metadata: { resourceVersion: "10", ...metadata }, items });
export const failure = (status, message = "no", { causes, headers } = {}) => ({
  status,
  headers,
  body: { kind: "Status", metadata: {}, message, details: { causes } },
});

/** Gives these replies in turn, and the last one from then on. */
export const inTurn =
  (...replies) =>
  () =>
    replies.length > 1 ? replies.shift() : replies[0];

export function node(name, resourceVersion, { ready = true, uid = `uid-${name}`, ...spec } = {}) {
  const conditions = [{ type: "Ready", status: ready ? "True" : "False" }];
  return { metadata: { name, uid, resourceVersion: `${resourceVersion}` }, spec, status: { conditions } };
}

/** Serves as a Job and as a Job's pod. */
export function owned(name, resourceVersion, rest = {}) {
  const labels = { [CONTROLLER_LABEL]: "fleetroll", [NODE_LABEL]: "w1" };
  const metadata = { name, namespace: "ns", uid: `uid-${name}`, resourceVersion: `${resourceVersion}`, labels };
  return { metadata, ...rest };
}

export function stopAfterTest(server) {
  const sockets = new Set();
  server.on("connection", (socket) => {
    sockets.add(socket.on("error", () => {}).on("close", () => sockets.delete(socket)));
  });
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return sockets;
}

/** `answer` returns a reply, or nothing to keep the request waiting. */
export async function startStub(answer = () => ok(), tls = {}) {
  const calls = [];
  const options = { ...serverPair, ca: authority.cert, requestCert: true, rejectUnauthorized: false, ...tls };
  const server = createServer(options, async (request, response) => {
    const { method, headers, socket } = request;
    const [path, search] = request.url.split("?");
    const query = Object.fromEntries(new URLSearchParams(search));
    const user = socket.getPeerCertificate().subject?.CN;
    const call = { method, path, query, headers, user, body: await text(request), socket, response };
    calls.push(call);
    const reply = await answer(call);
    if (!reply) return;
    const isRaw = typeof reply.body === "string" || Buffer.isBuffer(reply.body);
    response.writeHead(reply.status, reply.headers).end(isRaw ? reply.body : JSON.stringify(reply.body));
  });
  const sockets = stopAfterTest(server);
  const port = await listen(server);
  const credential = { server: `https://127.0.0.1:${port}`, certificateAuthority: authority.cert, token: TOKEN };
  return {
    calls,
    sockets,
    port,
    credential,
    client: (changes = {}, options = {}) => clientFor({ ...credential, ...changes }, options),
  };
}

export function clientFor(credential, options = {}) {
  const client = connect(credential, { clock: systemClock, ...options });
  onTestFinished(() => client.close());
  return client;
}

export function manualClock(start = Date.parse("2030-01-01T00:00:00Z")) {
  const clock = { time: start, now: () => clock.time };
  return clock;
}

/** A server's TLS options, with which 5 s pass in each handshake that names a server. */
export function slowHandshake(clock) {
  return {
    SNICallback(_name, done) {
      clock.time += 5000;
      done(null);
    },
  };
}

export function scratchFile(content) {
  const path = join(scratchFolder(), "file");
  writeFileSync(path, content);
  return path;
}

/** The error of a call that must fail. */
export const errorFrom = (call) =>
  call.then(
    (answer) => Promise.reject(new Error(`It succeeded: ${JSON.stringify(answer)}`)),
    (error) => error,
  );
