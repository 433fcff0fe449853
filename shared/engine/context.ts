// What a reconcile of one cluster takes in, and what it gives back.

import type { Action, Outcome } from "../model/actions.ts";
import type { Calendar } from "../model/calendar.ts";
import type { Hook } from "../model/hook.ts";
import type { NamespacedName, NodeView } from "../model/observations.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import type { ClusterRollout } from "../model/records/cluster-rollout.ts";
import type { ActiveTask, NodeTask, TaskChange } from "../model/records/node-task.ts";
import type { Revision } from "../model/records/plan-record.ts";
import type { Rollout } from "../model/records/rollout.ts";
import type { UpgradeRecord } from "../model/records/upgrade-record.ts";
import { targetOf } from "../text/wording.ts";
import type { ClusterReader } from "./cluster-reader.ts";

/** The pause, windows and freezes that a cluster has in the fleet. A `run` on that cluster obeys them too. */
export interface Protections {
  /** The fleet's record of the cluster, whatever name the run gives it. */
  cluster: ClusterRecord;
  /** The applied Upgrades that select it and have freezes. */
  upgrades: UpgradeRecord[];
}

/** The records that concern one cluster under one Upgrade. */
export interface ClusterContext {
  now: number;
  upgrade: UpgradeRecord;
  /** The rollout that the cluster is in, which need not be the newest. */
  rollout: Rollout;
  cluster: ClusterRecord;
  /** Every stored Calendar, whichever clusters it selects. */
  calendars: Calendar[];
  /** Only for a run, on a cluster that the fleet has. */
  protections?: Protections;
  clusterRollout: ClusterRollout;
  /** Plan revisions, by digest. */
  revisions: Map<string, Revision>;
  /** For `fleetroll plan`: nothing is stored, and the preflight reports all that it finds. */
  preview?: true;
}

export interface PlanningContext extends ClusterContext {
  reader: ClusterReader;
  nodes: NodeView[];
  /** The tasks that earlier planning has recorded. */
  existing: NodeTask[];
}

/** What `step-cluster` loads from the table for one reconcile. */
export interface ReconcileRecords extends ClusterContext {
  /** This pipeline's name in the cluster's Lease. */
  holder: string;
  leaseMs: number;
  /** Another Upgrade that has the cluster's lock. */
  busyWith?: string;
  active: ActiveTask[];
  /** The first failed task, if there is one. */
  failed: NodeTask[];
  /** The next few tasks to start, in order. */
  next: NodeTask[];
}

export interface ReconcileContext extends ReconcileRecords {
  reader: ClusterReader;
}

/** An action as the engine decides it. The engine never sees a Secret's values, so the handler fills those in. */
export type PlannedAction = Action | ({ kind: "copySecret"; hash: string; resourceVersion?: string } & NamespacedName);

export interface ActionBatch {
  /** The id of the node's run that it belongs to. Absent for the cluster's own actions, such as taking the Lease. */
  run?: string;
  /** Sent in order until one does not succeed, or in parallel with `atOnce`. */
  actions: PlannedAction[];
  atOnce?: boolean;
  /** No action is sent after this. */
  expiresAt: number;
}

export interface BatchResult {
  batch: ActionBatch;
  outcomes: { action: PlannedAction; outcome: Outcome }[];
  /** An action got no answer, so it may or may not have taken effect. */
  unknown: boolean;
}

/** What a cluster with a slot waits for: one hook, or a first try at each silence. */
export type HookWait = Hook | "silences";

export interface Decision {
  clusterRollout: ClusterRollout;
  changes: TaskChange[];
  /** Executed only after the records are written. */
  batches: ActionBatch[];
  /** The cluster has to be planned before anything else starts. */
  plan?: boolean;
  /** When to reconcile again, if that is before the record's `due`. It is not stored, so a poll costs no write. */
  pollAt?: number;
  hookWait?: HookWait;
}

export function revisionOf({ revisions }: Pick<ClusterContext, "revisions">, digest: string): Revision {
  const revision = revisions.get(digest);
  if (!revision) throw new Error(`The Plan revision ${digest} was not loaded`);
  return revision;
}

/** How a command names the cluster, or one of its nodes. None can, in the preview of a `run` that has yet to exist. */
export function commandTarget({ preview, upgrade, clusterRollout }: ClusterContext, node?: string): string | undefined {
  return preview && upgrade.run ? undefined : targetOf({ ...clusterRollout, node });
}
