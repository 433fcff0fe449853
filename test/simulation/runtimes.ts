import { createPipeline, type Pipeline } from "../../runtime/embedded/pipeline.ts";
import { handle } from "../../runtime/handlers.ts";
import { loopFilter } from "../../runtime/lambda/loop-guard.ts";
import { queueFunction } from "../../runtime/lambda/queue-function.ts";
import type { Queue } from "../../shared/adapters/queue.ts";
import type { HandlerContext } from "../../shared/handler-context.ts";
import type { Message } from "../../shared/model/messages.ts";
import { outgoing } from "../../shared/state/transaction.ts";
import { MINUTE, SECOND } from "../../shared/time/clock.ts";
import { eventOf } from "../runtime/lambda/invocations.ts";
import type { Home } from "./home.ts";
import type { Worker } from "./worker.ts";

/** Runs a home as `serve` would: one process at a time, with the real dispatcher, its lanes and its watches. */
export function runEmbedded(home: Home): { stop(): void; start(): void } {
  const { world } = home;
  const { random, scheduler } = world;
  let sweepNow: (() => void) | undefined;
  let stop: () => void;
  let cancelRestart: (() => void) | undefined;

  function start(): void {
    const worker = home.newWorker("serve");
    const { store, queue, vault, clients, web, clock, newId, holder, onEvent } = home.contextOf(worker);
    const onError = (error: unknown): void => world.sawError(worker.name, error);
    const pipeline: Pipeline = createPipeline(
      { id: home.name, store, queue, vault },
      { clock, web, connect: clients.connect },
      // The real process makes random ids, and takes its holder from the host's name.
      { onError, onEvent, contextFor: (message, real) => home.handling(worker, message, { ...real, newId, holder }) },
    );
    const pump = (): void =>
      void pipeline.dispatcher
        .pump()
        .catch(onError)
        .then(() => home.setAlarm());
    let pumpDue = false;
    home.onVisible = () => {
      if (pumpDue) return;
      pumpDue = true;
      worker.schedule(() => {
        pumpDue = false;
        pump();
      });
    };
    sweepNow = () => worker.schedule(() => pipeline.dispatcher.wake({ type: "sweep" }));
    worker.onCrash = () => {
      pipeline.close();
      cancelRestart = scheduler.after(random.between(0, random.pick([1, 5, 60]) * SECOND), start);
    };
    stop = () => {
      cancelRestart?.();
      worker.onCrash = () => pipeline.close();
      worker.die();
    };
    world.agents?.serverOf(home).servedBy(worker);
    pipeline.resume().catch(onError);
  }

  // `serve` sweeps four times as often. Fewer sweeps leave more to the handlers' own messages, and cost less.
  const sweep = (): void => {
    sweepNow?.();
    scheduler.after(MINUTE, sweep);
  };
  start();
  scheduler.after(random.between(0, MINUTE), sweep);
  return { stop: () => stop(), start };
}

const VISIBILITY_MS = 12 * MINUTE;

interface Instance {
  worker: Worker;
  context: HandlerContext;
}

export interface LambdaOptions {
  /** Wraps the context of each invocation. */
  restrict?(context: HandlerContext, type: Message["type"]): HandlerContext;
  /** Is called in place of the real handler, which it can still call. */
  handler?(context: HandlerContext, message: Message, real: () => Promise<void>): Promise<void>;
  /** Takes the metrics, which are otherwise violations. */
  onMetric?(metric: string): void;
}

/** SQS counts a delay in whole seconds. */
function asSqs(queue: Queue): Queue {
  const rounded = (delayMs = 0): number => Math.ceil(delayMs / SECOND) * SECOND;
  return { ...queue, send: (all) => queue.send(all.map((each) => ({ ...each, delayMs: rounded(each.delayMs) }))) };
}

/** Runs a home as Lambda would: no watches, no lanes, and as many workers as there are messages. */
export function runOnLambda(home: Home, { restrict, handler, onMetric }: LambdaOptions = {}): void {
  const { world } = home;
  const { random, timeline, scheduler } = world;
  const idle: Instance[] = [];
  const count = onMetric ?? ((metric: string): void => world.sawError(home.name, `It counted ${metric}`));
  const telemetry = { logger: { error() {} }, begin() {}, count };

  function coldStart(): Instance {
    const worker = home.newWorker("lambda");
    const context = home.contextOf(worker);
    return { worker, context: { ...context, queue: asSqs(context.queue) } };
  }

  async function run(worker: Worker, state: HandlerContext, message: Message): Promise<void> {
    try {
      const wanted = message.type === "sweep" ? await loopFilter(state) : () => true;
      const context = home.handling(worker, message, state);
      const real = (): Promise<void> => handle(context, message, wanted);
      await (handler ? handler(context, message, real) : real());
    } catch (error) {
      world.sawError(`${worker.name}, at ${message.type},`, error);
      throw error;
    }
  }

  async function invoke(type: Message["type"]): Promise<void> {
    const receiving = home.queue.receive(type, random.chance(0.6) ? 1 : 10, VISIBILITY_MS);
    home.setAlarm();
    const deliveries = await receiving;
    if (deliveries.length === 0) return;
    // What a crashed invocation had taken comes back much later. The quiet period starts only after that.
    const afterFault = timeline.now() <= (world.faultsStoppedAt ?? Infinity) + VISIBILITY_MS;
    if (afterFault && deliveries.some(({ receives }) => receives > 1)) world.lastEventAt = timeline.now();
    const instance = (random.chance(0.7) ? idle.pop() : idle.shift()) ?? coldStart();
    const { worker, context } = instance;
    const lambda = queueFunction(
      { queue: context.queue, telemetry },
      type,
      () => restrict?.(context, type) ?? context,
      (state, message) => run(worker, state, message),
    );
    // With the shorter deadline a handler has time for one round only, and must send a message for the rest.
    const deadline = timeline.now() + (worker.occurs("deadlineNear") ? 29 * SECOND : 2 * MINUTE);
    const invocation = { getRemainingTimeInMillis: () => deadline - timeline.now() };
    const { batchItemFailures } = await lambda(eventOf(deliveries), invocation);
    if (worker.dead) return;
    const failed = batchItemFailures.map(({ itemIdentifier }) => itemIdentifier);
    await home.queue.acknowledge(deliveries.filter(({ receipt }) => !failed.includes(receipt)));
    idle.push(instance);
  }

  home.onVisible = () => {
    const visible = home.queue.visible();
    if (visible.length === 0) home.setAlarm();
    else invoke(random.pick(visible)).catch((error) => world.sawError(home.name, error));
  };
  const sweep = (): void => {
    void home.queue.send([outgoing({ type: "sweep" })]);
    scheduler.after(MINUTE, sweep);
  };
  scheduler.after(random.between(0, MINUTE), sweep);
}
