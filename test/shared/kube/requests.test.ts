import { createServer } from "node:net";
import { inspect } from "node:util";
import { gzipSync } from "node:zlib";
import { describe, expect, it } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { listen } from "../../support/loopback.ts";
import {
  clientFor,
  errorFrom,
  failure,
  inTurn,
  list,
  manualClock,
  NEVER,
  node,
  ok,
  READ,
  slowHandshake,
  startStub,
  stopAfterTest,
  TOKEN,
  WRITE,
} from "./stub-server.ts";

const NODES = { kind: "nodes", which: "all" };
const EVICT = { kind: "removePod", namespace: "ns", name: "web", uid: "u", evict: true };
const retryAfter = (seconds) => ({ headers: { "retry-after": `${seconds}` } });

describe("connections", () => {
  it("are opened on first use, kept alive, and ended by close()", async () => {
    const stub = await startStub();
    const client = stub.client();
    await client.read(READ);
    await client.act(WRITE, NEVER);
    expect(stub.sockets.size).toBe(1);
    client.close();
    await eventually(() => stub.sockets.size === 0);
    expect((await errorFrom(client.read(READ))).message).toContain("has been closed");
  });

  it("that have died are replaced for a read, but leave an action's result unknown", async () => {
    const used = new Set();
    const stub = await startStub(({ socket }) => (used.has(socket) ? void socket.destroy() : used.add(socket) && ok()));
    const client = stub.client();
    await client.read(READ);
    expect(await client.read(READ)).toBe(true);
    expect(await errorFrom(client.act(WRITE, NEVER))).toMatchObject({ reason: "Unreachable" });
    expect(stub.calls.map((call) => call.method)).toEqual(["GET", "GET", "GET", "POST"]);
  });
});

describe("the deadline", () => {
  it("ends a handshake that is never answered", async () => {
    const server = createServer((socket) => socket.resume());
    const sockets = stopAfterTest(server);
    const client = clientFor({ server: `https://127.0.0.1:${await listen(server)}` }, { callDeadlineMs: 200 });
    expect((await errorFrom(client.read(READ))).message).toContain("did not answer within 0.2 s");
    await eventually(() => sockets.size === 0);
  });

  it.each([
    ["never begins", () => {}],
    ["never ends", ({ response }) => void response.write("{")],
  ])("ends a reply that %s", async (_, answer) => {
    const stub = await startStub(answer);
    const client = stub.client({}, { callDeadlineMs: 300 });
    expect((await errorFrom(client.read(READ))).message).toContain("did not answer");
    await eventually(() => stub.sockets.size === 0);
  });
});

describe("lists", () => {
  const pages = (expiries) => (call) => {
    if (!call.query.continue) return list([node("b", 1)], { continue: "next page" });
    return expiries-- > 0 ? failure(410) : list([node("a", 1)]);
  };

  it("are read page by page, and begun again when their snapshot is gone", async () => {
    const stub = await startStub(pages(1));
    expect((await stub.client().read(NODES)).map(({ name }) => name)).toEqual(["a", "b"]);
    expect(stub.calls.map(({ query }) => query.continue)).toEqual([undefined, "next page", undefined, "next page"]);
  });

  it("are not begun again for ever", async () => {
    expect((await errorFrom((await startStub(pages(NEVER))).client().read(NODES))).message).toContain("410");
  });

  it("may be compressed, but not past the limit", async () => {
    const zipped = (body) => ({ status: 200, headers: { "content-encoding": "gzip" }, body: gzipSync(body) });
    const small = JSON.stringify(list([node("a", 1)]).body);
    const client = (await startStub(inTurn(zipped(small), zipped(Buffer.alloc(65 * 2 ** 20))))).client();
    expect(await client.read(NODES)).toHaveLength(1);
    expect((await errorFrom(client.read(NODES))).message).toContain("64 MiB");
  });
});

describe("back-off", () => {
  it("outlasts a few 429s and 5xxs, for reads and actions", async () => {
    const client = (
      await startStub(inTurn(failure(429), ok(), failure(503), { status: 502, body: "" }, ok()))
    ).client();
    expect(await client.read(READ)).toBe(true);
    expect(await client.act(WRITE, NEVER)).toEqual({ result: "done" });
  });

  it("gives up at once, with the server's words, where Retry-After is past the deadline or the expiry", async () => {
    const stub = await startStub(
      inTurn(failure(429, "busy", retryAfter(60)), failure(503, "busy", retryAfter(2)), ok()),
    );
    const clock = manualClock();
    const client = stub.client({}, { clock });
    expect((await errorFrom(client.read(READ))).message).toContain("with 429: busy");
    expect((await errorFrom(client.act(WRITE, clock.time + 1000))).message).toContain("with 503: busy");
    expect(stub.calls).toHaveLength(2);
  });
});

