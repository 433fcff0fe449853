import { randomBytes } from "node:crypto";
import { describe, expect, it } from "vitest";
import { LAMBDA_POLL_POLICY } from "../../../functions/agent/exchange.ts";
import { observeCluster } from "../../../functions/observe-cluster/handler.ts";
import { executeCall } from "../../../runtime/agent/agent.ts";
import { steadyClock } from "../../../runtime/agent/steady-clock.ts";
import { SandboxCluster } from "../../../sandbox/cluster.ts";
import { virtualTimeline } from "../../../sandbox/timeline.ts";
import { compress, decompress } from "../../../shared/agent/compression.ts";
import { schedulePoll } from "../../../shared/engine/presence.ts";
import { READS } from "../../../shared/model/observations.ts";
import { resourceSchema } from "../../../shared/model/resource.ts";
import { keys, ranges } from "../../../shared/state/keys.ts";
import { CALL, CLUSTER, UPGRADE } from "../../../shared/state/record-types.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { useAgentRoute } from "../../support/agent-route.ts";
import { OLD, plan, upgrade } from "../../support/documents.ts";
import { eventually } from "../../support/eventually.ts";
import { START } from "../../support/sandbox-pipeline.ts";

const HELLO = { protocol: 1, version: "0.1.0", level: 2, uid: "uid-of-the-ship" };

/** An agent that is played by hand, on a clock that moves only when told to. */
async function useShip() {
  const timeline = virtualTimeline(START);
  // The clock stands still, so a hold would never end. This one is over as soon as it has checked.
  let dozing = false;
  const clock = { now: () => timeline.now() };
  const holdFor = (active) => (dozing ? LAMBDA_POLL_POLICY.holdFor(active) && Number.MIN_VALUE : Number.MIN_VALUE);
  const route = useAgentRoute({ clock, hosting: { holdFor, pollMs: 25 } });
  const { table } = route.context;
  const { token } = await route.api.importAgent({ name: "ship" });
  const cluster = new SandboxCluster({ name: "ship", timeline, nodes: [{ name: "w1", version: OLD }] });
  const visit = (fields = {}) => route.post("ship", token, { ...HELLO, ...fields });
  const posted = () =>
    eventually(async () => (await table.all(CALL, ranges.calls("ship"))).some(({ state }) => state === "open"));
  await visit();
  return {
    ...route,
    ...{ token, cluster, visit, posted, timeline },
    client: await route.clientFor("ship"),
    cordon: { kind: "patchNode", name: "w1", resourceVersion: cluster.node("w1").resourceVersion, unschedulable: true },
    pass: (ms) => timeline.advanceTo(timeline.now() + ms),
    doze: () => {
      dozing = true;
    },
    state: async () => (await route.api.listClusters({})).items.find(({ metadata }) => metadata.name === "ship").status,
    async take() {
      await posted();
      return (await visit()).calls?.[0];
    },
    async mailbox() {
      return (await route.home.store.query({ partition: "agent#ship", limit: 100 })).items;
    },
    async sent(queue) {
      return (await route.home.queue.receive(queue, 100, DAY)).length;
    },
  };
}

describe("an action that is late is not carried out", () => {
  it("after a pause", async () => {
    const { api, context, client, cordon, posted, visit } = await useShip();
    await api.apply({ resources: [plan("k3s"), upgrade("k3s", ["k3s"])].map((each) => resourceSchema.parse(each)) });
    const revisionOf = async (kind, key) => context.table.revisionOf(await context.table.get(kind, key));
    const basis = {
      upgrade: "k3s",
      ofUpgrade: await revisionOf(UPGRADE, keys.upgrade("k3s")),
      ofCluster: await revisionOf(CLUSTER, keys.cluster("ship")),
    };
    const acting = client.act(cordon, START + HOUR, basis);
    await posted();
    await api.pause({ upgrade: "k3s" });
    expect((await visit()).calls).toBeUndefined();
    expect(await acting).toEqual({ result: "expired" });
  });

  it("after its window has closed, whether it waited here or on its way", async () => {
    const { client, cordon, posted, visit, take, pass, cluster } = await useShip();
    const waiting = client.act(cordon, START + SECOND);
    await posted();
    pass(SECOND);
    expect((await visit()).calls).toBeUndefined();
    expect(await waiting).toEqual({ result: "expired" });

    const travelling = client.act(cordon, START + 2 * SECOND);
    const call = await take();
    pass(SECOND + 1);
    await visit({ replies: [await executeCall(cluster.client(), call, START + SECOND, () => {})] });
    expect(await travelling).toEqual({ result: "expired" });
    expect(cluster.node("w1").unschedulable).toBe(false);
  });

  it("after more than 5 s on its way, which is reported", async () => {
    const { client, cordon, visit, take, pass, cluster } = await useShip();
    const acting = client.act(cordon, START + HOUR).catch((error) => error);
    const call = await take();
    pass(5 * SECOND + 1);
    await visit({ replies: [await executeCall(cluster.client(), call, START, () => {})] });
    expect(await acting).toMatchObject({ reason: "Unreachable", message: expect.stringContaining("expired before") });
    expect(cluster.node("w1").unschedulable).toBe(false);
  });

  it("whatever happens to the agent's clocks", () => {
    const time = { wall: 1_000_000, monotonic: 0 };
    const clock = steadyClock(
      () => time.wall,
      () => time.monotonic,
    );
    const sentAt = clock.now();
    Object.assign(time, { wall: time.wall + HOUR });
    expect(clock.now() - sentAt, "suspended").toBe(HOUR);
    Object.assign(time, { wall: 0, monotonic: MINUTE });
    expect(clock.now() - sentAt, "set back").toBe(HOUR + MINUTE);
  });
});

