import { expect } from "vitest";
import type { ClusterStatus, NodeStatus, Status } from "../../shared/model/api/views.ts";

/** The status of a rollout on one cluster, with its nodes by name. */
export interface Report {
  status: Status;
  cluster: ClusterStatus | undefined;
  nodes: Record<string, NodeStatus>;
}

export function reportOf(status: Status): Report {
  const [cluster] = status.clusters;
  return { status, cluster, nodes: Object.fromEntries(cluster?.nodes.map((node) => [node.name, node]) ?? []) };
}

/** Matches a text that has all of these in it, in any order. */
export function naming(...parts: string[]): unknown {
  const lookaheads = parts.map((part) => `(?=.*${part.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")})`);
  return expect.stringMatching(new RegExp(lookaheads.join(""), "s"));
}

export function saying(phase: string, reason: string, ...parts: string[]): object {
  return { phase, reason, message: naming(...parts) };
}

/** A rollout, its clusters and their nodes each give a reason and a message until they have succeeded. */
export function expectExplained(status: Status): void {
  const all = [status, ...status.clusters.flatMap((cluster) => [cluster, ...cluster.nodes])];
  expect(all.filter(({ phase, reason, message }) => phase !== "Succeeded" && !(reason && message))).toEqual([]);
  // People are shown times in the form of `formatTime`.
  expect([...all.map(({ message }) => message), ...status.warnings].join("\n")).not.toMatch(/\d-\d\dT\d\d:/);
}
