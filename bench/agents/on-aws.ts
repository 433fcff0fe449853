import { ok } from "node:assert";
import { setImmediate as nextTurn } from "node:timers/promises";
import { Hono } from "hono";
import { LAMBDA_POLL_POLICY } from "../../functions/agent/exchange.ts";
import { serveAgents } from "../../functions/agent/handler.ts";
import { apiFor } from "../../functions/api/api.ts";
import { observeCluster } from "../../functions/observe-cluster/handler.ts";
import { Agent } from "../../runtime/agent/agent.ts";
import { SandboxCluster } from "../../sandbox/cluster.ts";
import { virtualTimeline } from "../../sandbox/timeline.ts";
import { Signals } from "../../shared/agent/signals.ts";
import { ClusterClientPool } from "../../shared/kube/client-pool.ts";
import { createTable } from "../../shared/state/table.ts";
import { idSource } from "../../shared/state/transaction.ts";
import { DAY, HOUR, SECOND } from "../../shared/time/clock.ts";
import { memoryStore } from "../../test/simulation/memory-store.ts";
import { OLD } from "../../test/support/documents.ts";
import { countingStore } from "../aws/counting-store.ts";
import { ASSUMED_MS } from "../aws/stack.ts";
import { type Usage, usageOf } from "../aws/usage.ts";

/** A call's round trips are taken to keep its handler waiting this long, which simulated time does not show. */
const CALL_MS = 300;

/**
 * A simulated day of one idle agent, with its cluster's two inventory refreshes. `megabytes` is each function's memory.
 */
export async function idleAgentDay(megabytes: Record<string, number>): Promise<Usage> {
  const [timeline, usage] = [virtualTimeline(Date.parse("2027-01-04T12:00:00Z")), usageOf()];
  const store = countingStore(memoryStore(), usage);

  async function invoke<T>(name: string, work: () => Promise<T>): Promise<T> {
    const [start, calls] = [timeline.now(), usage.tableCalls];
    const result = await work();
    const ms = timeline.now() - start + ASSUMED_MS.invocation + (usage.tableCalls - calls) * ASSUMED_MS.awsCall;
    usage.invocations++;
    usage.gigabyteSeconds +=
      ((name === "agent" ? ms : ms + 2 * CALL_MS) / SECOND) * ((megabytes[name] ?? Number.NaN) / 1024);
    return result;
  }

  function observe(afterMs = 0): void {
    usage.sqsSends++;
    usage.sqsPolls += 2;
    timeline.after(afterMs, () => invoke("observe-cluster", () => observeCluster(context, { cluster: "ship" })));
  }

  const queue = { send: async (messages) => void messages.map(({ delayMs }) => observe(delayMs)) };
  const context = {
    store,
    table: createTable(store),
    queue,
    clock: timeline,
    newId: idSource(),
    signals: new Signals(timeline.after),
    clients: new ClusterClientPool(),
  };
  const [api, app] = [apiFor(context, "bench"), new Hono()];
  const { token } = await api.importAgent({ name: "ship" });
  serveAgents(app, context, {
    host: (_name, work) => work(LAMBDA_POLL_POLICY, () => false),
    onRefusal: console.error,
    onError: console.error,
  });
  const client = new SandboxCluster({ name: "ship", timeline, nodes: [{ name: "w1", version: OLD }] }).client();
  const request = { method: "POST", headers: { authorization: `Bearer ${token}` } };
  const poll = (body) =>
    invoke("agent", async () =>
      (await app.request("/v1/agents/ship/exchange", { ...request, body: JSON.stringify(body) })).json(),
    );
  void new Agent({
    cluster: client,
    watched: client,
    poll,
    clock: timeline,
    signals: new Signals(timeline.after),
    random: () => 1,
    log() {},
  }).run();

  async function run(ms: number): Promise<void> {
    const end = timeline.now() + ms;
    while (timeline.now() < end) {
      for (let tick = 0; tick < 3; tick++) await nextTurn();
      timeline.advanceTo(Math.min(end, timeline.nextAt() ?? end));
    }
  }

  await run(HOUR);
  const before = { ...usage };
  for (let half = 0; half < 2; half++) {
    observe();
    await run(DAY / 2);
  }
  const day = usageOf((name) => usage[name] - before[name]);
  const { reason, observedAt = "" } = (await api.listClusters({})).items[0].status;
  ok(reason === undefined && timeline.now() - Date.parse(observedAt) < DAY / 2, "The cluster was not read");
  return day;
}
