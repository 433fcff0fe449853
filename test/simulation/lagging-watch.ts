import type { SandboxCluster } from "../../sandbox/cluster.ts";
import type { Action } from "../../shared/model/actions.ts";
import { SERVER_LABELS } from "../../shared/model/labels.ts";
import type { Answer, NodeView, Read, ReadKind } from "../../shared/model/observations.ts";
import { SECOND } from "../../shared/time/clock.ts";

/** The longest that the real client answers from its cache of nodes without proof that it is current. */
const PROOF_MS = 5 * SECOND;

const WANTED = {
  all: () => true,
  servers: ({ labels }: NodeView) => SERVER_LABELS.some((label) => label in labels),
  "not-ready": ({ ready }: NodeView) => !ready,
  unsteady: ({ ready, readySince = 0 }: NodeView, since: number) => !ready || readySince >= since,
};

/** The caches of a watch that has fallen behind. They learn only what the link's own actions are answered with. */
export class LaggingWatch {
  readonly #cluster: SandboxCluster;
  readonly #jobs: Map<string, Promise<Answer<"jobs">>>;
  readonly #since: number;
  #nodes: NodeView[];

  /** The cluster's API must be answering. */
  constructor(cluster: SandboxCluster, now: number) {
    this.#since = now;
    this.#cluster = cluster;
    this.#nodes = cluster.nodes();
    this.#jobs = new Map(this.#nodes.map(({ name }) => [name, this.#jobsOn(name)]));
  }

  /** Nothing, for a read that goes to the server. */
  answer(read: Read<ReadKind>, now: number): Promise<unknown> | undefined {
    if ("fresh" in read && read.fresh) return undefined;
    if (read.kind === "jobs") return this.#jobs.get(read.node);
    if (now - this.#since > PROOF_MS) return undefined;
    if (read.kind === "nodes")
      return Promise.resolve(this.#nodes.filter((node) => WANTED[read.which](node, read.since ?? 0)));
    if (read.kind === "node") return Promise.resolve(this.#nodes.find(({ name }) => name === read.name) ?? null);
    return undefined;
  }

  learnOf(action: Action): void {
    if (action.kind === "patchNode") {
      const now = this.#cluster.nodes().filter(({ name }) => name === action.name);
      this.#nodes = this.#nodes.flatMap((node) => (node.name === action.name ? now : node));
    } else if (action.kind.endsWith("Job")) {
      // A Job's pods have a watch of their own, which is still behind.
      for (const [node, before] of this.#jobs) {
        const both = Promise.all([before, this.#jobsOn(node)]);
        this.#jobs.set(node, handled(both.then(([{ pods }, { jobs }]) => ({ jobs, pods }))));
      }
    }
  }

  #jobsOn(node: string): Promise<Answer<"jobs">> {
    return handled(this.#cluster.client().read({ kind: "jobs", node }));
  }
}

/** It rejects for whoever reads it, and it may be that nobody does. */
function handled<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}
