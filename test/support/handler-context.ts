import { randomUUID } from "node:crypto";
import { text } from "node:stream/consumers";
import { expect, onTestFinished } from "vitest";
import { memoryHome } from "../../runtime/embedded/home/home.ts";
import { webRequest } from "../../shared/http/request.ts";
import { SECRET } from "../../shared/state/record-types.ts";
import { sealSecret } from "../../shared/state/sealed.ts";
import { createTable } from "../../shared/state/table.ts";
import { Transaction } from "../../shared/state/transaction.ts";
import { serve } from "../shared/http/servers.ts";

/** A handler's context over a store in memory, with real HTTP and a clock that the test moves. */
export function useHandlerContext() {
  const clock = { time: Date.now(), now: () => clock.time };
  const { store, queue, vault, close } = memoryHome(clock);
  onTestFinished(close);
  const table = createTable(store);
  const context = { store, queue, vault, table, clock, newId: randomUUID, web: { request: webRequest } };

  async function putSecret(name, values, namespace = "default") {
    const data = Object.fromEntries(Object.entries(values).map(([key, value]) => [key, btoa(value)]));
    const transaction = new Transaction(context);
    transaction.overwrite(SECRET, await sealSecret(vault, { namespace, name }, { type: "Opaque", data }));
    expect(await transaction.commit()).toBe(true);
  }
  return { context, clock, putSecret };
}

/** Records its calls, and answers as `server.reply` says at the time. */
export async function useServer(reply = {}) {
  const server = { reply, calls: [], host: "", url: "" };
  server.host = await serve(async (request, response) => {
    const { method, headers } = request;
    server.calls.push({ method, headers, url: new URL(request.url, server.url), body: await text(request) });
    const { status = 200, body = "", headers: sent, hangUp } = server.reply;
    if (hangUp) request.socket.destroy();
    else response.writeHead(status, sent).end(typeof body === "string" ? body : JSON.stringify(body));
  });
  server.url = `http://${server.host}`;
  return server;
}
