import { silenceWarnings } from "../../shared/engine/cluster/hook-steps.ts";
import { phaseOf } from "../../shared/engine/cluster-state.ts";
import { pinCommands } from "../../shared/engine/conditions/commands.ts";
import type { Progress } from "../../shared/handler-context.ts";
import type { Status } from "../../shared/model/api/views.ts";
import { displayPhase } from "../../shared/model/phases.ts";
import type { Condition } from "../../shared/model/reasons.ts";
import { rolloutName } from "../../shared/model/records/rollout.ts";
import { type Clock, MINUTE, SECOND } from "../../shared/time/clock.ts";
import { MAX_UNCOVERED } from "../output/findings.ts";
import { formatExpectedEnd, formatTargets, formatUntil, headline, isMidStep, repeats } from "../output/status.ts";

interface State extends Pick<Status, "reason" | "message" | "waiting"> {
  phase: string;
  /** Left over from an earlier command. It is being checked again, and is logged only if it persists. */
  inherited?: boolean;
}

export interface Change {
  line: string;
  /** Still of interest after the next change, so the live display keeps it above the board. */
  permanent: boolean;
}

/** A node, a cluster, a stage or an Upgrade, as it was last seen. */
interface Subject {
  name: string;
  state: State;
  permanent: boolean;
  /** Until then, a new message for the same phase and reason is not logged. */
  quietUntil: number;
}

/** These last a moment, and the line that follows says more. */
const TRANSIENT: State["reason"][] = ["InProgress", "Planning", "Resolving", "Queued"];
/** These usually do too. They are logged only if they persist. */
const BRIEF: State["reason"][] = ["WaitingForJob", "Releasing"];
const ROUTINE: State["reason"][] = ["JobRunning", "Draining", "Verifying", "Releasing", "WaitingForSlot"];

const SETTLE_MS = 3 * SECOND;
const REPEAT_MS = 30 * SECOND;
const MIN_NEWS_MS = 5 * MINUTE;

function formatLine(name: string, state: State): string {
  const until = formatUntil(state);
  const brief = until && state.message?.includes(until) ? { ...state, waiting: undefined } : state;
  return `${headline(name, brief)}${state.message === undefined ? "" : `. ${state.message}`}`;
}

/** Turns a rollout's statuses and progress into one line for each change. */
export class ChangeLog {
  readonly #write: (change: Change) => void;
  readonly #clock: Clock;
  readonly #subjects = new Map<string, Subject>();
  readonly #deferred = new Set<Subject>();
  readonly #logged = new Set<string>();
  readonly #seenUpgrades = new Set<string>();
  readonly #expectedEnds = new Map<string, number>();
  readonly #beganAt: number;
  #lastMessage: string | undefined;

  constructor(write: (change: Change) => void, clock: Clock) {
    this.#write = write;
    this.#clock = clock;
    this.#beganAt = clock.now();
  }

