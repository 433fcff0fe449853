import type { SandboxCluster } from "../../../sandbox/cluster.ts";
import { ClusterError } from "../../../shared/errors.ts";
import type { Action, Outcome } from "../../../shared/model/actions.ts";
import { CALL_DEADLINE_MS, type ClusterClient } from "../../../shared/model/cluster-client.ts";
import { SERVER_LABELS } from "../../../shared/model/labels.ts";
import type { Answer, NodeView, Read, ReadKind } from "../../../shared/model/observations.ts";
import { SECOND } from "../../../shared/time/clock.ts";
import type { SentAction } from "../checker/contract.ts";
import type { Worker } from "../worker.ts";

/** The longest that the real client answers from its cache of nodes without proof that it is current. */
const PROOF_MS = 5 * SECOND;

const WANTED = {
  all: () => true,
  servers: ({ labels }: NodeView) => SERVER_LABELS.some((label) => label in labels),
  "not-ready": ({ ready }: NodeView) => !ready,
  unsteady: ({ ready, readySince = 0 }: NodeView, since: number) => !ready || readySince >= since,
};

/** The caches of a watch that has fallen behind. They are updated only by the answers to the client's own actions. */
class LaggingWatch {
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

  /** Returns undefined for a read that goes to the server. */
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

/** Prevents an unhandled rejection if nobody awaits the promise. */
function handled<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}

export type Sender = Omit<SentAction, "cluster" | "action">;

function describe(action: Action): string {
  return action.kind === "createJob" ? `createJob ${action.job.metadata.name}` : JSON.stringify(action);
}

/** One worker's client for one cluster. A sent action lands within the call's deadline, even if the worker dies. */
export function faultyClient(
  worker: Worker,
  cluster: SandboxCluster,
  senderOf: (action: Action) => Sender,
  onSend?: (action: Action) => void,
): ClusterClient {
  const { random, scheduler, checker, trace, timeline } = worker.world;
  const client = cluster.client();
  const silence = (): ClusterError => new ClusterError("Unreachable", `${cluster.name} did not answer in time.`);
  let onChange: (() => void) | undefined;
  let lagging: LaggingWatch | undefined;

  function fallBehind(): void {
    lagging = new LaggingWatch(cluster, timeline.now());
    checker.watchLags(cluster.name);
    scheduler.after(random.between(100, random.pick([2, 10, 30]) * SECOND), () => {
      lagging = undefined;
      onChange?.();
    });
  }

  async function land(action: Action): Promise<Outcome> {
    const landed = checker.actionLands({ ...senderOf(action), cluster: cluster.name, action });
    let outcome: Outcome | undefined;
    try {
      outcome = await client.act(action, Number.POSITIVE_INFINITY);
      return outcome;
    } finally {
      landed(outcome);
      lagging?.learnOf(action);
      if (/Node|Pod|Job/.test(action.kind)) for (const listener of worker.world.onAction) listener();
      trace?.detail(`${worker.name} ${cluster.name} ${describe(action)}: ${outcome?.result ?? "no answer"}`);
    }
  }

  function send(action: Action, resolve: (outcome: Outcome) => void, reject: (error: unknown) => void): void {
    if (worker.crashes("crashBeforeAction")) return;
    onSend?.(action);
    checker.actionSent({ ...senderOf(action), cluster: cluster.name, action });
    const late = worker.occurs("actionLandsLate");
    const flightMs = late ? random.pick([random.between(1, CALL_DEADLINE_MS), CALL_DEADLINE_MS - 1]) : 0;
    const unanswered = worker.crashes("crashAfterAction") || worker.occurs("actionAnswerLost");
    if (unanswered) worker.schedule(() => reject(silence()), random.pick([0, CALL_DEADLINE_MS]));
    const arrive = (): void =>
      void land(action).then(
        (outcome) => unanswered || worker.schedule(() => resolve(outcome)),
        (error) => (unanswered && error instanceof ClusterError) || worker.schedule(() => reject(error)),
      );
    if (late) scheduler.after(flightMs, arrive);
    else scheduler.soon(arrive);
  }

  return {
    read(read) {
      const afterMs = (): Promise<void> =>
        new Promise((resolve) => worker.schedule(resolve, random.between(1, CALL_DEADLINE_MS / 2)));
      if (worker.occurs("apiSlow")) {
        return afterMs()
          .then(() => client.read(read))
          .finally(afterMs);
      }
      return worker.call(() => {
        if (worker.occurs("readFails")) return Promise.reject(silence());
        if (onChange && !lagging && cluster.access === "open" && worker.occurs("apiStale")) fallBehind();
        return (onChange && lagging?.answer(read, timeline.now())) || client.read(read);
      });
    },
    act: (action, expiresAt) =>
      new Promise((resolve, reject) => {
        const hazard = action.kind === "createJob" || action.kind === "removePod" || "unschedulable" in action;
        // An agent's sender is known only once it sends.
        const sender = hazard && !onSend ? senderOf(action) : undefined;
        const attempt = (): void => {
          if (worker.clock.now() > expiresAt) resolve({ result: "expired" });
          else send(action, resolve, reject);
        };
        worker.schedule(attempt, sender && worker.world.beforeHazard?.(sender));
      }),
    watch(listener) {
      onChange = () => worker.dead || worker.schedule(listener);
      const leave = client.watch(() => lagging || onChange?.());
      return () => {
        onChange = undefined;
        leave();
      };
    },
    close() {
      onChange = undefined;
      client.close();
    },
  };
}