describe("a call", () => {
  it("carries the reads of every branch of a decision, however deep in it they are made", async () => {
    const { client, take, visit } = await useShip();
    async function readAtDepth(depth) {
      for (let level = 0; level < depth; level++) await Promise.resolve();
      return client.read({ kind: "apiGroup", name: `group-${depth}` });
    }
    const reading = Promise.all([0, 5, 50].map(readAtDepth));
    const { id, asks } = await take();
    expect(asks).toHaveLength(3);
    await visit({ replies: [{ id, packed: compress(asks.map(() => ({ answer: true }))) }] });
    expect(await reading).toEqual([true, true, true]);
  });

  it("goes to one of two agents, and leaves nothing behind, also with a reply of several items", async () => {
    const { client, posted, visit, mailbox } = await useShip();
    const reading = client.read({ kind: "objects", apiVersion: "v1", objectKind: "ConfigMap" });
    await posted();
    const calls = (await Promise.all([visit(), visit()])).flatMap((mail) => mail.calls ?? []);
    expect(calls).toHaveLength(1);
    const answer = { objects: [{ key: "a", content: { data: randomBytes(900_000).toString("hex") } }] };
    await visit({ replies: [{ id: calls[0].id, packed: compress([{ answer }]) }] });
    expect(await reading).toEqual(answer);
    expect(await mailbox()).toEqual([]);
  });

  it("holds a Secret only encrypted", async () => {
    const { client, posted, visit, mailbox, take } = await useShip();
    const action = {
      kind: "putSecret",
      namespace: "a",
      name: "b",
      content: { type: "Opaque", data: { key: "c2VjcmV0" } },
    };
    const acting = client.act(action, START + HOUR);
    await posted();
    expect(JSON.stringify(await mailbox())).not.toContain("c2VjcmV0");
    const { id, asks } = await take();
    expect(asks).toEqual([action]);
    await visit({ replies: [{ id, packed: compress([{ answer: { result: "done" } }]) }] });
    await acting;
  });

  it.each([
    ["of another shape", compress([{ answer: { uid: 7 } }])],
    ["with a text past its bound", compress([{ answer: { uid: "u".repeat(400), version: "v" } }])],
    ["that is missing", compress([])],
    ["that is no gzip", "AAAA"],
    ["that unpacks to 20 MB", compress([{ answer: { uid: "u", version: "v", rest: "x".repeat(2e7) } }])],
  ])("refuses an answer %s", async (_title, packed) => {
    const { client, take, visit } = await useShip();
    const reading = client.read({ kind: "identity" }).catch((error) => error);
    await visit({ replies: [{ id: (await take()).id, packed }] });
    expect(await reading).toMatchObject({ reason: "Unreachable", message: expect.stringContaining("cannot read") });
  });

  it("refuses a small answer that would unpack to a great many faults, or values, or levels", async () => {
    const { client, take, visit } = await useShip();
    const nested = JSON.parse("[".repeat(300) + "]".repeat(300));
    const objectsOf = (content) => [{ answer: { objects: [{ key: "a", content: { content } }] } }];
    for (const results of [
      [{ answer: { objects: Array(4e5).fill({}) } }],
      objectsOf(Array(2e6).fill(0)),
      objectsOf(nested),
      Array(9e5).fill(0),
    ]) {
      const reading = client.read({ kind: "objects", apiVersion: "v1", objectKind: "Pod" }).catch((error) => error);
      await visit({ replies: [{ id: (await take()).id, packed: compress(results) }] });
      expect(await reading).toMatchObject({ reason: "Unreachable", message: expect.stringContaining("too large") });
    }
    expect(READS.allPods.answer.safeParse(Array(1000).fill({})).error.issues).toHaveLength(1);
  });

  it("is all that an agent does: it refuses another kind, another object, and a field that it does not know", async () => {
    const { cluster, cordon } = await useShip();
    const asks = [
      { kind: "get", path: "/api/v1/secrets" },
      { kind: "constructor" },
      null,
      { kind: "createJob", job: { apiVersion: "v1", kind: "Pod" } },
      { ...cordon, onlyIf: "new" },
    ];
    const { packed } = await executeCall(cluster.client(), { id: "1", asks, withinMs: HOUR }, START, () => {});
    expect(decompress(packed, 1e6)).toEqual(
      asks.map(() => ({
        error: { reason: "Unreachable", message: expect.stringContaining("the pipeline's version") },
      })),
    );
    expect(cluster.counts()).toEqual({ reads: {}, actions: {} });
  });
});

