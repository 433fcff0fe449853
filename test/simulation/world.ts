import type { SandboxCluster } from "../../sandbox/cluster.ts";
import { SandboxFleet } from "../../sandbox/fleet.ts";
import type { VirtualTimeline } from "../../sandbox/timeline.ts";
import { ClusterError } from "../../shared/errors.ts";
import type { Agents } from "./agents/agents.ts";
import { createChecker } from "./checker/checker.ts";
import type { Checker, Violation } from "./checker/contract.ts";
import { CALL_FAULTS, type Counts, countIn, Faults, Injected } from "./faults/call-faults.ts";
import type { Sender } from "./faults/faulty-client.ts";
import type { Sabotage } from "./faults/sabotage.ts";
import { type FleetCluster, generateFleet, type Profile, pickProfile, type Theme } from "./generate-fleet.ts";
import { Random } from "./random.ts";
import { Scheduler } from "./scheduler.ts";
import { Trace } from "./trace.ts";

/** A Monday, at noon in UTC. */
export const START = Date.parse("2027-01-04T12:00:00Z");

interface WorldOptions {
  clockSkewMs: number;
  trace?: boolean;
  sabotage?: Sabotage;
  theme?: Theme;
  generate?: typeof generateFleet;
}

/** What all parts of one seed's simulation share. */
export class World {
  readonly random: Random;
  readonly scheduler: Scheduler;
  readonly timeline: VirtualTimeline;
  readonly faults: Faults<keyof typeof CALL_FAULTS>;
  readonly sabotage: Sabotage;
  readonly fleet: SandboxFleet;
  readonly profile: Profile;
  readonly fleetClusters: FleetCluster[];
  readonly clusters: SandboxCluster[];
  readonly checker: Checker;
  readonly clockSkewMs: number;
  /** Absent unless requested, so that `trace?.note(…)` formats nothing. */
  readonly trace: Trace | undefined;
  /** The nodes, as `cluster/node`, that a bad release makes flap permanently. */
  readonly flapping = new Set<string>();
  readonly reasons: Counts = {};
  readonly violations: Violation[] = [];
  /** Each undoes a lasting fault. They are called when the faults stop. */
  readonly cleanups: (() => void)[] = [];
  /** Each is called after every action that lands on a node, a pod or a Job. */
  readonly onAction: (() => void)[] = [];
  /** Called before a worker sends a cordon, an eviction or a Job. Returns how long to delay it, in ms. */
  beforeHazard: ((sender: Sender) => number) | undefined;
  /** Absent unless clusters are reached through agents. */
  agents: Agents | undefined;
  faultsStoppedAt: number | undefined;
  checkFails = false;
  /** Its Upgrades have hooks. Other themes have them in some seeds, chosen so as to leave the rest as they were. */
  readonly hasHooks: boolean;
  /** The probability of each fault at a hook's request. */
  hookFaultRate = 0;
  /** When a handler last recorded an event. */
  lastEventAt = START;

  constructor(seed: number, { clockSkewMs, trace, sabotage = {}, theme, generate = generateFleet }: WorldOptions) {
    this.sabotage = sabotage;
    this.hasHooks = seed % { hooks: 1, exceptions: 2, "going-back": 4 }[theme] === 0;
    this.random = new Random(seed);
    this.scheduler = new Scheduler(this.random, START);
    this.timeline = this.scheduler.timeline;
    this.clockSkewMs = clockSkewMs;
    this.faults = new Faults(CALL_FAULTS, this.random, (name, where) => {
      if (/^(callDelayed|shortPage|deadlineNear)$/.test(name)) this.trace?.detail(`fault ${name}: ${where}`);
      else this.trace?.note(`fault ${name}: ${where}`);
    });
    this.fleet = new SandboxFleet(this.timeline);
    this.profile = { ...pickProfile(this.random), theme };
    // Holds and expedites matter most where there are stages.
    if (theme === "exceptions") this.profile.hasCanary ||= this.random.chance(0.7);
    this.fleetClusters = generate(this.random, this.fleet, this.profile);
    this.clusters = this.fleetClusters.map(({ cluster }) => cluster);
    this.trace = trace ? new Trace(this.timeline, this.clusters) : undefined;
    this.checker = createChecker({
      clock: this.timeline,
      clusters: this.clusters,
      clockSkewMs,
      flapping: this.flapping,
    });
  }

  /** Counts the reason codes in a record or a reply. */
  sawReasonsIn(json: string): void {
    for (const [, reason] of json.matchAll(/"reason":"(\w+)"/g)) countIn(this.reasons, reason);
  }

  /** A handler may throw only because of an injected fault. Any other error is a violation. */
  sawError(where: string, error: unknown): void {
    if (error instanceof Injected || error instanceof ClusterError) return;
    this.trace?.note(`${where} threw ${error instanceof Error ? error.stack : error}`);
    this.violations.push({ promise: "Quiet", message: `${where} threw, with no fault to blame: ${error}` });
  }

  setChannel(url: string, version: string | undefined): void {
    if (version === undefined) this.fleet.channels.delete(url);
    else this.fleet.channels.set(url, version);
    this.checker.channelMoved(url, version);
  }

  /** Undoes a fault after that long, or when the faults stop if that comes first. */
  undoAfter(ms: number, undo: () => void): void {
    let undone = false;
    const cleanup = (): void => {
      if (undone) return;
      undone = true;
      undo();
      this.checker.resample();
    };
    this.timeline.after(ms, cleanup);
    this.cleanups.push(cleanup);
  }

  stopFaults(): void {
    this.trace?.note("the faults stop");
    this.faultsStoppedAt = this.timeline.now();
    this.faults.end();
    this.agents?.faults.end();
    for (const cleanup of this.cleanups) cleanup();
    this.checker.resample();
  }
}
