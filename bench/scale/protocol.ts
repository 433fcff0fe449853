import type { Action } from "../../shared/model/actions.ts";
import type { Read } from "../../shared/model/observations.ts";
import type { Counts, ReadCost } from "./counting.ts";

// What passes between the benchmark, which holds the simulated clusters, and the measured process.

export interface FleetSize {
  clusters: number;
  /** In each cluster. One is a server. */
  nodes: number;
  /** Workers at a time in one cluster. */
  concurrency: number;
}

export interface Assignment {
  folder: string;
  warmUp: FleetSize;
  size: FleetSize;
  /** How long to measure `serve` at rest afterwards, if at all. */
  idleSeconds?: number;
}

export interface Cost extends Counts {
  seconds: number;
  cpuSeconds: number;
}

export interface Figures {
  rollout: Cost;
  reads: ReadCost[];
  idle?: Cost;
}

export type Call = { id: number; server: string } & (
  | { type: "read"; read: Read }
  | { type: "act"; action: Action; expiresAt: number }
  | { type: "watch" | "unwatch" }
);

/** A reply with no answer tells a watch of a change. */
export interface Reply<Answer> {
  id: number;
  answer?: Answer;
}

export function clusterNames(prefix: "warm" | "store", { clusters }: Pick<FleetSize, "clusters">): string[] {
  return Array.from({ length: clusters }, (_, index) => `${prefix}-${String(index).padStart(5, "0")}`);
}

/** Sends all that was posted in one turn of the event loop together. */
export function batched<T>(send: (batch: T[]) => void): (item: T) => void {
  const waiting: T[] = [];
  return (item) => {
    if (waiting.push(item) === 1) setImmediate(() => send(waiting.splice(0)));
  };
}
