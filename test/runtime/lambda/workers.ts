import { setImmediate as nextTurn } from "node:timers/promises";
import { contextOf } from "../../../runtime/embedded/pipeline.ts";
import { handle } from "../../../runtime/handlers.ts";
import { loopFilter } from "../../../runtime/lambda/loop-guard.ts";
import { queueFunction } from "../../../runtime/lambda/queue-function.ts";
import type { Queue } from "../../../shared/adapters/queue.ts";
import type { HandlerContext } from "../../../shared/handler-context.ts";
import { ClusterClientPool } from "../../../shared/kube/client-pool.ts";
import { type Message, QUEUES } from "../../../shared/model/messages.ts";
import { createTable } from "../../../shared/state/table.ts";
import { outgoing } from "../../../shared/state/transaction.ts";
import { MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { confined } from "../../support/confined.ts";
import type { SandboxHome, SandboxWorld } from "../../support/sandbox-pipeline.ts";
import { eventOf } from "./invocations.ts";

/** Keeps what a function would log and count. */
export function quietTelemetry() {
  const errors: string[] = [];
  const counted: string[] = [];
  const logger = { error: (message: string) => errors.push(message) };
  return { errors, counted, logger, begin() {}, count: (metric: string) => counted.push(metric) };
}

interface Options {
  random: () => number;
  /** For each queue. */
  workers?: number;
  /** The odds that a message is doubled, and that it is dropped. */
  mishaps?: number;
  /** The odds that a worker stands still, for up to 40 s, before one of its calls. */
  stalls?: number;
  handler?: (context: HandlerContext, message: Message) => Promise<void>;
}

/** Runs a sandbox home as Lambda would: no watches, no lanes, and workers that interleave at every call. */
export class Workers {
  readonly telemetry = quietTelemetry();
  readonly handled: Message[] = [];
  readonly #world: SandboxWorld;
  readonly #home: SandboxHome;
  readonly #options: Options;
  readonly #idle;
  readonly #paused: { until: number; resume: () => void }[] = [];
  #sweepAt: number;

  constructor(world: SandboxWorld, home: SandboxHome, options: Options) {
    this.#world = world;
    this.#home = home;
    this.#options = options;
    this.#sweepAt = world.timeline.now() + MINUTE;
    this.#idle = new Map(
      QUEUES.map((type) => [type, Array.from({ length: options.workers ?? 3 }, () => this.#worker(type))]),
    );
  }

  async runFor(ms: number): Promise<void> {
    const end = this.#world.timeline.now() + ms;
    while (await this.#step(end));
  }

  async runUntilEnded(upgrade: string): Promise<void> {
    for (let minutes = 0; !(await this.#home.api.status({ upgrade, summary: true })).ended; minutes++) {
      if (minutes > 120) throw new Error(`It never ended: ${(await this.#home.status(upgrade)).message}`);
      await this.runFor(MINUTE);
    }
  }

  #turn(): Promise<void> {
    const { random, stalls = 0 } = this.#options;
    const until = this.#world.timeline.now() + (random() < stalls ? Math.ceil(random() * 40 * SECOND) : 0);
    return new Promise((resume) => this.#paused.push({ until, resume }));
  }

  #inTurns<T extends object>(target: T, names: (keyof T)[]): T {
    const wrapped = names.map((name) => [name, (...args) => this.#turn().then(() => target[name](...args))]);
    return { ...target, ...Object.fromEntries(wrapped) };
  }

  #worker(type: Message["type"]) {
    const { home, outside } = this.#home;
    const { random, mishaps = 0 } = this.#options;
    const store = this.#inTurns(home.store, ["get", "query", "transact", "counters"]);
    const queue: Queue = {
      ...home.queue,
      send: (messages) =>
        home.queue.send(
          messages
            .map((message) => ({ ...message, delayMs: Math.ceil((message.delayMs ?? 0) / SECOND) * SECOND }))
            .flatMap((message) => (random() < mishaps ? [message, message] : random() < mishaps ? [] : [message])),
        ),
    };
    const clients = new ClusterClientPool((credential) => this.#inTurns(outside.connect(credential), ["read", "act"]));
    const own = { ...contextOf(home, outside, clients), store, table: createTable(store), queue };
    const context = confined(own, type, (denial) => this.telemetry.errors.push(String(denial)));
    return queueFunction(
      { queue, telemetry: this.telemetry },
      type,
      () => context,
      async (state, message) => {
        this.handled.push(message);
        if (type !== "sweep" && this.#options.handler) return this.#options.handler(state, message);
        return handle(state, message, type === "sweep" ? await loopFilter(state) : () => true);
      },
    );
  }

  async #poll(): Promise<void> {
    const { queue } = this.#home.home;
    const { random } = this.#options;
    if (((await queue.nextVisibleAt()) ?? Number.POSITIVE_INFINITY) > this.#world.timeline.now()) return;
    for (const [type, idle] of this.#idle) {
      const deliveries = idle.length > 0 ? await queue.receive(type, random() < 0.7 ? 1 : 10, 12 * MINUTE) : [];
      const worker = deliveries.length > 0 && idle.shift();
      if (!worker) continue;
      const invocation = { getRemainingTimeInMillis: () => 2 * MINUTE };
      void worker(eventOf(deliveries), invocation).then(async ({ batchItemFailures }) => {
        const failed = batchItemFailures.map(({ itemIdentifier }) => itemIdentifier);
        await queue.acknowledge(deliveries.filter(({ receipt }) => !failed.includes(receipt)));
        idle.push(worker);
      });
    }
  }

  async #step(end: number): Promise<boolean> {
    const { timeline } = this.#world;
    const { queue } = this.#home.home;
    const mayGo = () => this.#paused.filter(({ until }) => until <= timeline.now());
    await this.#poll();
    // A commit takes turns of the event loop, and so does what follows from it.
    for (let turns = 0; turns < 6 && (turns === 0 || mayGo().length === 0); turns++) await nextTurn();
    const ready = mayGo();
    const next = ready[Math.floor(this.#options.random() * ready.length)];
    if (next) {
      this.#paused.splice(this.#paused.indexOf(next), 1);
      next.resume();
      return true;
    }
    const visibleAt = (await queue.nextVisibleAt()) ?? end;
    if (visibleAt <= timeline.now() && this.#paused.length === 0 && timeline.now() < end) return true;
    if (timeline.now() >= end) return false;
    const times = [end, this.#sweepAt, timeline.nextAt() ?? end, ...this.#paused.map(({ until }) => until)];
    timeline.advanceTo(Math.min(...times, visibleAt > timeline.now() ? visibleAt : timeline.now() + SECOND));
    if (timeline.now() >= this.#sweepAt) {
      this.#sweepAt += MINUTE;
      await queue.send([outgoing({ type: "sweep" })]);
    }
    return true;
  }
}
