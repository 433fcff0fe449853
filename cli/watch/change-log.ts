import { phaseOf } from "../../shared/engine/cluster-state.ts";
import type { Progress } from "../../shared/handler-context.ts";
import type { Explained, Status } from "../../shared/model/api/views.ts";
import { type Clock, SECOND } from "../../shared/time/clock.ts";
import { headline, isMidStep, targetsText } from "../output/status-text.ts";

interface State extends Pick<Explained, "reason" | "message"> {
  phase: string;
  /** It held an earlier command up. It is being looked at again, and is told only if it lasts. */
  inherited?: boolean;
}

export interface Change {
  line: string;
  /** It stays of interest once the next change has come. */
  lasting: boolean;
}

/** A node, a cluster, a stage or an Upgrade, as it was last seen. */
interface Subject {
  name: string;
  state: State;
  lasting: boolean;
  /** Until then, new words for the same phase and reason are held back. */
  quietUntil: number;
}

/** These last a moment, and the line that follows says more. */
const FLEETING: State["reason"][] = ["InProgress", "Planning", "Resolving", "Queued"];
/** So do these, as a rule. They are told only if they last. */
const BRIEF: State["reason"][] = ["WaitingForJob", "Releasing"];
const ROUTINE: State["reason"][] = ["JobRunning", "Draining", "Verifying", "Releasing", "WaitingForSlot"];

const SETTLE_MS = 3 * SECOND;
const RETELL_MS = 30 * SECOND;

function lineOf(name: string, state: State): string {
  return `${headline(name, state)}${state.message === undefined ? "" : `. ${state.message}`}`;
}

/** Turns what is seen of a rollout into one line for each change. */
export class ChangeLog {
  readonly #write: (change: Change) => void;
  readonly #clock: Clock;
  readonly #subjects = new Map<string, Subject>();
  readonly #heldBack = new Set<Subject>();
  readonly #said = new Set<string>();
  readonly #looked = new Set<string>();
  readonly #beganAt: number;
  #lastMessage: string | undefined;

  constructor(write: (change: Change) => void, clock: Clock) {
    this.#write = write;
    this.#clock = clock;
    this.#beganAt = clock.now();
  }

