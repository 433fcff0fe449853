/** Wakes waiters in this process by name. A notification can be missed, so every wait has a timeout. */
export class Signals {
  readonly #after: (ms: number, callback: () => void) => () => void;
  readonly #waiting = new Map<string, Set<() => void>>();

  /** `after` starts a timer, and returns a function that cancels it. */
  constructor(after: (ms: number, callback: () => void) => () => void) {
    this.#after = after;
  }

  wait(name: string, timeoutMs: number): Promise<void> {
    return new Promise((resolve) => {
      const waiters = this.#waiting.get(name) ?? new Set();
      const wake = (): void => {
        cancel();
        waiters.delete(wake);
        if (waiters.size === 0 && this.#waiting.get(name) === waiters) this.#waiting.delete(name);
        resolve();
      };
      const cancel = this.#after(timeoutMs, wake);
      this.#waiting.set(name, waiters.add(wake));
    });
  }

  notify(name: string): void {
    for (const wake of [...(this.#waiting.get(name) ?? [])]) wake();
  }
}

export const systemSignals = new Signals((ms, callback) => {
  const timer = setTimeout(callback, ms);
  return () => clearTimeout(timer);
});
