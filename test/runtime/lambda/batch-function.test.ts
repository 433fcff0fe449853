import { describe, expect, it, vi } from "vitest";
import { clusterEvents } from "../../../functions/cluster-events/handler.ts";
import { sweep } from "../../../functions/sweep/handler.ts";
import { createHandlerContext } from "../../../runtime/embedded/pipeline.ts";
import { batchFunction } from "../../../runtime/lambda/batch-function.ts";
import { SendBuffer } from "../../../runtime/lambda/loop-guard.ts";
import { queueFunction } from "../../../runtime/lambda/queue-function.ts";
import { parseRole, parseSettings } from "../../../shared/adapters/aws/settings.ts";
import { decodeMessage, encodeMessage } from "../../../shared/model/messages.ts";
import { outgoing } from "../../../shared/state/transaction.ts";
import { MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { useSandbox } from "../../support/sandbox-pipeline.ts";
import { eventOf, quietTelemetry } from "./invocations.ts";

const look = (cluster) => encodeMessage({ type: "observe-cluster", cluster });
const clock = { now: () => 0 };

function parts() {
  return { queue: { send: vi.fn(async () => {}), postpone: vi.fn(async () => {}) }, telemetry: quietTelemetry() };
}

async function failuresOf(lambda, bodies, timeLeftMs = 2 * MINUTE) {
  const event = eventOf(bodies.map((body, index) => ({ body, receipt: String(index), receives: 1 })));
  const { batchItemFailures } = await lambda(event, { getRemainingTimeInMillis: () => timeLeftMs });
  return batchItemFailures.map(({ itemIdentifier }) => bodies[Number(itemIdentifier)]).sort();
}

function observing(home, handler) {
  return queueFunction(home, "observe-cluster", () => ({ clock, queue: home.queue }), handler);
}

describe("a batch", () => {
  it("reports only the messages that failed, and handles duplicates once", async () => {
    const home = parts();
    const seen = [];
    const lambda = observing(home, async (_state, { cluster }) => {
      seen.push(cluster);
      if (cluster === "b") throw new Error("The table is away");
    });
    const bad = ["{", "null", encodeMessage({ type: "sweep" }), '{"format":1,"type":"observe-cluster"}', look("b")];

    expect(await failuresOf(lambda, [look("a"), ...bad, look("a"), look("c")])).toEqual(bad.sort());
    expect(seen).toEqual(["a", "b", "c"]);
    expect(home.queue.postpone).toHaveBeenCalledTimes(bad.length);
  });

  it("logs which message failed, but nothing of one that is malformed", async () => {
    const home = parts();
    const error = vi.spyOn(home.telemetry.logger, "error");
    const lambda = observing(home, () => Promise.reject(new Error("The table is away")));

    await failuresOf(lambda, [look("store-042"), "password=hunter2"]);
    expect(error).toHaveBeenCalledTimes(2);
    expect(error).toHaveBeenCalledWith(expect.any(String), expect.objectContaining({ body: look("store-042") }));
    expect(JSON.stringify(error.mock.calls)).not.toContain("hunter2");
  });

  it("leaves a message of a newer format untouched, and says why", async () => {
    const home = parts();
    const handler = vi.fn();
    const newer = '{"format":2,"type":"observe-cluster","cluster":"a"}';

    expect(await failuresOf(observing(home, handler), [newer])).toEqual([newer]);
    expect(handler).not.toHaveBeenCalled();
    expect(home.telemetry.errors).toEqual([expect.stringContaining("only a newer fleetroll can read")]);
  });

  it("is reported before the deadline although one handler never ends", async () => {
    const lambda = observing(parts(), (_state, { cluster }) => (cluster === "b" ? new Promise(() => {}) : undefined));

    expect(await failuresOf(lambda, [look("a"), look("b")], 5 * SECOND + 50)).toEqual([look("b")]);
  });

  it("sends what a handler had sent before it failed, and fails a message whose sends are lost", async () => {
    const home = parts();
    const lambda = observing(home, async ({ queue }, { cluster }) => {
      await queue.send([outgoing({ type: "sweep" })]);
      if (cluster === "a") throw new Error("Later on");
    });

    await failuresOf(lambda, [look("a")]);
    expect(home.queue.send).toHaveBeenCalledTimes(1);
    home.queue.send.mockRejectedValue(new Error("Throttled"));
    expect(await failuresOf(lambda, [look("b")])).toEqual([look("b")]);
  });
});

describe("the public queue", () => {
  it("takes cluster-changed, and nothing else", async () => {
    const home = parts();
    const lambda = batchFunction(home, "cluster-events", () => clusterEvents(home));
    const good = '{"type": "cluster-changed", "cluster": "edge-1"}';
    const bad = [
      look("edge-1"),
      '{"type": "step-cluster", "upgrade": "k3s", "cluster": "edge-1"}',
      '{"type": "cluster-changed", "cluster": "edge-1", "hops": 500}',
      '{"type": "cluster-changed", "cluster": "a#b"}',
      '{"type": "cluster-changed"}',
      "password=hunter2",
    ];

    expect(await failuresOf(lambda, [good, ...bad, good])).toEqual(bad.sort());
    expect(home.queue.send.mock.calls).toEqual([[[outgoing({ type: "observe-cluster", cluster: "edge-1" })]]]);
    expect(home.telemetry.errors.join()).not.toContain("hunter2");
  });
});

describe("the send buffer", () => {
  it("keeps only a record's last timer, beside its other messages, and counts delays from when they were set", async () => {
    const { queue } = parts();
    let now = 0;
    const buffer = new SendBuffer(queue, { now: () => now }, 7);
    const message = { type: "step-cluster", upgrade: "k3s", cluster: "a" };
    const timer = (delayMs) => ({ ...outgoing(message, delayMs), timer: true });
    await buffer.queue.send([timer(MINUTE), outgoing(message), outgoing(message), timer(5 * SECOND)]);
    now = SECOND;
    await buffer.flush();

    const sent = queue.send.mock.calls.flat(2).map(({ body, delayMs }) => [delayMs, JSON.parse(body).hops]);
    expect(sent).toEqual([
      [4 * SECOND, undefined],
      [0, 8],
    ]);
  });
});

it("a sweep whose time is up hands the rest on, and the next goes on from there", async () => {
  const { home } = await useSandbox();
  await home.stop();
  const { store, queue } = home.home;
  const names = Array.from({ length: 700 }, (_, index) => `c${index}`);
  for (const sort of names) {
    const item = { key: { partition: "clusters", sort }, revision: sort, value: {}, due: 1 };
    await store.transact([{ type: "put", item, expect: "any" }]);
  }
  const state = { ...createHandlerContext(home.home, home.outside), timeIsUp: () => true };
  const take = async (name) => (await queue.receive(name, 1000, MINUTE)).map(({ body }) => decodeMessage(body));

  await sweep(state, () => true);
  const [first, [rest]] = [await take("observe-cluster"), await take("sweep")];
  await sweep(state, () => true, rest);

  expect(first.length).toBeLessThan(names.length);
  expect([...first, ...(await take("observe-cluster"))].map(({ cluster }) => cluster).sort()).toEqual(names.sort());
  expect(await take("sweep")).toEqual([]);
});

describe("a function's settings", () => {
  const env = { FLEETROLL_NAME: "a", FLEETROLL_HOLDER: "b", FLEETROLL_TABLE: "c", FLEETROLL_KEY: "d" };
  const needed = { queues: ["step-cluster"], deadLetters: false };

  it.each([
    [{ ...env, FLEETROLL_TABLE: undefined }, "FLEETROLL_TABLE is not set"],
    [env, "FLEETROLL_QUEUE_STEP_CLUSTER is not set"],
    [{ ...env, FLEETROLL_QUEUE_STEP_CLUSTER: "step" }, "FLEETROLL_QUEUE_STEP_CLUSTER is not a URL"],
  ])("fail by name", (given, words) => {
    expect(() => parseSettings(given, needed)).toThrow(words);
  });

  it("give the API no role by default", () => {
    expect(() => parseRole(env)).toThrow("FLEETROLL_ROLE must be one of viewer, operator, admin");
  });
});
