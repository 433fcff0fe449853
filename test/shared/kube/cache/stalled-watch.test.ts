import { describe, expect, it } from "vitest";
import { MINUTE } from "../../../../shared/time/clock.ts";
import { eventually } from "../../../support/eventually.ts";
import { list, manualClock, NEVER, node, ok, startStub } from "../stub-server.ts";

const NOT_READY = { kind: "nodes", which: "not-ready" };

/** An API server with that many nodes, behind a proxy that can swallow the events of its node watches. */
async function cluster(size) {
  const nodes = new Map(Array.from({ length: size }, (_, index) => [`w${index}`, node(`w${index}`, 1)]));
  const [events, watches] = [[], new Set()];
  const proxy = { stallsNewWatches: false };
  const line = (object) => `${JSON.stringify({ type: "MODIFIED", object })}\n`;
  const change = (name, spec) => {
    const object = node(name, 11 + events.length, spec);
    nodes.set(name, object);
    events.push(object);
    for (const watch of watches) watch.write(line(object));
    return object;
  };
  const stub = await startStub(({ method, path, query, response }) => {
    const last = path.split("/").at(-1);
    if (method === "PATCH") return ok(change(last, { unschedulable: true }));
    if (nodes.has(last)) return ok(nodes.get(last));
    if (!query.watch)
      return list(last === "nodes" ? [...nodes.values()] : [], { resourceVersion: `${10 + events.length}` });
    response.flushHeaders();
    if (last === "nodes" && !proxy.stallsNewWatches) {
      for (const object of events.slice(Number(query.resourceVersion) - 10)) response.write(line(object));
      if (query.timeoutSeconds !== "1") watches.add(response);
    }
    if (query.timeoutSeconds === "1") setTimeout(() => response.end(), 1000);
    return undefined;
  });
  const clock = manualClock();
  const client = stub.client({}, { clock });
  client.watch(() => {});
  await eventually(() => watches.size === 1);
  return {
    ...{ client, clock, proxy, change, watches },
    cordon: (name) => client.act({ kind: "patchNode", name, resourceVersion: "1", unschedulable: true }, NEVER),
    lists: () => stub.calls.filter(({ path, query }) => path.endsWith("/nodes") && !query.watch).length,
    notReady: async () => (await client.read(NOT_READY)).map(({ name }) => name),
  };
}

describe.each([3, 100])("the cache of %d nodes", (size) => {
  it("answers by itself once its watch has brought the client's own write", async () => {
    const { clock, change, cordon, lists, notReady } = await cluster(size);
    await eventually(async () => {
      clock.time += MINUTE;
      const before = lists();
      change("w0", { ready: false });
      await cordon("w1");
      expect([await notReady(), lists()]).toEqual([["w0"], before]);
    });
  });

  it("hides nothing when its watch does not bring that write, and watches anew", async () => {
    const { watches, change, cordon, notReady } = await cluster(size);
    watches.clear();
    change("w0", { ready: false });
    await cordon("w1");

    expect(await notReady()).toEqual(["w0"]);
    await eventually(() => watches.size === 1);
  });

  it("hides nothing when its watch has stalled with no write to show it", async () => {
    const { client, clock, watches, change, notReady } = await cluster(size);
    watches.clear();
    change("w0", { ready: false });
    change("w1", { ready: false });
    clock.time += MINUTE;

    expect(await client.read({ kind: "node", name: "w1" })).toMatchObject({ ready: false });
    expect(await notReady()).toEqual(["w0", "w1"]);
  });

  it("believes no watch's silence once a write has been swallowed", async () => {
    const { clock, proxy, watches, change, cordon, lists, notReady } = await cluster(size);
    proxy.stallsNewWatches = true;
    watches.clear();
    await cordon("w1");
    await eventually(() => lists() === 2);
    await notReady();
    change("w0", { ready: false });
    clock.time += MINUTE;

    expect(await notReady()).toEqual(["w0"]);
  });
});

it("a large cache catches up without a list", async () => {
  const { clock, watches, change, lists, notReady } = await cluster(100);
  watches.clear();
  change("w0", { ready: false });
  await eventually(async () => {
    clock.time += MINUTE;
    const before = lists();
    expect([await notReady(), lists()]).toEqual([["w0"], before]);
  });
});
