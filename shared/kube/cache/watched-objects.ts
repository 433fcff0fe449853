import type { ApiClient } from "../api-client.ts";
import type { ApiPath } from "../api-paths.ts";
import { getObject, listObjects } from "../fetch-objects.ts";
import { sortedViews, type Tracked } from "../views/metadata.ts";
import type { ObjectCache } from "./object-cache.ts";
import { Watcher, type WatchSubject } from "./watcher.ts";

/** Some of the objects of a kind: as the server selects them, and as a cache does. */
export interface Scope {
  labelSelector?: string;
  includes(object: Address): boolean;
}

type Address = Pick<Tracked<unknown>, "key" | "nodeLabel">;

/** One kind of object, read from a watch's cache while that can be trusted, and else from the API server. */
export class WatchedObjects<View extends object> {
  readonly #api: ApiClient;
  readonly #subject: WatchSubject<View>;
  /** Objects that an action may have changed, or found changed, without showing how. Reads of them ask the server. */
  readonly #doubts = new Map<string, Address>();
  #watcher: Watcher<View> | undefined;
  #wasRead = false;

  constructor(api: ApiClient, subject: WatchSubject<View>) {
    this.#api = api;
    this.#subject = subject;
  }

  get cache(): ObjectCache<View> | undefined {
    return this.#watcher?.cache;
  }

  startWatching(onChange: () => void): void {
    this.#watcher = new Watcher(this.#api, this.#subject, this.#wasRead, onChange);
  }

  stopWatching(): void {
    this.#watcher?.stop();
    this.#watcher = undefined;
    this.#doubts.clear();
  }

  distrust(): void {
    this.#watcher?.distrust();
  }

  doubt(doubt: Address): void {
    if (this.#watcher) this.#doubts.set(doubt.key, doubt);
  }

  /** Takes in the reply to this link's own change of an object, which the watch then has to bring too. */
  wrote(object: Tracked<View>): void {
    this.cache?.put(object);
    this.#watcher?.freshness.wrote(object.resourceVersion);
  }

  async list(scope: Scope, fresh = false, wanted: (view: View) => boolean = () => true): Promise<View[]> {
    const copiesOf = (objects: Tracked<View>[]): View[] =>
      structuredClone(sortedViews(objects.filter(({ view }) => wanted(view))));
    const cache = await this.#trustedCache(scope, fresh, true);
    if (cache) return copiesOf(cache.all().filter(scope.includes));

    const { path, query, schema } = this.#subject;
    const request = { path, query: { labelSelector: scope.labelSelector ?? query?.labelSelector } };
    const answered = this.#beginAsking(scope);
    const [watcher, askedAt] = [this.#watcher, this.#api.clock.now()];
    const listing = await listObjects(this.#api, request, schema);
    this.cache?.merge(listing, scope.includes);
    if (scope.labelSelector === undefined) watcher?.freshness.listed(askedAt);
    answered();
    return copiesOf(listing.items);
  }

  async get(key: string, path: ApiPath, fresh = false): Promise<View | null> {
    const scope: Scope = { includes: (object) => object.key === key };
    const cache = await this.#trustedCache(scope, fresh, false);
    if (cache) return structuredClone(cache.get(key)?.view ?? null);

    // Taken first: an object that appears while the answer is on its way is not the one that is gone.
    const known = this.cache?.get(key);
    const answered = this.#beginAsking(scope);
    const found = await getObject(this.#api, path, this.#subject.schema);
    if (found) this.cache?.put(found);
    else if (known) this.cache?.remove(known);
    answered();
    return structuredClone(found?.view ?? null);
  }

  async #trustedCache(scope: Scope, fresh: boolean, mayCatchUp: boolean): Promise<ObjectCache<View> | undefined> {
    const watcher = this.#watcher;
    if (fresh || !(await watcher?.isLive())) return undefined;
    if (this.#subject.mustBeCurrent && !(await watcher?.freshness.isCurrent(mayCatchUp))) return undefined;
    return [...this.#doubts.values()].some(scope.includes) ? undefined : watcher?.cache;
  }

  /** An answer settles the doubts that there were when it was asked for. */
  #beginAsking(scope: Scope): () => void {
    const doubts = [...this.#doubts.values()].filter(scope.includes);
    return (): void => {
      for (const doubt of doubts) if (this.#doubts.get(doubt.key) === doubt) this.#doubts.delete(doubt.key);
      this.#wasRead = true;
      this.#watcher?.noteBypass();
    };
  }
}
