import TinyQueue from "tinyqueue";
import { once } from "../../data/collections.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ClusterState } from "../../model/records/cluster-rollout.ts";
import { plansDigest, type Rollout, type StageRecord, type StateCounts } from "../../model/records/rollout.ts";
import type { UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { type ClusterCalendar, calendarAt } from "../calendar/calendar.ts";
import { windowTooShort } from "../conditions/calendar.ts";
import { causedByCluster, stageInProgress } from "../conditions/rollout.ts";
import { type Assessment, assess, mayAllBeNewer, type RolloutContext } from "../rollout/assess.ts";
import { type Counts, countClusters, type StageAssessment, UNFINISHED_STATES } from "../rollout/assess-stage.ts";
import { freeSlots, withGrant } from "../rollout/slots.ts";
import { checkClusterMayStart } from "../rollout/stage-gate.ts";
import { currentWave, type Pace, type Progress, workThrough } from "./cluster-progress.ts";
import type { ForecastCluster } from "./clusters.ts";

// Plays a rollout forward on a clock of its own. It moves the clusters between states, and leaves every decision about
// stages and slots to the functions that `advance-rollout` uses.

/** More than there are windows in any week. */
const MAX_MISSED_WINDOWS = 50;

export interface Scenario {
  now: number;
  upgrade: UpgradeRecord;
  rollout: Rollout;
  clusters: ForecastCluster[];
  pace: Pace;
  approvalMs: number;
}

export interface StageTimes {
  start?: number;
  end?: number;
  approvalAt?: number;
}

export interface Outcome {
  end?: number;
  /** Why there is no end. */
  why?: Condition;
  stages: StageAssessment[];
  times: Map<string, StageTimes>;
  /** The clusters that are still held at the end. */
  held: ForecastCluster[];
}

/** Clusters of one stage, by name, that have the same calendar, and so wait for it together. */
interface Line {
  stage: string;
  members: Progress[];
  next: number;
}

function byName(a: Line, b: Line): number {
  return (a.members[a.next]?.cluster.name ?? "") < (b.members[b.next]?.cluster.name ?? "") ? -1 : 1;
}

/** The lines whose calendar was open when it was last looked at, and whether their stage lets them start. */
interface Waiting {
  stage: string;
  expedited: boolean;
  lines: TinyQueue<Line>;
  mayStart: boolean;
}

class Playback {
  readonly #scenario: Scenario;
  readonly #context: RolloutContext;
  readonly #timers = new TinyQueue<{ at: number; run(): void }>([], (a, b) => a.at - b.at);
  readonly #waiting: Waiting[] = [];
  readonly #times = new Map<string, StageTimes>();
  readonly #held = new Set<ForecastCluster>();
  /** The clusters that will never go on. */
  readonly #stopped: Pick<ForecastCluster, "name" | "stage" | "standing" | "why">[];
  #assessment: Assessment;
  /** The stages whose assessment cannot change until their last cluster is done. */
  #steady = new Set<string>();
  #outdated = true;

  constructor(scenario: Scenario) {
    const { now, upgrade, rollout, clusters } = scenario;
    const stateCounts: StateCounts = new Map();
    this.#scenario = scenario;
    this.#context = { now, upgrade, rollout, stateCounts, slots: new Map() };
    this.#stopped = clusters.filter(({ standing, why }) => standing !== "ready" && why);
    for (const { stage, standing, hasSlot } of clusters) {
      const counts = once(stateCounts, stage, (): Counts => ({}));
      counts[standing] = (counts[standing] ?? 0) + 1;
      if (hasSlot) this.#addSlots(stage, 1);
    }
    const skipped = clusters.filter(({ standing }) => standing === "skipped");
    if (mayAllBeNewer(upgrade, rollout, stateCounts) && skipped.every(({ why }) => why?.reason === "AlreadyNewer"))
      this.#context.allNewer = skipped[0]?.why;
    this.#assessment = assess(this.#context);
    this.#lineUp(clusters.filter(({ standing }) => standing === "ready"));
  }

  #lineUp(clusters: ForecastCluster[]): void {
    const lines = new Map<string, Map<ClusterCalendar | undefined, Line>>();
    for (const cluster of clusters) {
      const { stage, hasSlot, heldUntil, expedited, waves } = cluster;
      const progress = { cluster, wave: 0, started: 0, missedWindows: 0 };
      if (hasSlot && heldUntil === undefined) this.#work(progress, true);
      else if (heldUntil !== undefined) this.#hold(progress, heldUntil);
      else if (expedited || waves.length === 0) this.#enqueue(lineOf(progress));
      else {
        const ofStage = once(lines, stage, () => new Map<ClusterCalendar | undefined, Line>());
        once(ofStage, waves[0]?.calendar, (): Line => ({ stage, members: [], next: 0 })).members.push(progress);
      }
    }
    for (const ofStage of lines.values()) for (const line of ofStage.values()) this.#enqueue(line);
  }

  #hold(progress: Progress, until: number): void {
    const { cluster } = progress;
    // A rollback waits for a held cluster.
    const state = this.#context.rollout.rollback ? "blocked" : "held";
    if (cluster.hasSlot) this.#addSlots(cluster.stage, -1);
    this.#move(cluster.stage, "ready", state);
    this.#held.add(cluster);
    this.#at(until, () => {
      this.#held.delete(cluster);
      this.#move(cluster.stage, state, "ready");
      this.#enqueueIfOpen(lineOf(progress));
    });
  }

  #at(at: number, run: () => void): void {
    this.#timers.push({ at, run });
  }

  #addSlots(stage: string, amount: number): void {
    const { slots } = this.#context;
    const held = (slots.get(stage) ?? 0) + amount;
    if (held > 0) slots.set(stage, held);
    else slots.delete(stage);
  }

  #move(stage: string, from: ClusterState, to: ClusterState, amount = 1): void {
    const counts = this.#context.stateCounts.get(stage) ?? {};
    counts[from] = (counts[from] ?? 0) - amount;
    counts[to] = (counts[to] ?? 0) + amount;
    if (!this.#steady.has(stage) || countClusters(counts, UNFINISHED_STATES) === 0) this.#outdated = true;
  }

  #timesOf(stage: string): StageTimes {
    return once(this.#times, stage, () => ({}));
  }

  #enqueue(line: Line): void {
    const { stage } = line;
    const expedited = line.members[0]?.cluster.expedited !== undefined;
    let waiting = this.#waiting.find((each) => each.stage === stage && each.expedited === expedited);
    if (!waiting) {
      waiting = { stage, expedited, lines: new TinyQueue<Line>([], byName), mayStart: false };
      this.#waiting[expedited ? "unshift" : "push"](waiting);
      this.#outdated = true;
    }
    waiting.lines.push(line);
  }

  #enqueueIfOpen(line: Line): void {
    if (!this.#blockIfClosed(line)) this.#enqueue(line);
  }

  /** Takes the line out until its calendar opens. */
  #blockIfClosed(line: Line): boolean {
    const { now } = this.#context;
    const { stage, members, next } = line;
    const first = members[next];
    const calendar = first && currentWave(first)?.calendar;
    if (!calendar) return false;
    const span = this.#scenario.pace.openings(calendar)(now);
    const tooShort = first.missedWindows > MAX_MISSED_WINDOWS;
    if (span && span.start <= now && !tooShort) return false;
    const size = members.length - next;
    this.#move(stage, "ready", "blocked", size);
    if (span && !tooShort) {
      this.#at(span.start, () => {
        this.#move(stage, "blocked", "ready", size);
        this.#enqueue(line);
      });
      return true;
    }
    const closed = calendarAt(calendar, now);
    const why = tooShort || closed.open ? windowTooShort() : closed;
    this.#stopped.push({ name: first.cluster.name, stage, standing: "blocked", why });
    return true;
  }

  #work(progress: Progress, resumes = false): void {
    const { now } = this.#context;
    const { stage } = progress.cluster;
    const until = workThrough(progress, now, this.#scenario.pace, resumes);
    const times = this.#timesOf(stage);
    times.start ??= now;
    times.end = Math.max(times.end ?? until, until);
    this.#move(stage, "ready", "running");
    this.#at(until, () => {
      const finished = currentWave(progress) === undefined;
      this.#addSlots(stage, -1);
      this.#move(stage, "running", finished ? "succeeded" : "ready");
      if (!finished) this.#enqueueIfOpen(lineOf(progress));
    });
  }

  #admit({ lines, expedited }: Waiting, stage: StageAssessment): void {
    const context = this.#context;
    while (lines.length > 0 && freeSlots(context, this.#assessment.stages, stage) > 0) {
      const line = lines.pop();
      const progress = line && !this.#blockIfClosed(line) && line.members[line.next++];
      if (!progress) continue;
      if (line.next < line.members.length) lines.push(line);
      if (!this.#steady.has(stage.name))
        context.rollout = {
          ...context.rollout,
          worked: true,
          stages: withGrant(context.rollout, stage.name, context.now, !expedited),
        };
      this.#addSlots(stage.name, 1);
      this.#work(progress);
    }
  }

  #editStage(name: string, change: Partial<StageRecord>): void {
    const { rollout } = this.#context;
    const stages = rollout.stages.map((record) => (record.name === name ? { ...record, ...change } : record));
    this.#context.rollout = { ...rollout, stages };
    this.#outdated = true;
  }

  /** Every check of a cluster passes at once, and every approval comes. */
  #answer({ name, record, why, needsFinalCheck, recheck }: StageAssessment): void {
    const { now, rollout } = this.#context;
    if (needsFinalCheck) this.#editStage(name, { lastLookAt: now });
    if (recheck !== undefined) this.#editStage(name, { recheckAt: now });
    if (why?.reason !== "ApprovalNeeded" || this.#timesOf(name).approvalAt !== undefined) return;
    const before = this.#assessment.stages[this.#assessment.stages.findIndex((stage) => stage.name === name) - 1];
    const approvalAt = record.asked === undefined ? now : (before?.record.passedAt ?? rollout.createdAt);
    this.#timesOf(name).approvalAt = approvalAt;
    const at = Math.max(now, approvalAt + this.#scenario.approvalMs);
    this.#at(at, () => this.#editStage(name, { approval: { by: "", at, plans: plansDigest(rollout) } }));
  }

  #reassess(): void {
    const context = this.#context;
    this.#outdated = false;
    this.#assessment = assess(context);
    const { stages } = this.#assessment;
    const removed = context.rollout.stages.filter((record) => !stages.some(({ name }) => name === record.name));
    context.rollout = { ...context.rollout, stages: [...stages.map(({ record }) => record), ...removed] };
    for (const stage of stages) this.#answer(stage);
    const waits = stages.some(({ record }) => record.waitsFor !== undefined);
    const steady = stages.filter(
      ({ record, culprit }) => !waits && culprit && record.openedAt !== undefined && record.doneAt === undefined,
    );
    this.#steady = new Set(steady.map(({ name }) => name));
    for (const waiting of this.#waiting) {
      const { stage, expedited } = waiting;
      const place = { stage, expedited: expedited ? {} : undefined };
      const waitsFor = stages.find(({ name }) => name === stage)?.record.waitsFor;
      waiting.mayStart =
        !checkClusterMayStart(context.upgrade, context.rollout, place) && (expedited || waitsFor === undefined);
    }
  }

  /** Does all that happens at this moment. */
  #settle(): void {
    const { now } = this.#context;
    do {
      while ((this.#timers.peek()?.at ?? Infinity) <= now) this.#timers.pop()?.run();
      while (this.#outdated) this.#reassess();
      for (const waiting of this.#waiting) {
        const stage = waiting.mayStart && this.#assessment.stages.find(({ name }) => name === waiting.stage);
        if (stage) this.#admit(waiting, stage);
      }
    } while (this.#outdated);
  }

  #whyStopped(): Condition {
    const { why, culprit, stages } = this.#assessment;
    const waitsFor = stages.find(({ record }) => record.waitsFor !== undefined)?.record.waitsFor;
    const stage = culprit?.stage ?? waitsFor;
    const inStage = this.#stopped.filter((each) => each.stage === stage);
    const cluster = inStage.find(({ standing }) => standing === culprit?.standing) ?? inStage[0];
    return cluster?.why ? causedByCluster(cluster.name, cluster.why) : (why ?? stageInProgress(stage ?? ""));
  }

  run(): Outcome {
    const context = this.#context;
    for (this.#settle(); this.#assessment.phase === "Pending" || this.#assessment.phase === "Running"; this.#settle()) {
      const soaks = this.#assessment.stages.flatMap(
        ({ why, requeueAt }) => (why?.reason === "Soaking" && requeueAt) || [],
      );
      const next = Math.min(this.#timers.peek()?.at ?? Infinity, ...soaks);
      if (next === Infinity) break;
      context.now = next;
      if (soaks.includes(next)) this.#outdated = true;
    }
    const { phase, stages } = this.#assessment;
    const result = phase === "Succeeded" ? { end: context.now } : { why: this.#whyStopped() };
    return { ...result, stages, times: this.#times, held: [...this.#held] };
  }
}

function lineOf(progress: Progress): Line {
  return { stage: progress.cluster.stage, members: [progress], next: 0 };
}

export function play(scenario: Scenario): Outcome {
  return new Playback(scenario).run();
}