  /** From the handlers in this process, which miss no change. */
  progress({ clusterRollout, changes }: Progress): void {
    const { upgrade, cluster, why } = clusterRollout;
    this.#warnings(`${cluster}: `, clusterRollout.planned?.warnings);
    for (const { before, after } of changes) {
      if (!after) continue;
      const givenBack = before?.run?.ending?.phase === "Pending" && !after.run;
      const message = givenBack ? `Node ${after.node} was given back.` : undefined;
      // Planning writes a task for every node, and most of them have nothing to tell.
      if (before?.run || after.run || after.why)
        this.#node(upgrade, cluster, after.node, after.plan, { phase: after.phase, message, ...after.why });
      this.#warnings(`${cluster}: `, after.warnings);
    }
    const phase = phaseOf(clusterRollout.standing);
    this.#cluster(upgrade, cluster, {
      phase,
      ...why,
      inherited: phase === "Blocked" && clusterRollout.since < this.#beganAt,
    });
  }

  /** `told`: the handlers run in this process, and `progress` hears from them. */
  status(status: Status, told: boolean): void {
    const { upgrade, rollout, targets, stages } = status;
    if (rollout && targets.length > 0) this.once(`Rollout ${rollout}: ${targetsText(targets)}`);
    this.#warnings("", status.warnings);
    this.#clusters(status, told);
    for (const { name, phase } of stages.length > 1 ? stages : []) {
      if (phase !== "Pending") this.#see(`${rollout} ${name}`, `Stage ${name}`, { phase }, true);
    }
    const ownReason = status.inProgress === 0 && !status.ended && !ROUTINE.includes(status.reason);
    const inherited = told && status.phase === "Running" && Date.parse(status.since ?? "") < this.#beganAt;
    if (ownReason || status.phase === "Paused")
      this.#see(upgrade, `Upgrade ${upgrade}`, { ...status, inherited }, true, true);
    else this.#forget(upgrade);
    this.#tellWhatLasts();
  }

  /** A line that is said already is not said again. */
  once(line: string): void {
    if (!this.#said.has(line)) this.#write({ line, lasting: true });
    this.#said.add(line);
  }

  #clusters({ upgrade, clusters }: Status, told: boolean): void {
    const first = !this.#looked.has(upgrade);
    this.#looked.add(upgrade);
    for (const cluster of clusters) {
      this.#warnings(`${cluster.name}: `, cluster.warnings);
      // A node that has ended made room for those in progress, so it is told first.
      for (const node of cluster.nodes.toSorted((a, b) => Number(isMidStep(a)) - Number(isMidStep(b)))) {
        const key = `${upgrade} ${cluster.name} ${node.name} ${node.plan}`;
        // A status may be older than the last change that was told, so it adds only the nodes found under way.
        const wanted = told
          ? isMidStep(node) && !this.#subjects.has(key)
          : node.phase !== "Pending" || node.reason !== cluster.reason;
        if (first && node.phase === "Succeeded")
          this.#subjects.set(key, { name: node.name, state: node, lasting: false, quietUntil: 0 });
        else if (wanted) this.#node(upgrade, cluster.name, node.name, node.plan, node);
      }
      if (!told) this.#cluster(upgrade, cluster.name, cluster);
    }
  }

  #node(upgrade: string, cluster: string, node: string, plan: string, state: State): void {
    const lasting = !ROUTINE.includes(state.reason);
    this.#see(`${upgrade} ${cluster} ${node} ${plan}`, `${cluster}/${node} ${plan}`, state, lasting);
  }

  #cluster(upgrade: string, cluster: string, state: State): void {
    const key = `${upgrade} ${cluster}`;
    const nothingToTell = state.phase === "Pending" || (state.phase === "Blocked" && !state.reason);
    if (state.phase === "Running") this.#forget(key);
    else if (!nothingToTell) this.#see(key, cluster, state, true, true);
  }

  /** With `echo`, it may only be repeating the words of the line before, as a cluster does those of its node. */
  #see(key: string, name: string, state: State, lasting: boolean, echo = false): void {
    const known = this.#subjects.get(key);
    if (FLEETING.includes(state.reason)) {
      if (known) this.#heldBack.delete(known);
    } else if (known?.state.phase === state.phase && known.state.reason === state.reason) {
      if (known.state.message !== state.message) this.#heldBack.add(known);
      known.state = state;
    } else {
      const subject = { name, state, lasting, quietUntil: this.#clock.now() + SETTLE_MS };
      this.#forget(key);
      this.#subjects.set(key, subject);
      if (BRIEF.includes(state.reason) || state.inherited) this.#heldBack.add(subject);
      else if (!echo || !this.#repeats(state)) this.#tell(subject);
      else if (state.phase !== "Running") this.#write({ line: headline(name, state), lasting });
    }
  }

  /** A step that drags on says what it waits for now: not "Cordoning", but the pod that does not leave. */
  #tellWhatLasts(): void {
    const now = this.#clock.now();
    for (const subject of this.#heldBack) {
      if (now < subject.quietUntil) continue;
      this.#heldBack.delete(subject);
      subject.quietUntil = now + RETELL_MS;
      if (!this.#repeats(subject.state)) this.#tell(subject);
    }
  }

  #tell({ name, state, lasting }: Subject): void {
    this.#lastMessage = state.message ?? this.#lastMessage;
    this.#write({ line: lineOf(name, state), lasting });
  }

  #repeats({ message }: State): boolean {
    return this.#lastMessage !== undefined && message?.endsWith(this.#lastMessage) === true;
  }

  #forget(key: string): void {
    const known = this.#subjects.get(key);
    if (known) this.#heldBack.delete(known);
    this.#subjects.delete(key);
  }

  #warnings(prefix: string, warnings: string[] = []): void {
    for (const warning of warnings) this.once(`warning: ${prefix}${warning}`);
  }
}