  /** From the handlers in this process, which miss no change. */
  progress({ clusterRollout, changes }: Progress): void {
    const { upgrade, cluster } = clusterRollout;
    // As in a status, so that a message is known again when a status repeats it.
    const rollout = rolloutName({ upgrade, number: clusterRollout.rollout });
    const pinned = (why?: Condition): Condition | undefined =>
      why && { ...why, message: pinCommands(why.message, rollout) };
    this.#warnings(
      `${cluster}: `,
      clusterRollout.planned?.warnings.map((each) => pinCommands(each, rollout)),
    );
    this.#warnings(`${cluster}: `, silenceWarnings({ clusterRollout }));
    for (const { before, after } of changes) {
      if (!after) continue;
      const released = before?.run?.ending?.phase === "Pending" && !after.run;
      const message = released ? `Node ${after.node} is no longer being upgraded, and is Pending again.` : undefined;
      // Planning writes a task for every node, and most of them have nothing to log.
      if (before?.run || after.run || after.why)
        this.#node(upgrade, cluster, after.node, after.plan, { phase: after.phase, message, ...pinned(after.why) });
      this.#warnings(
        `${cluster}: `,
        after.warnings?.map((each) => pinCommands(each, rollout)),
      );
    }
    const phase = phaseOf(clusterRollout.standing);
    const inherited = phase === "Blocked" && clusterRollout.since < this.#beganAt;
    this.#cluster(upgrade, cluster, { phase, ...pinned(clusterRollout.why), inherited });
  }

  /** `hasProgressFeed`: the handlers run in this process, and report every change to `progress`. */
  status(status: Status, hasProgressFeed: boolean): void {
    const { upgrade, rollout, rollback, targets, stages } = status;
    const subject = rollback ? `Rollback ${rollout}, of ${rollback.of}` : `Rollout ${rollout}`;
    if (rollout && targets.length > 0) this.once(`${subject}: ${formatTargets(targets)}`);
    this.#warnings("", status.warnings);
    this.#coverage(status);
    this.#clusters(status, hasProgressFeed);
    for (const stage of stages.length > 1 ? stages : []) {
      // The Upgrade's own line says what a stage waits for.
      if (stage.phase === "Pending" || stage.waiting) continue;
      this.#update(`${rollout} ${stage.name}`, `Stage ${stage.name}`, { phase: displayPhase(stage) }, true);
    }
    const ownReason = status.waiting || (status.inProgress === 0 && !status.ended && !ROUTINE.includes(status.reason));
    const inherited = hasProgressFeed && status.phase === "Running" && Date.parse(status.since ?? "") < this.#beganAt;
    if (ownReason || status.phase === "Paused")
      this.#update(upgrade, `Upgrade ${upgrade}`, { ...status, phase: displayPhase(status), inherited }, true, true);
    else this.#forget(upgrade);
    this.#expectedEnd(status);
    this.#logDeferred();
  }

  /** Logs a line, unless it has been logged before. */
  once(line: string, key = line): void {
    if (!this.#logged.has(key)) this.#write({ line, permanent: true });
    this.#logged.add(key);
  }

  /** Each kind once, since its numbers fall as the stage goes on. */
  #coverage({ rollout, coverage }: Status): void {
    for (const { stage, trait, value, message } of coverage?.uncovered.slice(0, MAX_UNCOVERED) ?? [])
      this.once(`warning: ${message}`, `${rollout} ${stage} ${trait} ${value}`);
  }

  /** An estimate moves a little with every node, so only a change by a fair share of the time left is logged. */
  #expectedEnd(status: Status): void {
    const [end, line] = [Date.parse(status.estimatedEndAt ?? ""), formatExpectedEnd(status)];
    const left = end - this.#clock.now();
    const moved = Math.abs(end - (this.#expectedEnds.get(status.upgrade) ?? 0));
    if (!line || Math.min(left, moved) < MIN_NEWS_MS || moved < left / 5) return;
    this.#expectedEnds.set(status.upgrade, end);
    this.#write({ line: `Upgrade ${status.upgrade}: ${line}`, permanent: false });
  }

  #clusters({ upgrade, clusters }: Status, hasProgressFeed: boolean): void {
    const first = !this.#seenUpgrades.has(upgrade);
    this.#seenUpgrades.add(upgrade);
    for (const cluster of clusters) {
      this.#warnings(`${cluster.name}: `, cluster.warnings);
      // A node that has ended made room for those in progress, so it is logged first.
      for (const node of cluster.nodes.toSorted((a, b) => Number(isMidStep(a)) - Number(isMidStep(b)))) {
        const key = `${upgrade} ${cluster.name} ${node.name} ${node.plan}`;
        // A status may be older than the last logged change, so it adds only nodes that were already in progress.
        const wanted = hasProgressFeed
          ? isMidStep(node) && !this.#subjects.has(key)
          : node.phase !== "Pending" || node.reason !== cluster.reason;
        if (first && node.phase === "Succeeded")
          this.#subjects.set(key, { name: node.name, state: node, permanent: false, quietUntil: 0 });
        else if (wanted) this.#node(upgrade, cluster.name, node.name, node.plan, node);
      }
      if (!hasProgressFeed) this.#cluster(upgrade, cluster.name, cluster);
    }
  }

  #node(upgrade: string, cluster: string, node: string, plan: string, state: State): void {
    const permanent = !ROUTINE.includes(state.reason);
    this.#update(`${upgrade} ${cluster} ${node} ${plan}`, `${cluster}/${node} ${plan}`, state, permanent);
  }

  #cluster(upgrade: string, cluster: string, state: State): void {
    const key = `${upgrade} ${cluster}`;
    const isQuiet = state.phase === "Pending" || (state.phase === "Blocked" && !state.reason);
    if (state.phase === "Running") this.#forget(key);
    else if (!isQuiet) this.#update(key, cluster, state, true, true);
  }

  /** With `mayRepeat`, its message may only quote the previous line's, as a cluster quotes its node's. */
  #update(key: string, name: string, state: State, permanent: boolean, mayRepeat = false): void {
    const known = this.#subjects.get(key);
    if (TRANSIENT.includes(state.reason)) {
      if (known) this.#deferred.delete(known);
    } else if (known?.state.phase === state.phase && known.state.reason === state.reason) {
      if (known.state.message !== state.message) this.#deferred.add(known);
      known.state = state;
    } else {
      const subject = { name, state, permanent, quietUntil: this.#clock.now() + SETTLE_MS };
      this.#forget(key);
      this.#subjects.set(key, subject);
      if (BRIEF.includes(state.reason) || state.inherited) this.#deferred.add(subject);
      else if (!mayRepeat || !repeats(state.message, this.#lastMessage)) this.#log(subject);
      else if (state.phase !== "Running") this.#write({ line: headline(name, state), permanent });
    }
  }

  /** A slow step logs what it is waiting for now: not "Cordoning", but the pod that does not leave. */
  #logDeferred(): void {
    const now = this.#clock.now();
    for (const subject of this.#deferred) {
      if (now < subject.quietUntil) continue;
      this.#deferred.delete(subject);
      subject.quietUntil = now + REPEAT_MS;
      if (!repeats(subject.state.message, this.#lastMessage)) this.#log(subject);
    }
  }

  #log({ name, state, permanent }: Subject): void {
    this.#lastMessage = state.message ?? this.#lastMessage;
    this.#write({ line: formatLine(name, state), permanent });
  }

  #forget(key: string): void {
    const known = this.#subjects.get(key);
    if (known) this.#deferred.delete(known);
    this.#subjects.delete(key);
  }

  #warnings(prefix: string, warnings: string[] = []): void {
    for (const warning of warnings) this.once(`warning: ${prefix}${warning}`);
  }
}
