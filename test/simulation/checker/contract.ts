import type { Action, Api, Clock, Event, Outcome, Resource, SandboxCluster } from "./product.d.ts";

// All that the simulation's driver and its checker know of each other. `createChecker` is in checker.ts.
//
// The checker understands these features, and throws on a resource that has another which bears on a promise:
//
//   Plan     version or channel, concurrency, nodeSelector, cordon, drain, prepare, window (HH:MM), postCompleteDelay,
//            jobActiveDeadlineSecs, serviceAccountName; Kubernetes upgrades by image or annotation. No secrets, and no
//            digest annotation.
//   Upgrade  clusters, plans, kubernetes (all three distributions; a version or a channel's URL, via, snapshot, revert,
//            jobTimeout), os, poll,
//            minReleaseAge, excludeVersions, schedule, windows (HH:MM), freezes, override, strategy, stages, ignore and
//            notify. Hooks and checks too, if they pass once the faults have stopped.
//            No strategy.health.ignore.
//   Cluster  labels, timeZone, windows, freezes and paused.
//   Calendar clusters, windows and freezes.
//   Versions are vX.Y.Z, with +k3sN or +rke2rN or bare; a Plan that is no Kubernetes upgrade may have any.
//
// What people do in a cluster (a cordon, a deleted Job, a node that joins) it sees in the sandbox, and is not told.

export const PROMISES = [
  "Budget",
  "Quorum",
  "Skew",
  "Once",
  "Verified",
  "Cordons",
  "Calendar",
  "NeverSilent",
  "Unharmed",
  "Evidence",
] as const;
export type PromiseName = (typeof PROMISES)[number];

export interface Violation {
  /** `Quiet` is for the queues, once the faults have stopped. */
  promise: PromiseName | "Quiet";
  /** One sentence, which names the cluster and the node. */
  message: string;
}

export interface CheckerSetup {
  /** The true time, which the sandbox goes by. */
  clock: Clock;
  /** They must keep their history. Each is imported under its own name. */
  clusters: SandboxCluster[];
  /** The most by which a worker's clock is ever off the true time. */
  clockSkewMs: number;
  /** The nodes, as `cluster/node`, that keep flapping whatever fleetroll does. */
  flapping: ReadonlySet<string>;
}

/** A call of the API, with its input. */
export type UserCommand =
  | { kind: "import"; cluster: string; labels?: Record<string, string> }
  | { kind: "apply"; resources: Resource[] }
  | { kind: "delete"; what: "clusters" | "calendars" | "plans" | "upgrades"; name: string }
  | { kind: "pause" | "resume" | "abort"; upgrade: string }
  | { kind: "pauseAll" | "resumeAll" }
  | { kind: "rollback"; upgrade: string; cluster?: string; node?: string; ignore?: "Frozen"[] }
  | { kind: "hold"; cluster: string; until: string }
  | { kind: "unhold"; cluster: string }
  | { kind: "label"; cluster: string; set: Record<string, string> }
  | { kind: "expedite"; upgrade: string; cluster: string; ignoreCalendar?: boolean }
  | { kind: "approve"; upgrade: string; stage: string }
  | { kind: "retry" | "skip"; upgrade: string; cluster?: string; node?: string; stage?: string };

/** `refused` changed nothing. `unknown` may or may not have been stored, as after a crash, and will not be later. */
export type Reply = "acknowledged" | "refused" | "unknown";

export interface SentAction {
  /** The name of the home whose worker sent it. */
  pipeline: string;
  /** The Upgrade in the message that the worker was handling. */
  upgrade: string;
  /** The true time at which the worker took that message. */
  handledSince: number;
  /** Through an agent: for how long a pause of its Upgrade or its Cluster had been stored when it was sent. */
  pausedForMs?: number;
  /** Through an agent: the longest that its link has lately been measured at, in whole seconds. */
  roundTripMs?: number;
  cluster: string;
  action: Action;
}

/** An event that a handler has just stored. */
export interface StoredEvent extends Pick<SentAction, "pipeline" | "handledSince"> {
  event: Event;
}

/** A call of an `http` hook. */
export interface HookDelivery extends Pick<SentAction, "pipeline" | "handledSince"> {
  at: number;
  accepted: boolean;
  /** The worker was told that it was accepted. */
  answered: boolean;
  timestamp: string;
  data: { id: string; hook: string; maintenance: string; upgrade: string; cluster: string; outcome?: string };
}

/** One home, after the faults have stopped and it has had time to do all it can. */
export interface FinalState {
  pipeline: string;
  /** Called with no faults, and without the clock moving. */
  api: Pick<Api, "status" | "explain" | "listUpgrades" | "listNodes">;
  deadLetters: number;
  /** Those that are active in its Alertmanager. */
  silences: { upgrade: string; cluster: string }[];
  /** The labels of those that fire in its pager. */
  alerts: Record<string, string>[];
  /** The release is good, and no fault occurred that could fail or block it. */
  faultless: boolean;
  /** How many messages its handlers took in the final period, in which nothing happened in any cluster. */
  idlePeriod: { ms: number; messages: number };
}

export interface Checker {
  /** Call this before the command runs, and its result once the command is over. One home's commands do not overlap. */
  commandBegins(pipeline: string, command: UserCommand): (reply: Reply) => void;
  /** Also for a channel's first answer. Undefined while it is down. */
  channelMoved(url: string, version: string | undefined): void;
  /** Called as an action leaves a worker or an agent. */
  actionSent(sent: SentAction): void;
  /**
   * Call this just before the sandbox executes the action. Call its result with the sandbox's outcome (undefined if it
   * rejected), whatever the worker is told, before anything else happens in that cluster.
   */
  actionLands(sent: SentAction): (outcome: Outcome | undefined) => void;
  /** That home has no running agent in that cluster, or the agent's network is down. */
  agentAway(pipeline: string, cluster: string, away: boolean): void;
  /** A watch of that cluster has fallen behind. */
  watchLags(cluster: string): void;
  /** A home has recorded that this Job exists. */
  jobNoted(name: string): void;
  eventStored(eventStored: StoredEvent): void;
  hookCalled(delivery: HookDelivery): void;
  /** Call this after changing a cluster in a way that its history may not show. */
  resample(): void;
  /** The violations since the last call. Nearly free when no cluster's history has grown. */
  afterStep(): Violation[];
  /** Checks that every rollout has ended or waits for a true reason, and that the queues are quiet. */
  atEnd(finalStates: FinalState[]): Promise<Violation[]>;
}
