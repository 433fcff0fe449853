import { randomUUID } from "node:crypto";
import * as z from "zod";

export const objectSchema = z.looseObject({
  metadata: z.looseObject({
    name: z.string(),
    namespace: z.string().optional(),
    uid: z.string().optional(),
    resourceVersion: z.string().optional(),
    labels: z.record(z.string(), z.string()).optional(),
  }),
  spec: z.record(z.string(), z.unknown()).optional(),
});
export type KubeObject = z.infer<typeof objectSchema>;

export interface Change {
  type: "ADDED" | "MODIFIED" | "DELETED";
  object: KubeObject;
}

export function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** A JSON merge patch. What it leaves alone is shared with the original. */
function merged(original: unknown, patch: unknown): unknown {
  if (!isMap(patch)) return patch;
  const result = { ...(isMap(original) && original) };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else result[key] = merged(result[key], value);
  }
  return result;
}

export function timestamp(): string {
  return new Date().toISOString().replace(/\.\d+/, "");
}

/** The objects of one kind in one cluster, and their whole history. */
export class Collection {
  readonly #objects = new Map<string, KubeObject>();
  readonly #history: Change[] = [];
  readonly #watchers = new Set<(change: Change) => void>();

  get version(): string {
    return String(this.#history.length);
  }

  all(): KubeObject[] {
    return [...this.#objects.values()];
  }

  get({ namespace, name }: { namespace?: string; name: string }): KubeObject | undefined {
    return this.#objects.get(`${namespace}/${name}`);
  }

  create(object: KubeObject): KubeObject {
    const metadata = { ...object.metadata, uid: randomUUID(), creationTimestamp: timestamp() };
    return this.#record("ADDED", { ...object, metadata });
  }

  patch({ metadata }: KubeObject, patch: object): KubeObject {
    return this.#record("MODIFIED", objectSchema.parse(merged(this.get(metadata), patch)));
  }

  delete(object: KubeObject): KubeObject {
    return this.#record("DELETED", object);
  }

  watch(since: string, watcher: (change: Change) => void): () => void {
    for (const change of this.#history.slice(Number(since))) watcher(change);
    this.#watchers.add(watcher);
    return (): void => void this.#watchers.delete(watcher);
  }

  #record(type: Change["type"], draft: KubeObject): KubeObject {
    const object = { ...draft, metadata: { ...draft.metadata, resourceVersion: String(this.#history.length + 1) } };
    const key = `${object.metadata.namespace}/${object.metadata.name}`;
    if (type === "DELETED") this.#objects.delete(key);
    else this.#objects.set(key, object);
    this.#history.push({ type, object });
    for (const watcher of this.#watchers) watcher({ type, object });
    return object;
  }
}