describe("an action", () => {
  it("is not sent again once it is no longer wanted, and its result is unknown only after a 5xx", async () => {
    const stub = await startStub(inTurn(failure(429, "busy", retryAfter(7)), failure(503), failure(429), ok()));
    const client = stub.client();
    expect(await client.act(WRITE, NEVER, async () => false)).toEqual({ result: "expired" });
    expect((await errorFrom(client.act(WRITE, NEVER, async () => false))).message).toContain("with 503");
    expect(stub.calls).toHaveLength(2);
    expect(await client.act(WRITE, NEVER, async () => true)).toEqual({ result: "done" });
  });

  it("is not sent when it has expired, even if that happened while connecting", async () => {
    const clock = manualClock();
    const stub = await startStub(undefined, slowHandshake(clock));
    const client = stub.client({ tlsServerName: "localhost" }, { clock });
    expect(await client.act(WRITE, clock.time - 1)).toEqual({ result: "expired" });
    expect(await client.act(WRITE, clock.time + 1000)).toEqual({ result: "expired" });
    await client.read(READ);
    expect(stub.calls.map((call) => call.method)).toEqual(["GET"]);
  });

  const budget = {
    causes: [{ reason: "DisruptionBudget", message: "The disruption budget web needs 2." }],
    ...retryAfter(1),
  };
  it.each([
    [failure(409), { result: "stale" }],
    [failure(404, 'pods "disruptionbudget-checker" not found'), { result: "stale" }],
    [failure(403, "quota"), { result: "refused", status: 403, message: "quota" }],
    [failure(422, "invalid"), { result: "refused", status: 422, message: "invalid" }],
    [
      failure(429, "No.", budget),
      { result: "refused", status: 429, message: "No. The disruption budget web needs 2." },
    ],
    [failure(500, "This pod has more than one PodDisruptionBudget"), { result: "refused", status: 500 }],
    [failure(429, 'admission webhook "w" denied the request: later'), { result: "refused", status: 429 }],
    [failure(409, 'admission webhook "w" denied the request: no'), { result: "refused", status: 409 }],
  ])("takes $status, $body.message, as its outcome without asking again", async (reply, outcome) => {
    const stub = await startStub(() => reply);
    expect(await stub.client().act(EVICT, NEVER)).toMatchObject(outcome);
    expect(stub.calls).toHaveLength(1);
  });

  it("leaves a pod its own grace period when given a negative one", async () => {
    const stub = await startStub();
    for (const gracePeriodSeconds of [-1, 0]) await stub.client().act({ ...EVICT, gracePeriodSeconds }, NEVER);
    expect(stub.calls.map((call) => JSON.parse(call.body).deleteOptions.gracePeriodSeconds)).toEqual([undefined, 0]);
  });

  it.each(["", "..", "a/b", "a%2Fb"])("is never sent for the name %j, which would mean another path", async (name) => {
    const stub = await startStub();
    await expect(stub.client().act({ ...EVICT, evict: false, name }, NEVER)).rejects.toThrow("cannot be the name");
    expect(await stub.client().read({ kind: "node", name })).toBeNull();
    expect(stub.calls).toEqual([]);
  });
});

describe("a failure", () => {
  it.each([
    ["a login page", { status: 200, body: `<html>${TOKEN}` }, "Unreachable"],
    ["a 404 that is not from Kubernetes", { status: 404, body: `no route for ${TOKEN}` }, "Unreachable"],
    ["a redirect", { status: 302, headers: { location: "/login" }, body: "" }, "Unreachable"],
    ["a 401", failure(401, `bad token ${TOKEN}`), "Unauthorized"],
    ["a 503", failure(503, `cannot check ${TOKEN}`, retryAfter(60)), "Unreachable"],
  ])("by %s is no answer, names the server and holds no token", async (_, reply, reason) => {
    const stub = await startStub(() => reply);
    for (const call of [() => stub.client().read(READ), () => stub.client().act(WRITE, NEVER)]) {
      const error = await errorFrom(call());
      expect(error).toMatchObject({ reason, message: expect.stringContaining(stub.credential.server) });
      expect(inspect(error)).not.toContain(TOKEN);
    }
  });
});
