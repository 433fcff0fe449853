/** Lets one who waits within a process go on early. A ring may be missed, so every wait has its end. */
export class Signals {
  readonly #after: (ms: number, notify: () => void) => () => void;
  readonly #waiting = new Map<string, Set<() => void>>();

  /** `after` starts a timer, and gives the way to cancel it. */
  constructor(after: (ms: number, notify: () => void) => () => void) {
    this.#after = after;
  }

  wait(name: string, mostMs: number): Promise<void> {
    return new Promise((resolve) => {
      const others = this.#waiting.get(name) ?? new Set();
      const wake = (): void => {
        cancel();
        others.delete(wake);
        if (others.size === 0 && this.#waiting.get(name) === others) this.#waiting.delete(name);
        resolve();
      };
      const cancel = this.#after(mostMs, wake);
      this.#waiting.set(name, others.add(wake));
    });
  }

  notify(name: string): void {
    for (const wake of [...(this.#waiting.get(name) ?? [])]) wake();
  }
}

export const systemSignals = new Signals((ms, notify) => {
  const timer = setTimeout(notify, ms);
  return () => clearTimeout(timer);
});
