import type { Listing } from "../list.ts";
import type { Tracked } from "../views/metadata.ts";

const MAX_DELETED = 1000;

/** The resourceVersions of one kind of object are whole numbers that only grow. */
function isAfter(version: string, other: string): boolean {
  return version.length === other.length ? version > other : version.length > other.length;
}

function fingerprint(object: Tracked<object> | undefined): string {
  return JSON.stringify([object?.nodeLabel, object && { ...object.view, resourceVersion: undefined }]);
}

/**
 * The newest known state of one kind of object. A watch feeds it in order; replies to other requests feed it too, and
 * may be ahead of the watch or behind it. `onChange` is called when a view changes in more than its resourceVersion.
 */
export class ObjectCache<View extends object> {
  readonly #objects = new Map<string, Tracked<View>>();
  /** UIDs whose deletion the watch has not delivered yet. A UID is never reused. */
  readonly #deleted = new Set<string>();
  readonly #onChange: () => void;
  #position = "";

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  /** Everything up to this resourceVersion has come through the watch. */
  get position(): string {
    return this.#position;
  }

  get size(): number {
    return this.#objects.size;
  }

  hasReached(resourceVersion: string): boolean {
    return !isAfter(resourceVersion, this.#position);
  }

  get(key: string): Tracked<View> | undefined {
    return this.#objects.get(key);
  }

  all(): Tracked<View>[] {
    return [...this.#objects.values()];
  }

  /** Replaces the content with a new list, except for objects from replies that arrived while it was loading. */
  async reload(list: () => Promise<Listing<Tracked<View>>>): Promise<void> {
    const old = new Set(this.#objects.values());
    // Earlier resourceVersions cannot be compared with the new list's, because restoring etcd from a backup lowers
    // them.
    const deletedEarlier = [...this.#deleted];
    this.#position = "";
    const { items, resourceVersion } = await list();

    const before = new Map(this.#objects);
    for (const uid of deletedEarlier) this.#deleted.delete(uid);
    this.#objects.clear();
    for (const item of items) if (!this.#deleted.has(item.uid)) this.#objects.set(item.key, item);
    for (const [key, object] of before) {
      if (!old.has(object) && isAfter(object.resourceVersion, resourceVersion)) this.#objects.set(key, object);
    }
    this.#position = resourceVersion;
    const same = ([key, object]: [string, Tracked<View>]): boolean =>
      fingerprint(object) === fingerprint(this.#objects.get(key));
    if (before.size !== this.#objects.size || ![...before].every(same)) this.#onChange();
  }

  applyEvent(type: "ADDED" | "MODIFIED" | "DELETED", object: Tracked<View>): void {
    if (type === "DELETED") {
      this.#deleted.delete(object.uid);
      if (this.get(object.key)?.uid === object.uid) this.#set(object.key, undefined);
    } else {
      this.put(object);
    }
    this.advance(object.resourceVersion);
  }

  /** Of two watches, one may be behind the other. */
  advance(resourceVersion: string): void {
    if (!this.hasReached(resourceVersion)) this.#position = resourceVersion;
  }

  put(object: Tracked<View>): void {
    // A reply that is older than the watch's position could bring back an object that was deleted since.
    if (this.#deleted.has(object.uid) || !isAfter(object.resourceVersion, this.#position)) return;
    const known = this.get(object.key);
    if (!known || isAfter(object.resourceVersion, known.resourceVersion)) this.#set(object.key, object);
  }

  remove({ key, uid }: { key: string; uid: string }): void {
    this.#deleted.add(uid);
    const [oldest] = this.#deleted;
    if (oldest !== undefined && this.#deleted.size > MAX_DELETED) this.#deleted.delete(oldest);
    if (this.get(key)?.uid === uid) this.#set(key, undefined);
  }

  /** Merges a list of every object that is `inScope`. */
  merge({ items, resourceVersion }: Listing<Tracked<View>>, inScope: (object: Tracked<View>) => boolean): void {
    const listed = new Set(items.map((item) => item.uid));
    for (const item of items) this.put(item);
    for (const known of this.all().filter(inScope)) {
      if (!listed.has(known.uid) && !isAfter(known.resourceVersion, resourceVersion)) this.remove(known);
    }
  }

  #set(key: string, object: Tracked<View> | undefined): void {
    const changed = fingerprint(this.get(key)) !== fingerprint(object);
    if (object) this.#objects.set(key, object);
    else this.#objects.delete(key);
    if (changed) this.#onChange();
  }
}
