import { expect, it, onTestFinished } from "vitest";
import { readAtMost, readBody, TooLarge } from "../../../shared/http/body.ts";
import { HttpClient } from "../../../shared/http/client.ts";
import { eventually } from "../../support/eventually.ts";
import { serve } from "./servers.ts";

async function clientOf(handler) {
  const sockets = [];
  const host = await serve((request, response) => {
    sockets.push(request.socket);
    handler(request, response);
  });
  const client = new HttpClient({ server: new URL(`http://${host}`) });
  onTestFinished(() => client.close());
  const send = (path, { signal = new AbortController().signal, ...rest } = {}) =>
    client.send({ method: "GET", path, headers: {}, ...rest }, signal);
  return { client, sockets, send, read: async (...args) => readBody(await send(...args), 100) };
}

const echoOrHold = ({ url }, response) => (url === "/held" ? response.flushHeaders() : response.end(url));

it("sends one request after another on the same connection, until reconnect()", async () => {
  const { client, sockets, read } = await clientOf(echoOrHold);
  expect([await read("/a"), await read("/b")]).toEqual(["/a", "/b"]);
  client.reconnect();
  await read("/c");
  expect(sockets.map((socket) => socket === sockets[0])).toEqual([true, true, false]);
  await eventually(() => sockets[0].destroyed);
});

it("queues no request behind an unfinished one, and closes the connection of one that is aborted", async () => {
  const { sockets, send, read } = await clientOf(echoOrHold);
  const held = new AbortController();
  const body = readBody(await send("/held", held), 100).catch((error) => error);
  expect(await read("/write", { method: "POST", body: "x" })).toBe("/write");
  held.abort();
  expect(await body).toBe(held.signal.reason);
  await eventually(() => sockets[0].destroyed);
  expect(sockets[1].destroyed).toBe(false);
});

it("leaves a reused connection alone when an earlier request's signal is aborted", async () => {
  const { sockets, send, read } = await clientOf(echoOrHold);
  const earlier = new AbortController();
  await send("/unread", earlier);
  await read("/a");
  earlier.abort();
  await read("/b");
  expect(new Set(sockets).size).toBe(1);
});

it("sends nothing if beforeSend throws, on a new connection and on a reused one", async () => {
  const { sockets, send, read } = await clientOf(echoOrHold);
  const beforeSend = () => {
    throw new Error("expired");
  };
  for (const path of ["/a", "/b"]) {
    await expect(send("/late", { method: "POST", body: "x", beforeSend })).rejects.toThrow("expired");
    expect(await read(path)).toBe(path);
  }
  expect(sockets).toHaveLength(2);
});

it("skips an informational response", async () => {
  const { read } = await clientOf((_request, response) => {
    response.writeEarlyHints({ link: "</a>; rel=preload" });
    response.end("final");
  });
  expect(await read("/")).toBe("final");
});

it("readAtMost accepts exactly its limit, and stops reading a source that passes it", async () => {
  expect(String(await readAtMost([Buffer.from("ab"), Buffer.from("cd")], 4))).toBe("abcd");
  function* endless() {
    for (;;) yield Buffer.from("x");
  }
  await expect(readAtMost(endless(), 4)).rejects.toBeInstanceOf(TooLarge);
});
