import { useLayoutEffect, useState } from "preact/hooks";

/** A value outside the component tree, to which any component can subscribe. */
export class SharedValue<T> {
  #value: T;
  readonly #listeners = new Set<(value: T) => void>();

  constructor(value: T) {
    this.#value = value;
  }

  get value(): T {
    return this.#value;
  }

  set(value: T): void {
    this.#value = value;
    for (const listener of [...this.#listeners]) listener(value);
  }

  /** Returns a function that unsubscribes. */
  listen(listener: (value: T) => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }
}

export function useShared<T>(shared: SharedValue<T>): T {
  const [value, setValue] = useState(shared.value);
  useLayoutEffect(() => {
    setValue(shared.value);
    return shared.listen(setValue);
  }, [shared]);
  return value;
}

function unlessDenied<T>(useStorage: () => T): T | undefined {
  try {
    return useStorage();
  } catch {
    // A browser that blocks site data keeps the value until the page is closed.
    return undefined;
  }
}

/** Kept in localStorage, and so shared by all tabs. */
export function stored(key: string): SharedValue<string | undefined> {
  const shared = new SharedValue(unlessDenied(() => localStorage.getItem(key)) ?? undefined);
  shared.listen((value) =>
    unlessDenied(() => (value === undefined ? localStorage.removeItem(key) : localStorage.setItem(key, value))),
  );
  addEventListener("storage", (event) => event.key === key && shared.set(event.newValue ?? undefined));
  return shared;
}
