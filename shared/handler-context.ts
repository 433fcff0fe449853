import type { Vault } from "./adapters/vault.ts";
import type { Signals } from "./agent/signals.ts";
import type { ReconcileContext } from "./engine/context.ts";
import type { ChannelOptions, ChannelReading } from "./http/channel.ts";
import type { WebAnswer, WebProblem, WebRequest } from "./http/request.ts";
import type { ClusterClientPool } from "./kube/client-pool.ts";
import type { QueueName } from "./model/messages.ts";
import type { ClusterRecord } from "./model/records/cluster-record.ts";
import type { ClusterRollout } from "./model/records/cluster-rollout.ts";
import type { TaskChange } from "./model/records/node-task.ts";
import { paceOf, type State } from "./state/transaction.ts";
import { LAMBDA_PACE } from "./time/pace.ts";

/** Calls to servers other than the clusters. Neither call throws. */
export interface Web {
  readChannel(url: string, options: ChannelOptions): Promise<ChannelReading>;
  request(url: URL, request: WebRequest): Promise<WebAnswer | WebProblem>;
}

export interface Progress {
  clusterRollout: ClusterRollout;
  changes: TaskChange[];
}

// A handler asks for the smallest of these that it needs, so that its Lambda bundle leaves out the other clients.

export interface VaultContext extends State {
  vault: Vault;
}

export interface WebContext extends VaultContext {
  web: Web;
  /** Since when no other process can have run a handler. Channel reads begun earlier are abandoned. */
  aloneSince?: number;
  /** Where people reach the dashboard, if this process serves it. */
  dashboardUrl?: string;
}

/** Everything that a handler may use. Only the runtime that builds it knows where the pipeline runs. */
export interface HandlerContext extends WebContext {
  clients: ClusterClientPool;
  /** This pipeline's name in the clusters' Leases. */
  holder: string;
  /** The queues that this home has. */
  queues: QueueName[];
  /** How often each cluster's inventory is refreshed when nothing reports a change. Default: 12 hours. */
  refreshMs?: number;
  /** For waiting on an agent. Default: the process's own. */
  signals?: Signals;
  /** In a dry run: the real state, where calls to agents must be stored. Such calls wait for an idle agent to poll. */
  liveState?: State;
  /** For a command that waits for actions in flight. Absent on a simulated clock, which would not move meanwhile. */
  sleep?(ms: number): Promise<void>;
  /** False while no process runs this home's handlers, so that nothing can be sent. Default: one may. */
  handlersRun?(): boolean;
  /** Called after each change to a ClusterRollout is written. */
  onProgress?(progress: Progress): void;
}

/** The holder includes the cluster's name, so that a cluster known under two names still has one upgrade at a time. */
export function leaseTermsIn(
  context: HandlerContext,
  { name, agent }: ClusterRecord,
): Pick<ReconcileContext, "holder" | "leaseMs"> {
  // A short Lease could not be renewed in time through an agent.
  return { holder: `${context.holder}/${name}`, leaseMs: (agent ? LAMBDA_PACE : paceOf(context)).leaseMs };
}

/** The context of one request to the API. */
export interface ApiContext extends HandlerContext {
  /** Who made it, for the audit trail. */
  by: string;
}
