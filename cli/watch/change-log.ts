import type { Progress } from "../../functions/context.ts";
import type { Explained, Status } from "../../shared/model/api/views.ts";
import { phaseOf } from "../../shared/model/records/member.ts";
import { headline, targetsText } from "../output/status-text.ts";

type State = Pick<Explained, "reason" | "message"> & { phase: string };

export interface Change {
  line: string;
  /** It stays of interest once the next change has come. */
  lasting: boolean;
}

/** These last a moment, and the line that follows says more. */
const FLEETING: State["reason"][] = ["InProgress", "Planning", "Resolving", "Queued"];
const ROUTINE: State["reason"][] = ["JobRunning", "Draining", "Verifying", "Releasing", "WaitingForSlot"];

/** Turns what is seen of a rollout into one line for each change. */
export class ChangeLog {
  readonly #write: (change: Change) => void;
  readonly #states = new Map<string, string>();
  readonly #said = new Set<string>();
  #lastMessage: string | undefined;

  constructor(write: (change: Change) => void) {
    this.#write = write;
  }

  /** From the handlers in this process, which miss no change. */
  progress({ member, changes }: Progress): void {
    const { upgrade, cluster, why } = member;
    this.#warnings(`${cluster}: `, member.planned?.warnings);
    for (const { before, after } of changes) {
      if (!after) continue;
      // Planning writes a task for every node, and most of them have nothing to tell.
      if (before?.run || after.run || after.why)
        this.#node(upgrade, cluster, after.node, after.plan, { phase: after.phase, ...after.why });
      this.#warnings(`${cluster}: `, after.warnings);
    }
    this.#cluster(upgrade, cluster, { phase: phaseOf(member.standing), ...why });
  }

  status(status: Status): void {
    const { upgrade, rollout, targets, stages, clusters } = status;
    if (rollout) this.once(`Rollout ${rollout}: ${targetsText(targets)}`);
    this.#warnings("", status.warnings);
    for (const cluster of clusters) {
      this.#warnings(`${cluster.name}: `, cluster.warnings);
      for (const node of cluster.nodes) {
        if (node.phase !== "Pending" || node.reason !== cluster.reason)
          this.#node(upgrade, cluster.name, node.name, node.plan, node);
      }
      if (cluster.phase !== "Pending") this.#cluster(upgrade, cluster.name, cluster);
    }
    for (const { name, phase } of stages.length > 1 ? stages : []) {
      if (phase !== "Pending") this.#see(`${rollout} ${name}`, `Stage ${name}`, { phase }, true);
    }
    const ownReason = status.inProgress === 0 && !status.ended && !ROUTINE.includes(status.reason);
    if (ownReason || status.phase === "Paused") this.#see(upgrade, `Upgrade ${upgrade}`, status, true, true);
  }

  #node(upgrade: string, cluster: string, node: string, plan: string, state: State): void {
    this.#see(
      `${upgrade} ${cluster} ${node} ${plan}`,
      `${cluster}/${node} ${plan}`,
      state,
      !ROUTINE.includes(state.reason),
    );
  }

  #cluster(upgrade: string, cluster: string, state: State): void {
    const key = `${upgrade} ${cluster}`;
    if (state.phase === "Running") this.#states.delete(key);
    else if (state.phase !== "Pending") this.#see(key, cluster, state, true, true);
  }

  /** With `echo`, it may only be repeating the words of the line before, as a cluster does those of its node. */
  #see(key: string, subject: string, state: State, lasting: boolean, echo = false): void {
    const { phase, reason, message } = state;
    if (FLEETING.includes(reason) || this.#states.get(key) === `${phase} ${reason}`) return;
    this.#states.set(key, `${phase} ${reason}`);
    const repeats = echo && this.#lastMessage !== undefined && message?.endsWith(this.#lastMessage);
    if (!repeats) this.#lastMessage = message;
    this.#write({
      line: `${headline(subject, state)}${message === undefined || repeats ? "" : `. ${message}`}`,
      lasting,
    });
  }

  #warnings(prefix: string, warnings: string[] = []): void {
    for (const warning of warnings) this.once(`warning: ${prefix}${warning}`);
  }

  /** A line that is said already is not said again. */
  once(line: string): void {
    if (!this.#said.has(line)) this.#write({ line, lasting: true });
    this.#said.add(line);
  }
}
