import type { Checker, CheckerSetup, Heard, Violation } from "./contract.ts";
import { judgeEnding, strandedNodes } from "./ending.ts";
import { doneThoughLost } from "./evidence.ts";
import { failedForNothing } from "./false-alarms.ts";
import { settleDebts } from "./harm.ts";
import { aimOf, judgeLanding, type Scene } from "./landing.ts";
import { Ledger } from "./ledger.ts";
import { cannotJudge } from "./notation.ts";
import { Orders } from "./orders.ts";
import type { Action } from "./product.d.ts";
import { Registers } from "./registers.ts";
import { CACHE_MS } from "./tolerances.ts";
import { doneThoughHarmed } from "./unharmed.ts";

export function createChecker({ clock, clusters, clockSkewMs, flapping }: CheckerSetup): Checker {
  const found: Violation[] = [];
  const fleet = clusters.map((cluster) => new Ledger(cluster, flapping, (violation) => found.push(violation)));
  const homes = new Map<string, Orders>();
  const channels = new Registers<string>(clock);
  const firstSeen: Scene["firstSeen"] = new Map();
  const notedJobs = new Set<string>();
  const openedStages = new Set<string>();
  const stopsAtSending = new WeakMap<Action, Orders["acts"]>();
  let sampledAt = -Infinity;

  function ordersOf(pipeline: string): Orders {
    const orders = homes.get(pipeline) ?? new Orders(clock);
    homes.set(pipeline, orders);
    return orders;
  }

  function sample(ledger: Ledger, now: number): void {
    ledger.catchUp(now);
    ledger.workloads.sample(now);
    settleDebts(ledger);
  }

  function afterStep(): Violation[] {
    const now = clock.now();
    // Without an action or an accident, workloads change only as time passes.
    for (const ledger of fleet) now === sampledAt ? ledger.catchUp(now) : sample(ledger, now);
    sampledAt = now;
    return found.splice(0);
  }

  function look(): void {
    for (const ledger of fleet) {
      sample(ledger, clock.now());
      ledger.nodes(clock.now());
    }
  }

  function heard(news: Heard): void {
    const { pipeline, handledSince, event } = news;
    const { type, upgrade, node, rollout = "", stage = "" } = event;
    const ledger = fleet.find(({ name }) => name === event.cluster);
    if (!ledger) return;
    const [orders, now] = [ordersOf(pipeline), clock.now()];
    const start = { rollout, stage, since: handledSince, toldAt: now };
    if (type === "NodeStarted") ledger.starts.set(`${pipeline} ${upgrade} ${node}`, start);
    if (type === "NodeGivenBack") ledger.starts.delete(`${pipeline} ${upgrade} ${node}`);
    const ended = /^Node(Failed|GivenBack)$/.test(type) ? ledger.upgraded.get(node ?? "") : undefined;
    if (ended?.lostAt !== undefined) ended.noticedAt ??= now;
    for (const [promise, message] of [
      ["Unharmed", doneThoughHarmed(news, ledger, orders, now) ?? failedForNothing(news, ledger)],
      ["Evidence", doneThoughLost(news, ledger, orders)],
    ] as const) {
      if (message) found.push({ promise, message });
    }
  }

  return {
    afterStep,
    look,
    heard,
    actionSent: ({ pipeline, upgrade, action }) => void stopsAtSending.set(action, ordersOf(pipeline).stops(upgrade)),
    userBegins: (pipeline, act) => ordersOf(pipeline).begin(act),
    channelMoved: (url, version) => channels.write(url, version)("acknowledged"),
    jobNoted: (name) => void notedJobs.add(name),
    watchLags(cluster) {
      for (const ledger of fleet) if (ledger.name === cluster) ledger.staleMs = CACHE_MS;
    },
    agentAway(pipeline, cluster, away) {
      fleet.find(({ name }) => name === cluster)?.awayFrom[away ? "add" : "delete"](pipeline);
    },

    actionLands(sent) {
      const now = clock.now();
      const ledger = fleet.find(({ name }) => name === sent.cluster) ?? cannotJudge(`the cluster ${sent.cluster}`);
      ledger.catchUp(now);
      const aim = aimOf(sent, ledger);
      const before = aim === undefined ? undefined : ledger.nodes(now).find(({ name }) => name === aim);
      return (outcome) => {
        if (outcome?.result !== "done") return;
        if (sent.action.kind === "putLease") ledger.leaseHolder = sent.pipeline;
        const orders = ordersOf(sent.pipeline);
        const stops = stopsAtSending.get(sent.action) ?? [];
        const scene = { sent, orders, ledger, fleet, firstSeen, notedJobs, openedStages, stops, now, clockSkewMs };
        if (before) found.push(...judgeLanding(scene, before));
        if (sent.action.kind === "removePod") ledger.workloads.evicted.add(sent.action.uid);
        if (before || sent.action.kind === "restartDeployment") sample(ledger, now);
      };
    },

    async atEnd(endings) {
      const now = clock.now();
      const violations = afterStep();
      for (const ledger of fleet) ledger.nodes(now);
      for (const ending of endings) {
        const world = { pipeline: ending.pipeline, orders: ordersOf(ending.pipeline), fleet, channels, now };
        violations.push(...(await judgeEnding(ending, world)), ...(await strandedNodes(ending, world)));
      }
      return violations;
    },
  };
}
