import { hostname } from "node:os";
import { setImmediate as nextIteration } from "node:timers/promises";
import { wakeDue } from "../../functions/sweep/handler.ts";
import { MAX_DELAY_MS, type Outgoing } from "../../shared/adapters/queue.ts";
import type { HandlerContext, Web } from "../../shared/handler-context.ts";
import type { ClientTuning } from "../../shared/kube/api-client.ts";
import { ClusterClientPool } from "../../shared/kube/client-pool.ts";
import type { ClusterClient } from "../../shared/model/cluster-client.ts";
import type { Credential } from "../../shared/model/credential.ts";
import { encodeMessage, type Message, QUEUES } from "../../shared/model/messages.ts";
import { createState } from "../../shared/state/transaction.ts";
import { type Clock, SECOND } from "../../shared/time/clock.ts";
import { finishesWithin } from "../../shared/time/deadline.ts";
import { handle } from "../handlers.ts";
import { Dispatcher, type DispatchOptions } from "./dispatcher.ts";
import type { Home } from "./home/home.ts";
import { Sleeper } from "./sleeper.ts";

/** Everything outside the home's folder. The demo and the tests simulate it. */
export interface Outside {
  clock: Clock;
  connect(credential: Credential, tuning?: ClientTuning): ClusterClient;
  web: Web;
  sleep?: HandlerContext["sleep"];
  dashboardUrl?: string;
}

export function createHandlerContext(
  home: Home,
  outside: Outside,
  clients = new ClusterClientPool(outside.connect),
): HandlerContext {
  const { store, queue, vault } = home;
  const { clock, web, sleep, dashboardUrl } = outside;
  const holder = `${hostname()}/${home.id}`;
  return { ...createState(store, queue, clock), vault, clients, web, sleep, dashboardUrl, holder, queues: QUEUES };
}

export interface PipelineOptions extends Omit<DispatchOptions, "run">, Pick<HandlerContext, "onProgress" | "onEvent"> {
  /** The context in which one message is handled. Default: the whole pipeline's. */
  contextFor?(message: Message, context: HandlerContext): HandlerContext;
}

/** The handlers, connected to a home. Only the process that has the home's lock may create one. */
export interface Pipeline {
  dispatcher: Dispatcher;
  /** Picks up at once what the previous process left unfinished or was waiting for. */
  resume(): Promise<void>;
  /** The clusters that have nodes in progress. */
  rolling(): Set<string>;
  close(): void;
}

export function createPipeline(home: Home, outside: Outside, options: PipelineOptions): Pipeline {
  const { wants = (): boolean => true, onProgress, onEvent } = options;
  const clients = new ClusterClientPool(outside.connect, (cluster, upgrade) =>
    dispatcher.wake({ type: "step-cluster", upgrade, cluster }),
  );
  const context: HandlerContext = {
    ...createHandlerContext(home, outside, clients),
    onProgress,
    onEvent,
    aloneSince: outside.clock.now(),
  };
  const dispatcher = new Dispatcher(home.queue, {
    ...options,
    run: (message) =>
      withLastOwnTimer(context, message, (own) => handle(options.contextFor?.(message, own) ?? own, message, wants)),
  });
  return {
    dispatcher,
    async resume(): Promise<void> {
      await home.queue.releaseAll();
      const inFlight = (message: Message): boolean => message.type !== "observe-cluster" && wants(message);
      await wakeDue(context, outside.clock.now() + MAX_DELAY_MS, inFlight);
    },
    rolling: () => clients.followed(),
    close: () => clients.close(),
  };
}

/**
 * A handler may set its own timer in each of many rounds. This sends only the last, when the handler ends: none could
 * be handled sooner. If the process crashes first, the sweep finds the record by its due time.
 */
export async function withLastOwnTimer(
  context: HandlerContext,
  message: Message,
  work: (context: HandlerContext) => Promise<void>,
): Promise<void> {
  const { queue, clock } = context;
  const own = encodeMessage(message);
  let last: { timer: Outgoing; due: number } | undefined;

  function send(messages: Outgoing[]): Promise<void> {
    const isOwn = ({ timer, body }: Outgoing): boolean => timer === true && body === own;
    const timer = messages.findLast(isOwn);
    if (timer) last = { timer, due: clock.now() + (timer.delayMs ?? 0) };
    return queue.send(messages.filter((each) => !isOwn(each)));
  }

  try {
    await work({ ...context, queue: { ...queue, send } });
  } finally {
    if (last) await queue.send([{ ...last.timer, delayMs: Math.max(0, last.due - clock.now()) }]);
  }
}

/** Messages that another process sends to this home are found only by polling. */
const POLL_MS = SECOND / 5;
const SWEEP_MS = 15 * SECOND;

export interface Runner extends Pick<Pipeline, "rolling"> {
  /** Handles the messages that are visible now, such as the last notifications, for at most `withinMs`. */
  finish(withinMs: number): Promise<void>;
  /** Waits up to `graceMs` for running handlers. Cutting one off is safe: it is no worse than a crash. */
  stop(graceMs: number): Promise<void>;
}

/** Runs the pipeline on the real clock until it is stopped. */
export function startRunner(home: Home, outside: Outside, options: PipelineOptions): Runner {
  const sleeper = new Sleeper();
  let stopped = false;
  const pipeline = createPipeline(home, outside, {
    ...options,
    // A handler that was cut off fails when the home closes, which is expected.
    onError: (error, message) => void (stopped || options.onError(error, message)),
  });
  const { dispatcher } = pipeline;
  const stopListening = home.queue.onSend(() => sleeper.wake());

  async function poll(): Promise<void> {
    const wait = ((await home.queue.nextVisibleAt()) ?? Number.POSITIVE_INFINITY) - outside.clock.now();
    if (wait > 0) await sleeper.sleep(Math.min(wait, POLL_MS));
    else if (await dispatcher.pump()) await nextIteration();
    else await sleeper.sleep(POLL_MS);
  }

  async function loop(): Promise<void> {
    const report = (error: unknown): Promise<void> => {
      options.onError(error, undefined);
      return sleeper.sleep(SECOND);
    };
    await pipeline.resume().catch(report);
    while (!stopped) await poll().catch(report);
  }

  const looping = loop();
  const sweeps = setInterval(() => dispatcher.wake({ type: "sweep" }), SWEEP_MS);
  return {
    rolling: pipeline.rolling,
    finish: async (withinMs) => void (await finishesWithin(withinMs, dispatcher.drain())),
    async stop(graceMs): Promise<void> {
      stopped = true;
      clearInterval(sweeps);
      stopListening();
      sleeper.wake();
      await finishesWithin(graceMs, Promise.all([dispatcher.stop(), looping]));
      pipeline.close();
    },
  };
}
