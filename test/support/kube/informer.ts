import { createInterface } from "node:readline";
import type { KubernetesListObject, KubernetesObject } from "@kubernetes/client-node";
import { eventually } from "../eventually.ts";
import { type Api, pathOf, type WatchEvent } from "./api.ts";

/** With one etcd behind every resource, this orders changes across resources too. */
export function revisionOf(object: { metadata?: { resourceVersion?: string } }): number {
  return Number(object.metadata?.resourceVersion);
}

/** Follows one resource in every namespace. It starts on an empty cluster, and misses no change. */
export class Informer<T extends KubernetesObject> {
  readonly #api: Api;
  readonly #path: string;
  readonly #byUid = new Map<string | undefined, T>();
  readonly #listeners: ((event: WatchEvent, object: T) => void)[] = [];

  constructor(api: Api, resource: string) {
    this.#api = api;
    this.#path = pathOf(resource);
  }

  onChange(listener: (event: WatchEvent, object: T) => void): void {
    this.#listeners.push(listener);
  }

  all(): T[] {
    return [...this.#byUid.values()];
  }

  /** Runs until the connection is cut, and then rejects. */
  async follow(): Promise<never> {
    // A watch from revision 0 needs a newer etcd than conda-forge has.
    for (let revision = revisionOf(await this.#api.get(this.#path)); ; ) {
      const query = `watch=1&allowWatchBookmarks=true&resourceVersion=${revision}`;
      for await (const line of createInterface({ input: await this.#api.open("GET", `${this.#path}?${query}`) })) {
        const { type, object } = JSON.parse(line);
        if (type === "ERROR") throw new Error(`The watch of ${this.#path} failed: ${object.message}`);
        revision = revisionOf(object);
        if (type === "BOOKMARK") continue;
        if (type === "DELETED") this.#byUid.delete(object.metadata.uid);
        else this.#byUid.set(object.metadata.uid, object);
        for (const listener of this.#listeners) listener(type, object);
      }
    }
  }

  /** Resolves once the listeners have heard of the cluster as it is now. */
  async catchUp(): Promise<void> {
    await eventually(async () => {
      const list = await this.#api.get<KubernetesListObject<T>>(this.#path);
      const listed = new Set(list.items.map((object) => object.metadata?.uid));
      return (
        list.items.every((object) => revisionOf(this.#byUid.get(object.metadata?.uid) ?? {}) >= revisionOf(object)) &&
        [...this.#byUid].every(([uid, object]) => listed.has(uid) || revisionOf(object) > revisionOf(list))
      );
    });
  }
}
