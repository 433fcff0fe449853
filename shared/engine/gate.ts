import type { Condition } from "../model/reasons.ts";

export interface Closed {
  kind: "closed";
  /** What the cluster becomes once it has no node in progress. */
  state: "skipped" | "held" | "waiting" | "blocked";
  why: Condition;
  /** It will not open by itself, so nothing waits for it. */
  forGood?: boolean;
  /** When it opens, or stays closed for another reason. */
  changesAt?: number;
}

/** Whether a cordon or a Job may begin. `cluster/gate.ts` works it out. */
export type Gate =
  | { kind: "open"; until?: number }
  /** The rollout is still taking in an edit. Nothing begins, and no node is released either. */
  | { kind: "undecided" }
  | Closed;
