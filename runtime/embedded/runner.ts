import { setImmediate as nextTurn } from "node:timers/promises";
import { SECOND } from "../../shared/time/clock.ts";
import { finishesWithin } from "../../shared/time/deadline.ts";
import { Alarm } from "./alarm.ts";
import type { Home } from "./home/home.ts";
import { type Duties, type Outside, pipelineOf } from "./pipeline.ts";

/** Messages that another process sends to this home are found only by looking. */
const POLL_MS = SECOND / 5;
const SWEEP_MS = 15 * SECOND;

export interface Runner {
  /** Lets the messages that are visible now be handled, such as the last notifications, for at most that long. */
  finish(withinMs: number): Promise<void>;
  /** Waits that long for running handlers. Cutting one off is safe: it is no worse than a crash. */
  stop(graceMs: number): Promise<void>;
}

/** Runs the pipeline on the real clock until it is stopped. */
export function startRunner(home: Home, outside: Outside, duties: Duties): Runner {
  const alarm = new Alarm();
  let stopped = false;
  const pipeline = pipelineOf(home, outside, {
    ...duties,
    // A handler that was cut off fails when the home closes, which is no news.
    onError: (error, message) => void (stopped || duties.onError(error, message)),
  });
  const { dispatcher } = pipeline;
  const stopListening = home.queue.onSend(() => alarm.ring());

  async function turn(): Promise<void> {
    const wait = ((await home.queue.nextVisibleAt()) ?? Number.POSITIVE_INFINITY) - outside.clock.now();
    if (wait > 0) await alarm.sleep(Math.min(wait, POLL_MS));
    else if (await dispatcher.pump()) await nextTurn();
    else await alarm.sleep(POLL_MS);
  }

  async function loop(): Promise<void> {
    const report = (error: unknown): Promise<void> => {
      duties.onError(error, undefined);
      return alarm.sleep(SECOND);
    };
    await pipeline.resume().catch(report);
    while (!stopped) await turn().catch(report);
  }

  const looping = loop();
  const sweeps = setInterval(() => dispatcher.wake({ type: "sweep" }), SWEEP_MS);
  return {
    finish: async (withinMs) => void (await finishesWithin(withinMs, dispatcher.drain())),
    async stop(graceMs): Promise<void> {
      stopped = true;
      clearInterval(sweeps);
      stopListening();
      alarm.ring();
      await finishesWithin(graceMs, Promise.all([dispatcher.stop(), looping]));
      pipeline.close();
    },
  };
}
