import { pipelineOf } from "../../../runtime/embedded/pipeline.ts";
import { ClusterError } from "../../../shared/errors.ts";
import type { SandboxHome } from "../../support/sandbox-pipeline.ts";

class Crash extends Error {}

/** The same numbers from 0 to 1 for the same seed. */
export function randomFrom(seed: number): () => number {
  let state = seed * 2_654_435_761 + 1;
  return () => {
    state = (Math.imul(state | 0, 1_664_525) + 1_013_904_223) >>> 0;
    return (state >>> 8) / 2 ** 24;
  };
}

/**
 * Restarts a home with faults in it: handlers die before and after writes and actions, answers get lost, and messages
 * are dropped, doubled and late. They go on until the returned function is called.
 */
export async function injectFaults(sandbox: SandboxHome, random: () => number, rate: number): Promise<() => void> {
  let odds = rate;
  const strikes = () => random() < odds;
  async function mayCrash<T>(work: () => Promise<T>, fault: () => Error = () => new Crash()): Promise<T> {
    if (strikes()) throw fault();
    const result = await work();
    if (strikes()) throw fault();
    return result;
  }
  const silenceOrCrash = () => (random() < 0.5 ? new Crash() : new ClusterError("Unreachable", "No answer."));

  const { home, outside } = sandbox;
  const faulty = {
    ...home,
    store: { ...home.store, transact: (writes) => mayCrash(() => home.store.transact(writes)) },
    queue: {
      ...home.queue,
      send: (messages) =>
        home.queue.send(
          messages.flatMap((message) => {
            if (strikes()) return [];
            const late = { ...message, delayMs: (message.delayMs ?? 0) + Math.floor(random() * 20_000) };
            return strikes() ? [message, late] : strikes() ? [late] : [message];
          }),
        ),
    },
  } satisfies typeof home;
  const connect: typeof outside.connect = (credential) => {
    const client = outside.connect(credential);
    return {
      ...client,
      read: (read) => (random() < odds / 5 ? Promise.reject(silenceOrCrash()) : client.read(read)),
      act: (action, expiresAt) => mayCrash(() => client.act(action, expiresAt), silenceOrCrash),
    };
  };
  await sandbox.stop();
  sandbox.pipeline = pipelineOf(
    faulty,
    { ...outside, connect },
    { onError: (error) => error instanceof Crash || sandbox.errors.push(error) },
  );
  await sandbox.pipeline.resume();
  return () => {
    odds = 0;
  };
}
