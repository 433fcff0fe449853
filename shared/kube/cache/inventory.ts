import { CONTROLLER_LABEL, CONTROLLER_NAME, NODE_LABEL, nodeLabelValue, SERVER_LABELS } from "../../model/labels.ts";
import type { Answer, JobPodView, JobView, NodeView, Read } from "../../model/observations.ts";
import type { ApiClient } from "../api-client.ts";
import { pathOf } from "../api-paths.ts";
import { jobSchema } from "../views/job.ts";
import { nodeSchema } from "../views/node.ts";
import { jobPodSchema } from "../views/pod.ts";
import { type Scope, WatchedObjects } from "./watched-objects.ts";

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
