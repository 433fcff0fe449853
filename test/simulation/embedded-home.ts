import { type Pipeline, pipelineOf } from "../../runtime/embedded/pipeline.ts";
import { MINUTE, SECOND } from "../../shared/time/clock.ts";
import type { Home } from "./home.ts";

/** Runs a home as `serve` would: one process at a time, with the real dispatcher, its lanes and its watches. */
export function runEmbedded(home: Home): void {
  const { world } = home;
  const { dice, scheduler } = world;
  let sweepNow: (() => void) | undefined;

  function start(): void {
    const worker = home.newWorker("serve");
    const { store, queue, vault, clients, web, clock, newId, holder, onEvent } = home.contextOf(worker);
    const onError = (error: unknown): void => world.sawError(worker.name, error);
    const pipeline: Pipeline = pipelineOf(
      { id: home.name, store, queue, vault },
      { clock, web, connect: clients.connect },
      // The real process takes its ids from chance, and its holder from the host's name.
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
      worker.turn(() => {
        pumpDue = false;
        pump();
      });
    };
    sweepNow = () => worker.turn(() => pipeline.dispatcher.wake({ type: "sweep" }));
    worker.onCrash = () => {
      pipeline.close();
      scheduler.after(dice.between(0, dice.pick([1, 5, 60]) * SECOND), start);
    };
    world.agents?.officeOf(home).servedBy(worker);
    pipeline.resume().catch(onError);
  }

  // `serve` sweeps four times as often. Fewer sweeps leave more to the handlers' own messages, and cost less.
  const sweep = (): void => {
    sweepNow?.();
    scheduler.after(MINUTE, sweep);
  };
  start();
  scheduler.after(dice.between(0, MINUTE), sweep);
}
