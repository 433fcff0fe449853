import TinyQueue from "tinyqueue";
import { once } from "../../data/collections.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ClusterState } from "../../model/records/cluster-rollout.ts";
import { plansDigest, type Rollout, type StageRecord, type StateCounts } from "../../model/records/rollout.ts";
import type { UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { calendarAt } from "../calendar/calendar.ts";
import { windowTooShort } from "../conditions/calendar.ts";
import { causedByCluster, stageInProgress, tooFarAhead } from "../conditions/rollout.ts";
import { type Assessment, assess, mayAllBeNewer, type RolloutContext } from "../rollout/assess.ts";
import { type Counts, countClusters, type StageAssessment, UNFINISHED_STATES } from "../rollout/assess-stage.ts";
import { freeSlots, withGrant } from "../rollout/slots.ts";
import { checkClusterMayStart } from "../rollout/stage-gate.ts";
import { currentWave, type Pace, type Progress, workThrough } from "./cluster-progress.ts";
import type { ForecastCluster } from "./clusters.ts";
import type { Openings } from "./openings.ts";

// Plays a rollout forward on a clock of its own. It moves the clusters between states, and leaves every decision about
// stages and slots to the functions that `advance-rollout` uses.

/** More than there are windows in any week. */
const MAX_MISSED_WINDOWS = 50;
/** A freeze or a hold until 9999 means for ever, and no reply can hold a time after that. */
export const HORIZON = Date.UTC(2200, 0);

export interface Scenario {
  now: number;
  upgrade: UpgradeRecord;
  rollout: Rollout;
  /** Those of a stage are in the order of their names. */
  clusters: ForecastCluster[];
  pace: Pace;
  approvalMs: number;
}

interface StageTimes {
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

/** Clusters of one stage that have the same windows, and so wait for them together. */
interface Line {
  windows?: Openings;
  /** By name, with the next one last. */
  members: Progress[];
  /** That of its next cluster. */
  order: number;
}

/** A stage's lines whose windows were open when they were last looked at, and whether they may start. */
interface Waiting {
  stage: string;
  expedited: boolean;
  lines: TinyQueue<Line>;
  mayStart: boolean;
}

function overtakenIn({ stages }: Assessment): Set<string> {
  const latest = stages.findLastIndex(({ record }) => record.openedAt !== undefined);
  const passed = stages.filter(({ record }, index) => index < latest && record.passedAt !== undefined);
  return new Set(passed.map(({ name }) => name));
}

class Playback {
  readonly #scenario: Scenario;
  readonly #context: RolloutContext;
  /** Many fall on the same moment, such as a window's opening. */
  readonly #timers = new Map<number, (() => void)[]>();
  readonly #moments = new TinyQueue<number>([], (a, b) => a - b);
  readonly #waiting: Waiting[] = [];
  readonly #times = new Map<string, StageTimes>();
  /** By when their calendars open. */
  readonly #blocked = new Map<number, Progress[]>();
  readonly #held = new Set<ForecastCluster>();
  /** The clusters that will never go on. */
  readonly #stopped: Pick<ForecastCluster, "name" | "stage" | "state" | "why">[];
  #assessment: Assessment;
  /** The stages whose assessment cannot change until their last cluster is done. */
  #steady = new Set<string>();
  /** The stages that a later one has followed. A cluster that comes late does not move their end. */
  #overtaken: Set<string>;
  #outdated = true;

  constructor(scenario: Scenario) {
    const { now, upgrade, rollout, clusters } = scenario;
    const stateCounts: StateCounts = new Map();
    this.#scenario = scenario;
    this.#context = { now, upgrade, rollout, stateCounts, slots: new Map() };
    this.#stopped = clusters.filter(({ state, why }) => state !== "ready" && why);
    for (const { stage, state, hasSlot } of clusters) {
      const counts = once(stateCounts, stage, (): Counts => ({}));
      counts[state] = (counts[state] ?? 0) + 1;
      if (hasSlot) this.#addSlots(stage, 1);
    }
    const skipped = clusters.filter(({ state }) => state === "skipped");
    if (mayAllBeNewer(upgrade, rollout, stateCounts) && skipped.every(({ why }) => why?.reason === "AlreadyNewer"))
      this.#context.allNewer = skipped[0]?.why;
    this.#assessment = assess(this.#context);
    this.#overtaken = overtakenIn(this.#assessment);
    this.#lineUp(clusters.filter(({ state }) => state === "ready"));
  }

  #lineUp(clusters: ForecastCluster[]): void {
    const ready: Progress[] = [];
    for (const [order, cluster] of clusters.entries()) {
      const progress = { cluster, order, wave: 0, started: 0, missedWindows: 0 };
      if (cluster.heldUntil !== undefined) this.#hold(progress, cluster.heldUntil);
      else if (cluster.hasSlot) this.#work(progress, true);
      else ready.push(progress);
    }
    this.#enqueue(ready);
  }

  #hold(progress: Progress, until: number): void {
    const { cluster } = progress;
    // A rollback waits for a held cluster.
    const state = this.#context.rollout.rollback ? "blocked" : "held";
    if (cluster.hasSlot) this.#addSlots(cluster.stage, -1);
    this.#move(cluster.stage, "ready", state);
    this.#held.add(cluster);
    if (until >= HORIZON) this.#stopped.push({ ...cluster, state });
    else
      this.#at(until, () => {
        this.#held.delete(cluster);
        this.#move(cluster.stage, state, "ready");
        this.#return(progress);
      });
  }

  #at(at: number, run: () => void): void {
    const timers = this.#timers.get(at);
    if (timers) timers.push(run);
    else {
      this.#timers.set(at, [run]);
      this.#moments.push(at);
    }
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
    if (!this.#steady.has(stage) || (to === "succeeded" && countClusters(counts, UNFINISHED_STATES) === 0))
      this.#outdated = true;
  }

  #timesOf(stage: string): StageTimes {
    return once(this.#times, stage, () => ({}));
  }

  #waitingFor({ stage, expedited: request }: ForecastCluster): Waiting {
    const expedited = request !== undefined;
    const known = this.#waiting.find((each) => each.stage === stage && each.expedited === expedited);
    if (known) return known;
    const waiting = { stage, expedited, lines: new TinyQueue<Line>([], (a, b) => a.order - b.order), mayStart: false };
    this.#waiting[expedited ? "unshift" : "push"](waiting);
    this.#outdated = true;
    return waiting;
  }

  #enqueue(ready: Progress[]): void {
    const lines = new Map<Waiting, Map<Openings | undefined, Line>>();
    for (const progress of ready.sort((a, b) => b.order - a.order)) {
      const calendar = currentWave(progress)?.calendar;
      const windows = calendar && this.#scenario.pace.windows(calendar);
      const ofStage = once(lines, this.#waitingFor(progress.cluster), () => new Map<Openings | undefined, Line>());
      const line = once(ofStage, windows, (): Line => ({ windows, members: [], order: 0 }));
      line.members.push(progress);
      line.order = progress.order;
    }
    for (const [waiting, ofStage] of lines) for (const line of ofStage.values()) waiting.lines.push(line);
  }

  /** Takes the line out until its windows open. If they never do, each of its clusters finds that out for itself. */
  #blockLine({ stage, lines }: Waiting, line: Line): boolean {
    const { now } = this.#context;
    const opensAt = line.windows?.(now)?.start ?? now;
    if (opensAt <= now) return false;
    this.#move(stage, "ready", "blocked", line.members.length);
    this.#at(opensAt, () => {
      this.#move(stage, "blocked", "ready", line.members.length);
      lines.push(line);
    });
    return true;
  }

  /** The same for one cluster, by its whole calendar. */
  #blockCluster(progress: Progress): boolean {
    const { now } = this.#context;
    const { name, stage } = progress.cluster;
    const calendar = currentWave(progress)?.calendar;
    const tooShort = progress.missedWindows > MAX_MISSED_WINDOWS;
    const opensAt = tooShort
      ? HORIZON
      : calendar
        ? (this.#scenario.pace.openings(calendar)(now)?.start ?? HORIZON)
        : now;
    if (opensAt <= now) return false;
    this.#move(stage, "ready", "blocked");
    if (opensAt < HORIZON) once(this.#blocked, opensAt, () => this.#unblockAt(opensAt)).push(progress);
    // Only a stage's first is ever named, and the search for the reason may go through a year.
    else if (!this.#stopped.some((each) => each.stage === stage && each.state === "blocked")) {
      const closed = calendar && calendarAt(calendar, now);
      this.#stopped.push({ name, stage, state: "blocked", why: tooShort || closed?.open ? windowTooShort() : closed });
    }
    return true;
  }

  #unblockAt(opensAt: number): Progress[] {
    const blocked: Progress[] = [];
    this.#at(opensAt, () => {
      this.#blocked.delete(opensAt);
      for (const { cluster } of blocked) this.#move(cluster.stage, "blocked", "ready");
      this.#enqueue(blocked);
    });
    return blocked;
  }

  #return(progress: Progress): void {
    if (!this.#blockCluster(progress)) this.#enqueue([progress]);
  }

  #work(progress: Progress, resumes = false): void {
    const { now } = this.#context;
    const { stage } = progress.cluster;
    const until = workThrough(progress, now, this.#scenario.pace, resumes);
    const times = this.#timesOf(stage);
    times.start ??= now;
    if (!this.#overtaken.has(stage)) times.end = Math.max(times.end ?? until, until);
    this.#move(stage, "ready", "running");
    this.#at(until, () => {
      const finished = currentWave(progress) === undefined;
      this.#addSlots(stage, -1);
      this.#move(stage, "running", finished ? "succeeded" : "ready");
      if (!finished) this.#return(progress);
    });
  }

  #admit(waiting: Waiting, stage: StageAssessment): void {
    const { lines, expedited } = waiting;
    const context = this.#context;
    while (lines.length > 0 && freeSlots(context, this.#assessment.stages, stage) > 0) {
      const line = lines.pop();
      const progress = line && !this.#blockLine(waiting, line) && line.members.pop();
      if (!progress) continue;
      const following = line.members.at(-1);
      if (following) lines.push({ ...line, order: following.order });
      if (this.#blockCluster(progress)) continue;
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
    this.#overtaken = overtakenIn(this.#assessment);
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
      if (this.#moments.peek() === now) {
        for (const run of this.#timers.get(now) ?? []) run();
        this.#timers.delete(now);
        this.#moments.pop();
      }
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
    const cluster = inStage.find(({ state }) => state === culprit?.standing) ?? inStage[0];
    return cluster?.why ? causedByCluster(cluster.name, cluster.why) : (why ?? stageInProgress(stage ?? ""));
  }

  run(): Outcome {
    const context = this.#context;
    let tooFar: Condition | undefined;
    for (this.#settle(); this.#assessment.phase === "Pending" || this.#assessment.phase === "Running"; this.#settle()) {
      const soaks = this.#assessment.stages.flatMap(
        ({ why, requeueAt }) => (why?.reason === "Soaking" && requeueAt) || [],
      );
      const next = Math.min(this.#moments.peek() ?? Infinity, ...soaks);
      if (next >= HORIZON) {
        if (next < Infinity) tooFar = tooFarAhead();
        break;
      }
      context.now = next;
      if (soaks.includes(next)) this.#outdated = true;
    }
    const { phase, stages } = this.#assessment;
    const result = phase === "Succeeded" ? { end: context.now } : { why: tooFar ?? this.#whyStopped() };
    return { ...result, stages, times: this.#times, held: [...this.#held] };
  }
}

export function play(scenario: Scenario): Outcome {
  return new Playback(scenario).run();
}
