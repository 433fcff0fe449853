import { describe, expect, it, vi } from "vitest";
import { eventually } from "../../../support/eventually.ts";
import { errorFrom, failure, list, manualClock, NEVER, node, ok, owned, startStub } from "../stub-server.ts";

const W1 = { kind: "node", name: "w1" };
const JOBS = { kind: "jobs", node: "w1" };
const CORDON = { kind: "patchNode", name: "w1", resourceVersion: "5", unschedulable: true };
const CREATE = { kind: "createJob", job: owned("j", "") };

/** A server whose watches say only what the test tells them to. `world.answer` comes before the usual replies. */
async function watched({ options, answer } = {}) {
  const world = { nodes: [node("w1", 5)], jobs: [], pods: [], version: "10", answer };
  const streams = {};
  const stub = await startStub(async (call) => {
    const special = await world.answer?.(call);
    if (special) return special;
    const resource = call.path.split("/").at(-1);
    if (resource === "w1") return ok(world.nodes[0]);
    if (!call.query.watch) return list(world[resource], { resourceVersion: world.version });
    call.response.flushHeaders();
    streams[resource] = call.response;
    return undefined;
  });
  const clock = manualClock();
  const client = stub.client({}, { clock, ...options });
  const onChange = vi.fn();
  const stop = client.watch(onChange);
  let marks = 0;
  const send = (resource, type, object) => streams[resource].write(`${JSON.stringify({ type, object })}\n`);
  return {
    ...{ world, stub, client, onChange, stop, streams, send },
    opened: () => eventually(() => Object.keys(streams).length === 3),
    reads: () => stub.calls.filter((call) => call.method === "GET" && !call.query.watch).length,
    /** Resolves once the client has taken in every Job event before it. */
    async flushJobs(version) {
      const marker = owned(`marker-${++marks}`, version);
      marker.metadata.labels["upgrade.cattle.io/node"] = "other";
      send("jobs", "ADDED", marker);
      await eventually(async () => (await client.read({ ...JOBS, node: "other" })).jobs.length === marks);
    },
  };
}

