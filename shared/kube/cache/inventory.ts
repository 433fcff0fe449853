import { CONTROLLER_LABEL, CONTROLLER_NAME, NODE_LABEL, nodeLabelValue, SERVER_LABELS } from "../../model/labels.ts";
import type { Answer, JobPodView, JobView, NodeView, Read } from "../../model/observations.ts";
import type { ApiClient } from "../api-client.ts";
import { type ApiPath, pathOf } from "../api-paths.ts";
import { getObject, listObjects } from "../list.ts";
import { sortedViews, type Tracked } from "../views/metadata.ts";
import { nodeSchema } from "../views/node.ts";
import { jobPodSchema, jobSchema } from "../views/pod.ts";
import type { ObjectCache } from "./object-cache.ts";
import { Watcher, type WatchSubject } from "./watcher.ts";

const OURS = `${CONTROLLER_LABEL}=${CONTROLLER_NAME}`;

const NODE_FILTERS: Record<Read<"nodes">["which"], (node: NodeView, since: number) => boolean> = {
  all: () => true,
  servers: (node) => SERVER_LABELS.some((label) => label in node.labels),
  "not-ready": (node) => !node.ready,
  unsteady: (node, since) => !node.ready || (node.readySince ?? 0) >= since,
};

/** A cluster's nodes, fleetroll's Jobs and their pods. They are watched for as long as anybody listens. */
export class Inventory {
  readonly nodes: WatchedObjects<NodeView>;
  readonly jobs: WatchedObjects<JobView>;
  readonly pods: WatchedObjects<JobPodView>;
  readonly #listeners = new Set<{ onChange: () => void }>();
  #closed = false;
  #announcing = false;

  constructor(api: ApiClient) {
    const query = { labelSelector: OURS };
    this.nodes = new WatchedObjects(api, { path: pathOf("nodes"), schema: nodeSchema, mustBeCurrent: true });
    this.jobs = new WatchedObjects(api, { path: pathOf("jobs"), query, schema: jobSchema });
    this.pods = new WatchedObjects(api, { path: pathOf("pods"), query, schema: jobPodSchema });
    api.onNoReply = (): void => {
      for (const kind of [this.nodes, this.jobs, this.pods]) kind.distrust();
    };
  }

  /** No one selector finds the servers or the nodes that are not ready, so all are listed. */
  readNodes({ which, since = 0, fresh }: Read<"nodes">): Promise<NodeView[]> {
    return this.nodes.list({ includes: () => true }, fresh, (node) => NODE_FILTERS[which](node, since));
  }

  readNode({ name, fresh }: Read<"node">): Promise<NodeView | null> {
    return this.nodes.get(name, pathOf("nodes", { name }), fresh);
  }

  async readJobs({ node, fresh }: Read<"jobs">): Promise<Answer<"jobs">> {
    const label = nodeLabelValue(node);
    // Anything else is no label value, and would be read as more of the selector.
    if (!/^[\w.-]+$/.test(label)) return { jobs: [], pods: [] };
    const scope: Scope = {
      labelSelector: `${OURS},${NODE_LABEL}=${label}`,
      includes: (object) => object.nodeLabel === label,
    };
    const [jobs, pods] = await Promise.all([this.jobs.list(scope, fresh), this.pods.list(scope, fresh)]);
    return { jobs, pods };
  }

  watch(onChange: () => void): () => void {
    const listener = { onChange };
    if (!this.#closed) this.#listeners.add(listener);
    if (this.#listeners.size === 1) {
      for (const kind of [this.nodes, this.jobs, this.pods]) kind.startWatching(() => this.#announce());
    }
    return (): void => {
      if (this.#listeners.delete(listener) && this.#listeners.size === 0) this.#stopWatching();
    };
  }

  close(): void {
    this.#closed = true;
    this.#listeners.clear();
    this.#stopWatching();
  }

  #stopWatching(): void {
    for (const kind of [this.nodes, this.jobs, this.pods]) kind.stopWatching();
  }

  /** Listeners run once a cache has taken in the whole of a reply, and never inside it. */
  #announce(): void {
    if (this.#announcing) return;
    this.#announcing = true;
    queueMicrotask(() => {
      this.#announcing = false;
      for (const { onChange } of this.#listeners) onChange();
    });
  }
}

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