describe("an agent's token", () => {
  it("is kept as a hash, and can neither take, answer nor stir another cluster's calls", async () => {
    const { api, post, client, posted, take, visit, home } = await useShip();
    const other = await api.importAgent({ name: "shop" });
    const asShop = (fields) => post("shop", other.token, { ...HELLO, uid: "another", ...fields });
    const reading = client.read({ kind: "apiGroup", name: "a" });
    await posted();
    const [known, unknown] = [await post("ship", other.token, HELLO), await post("none", other.token, HELLO)];
    expect(known).toEqual(unknown);
    expect(known.status).toBe(401);
    expect(await asShop()).toEqual({ status: 200 });
    const { id } = await take();
    await asShop({ replies: [{ id, packed: compress([{ answer: false }]) }] });
    await visit({ replies: [{ id, packed: compress([{ answer: true }]) }] });
    expect(await reading).toBe(true);
    for await (const entry of home.store.everything())
      expect(JSON.stringify(entry)).not.toContain(other.token.slice(-40));
  });

  it("is rotated at once or with a grace, and revoked", async () => {
    const { api, post, token: first, pass, state } = await useShip();
    const statuses = (...tokens) => Promise.all(tokens.map(async (token) => (await post("ship", token, HELLO)).status));
    const second = (await api.importAgent({ name: "ship", grace: "1h" })).token;
    expect(await statuses(first, second)).toEqual([200, 200]);
    pass(HOUR);
    expect(await statuses(first, second)).toEqual([401, 200]);
    const third = (await api.importAgent({ name: "ship" })).token;
    expect(await statuses(second, third)).toEqual([401, 200]);
    const fourth = (await api.importAgent({ name: "ship", grace: "1h" })).token;
    await api.revokeAgent({ name: "ship" });
    expect(await statuses(third, fourth)).toEqual([401, 401]);
    expect(await state()).toMatchObject({ reason: "Unauthorized" });
  });

  it("goes with its cluster, as does all else of its agent", async () => {
    const { api, context, visit, home } = await useShip();
    await api.delete({ kind: "clusters", name: "ship" });
    await observeCluster(context, { cluster: "ship" });
    expect((await visit()).status).toBe(401);
    for await (const { item } of home.store.everything()) expect(["events", "orders"]).toContain(item.key.partition);
  });

  it("cannot keep another cluster out by naming its UID", async () => {
    const { context, take, visit } = await useShip();
    const looking = observeCluster(context, { cluster: "ship" });
    const identity = { uid: "uid-of-the-shop", version: OLD };
    for (const answer of [identity, []]) {
      await visit({ brief: true, replies: [{ id: (await take()).id, packed: compress([{ answer }]) }] });
    }
    await looking;
    expect((await context.table.get(CLUSTER, keys.cluster("ship"))).uid).toBe("uid-of-the-shop");
    expect(await context.store.get(keys.identity("uid-of-the-shop"))).toBeUndefined();
  });

  it("works in one cluster only", async () => {
    const { visit, state } = await useShip();
    expect(await visit({ uid: "a-copy-of-the-secret" })).toMatchObject({
      status: 409,
      error: { message: expect.stringContaining("another cluster") },
    });
    expect((await state()).reason).toBeUndefined();
  });
});

