import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { savedLogin } from "../../cli/kubeconfig/share-login.ts";
import { handle } from "../../functions/pipeline.ts";
import { wakeDue } from "../../functions/sweep/handler.ts";
import { MAX_DELAY_MS } from "../../shared/adapters/queue.ts";
import type { HandlerContext, Progress, Web } from "../../shared/handler-context.ts";
import { readChannel } from "../../shared/http/channel.ts";
import { webRequest } from "../../shared/http/request.ts";
import { ClusterClientPool } from "../../shared/kube/client-pool.ts";
import { connect } from "../../shared/kube/connect.ts";
import type { ClusterClient } from "../../shared/model/cluster-client.ts";
import type { Credential } from "../../shared/model/credential.ts";
import { type Message, QUEUES } from "../../shared/model/messages.ts";
import { createTable } from "../../shared/state/table.ts";
import { idSource } from "../../shared/state/transaction.ts";
import { type Clock, systemClock } from "../../shared/time/clock.ts";
import { Dispatcher, type Handling } from "./dispatcher.ts";
import type { Home } from "./home/home.ts";
import { withLastOwnTimer } from "./own-timer.ts";

/** All that lies outside the home. The demo and the tests bring their own. */
export interface Outside {
  clock: Clock;
  connect(credential: Credential): ClusterClient;
  web: Web;
  sleep?: HandlerContext["sleep"];
}

export const REAL_WORLD: Outside = {
  clock: systemClock,
  connect: (credential) => connect(credential, { clock: systemClock, savedLogin }),
  web: { readChannel, request: webRequest },
  sleep,
};

export function contextOf(
  home: Home,
  outside: Outside,
  clients = new ClusterClientPool(outside.connect),
): HandlerContext {
  const { store, queue, vault } = home;
  const holder = `${hostname()}/${home.id}`;
  return {
    store,
    table: createTable(store),
    queue,
    vault,
    clock: outside.clock,
    newId: idSource(),
    clients,
    web: outside.web,
    sleep: outside.sleep,
    holder,
    queues: QUEUES,
  };
}

export interface Duties {
  /** Default: everything. */
  wants?(message: Message): boolean;
  onError(error: unknown, message: Message | undefined): void;
  onHandled?(message: Message): void;
  onProgress?(progress: Progress): void;
  onEvent?: HandlerContext["onEvent"];
  pace?: Handling["pace"];
  /** The context in which one message is handled. Default: the whole pipeline's. */
  contextFor?(message: Message, context: HandlerContext): HandlerContext;
}

/** The handlers, joined to a home. Only the process that holds the home's lock may have one. */
export interface Pipeline {
  dispatcher: Dispatcher;
  /** Takes up at once whatever the process before left unfinished or was waiting for. */
  resume(): Promise<void>;
  close(): void;
}

export function pipelineOf(home: Home, outside: Outside, duties: Duties): Pipeline {
  const { wants = (): boolean => true, onError, onHandled = (): void => {}, onProgress, onEvent } = duties;
  const clients = new ClusterClientPool(outside.connect, (cluster, upgrade) =>
    dispatcher.wake({ type: "step-cluster", upgrade, cluster }),
  );
  const context: HandlerContext = {
    ...contextOf(home, outside, clients),
    onProgress,
    onEvent,
    aloneSince: outside.clock.now(),
  };
  const dispatcher = new Dispatcher(home.queue, {
    run: (message) =>
      withLastOwnTimer(context, message, (own) => handle(duties.contextFor?.(message, own) ?? own, message, wants)),
    wants,
    onError,
    onHandled,
    pace: duties.pace,
  });
  return {
    dispatcher,
    async resume(): Promise<void> {
      await home.queue.releaseAll();
      const inFlight = (message: Message): boolean => message.type !== "observe-cluster" && wants(message);
      await wakeDue(context, outside.clock.now() + MAX_DELAY_MS, inFlight);
    },
    close: () => clients.close(),
  };
}
