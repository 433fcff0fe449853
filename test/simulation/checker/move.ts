import type { SentAction } from "./contract.ts";
import type { Ledger, NodeLife, Passage } from "./ledger.ts";
import { isKubernetesPlan, recipePart } from "./nodes.ts";
import type { Orders } from "./orders.ts";
import type { JobManifest, NodeView, Plan } from "./product.d.ts";

/** An action that has just changed a node, with all that the promises are judged by. */
export interface Move {
  sent: SentAction;
  orders: Orders;
  ledger: Ledger;
  fleet: Ledger[];
  /** By the id in a node's mark, who first put it there, and when. */
  firstSeen: Map<string, { pipeline: string; upgrade: string; at: number }>;
  notedJobs: Set<string>;
  /** By pipeline, rollout and stage, those in which a node has begun. */
  openedStages: Set<string>;
  /** The orders to stop that had returned when it was sent. */
  stops: Orders["acts"];
  now: number;
  clockSkewMs: number;
  /** The earliest time at which it can have been decided. */
  decidedSince: number;
  /** As `cluster/node`. */
  place: string;
  before: NodeView;
  node: NodeView;
  nodes: NodeView[];
  life: NodeLife;
  /** Undefined if the node was not marked as being worked on, before or after. */
  passage: Passage | undefined;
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
export type Judge = (move: Move) => string | undefined;

/** A cordon or an `upgrade` Job, other than to see through an upgrade that has begun. */
export function takesDown({ cordons, createsUpgradeJob, passage }: Move): boolean {
  return (cordons || createsUpgradeJob) && !hasBegun(passage);
}

export function hasBegun(passage: Passage | undefined): boolean {
  return passage?.begunAt !== undefined || passage?.jobLost === true;
}

/** The version that the passage is to change, as it is now. Undefined unless it upgrades Kubernetes. */
export function versionToChange({ passage, plans, ledger, node }: Move): string | undefined {
  const part = recipePart(passage?.plan ?? "");
  if (part === "apply" || part === "control-plane") return ledger.cluster.apiServerVersion(node.name);
  if (part === "pull" || part === "snapshot") return undefined;
  return part || (plans.length > 0 && plans.every(isKubernetesPlan)) ? node.kubeletVersion : undefined;
}

/** No worker can be blamed for what happened to a node after it had looked. */
export function wasKnown({ ledger, decidedSince }: Move, node: NodeView): boolean {
  return (ledger.lives.get(node.name)?.changedAt ?? Infinity) < decidedSince;
}
