import { expect, it, onTestFinished } from "vitest";
import { Dispatcher } from "../../../runtime/embedded/dispatcher.ts";
import { memoryHome } from "../../../runtime/embedded/home/home.ts";
import { virtualTimeline } from "../../../sandbox/timeline.ts";
import { MAX_RECEIVES } from "../../../shared/adapters/queue.ts";
import { keys } from "../../../shared/state/keys.ts";
import { outgoing } from "../../../shared/state/transaction.ts";
import { plan, upgrade } from "../../support/documents.ts";
import { START, useSandbox } from "../../support/sandbox-pipeline.ts";

const step = (cluster) => ({ type: "step-cluster", upgrade: "up", cluster });

function dispatching(run = async (_message) => {}, wants = (_message) => true) {
  const timeline = virtualTimeline(START);
  const home = memoryHome(timeline);
  onTestFinished(() => home.close());
  const { queue } = home;
  const [handled, errors] = [[], []];
  const dispatcher = new Dispatcher(queue, {
    run(message) {
      handled.push({ ...message, after: timeline.now() - START });
      return run(message);
    },
    wants,
    onError: (error) => errors.push(error.message),
    onHandled: () => {},
  });
  async function untilEmpty() {
    for (let at = await queue.nextVisibleAt(); at !== undefined; at = await queue.nextVisibleAt()) {
      timeline.advanceTo(at);
      await dispatcher.drain();
    }
  }
  const send = (...messages) => queue.send(messages.map((message) => outgoing(message)));
  return { queue, dispatcher, handled, errors, send, untilEmpty };
}

function gate() {
  let open = () => {};
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

it("makes one pass of a burst for each key, and takes all of it off the queue", async () => {
  const { queue, dispatcher, handled, send } = dispatching();
  await send(...Array.from({ length: 80 }, (_, index) => step(index % 2 ? "a" : "b")));
  await dispatcher.drain();
  expect(handled.map(({ cluster }) => cluster).sort()).toEqual(["a", "b"]);
  expect(await queue.nextVisibleAt()).toBeUndefined();
});

it("runs one more pass for what comes during a pass, never beside it, and holds up no other cluster", async () => {
  const { open, opened } = gate();
  const { dispatcher, handled, send } = dispatching(async ({ cluster }) => cluster === "slow" && opened);
  const lines = () => handled.map(({ type, cluster }) => `${type} ${cluster}`);
  await send(step("slow"));
  await dispatcher.pump();
  await send(step("slow"), step("slow"), { ...step("slow"), type: "plan-cluster" }, step("quick"));
  dispatcher.wake(step("slow"));
  await dispatcher.pump();
  expect(lines()).toEqual(["step-cluster slow", "step-cluster quick"]);
  open();
  await dispatcher.drain();
  expect(lines().slice(2).sort()).toEqual(["plan-cluster slow", "step-cluster slow"]);
});

it("retries a failing handler after ever longer pauses, and then keeps its message as a dead letter", async () => {
  const { queue, handled, errors, send, untilEmpty } = dispatching(() => Promise.reject(new Error("broken")));
  await send(step("a"));
  await untilEmpty();
  expect(handled.map(({ after }) => after / 1000)).toEqual([0, 4, 12, 28, 60]);
  expect(errors).toEqual(Array(MAX_RECEIVES).fill("broken"));
  expect(await queue.deadLetters("step-cluster", 10)).toMatchObject([{ body: outgoing(step("a")).body }]);
});

it("leaves no dead letter once a retry works", async () => {
  const failures = [new Error("once")];
  const { queue, handled, send, untilEmpty } = dispatching(
    async () => failures.length > 0 && Promise.reject(failures.pop()),
  );
  await send(step("a"));
  await untilEmpty();
  expect([handled.length, await queue.deadLetters("step-cluster", 10)]).toEqual([2, []]);
});

it.each([
  ["of a newer format", JSON.stringify({ format: 2, ...step("a") }), /newer fleetroll/],
  ["that is no JSON", "{", /JSON/],
])("hands a message %s to no handler, and keeps it as it came", async (_what, body, words) => {
  const { queue, handled, errors, send, untilEmpty } = dispatching();
  await queue.send([{ queue: "step-cluster", body }]);
  await send(step("b"));
  await untilEmpty();
  expect(handled).toMatchObject([{ cluster: "b" }]);
  expect(errors[0]).toMatch(words);
  expect(await queue.deadLetters("step-cluster", 10)).toMatchObject([{ body }]);
});

it("drops what it does not want", async () => {
  const { dispatcher, handled, send, untilEmpty } = dispatching(undefined, ({ cluster }) => cluster === "mine");
  dispatcher.wake(step("other"));
  await send(step("other"), step("mine"));
  await untilEmpty();
  expect(handled).toMatchObject([{ cluster: "mine" }]);
});

it("stops after the running handler, and leaves what waited for the next process", async () => {
  const { open, opened } = gate();
  const { queue, dispatcher, handled, send } = dispatching(() => opened);
  for (const message of [step("a"), step("a")]) {
    await send(message);
    await dispatcher.pump();
  }
  const stopped = dispatcher.stop();
  open();
  await stopped;
  await queue.releaseAll();
  expect([handled.length, (await queue.receive("step-cluster", 10, 1)).length]).toEqual([1, 1]);
});

it("refuses a record of a newer format, and leaves it and the cluster untouched", async () => {
  const { world, home } = await useSandbox();
  const edge = await world.addCluster({ name: "edge", nodes: [{ name: "n", version: "v1.33.4+k3s1" }] });
  const documents = [plan("k3s"), upgrade("up", ["k3s"])];
  await home.apply(documents);
  const { store } = home.home;
  const stored = await store.get(keys.upgrade("up"));
  const item = { ...stored, revision: "newer", value: { ...stored.value, format: 3, addedLater: true } };
  await store.transact([{ type: "put", item, expect: "any" }]);
  await expect(world.runFor(1)).rejects.toThrow(/newer fleetroll/);
  await expect(home.apply(documents)).rejects.toThrow(/newer fleetroll/);
  expect([await store.get(item.key), edge.counts().actions]).toEqual([item, {}]);
});
