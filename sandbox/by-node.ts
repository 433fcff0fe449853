import type { Place } from "../shared/model/observations.ts";
import { keyOf } from "./objects.ts";

/** Objects that can be found by name or by node without a scan. */
export class ByNode<T extends Place & { node: string }> {
  readonly #byName = new Map<string, T>();
  readonly #byNode = new Map<string, readonly T[]>();

  get(place: Place): T | undefined {
    return this.#byName.get(keyOf(place));
  }

  on(node: string): readonly T[] {
    return this.#byNode.get(node) ?? [];
  }

  all(): T[] {
    return [...this.#byName.values()];
  }

  add(item: T): void {
    this.#byName.set(keyOf(item), item);
    this.#byNode.set(item.node, this.on(item.node).concat(item));
  }

  remove(item: T): void {
    this.#byName.delete(keyOf(item));
    const rest = this.on(item.node).filter((other) => other !== item);
    if (rest.length === 0) this.#byNode.delete(item.node);
    else this.#byNode.set(item.node, rest);
  }
}
