import type { CommandLog } from "./commands.ts";
import type { SentAction } from "./contract.ts";
import { isKubernetesPlan, recipePart } from "./notation.ts";
import type { JobManifest, NodeView, Plan } from "./product.d.ts";
import type { NodeRun, TrackedCluster, TrackedNode } from "./tracked-cluster.ts";

/** An action that has just changed a node, with all that the promises are judged by. */
export interface Change {
  sent: SentAction;
  commands: CommandLog;
  tracked: TrackedCluster;
  fleet: TrackedCluster[];
  /** By the id in a node's mark, who first put it there, and when. */
  firstSeen: Map<string, { pipeline: string; upgrade: string; at: number }>;
  notedJobs: Set<string>;
  /** By pipeline, rollout and stage, those in which a node has begun. */
  openedStages: Set<string>;
  /** The orders to stop that had returned when it was sent. */
  stops: CommandLog["entries"];
  now: number;
  clockSkewMs: number;
  /** The earliest time at which it can have been decided. */
  decidedSince: number;
  /** As `cluster/node`. */
  label: string;
  before: NodeView;
  node: NodeView;
  nodes: NodeView[];
  state: TrackedNode;
  /** Undefined if the node was not marked as being worked on, before or after. */
  nodeRun: NodeRun | undefined;
  /** Every form that the passage's Plan may have had for it. None for a recipe's. */
  plans: Plan[];
  opens: boolean;
  closes: boolean;
  cordons: boolean;
  uncordons: boolean;
  job: JobManifest | undefined;
  createsUpgradeJob: boolean;
  /** It labels the node as finished. */
  finishes: boolean;
}

/** Tells in what way the move breaks one promise, if it does. */
export type Rule = (change: Change) => string | undefined;

/** A cordon or an `upgrade` Job, other than to see through an upgrade that has begun. */
export function takesDown({ cordons, createsUpgradeJob, nodeRun }: Change): boolean {
  return (cordons || createsUpgradeJob) && !hasBegun(nodeRun);
}

export function hasBegun(nodeRun: NodeRun | undefined): boolean {
  return nodeRun?.begunAt !== undefined || nodeRun?.jobLost === true;
}

/** The version that the passage is to change, as it is now. Undefined unless it upgrades Kubernetes. */
export function versionToChange({ nodeRun, plans, tracked, node }: Change): string | undefined {
  const part = recipePart(nodeRun?.plan ?? "");
  if (part === "apply" || part === "control-plane") return tracked.cluster.apiServerVersion(node.name);
  if (part === "pull" || part === "snapshot") return undefined;
  return part || (plans.length > 0 && plans.every(isKubernetesPlan)) ? node.kubeletVersion : undefined;
}

/** No worker can be blamed for what happened to a node after it had looked. */
export function wasKnown({ tracked, decidedSince }: Change, node: NodeView): boolean {
  return (tracked.states.get(node.name)?.changedAt ?? Infinity) < decidedSince;
}
