/** A sleep that can be cut short. A wake while nobody sleeps ends the next sleep at once. */
export class Sleeper {
  #woken = false;
  #interrupt: (() => void) | undefined;

  wake(): void {
    this.#woken = true;
    this.#interrupt?.();
  }

  async sleep(ms: number): Promise<void> {
    if (!this.#woken) {
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, ms);
        this.#interrupt = (): void => {
          clearTimeout(timer);
          resolve();
        };
      });
    }
    this.#woken = false;
    this.#interrupt = undefined;
  }
}
