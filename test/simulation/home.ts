import type { Item, Store } from "../../shared/adapters/store.ts";
import type { Vault } from "../../shared/adapters/vault.ts";
import { Undecryptable } from "../../shared/adapters/vault.ts";
import type { HandlerContext, Web } from "../../shared/handler-context.ts";
import { ClusterClientPool } from "../../shared/kube/client-pool.ts";
import type { Action } from "../../shared/model/actions.ts";
import { encodeMessage, type Message, QUEUES } from "../../shared/model/messages.ts";
import { createTable, type Table } from "../../shared/state/table.ts";
import { HOUR } from "../../shared/time/clock.ts";
import { faultyClient, type Sender } from "./faults/faulty-client.ts";
import { faultyState } from "./faults/faulty-state.ts";
import { sabotageReads, sabotageStore } from "./faults/sabotage.ts";
import { HookServers } from "./hooks.ts";
import { type MemoryQueue, memoryQueue } from "./memory-queue.ts";
import { memoryStore } from "./memory-store.ts";
import { Worker } from "./worker.ts";
import type { World } from "./world.ts";

/** The real vaults draw random nonces, and the sandbox's credentials hold no secret. */
const CLEAR_VAULT: Vault = {
  seal: async (text) => text,
  // A journal's parts are gone once another process has finished it.
  open: (text) => (text === "" ? Promise.reject(new Undecryptable("Nothing is sealed here.")) : Promise.resolve(text)),
};

function describe({ key, value }: Item): string {
  const { standing, phase, why, run, slot } = Object(value);
  const words = [standing ?? phase, slot && "(slot)", run?.step, why?.reason, why?.message];
  return `${key.partition} ${key.sort} ${words.filter(Boolean).join(" ")}`.trim();
}

/** One pipeline's table and queues. runtimes.ts runs its handlers. */
export class Home {
  readonly world: World;
  readonly name: string;
  readonly store: Store;
  readonly queue: MemoryQueue;
  readonly hookServers: HookServers;
  /** The labels of those that fire. */
  readonly alerts = new Map<string, Record<string, string>>();
  /** How many messages its handlers have taken. */
  handled = 0;
  /** Called when a message is visible. */
  onVisible: () => void = () => {};
  readonly #senders = new WeakMap<Action, Sender>();
  #alarm: { at: number; cancel(): void } | undefined;
  #workers = 0;
  #faultFreeTable: Table | undefined;

  constructor(world: World, name: string) {
    this.world = world;
    this.name = name;
    this.hookServers = new HookServers(world, name);
    this.queue = memoryQueue(world.timeline, () => this.setAlarm());
    this.store = memoryStore((item, json) => {
      world.sawReasonsIn(json);
      world.agents?.serverOf(this).log.sawWrite(item);
      const job = Object(item.value).run?.job;
      if (job?.confirmed) world.checker.jobNoted(job.name);
      if (item.key.partition !== "events") world.trace?.detail(`${name} wrote ${describe(item)}`);
    });
  }

  setAlarm(): void {
    const { scheduler, timeline } = this.world;
    const at = this.queue.firstAt();
    if (at === undefined || (this.#alarm && this.#alarm.at <= at)) return;
    this.#alarm?.cancel();
    const fire = (): void => {
      this.#alarm = undefined;
      this.onVisible();
    };
    const waitMs = at - timeline.now();
    this.#alarm = { at, cancel: waitMs > 0 ? scheduler.after(waitMs, fire) : () => {} };
    if (waitMs <= 0) scheduler.soon(fire);
  }

  newWorker(role: string): Worker {
    return new Worker(this.world, `${this.name}.${role}${++this.#workers}`, role);
  }

  contextOf(worker: Worker): HandlerContext {
    const { world } = this;
    const { store, queue } = faultyState(worker, sabotageStore(world.sabotage, this.store, worker.role), this.queue);
    const clients = new ClusterClientPool(({ server }) => {
      const cluster = world.clusters.find(({ name }) => world.fleet.credentialOf(name).server === server);
      const client = faultyClient(worker, cluster, (action) => this.#senders.get(action));
      return sabotageReads(world.sabotage, client, cluster);
    });
    const web: Web = {
      readChannel: (url) => worker.call(async () => world.fleet.readChannel(url)),
      request: (url, request) =>
        this.hookServers.request(worker, url, request) ??
        worker.call(async () => {
          const fails = request.method === "POST" ? worker.occurs("webhookFails") : world.checkFails;
          if (!fails && url.pathname === "/api/v2/alerts") this.#takeAlerts(request.body);
          return { status: fails ? 503 : 200, headers: {}, body: "" };
        }),
    };
    const onEvent: HandlerContext["onEvent"] = ({ type, message, cluster }) => {
      // With the health checks off, a soaking cluster succeeds again between any two flaps.
      const flapped = type === "ClusterSucceeded" && [...world.flapping].some((each) => each.startsWith(`${cluster}/`));
      if (!flapped) world.lastEventAt = world.timeline.now();
      world.trace?.note(`${this.name} event ${type}: ${message}`);
    };
    const { clock, newId } = worker;
    const own = { vault: CLEAR_VAULT, holder: this.name, queues: QUEUES };
    const sleep = (ms: number): Promise<void> => new Promise((resolve) => worker.schedule(resolve, ms));
    return { ...own, sleep, store, table: createTable(store), queue, clock, newId, clients, web, onEvent };
  }

  #takeAlerts(body: string): void {
    for (const { labels, endsAt } of JSON.parse(body)) {
      const key = JSON.stringify(labels);
      if (Date.parse(endsAt) > this.world.timeline.now() + HOUR) this.alerts.set(key, labels);
      else this.alerts.delete(key);
    }
  }

  /** For reads that meet no fault and do not go through the scheduler. */
  faultFreeContext(): HandlerContext {
    const { store, queue, world } = this;
    this.#faultFreeTable ??= createTable(store);
    const clients = new ClusterClientPool((credential) => world.fleet.connect(credential));
    return {
      store,
      table: this.#faultFreeTable,
      queue,
      clock: world.timeline,
      clients,
      vault: CLEAR_VAULT,
      queues: QUEUES,
    };
  }

  /** The context for one message. It tells the checker of each event, and of the sender of each action. */
  handling(worker: Worker, message: Message, given: HandlerContext): HandlerContext {
    const { agents } = this.world;
    const context = agents?.withSignals(this, worker, given) ?? given;
    this.handled++;
    this.world.trace?.detail(`${worker.name} takes ${encodeMessage(message)}`);
    const taken = { pipeline: this.name, handledSince: this.world.timeline.now() };
    const onEvent: HandlerContext["onEvent"] = (event) => {
      context.onEvent?.(event);
      this.world.checker.eventStored({ ...taken, event });
    };
    if (message.type !== "step-cluster") return { ...context, onEvent };
    const sender = { ...taken, upgrade: message.upgrade };
    const use: ClusterClientPool["use"] = (source, cluster, work) =>
      context.clients.use(agents?.recordingSender(this, source, sender) ?? source, cluster, (client) =>
        work({
          ...client,
          act: (intended, expiresAt, basis) => {
            const action = this.world.sabotage.action?.(intended) ?? intended;
            this.#senders.set(action, sender);
            return client.act(action, expiresAt, basis);
          },
        }),
      );
    const clients = new Proxy(context.clients, {
      get: (real, name) =>
        name === "use" ? use : typeof real[name] === "function" ? real[name].bind(real) : real[name],
    });
    return { ...context, clients, onEvent };
  }
}
