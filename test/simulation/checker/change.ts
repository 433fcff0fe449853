import type { CommandLog } from "./commands.ts";
import type { SentAction } from "./contract.ts";
import { isKubernetesPlan, recipePart } from "./notation.ts";
import type { JobManifest, NodeView, Plan } from "./product.d.ts";
import type { NodeRun, TrackedCluster, TrackedNode } from "./tracked-cluster.ts";

/** An action that has just changed a node, with everything that the rules need to check it. */
export interface Change {
  sent: SentAction;
  commands: CommandLog;
  tracked: TrackedCluster;
  fleet: TrackedCluster[];
  /** By the run id in a node's mark: who first set that mark, and when. */
  firstSeen: Map<string, { pipeline: string; upgrade: string; at: number }>;
  notedJobs: Set<string>;
  /** The stages in which a node has started, as `pipeline rollout stage`. */
  openedStages: Set<string>;
  /** The pause and abort commands that had returned when the action was sent. */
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
  /** Undefined if the node had no step mark, before or after the action. */
  nodeRun: NodeRun | undefined;
  /** Every version of the Plan that the run may have used. Empty for a recipe. */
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

/** Returns how the change breaks a promise, or undefined. */
export type Rule = (change: Change) => string | undefined;

/** A cordon or an `upgrade` Job, except to finish an upgrade that has already started. */
export function takesDown({ cordons, createsUpgradeJob, nodeRun }: Change): boolean {
  return (cordons || createsUpgradeJob) && !hasBegun(nodeRun);
}

export function hasBegun(nodeRun: NodeRun | undefined): boolean {
  return nodeRun?.begunAt !== undefined || nodeRun?.jobLost === true;
}

/** The current version of what the run upgrades. Undefined unless it upgrades Kubernetes. */
export function versionToChange({ nodeRun, plans, tracked, node }: Change): string | undefined {
  const part = recipePart(nodeRun?.plan ?? "");
  if (part === "apply" || part === "control-plane") return tracked.cluster.apiServerVersion(node.name);
  if (part === "pull" || part === "snapshot") return undefined;
  return part || (plans.length > 0 && plans.every(isKubernetesPlan)) ? node.kubeletVersion : undefined;
}

/**
 * Whether the node's state is older than the decision. A worker is not blamed for what changed after it read the node.
 */
export function wasKnown({ tracked, decidedSince }: Change, node: NodeView): boolean {
  return (tracked.states.get(node.name)?.changedAt ?? Infinity) < decidedSince;
}
