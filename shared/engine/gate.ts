import type { Condition } from "../model/reasons.ts";

export interface Closed {
  kind: "closed";
  /** What the cluster becomes once it has no node in progress. */
  standing: "skipped" | "waiting" | "blocked";
  why: Condition;
  /** It will not open by itself, so nothing waits for it. */
  forGood?: boolean;
  /** When it opens, or stays closed for another reason. */
  changesAt?: number;
}

/** Whether a cordon or a Job may begin. While it is on hold, nothing begins and nothing is given back. */
export type Gate = { kind: "open"; until?: number } | { kind: "hold" } | Closed;