describe("while a client is watched", () => {
  it("reads wait for the first list and cost no request, unless they are fresh", async () => {
    const { client, reads, opened } = await watched();
    const [one, all, jobs] = await Promise.all([W1, { kind: "nodes", which: "all" }, JOBS].map(client.read));
    await opened();
    expect([one.name, all.length, jobs, reads()]).toEqual(["w1", 1, { jobs: [], pods: [] }, 3]);
    await client.read({ ...W1, fresh: true });
    expect(reads()).toBe(4);
  });

  it("a heartbeat moves the resourceVersion without a callback, and a change calls back", async () => {
    const { client, send, onChange, opened } = await watched();
    await opened();
    send("nodes", "MODIFIED", node("w1", 11));
    await eventually(async () => (await client.read(W1)).resourceVersion === "11");
    expect(onChange).not.toHaveBeenCalled();
    send("nodes", "MODIFIED", node("w1", 100, { ready: false }));
    await eventually(() => expect(onChange).toHaveBeenCalledOnce());
    expect(await client.read(W1)).toMatchObject({ ready: false });
  });

  it("its own write shows at once, and an older event does not undo it", async () => {
    const { client, world, send, opened } = await watched();
    await opened();
    const cordoned = node("w1", 100, { unschedulable: true });
    world.answer = ({ path }) => (path.endsWith("w1") && ok(cordoned)) || (path.endsWith("w2") && failure(404));
    await client.act(CORDON, NEVER);
    send("nodes", "MODIFIED", node("w1", 98));
    send("nodes", "ADDED", node("w2", 99));
    send("nodes", "BOOKMARK", { metadata: { resourceVersion: "100" } });
    await eventually(async () => (await client.read({ kind: "node", name: "w2" })) !== null);
    expect(await client.read(W1)).toMatchObject({ unschedulable: true, resourceVersion: "100" });
  });

  it("a Job is listed once created, and stays gone once deleted", async () => {
    const { client, world, send, flushJobs, opened } = await watched();
    await opened();
    world.answer = ({ method }) => ({ POST: ok(owned("j", 11)), DELETE: ok({ kind: "Status", metadata: {} }) })[method];
    await client.act(CREATE, NEVER);
    expect((await client.read(JOBS)).jobs).toMatchObject([{ name: "j" }]);
    await client.act({ kind: "deleteJob", namespace: "ns", name: "j", uid: "uid-j" }, NEVER);
    send("jobs", "MODIFIED", owned("j", 12));
    await flushJobs(13);
    expect((await client.read(JOBS)).jobs).toEqual([]);
  });

  it("a reply that the watch has overtaken brings no deleted Job back", async () => {
    const { client, world, send, flushJobs, opened } = await watched();
    await opened();
    world.answer = async () => {
      send("jobs", "ADDED", owned("j", 11));
      send("jobs", "DELETED", owned("j", 12));
      await flushJobs(13);
      return ok(owned("j", 11));
    };
    await client.act(CREATE, NEVER);
    expect((await client.read(JOBS)).jobs).toEqual([]);
  });

  it("a write that lands while the first list is on its way is kept", async () => {
    let release = () => {};
    const held = new Promise((resolve) => {
      release = resolve;
    });
    const { client } = await watched({ answer: ({ method }) => (method === "POST" ? ok(owned("j", 11)) : held) });
    await client.act(CREATE, NEVER);
    release();
    expect((await client.read(JOBS)).jobs).toHaveLength(1);
  });

  it("after a stale action one read asks the server, and later ones remember its answer", async () => {
    const { client, world, reads, opened } = await watched();
    await opened();
    Object.assign(world, { nodes: [node("w1", 20)], jobs: [owned("j", 21)], version: "21" });
    world.answer = ({ method }) => method !== "GET" && failure(409);
    await Promise.all([client.act(CORDON, NEVER), client.act(CREATE, NEVER)]);
    for (const _ of ["asked", "cached"]) {
      expect(await client.read(W1)).toMatchObject({ resourceVersion: "20" });
      expect((await client.read(JOBS)).jobs).toHaveLength(1);
      expect(reads()).toBe(5);
    }
  });

  it("what a fresh read finds gone is gone", async () => {
    const { client, world, send, flushJobs, opened } = await watched();
    await opened();
    send("jobs", "ADDED", owned("j", 11));
    await flushJobs(12);
    Object.assign(world, { version: "20", answer: ({ path }) => path.endsWith("w1") && failure(404) });
    await Promise.all([W1, JOBS].map((read) => client.read({ ...read, fresh: true })));
    expect([await client.read(W1), (await client.read(JOBS)).jobs]).toEqual([null, []]);
  });

  it("a watch that the server ends is resumed from its bookmark, with no new list", async () => {
    const { stub, send, streams, reads, onChange, opened } = await watched();
    await opened();
    send("nodes", "BOOKMARK", { metadata: { resourceVersion: "42" } });
    streams.nodes.end();
    await eventually(() => stub.calls.some((call) => call.query.resourceVersion === "42"));
    expect([reads(), onChange.mock.calls.length]).toEqual([3, 0]);
  });

  it("a 410 leads to a new list, which is believed even if versions have gone back", async () => {
    const { client, world, send, onChange, opened } = await watched();
    await opened();
    Object.assign(world, { nodes: [node("w1", 2, { ready: false })], version: "3" });
    send("nodes", "ERROR", { code: 410 });
    await eventually(() => expect(onChange).toHaveBeenCalled());
    expect(await client.read(W1)).toMatchObject({ ready: false, resourceVersion: "2" });
  });

  it("a forbidden watch sends reads to the server", async () => {
    const { client, world, onChange } = await watched({ answer: ({ query }) => query.watch && failure(403) });
    await eventually(() => expect(onChange).toHaveBeenCalledTimes(3));
    world.nodes = [node("w1", 20, { ready: false })];
    expect(await client.read(W1)).toMatchObject({ ready: false });
  });

  it("a server that falls silent is noticed, and so is its return", async () => {
    const { client, world, onChange, opened } = await watched({ options: { callDeadlineMs: 500 } });
    await opened();
    world.answer = () => new Promise(() => {});
    await eventually(() => expect(onChange).toHaveBeenCalled());
    await eventually(async () => expect(await errorFrom(client.read(W1))).toMatchObject({ reason: "Unreachable" }));
    onChange.mockClear();
    world.answer = undefined;
    await eventually(() => expect(onChange).toHaveBeenCalled());
  });

  it("the watches end with the last listener, and reads ask the server again", async () => {
    const { client, world, stop, streams, opened } = await watched();
    await opened();
    const stopSecond = client.watch(() => {});
    stop();
    stop();
    world.nodes = [node("w1", 20)];
    expect(await client.read(W1)).toMatchObject({ resourceVersion: "5" });
    stopSecond();
    expect(await client.read(W1)).toMatchObject({ resourceVersion: "20" });
    await eventually(() => Object.values(streams).every((stream) => stream.destroyed));
  });
});
