import type { ClusterClient } from "../../../shared/model/cluster-client.ts";

/** A request to the API takes a turn or two. Shorter turns would leave fewer writes to share each fsync. */
const TURN_MS = 10;

/**
 * Keeps the turns of the event loop short, however much work the pipeline has. Those that wait here go on one after
 * another, until the turn has lasted long enough. One always does, so work is slowed and never stopped.
 */
export class Pacer {
  readonly #now: () => number;
  readonly #begun: (() => void)[] = [];
  readonly #fresh: (() => void)[] = [];
  #running = false;

  constructor(now = (): number => performance.now()) {
    this.#now = now;
  }

  /** Before a handler starts. It waits behind work that has begun, so that little is half done at any time. */
  toStart(): Promise<void> {
    return this.#wait(this.#fresh);
  }

  /** The same link, each of whose reads waits for its turn. An action has an expiry, and does not wait. */
  paced(client: ClusterClient): ClusterClient {
    return {
      read: (read) => this.#wait(this.#begun).then(() => client.read(read)),
      act: (action, expiresAt) => client.act(action, expiresAt),
      watch: (onChange) => client.watch(onChange),
      close: () => client.close(),
    };
  }

  #wait(line: (() => void)[]): Promise<void> {
    return new Promise((resolve) => {
      line.push(resolve);
      if (!this.#running) void this.#run();
    });
  }

  async #run(): Promise<void> {
    this.#running = true;
    while (this.#begun.length + this.#fresh.length > 0) {
      // Replies and commits, which cannot be held back, count towards the turn too.
      const start = this.#now();
      await new Promise(setImmediate);
      do {
        const next = this.#begun.shift() ?? this.#fresh.shift();
        if (!next) break;
        next();
        await untilItWaits();
      } while (this.#now() - start < TURN_MS);
    }
    this.#running = false;
  }
}

/** A tick that is asked for among promises comes when none of them is left to run. */
function untilItWaits(): Promise<void> {
  return new Promise((resolve) => process.nextTick(resolve));
}
