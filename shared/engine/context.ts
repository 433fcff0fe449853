import type { Action, Outcome } from "../model/actions.ts";
import type { Place } from "../model/observations.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import type { ClusterRollout } from "../model/records/cluster-rollout.ts";
import type { ActiveTask, NodeTask, TaskChange } from "../model/records/node-task.ts";
import type { Revision } from "../model/records/plan-record.ts";
import type { Rollout } from "../model/records/rollout.ts";
import type { UpgradeRecord } from "../model/records/upgrade-record.ts";
import type { ClusterReader } from "./cluster-reader.ts";

/** What protects a cluster in the fleet, and so binds a `run` on it too. */
export interface Protections {
  /** The fleet's record of the cluster, whatever the run calls it. */
  cluster: ClusterRecord;
  /** The standing Upgrades that select it, and have freezes. */
  upgrades: UpgradeRecord[];
}

/** The records that concern one cluster under one Upgrade. */
export interface ClusterContext {
  now: number;
  upgrade: UpgradeRecord;
  /** The member's rollout, which need not be the newest. */
  rollout: Rollout;
  cluster: ClusterRecord;
  /** Only for a run, on a cluster that the fleet has. */
  protections?: Protections;
  clusterRollout: ClusterRollout;
  revisions: Map<string, Revision>;
}

/** What `step-cluster` loads from the table for one reconcile. */
export interface ReconcileRecords extends ClusterContext {
  /** This pipeline's name in the cluster's Lease. */
  holder: string;
  leaseMs: number;
  /** Another Upgrade that has the cluster now. */
  busyWith?: string;
  active: ActiveTask[];
  /** The first one, if any. */
  failed: NodeTask[];
  /** The next few in line. */
  next: NodeTask[];
}

/** What one reconcile of a cluster decides on. */
export interface ReconcileContext extends ReconcileRecords {
  reader: ClusterReader;
}

/** Rules never see a Secret's values: the handler fills them in. */
export type Intent = Action | ({ kind: "copySecret"; hash: string; resourceVersion?: string } & Place);

export interface ActionBatch {
  /** The run that it belongs to; none for the cluster's own. */
  run?: string;
  node?: string;
  /** One after another, up to the first that is not done; or all at once. */
  intents: Intent[];
  atOnce?: boolean;
  expiresAt: number;
}

export interface Result {
  order: ActionBatch;
  outcomes: { intent: Intent; outcome: Outcome }[];
  /** An action got no answer, and may or may not have landed. */
  unknown: boolean;
}

export interface Decision {
  clusterRollout: ClusterRollout;
  changes: TaskChange[];
  /** To carry out once the records are written. */
  orders: ActionBatch[];
  /** The cluster has to be planned before anything else starts. */
  plan?: boolean;
}

export function revisionOf(situation: Pick<ClusterContext, "revisions">, digest: string): Revision {
  const revision = situation.revisions.get(digest);
  if (!revision) throw new Error(`The Plan revision ${digest} was not loaded`);
  return revision;
}
