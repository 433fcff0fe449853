import type { SandboxCluster } from "../../sandbox/cluster.ts";
import { ClusterError } from "../../shared/errors.ts";
import type { Action, Outcome } from "../../shared/model/actions.ts";
import { CALL_DEADLINE_MS, type ClusterClient } from "../../shared/model/cluster-client.ts";
import { SECOND } from "../../shared/time/clock.ts";
import type { SentAction } from "./checker/contract.ts";
import { LaggingWatch } from "./lagging-watch.ts";
import type { Worker } from "./worker.ts";

export type Sender = Omit<SentAction, "cluster" | "action">;

function describe(action: Action): string {
  return action.kind === "createJob" ? `createJob ${action.job.metadata.name}` : JSON.stringify(action);
}

/** One worker's way to one cluster. What it has sent lands within the call's deadline, whatever becomes of the worker. */
export function faultyClient(
  worker: Worker,
  cluster: SandboxCluster,
  senderOf: (action: Action) => Sender,
  onSend?: (action: Action) => void,
): ClusterClient {
  const { dice, scheduler, checker, trace, timeline } = worker.world;
  const client = cluster.client();
  const silence = (): ClusterError => new ClusterError("Unreachable", `${cluster.name} did not answer in time.`);
  let onChange: (() => void) | undefined;
  let lagging: LaggingWatch | undefined;

  function fallBehind(): void {
    lagging = new LaggingWatch(cluster, timeline.now());
    checker.watchLags(cluster.name);
    scheduler.after(dice.between(100, dice.pick([2, 10, 30]) * SECOND), () => {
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
    const late = worker.strikes("actionLandsLate");
    const flightMs = late ? dice.pick([dice.between(1, CALL_DEADLINE_MS), CALL_DEADLINE_MS - 1]) : 0;
    const unanswered = worker.crashes("crashAfterAction") || worker.strikes("actionAnswerLost");
    if (unanswered) worker.turn(() => reject(silence()), dice.pick([0, CALL_DEADLINE_MS]));
    const arrive = (): void =>
      void land(action).then(
        (outcome) => unanswered || worker.turn(() => resolve(outcome)),
        (error) => (unanswered && error instanceof ClusterError) || worker.turn(() => reject(error)),
      );
    if (late) scheduler.after(flightMs, arrive);
    else scheduler.soon(arrive);
  }

  return {
    read(read) {
      const afterMs = (): Promise<void> =>
        new Promise((resolve) => worker.turn(resolve, dice.between(1, CALL_DEADLINE_MS / 2)));
      if (worker.strikes("apiSlow")) {
        return afterMs()
          .then(() => client.read(read))
          .finally(afterMs);
      }
      return worker.call(() => {
        if (worker.strikes("readFails")) return Promise.reject(silence());
        if (onChange && !lagging && cluster.access === "open" && worker.strikes("apiStale")) fallBehind();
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
        worker.turn(attempt, sender && worker.world.beforeHazard?.(sender));
      }),
    watch(listener) {
      onChange = () => worker.dead || worker.turn(listener);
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