describe("what an agent sends", () => {
  it("is limited in size, shape and rate, and its changes cause one refresh at a time", async () => {
    const { post, token, visit, pass, sent, mailbox } = await useShip();
    await sent("observe-cluster");
    expect((await post("ship", token, " ".repeat(5e6))).status).toBe(413);
    for (const body of [
      "{",
      "[]",
      "[".repeat(1e5),
      { ...HELLO, version: "\u001b[2J" },
      { ...HELLO, replies: [{ id: "a#b", packed: "x" }] },
    ])
      expect((await post("ship", token, body)).status).toBe(400);
    pass(MINUTE);
    const statuses = [];
    for (let count = 0; count < 40; count++)
      statuses.push((await visit({ changed: true, replies: [{ id: "unasked", packed: "x" }] })).status);
    expect(statuses).toEqual([...Array(30).fill(200), ...Array(10).fill(429)]);
    expect(await mailbox()).toEqual([]);
    pass(MINUTE);
    expect(await sent("observe-cluster")).toBe(2);
    expect((await visit()).status).toBe(200);
  });

  it("may come from another version, and one of another protocol is told which side to upgrade", async () => {
    const { visit, state, pass } = await useShip();
    pass(MINUTE);
    expect((await visit({ version: "0.7.0", newField: true })).status).toBe(200);
    expect((await state()).agent.version).toBe("0.7.0");
    pass(HOUR);
    const advice = expect.stringMatching(/agent \(9.0.0\) speaks protocol 2.*Upgrade the pipeline/);
    expect(await visit({ protocol: 2, version: "9.0.0", replies: "of a new shape" })).toMatchObject({
      status: 409,
      error: { message: advice },
    });
    expect(await state()).toMatchObject({ reason: "Unreachable", message: advice });
  });

  it("says why it cannot read its cluster", async () => {
    const { visit, state, pass } = await useShip();
    pass(HOUR);
    await visit({ uid: undefined, problem: "namespaces is forbidden" });
    expect(await state()).toMatchObject({
      reason: "Unreachable",
      message: expect.stringContaining("namespaces is forbidden"),
    });
  });
});

it("a connection is closed at once if its agent will not be back in time to use it", async () => {
  const timeline = virtualTimeline(START);
  const route = useAgentRoute({ clock: timeline, hosting: { holdFor: () => 0, pollMs: 25 }, keepAliveMs: 5 * SECOND });
  const { token } = await route.api.importAgent({ name: "ship" });
  expect(await route.post("ship", token, HELLO)).toEqual({ status: 200, againInMs: 2 * SECOND });
  timeline.advanceTo(START + 10 * SECOND);
  expect(await route.post("ship", token, HELLO)).toEqual({ status: 200, againInMs: 5 * SECOND, connection: "close" });
});

it("an idle agent between polls is not waited for, and not Unreachable until it is overdue", async () => {
  const { context, visit, pass, doze, state, sent } = await useShip();
  doze();
  pass(HOUR);
  await sent("observe-cluster");
  expect(await visit()).toEqual({ status: 200, againInMs: 90 * SECOND });
  await observeCluster(context, { cluster: "ship" });
  pass(90 * SECOND);
  expect([(await state()).reason, await sent("observe-cluster")]).toEqual([undefined, 0]);
  expect(await visit(), "it was wanted, so it stays").toEqual({ status: 200 });
  pass(2 * SECOND);
  expect(await sent("observe-cluster"), "the handler's message comes again").toBe(1);

  pass(HOUR);
  expect(await state()).toMatchObject({
    reason: "Unreachable",
    message: expect.stringContaining("last heard from at Mon 2027-01-04 13:01:30 UTC"),
  });
  await observeCluster(context, { cluster: "ship" });
  await visit();
  expect(await sent("observe-cluster"), "it was missed, so its cluster is checked").toBe(1);
});

it("missed calls cause at most one refresh in 30 s, since a saturated connection may be the cause", () => {
  const incoming = { cluster: "ship", poll: HELLO, busy: true, news: true, holdFor: () => SECOND };
  const { presence, refreshInMs } = schedulePoll(incoming, undefined, START);
  expect([refreshInMs, schedulePoll(incoming, presence, START + SECOND).refreshInMs]).toEqual([0, 29 * SECOND]);
  expect(schedulePoll({ ...incoming, poll: { ...HELLO, changed: true } }, presence, START + SECOND).refreshInMs).toBe(
    4 * SECOND,
  );
});
