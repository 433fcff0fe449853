import { handle } from "../../functions/pipeline.ts";
import { queueFunction } from "../../runtime/lambda/queue-function.ts";
import { notResting } from "../../runtime/lambda/runaways.ts";
import type { Queue } from "../../shared/adapters/queue.ts";
import type { HandlerContext } from "../../shared/handler-context.ts";
import type { Message } from "../../shared/model/messages.ts";
import { outgoing } from "../../shared/state/transaction.ts";
import { MINUTE, SECOND } from "../../shared/time/clock.ts";
import { eventOf } from "../runtime/lambda/invocations.ts";
import type { Home } from "./home.ts";
import type { Worker } from "./worker.ts";

const VISIBILITY_MS = 12 * MINUTE;

interface Instance {
  worker: Worker;
  context: HandlerContext;
}

/** SQS counts a delay in whole seconds. */
function asSqs(queue: Queue): Queue {
  const rounded = (delayMs = 0): number => Math.ceil(delayMs / SECOND) * SECOND;
  return { ...queue, send: (all) => queue.send(all.map((each) => ({ ...each, delayMs: rounded(each.delayMs) }))) };
}

/** Runs a home as Lambda would: no watches, no lanes, and as many workers as there are messages. */
export function runOnLambda(home: Home): void {
  const { world } = home;
  const { dice, timeline, scheduler } = world;
  const idle: Instance[] = [];
  const count = (metric: string): void => world.sawError(home.name, `It counted ${metric}`);
  const telemetry = { logger: { error() {} }, begin() {}, count };

  function coldStart(): Instance {
    const worker = home.newWorker("lambda");
    const context = home.contextOf(worker);
    return { worker, context: { ...context, queue: asSqs(context.queue) } };
  }

  async function run(worker: Worker, state: HandlerContext, message: Message): Promise<void> {
    try {
      const wanted = message.type === "sweep" ? await notResting(state) : () => true;
      await handle(home.handling(worker, message, state), message, wanted);
    } catch (error) {
      world.sawError(`${worker.name}, at ${message.type},`, error);
      throw error;
    }
  }

  async function invoke(type: Message["type"]): Promise<void> {
    const receiving = home.queue.receive(type, dice.chance(0.6) ? 1 : 10, VISIBILITY_MS);
    home.setAlarm();
    const deliveries = await receiving;
    if (deliveries.length === 0) return;
    const instance = (dice.chance(0.7) ? idle.pop() : idle.shift()) ?? coldStart();
    const { worker, context } = instance;
    const lambda = queueFunction(
      { queue: context.queue, telemetry },
      type,
      () => context,
      (state, message) => run(worker, state, message),
    );
    // With the shorter, a handler has time for only one round, and has to hand the rest on.
    const deadline = timeline.now() + (worker.strikes("deadlineNear") ? 29 * SECOND : 2 * MINUTE);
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
    else invoke(dice.pick(visible)).catch((error) => world.sawError(home.name, error));
  };
  const sweep = (): void => {
    void home.queue.send([outgoing({ type: "sweep" })]);
    scheduler.after(MINUTE, sweep);
  };
  scheduler.after(dice.between(0, MINUTE), sweep);
}
