import * as z from "zod";

export const nodePhaseSchema = z.enum([
  "Pending",
  "Preparing",
  "Draining",
  "Upgrading",
  "Verifying",
  "Succeeded",
  "Failed",
  "Skipped",
]);
export const clusterPhaseSchema = z.enum(["Pending", "Running", "Blocked", "Succeeded", "Failed", "Skipped"]);
export const stagePhaseSchema = z.enum(["Pending", "Running", "Succeeded", "Failed"]);
export const rolloutPhaseSchema = z.enum([
  "Pending",
  "Running",
  "Paused",
  "Succeeded",
  "Failed",
  "Aborted",
  "Superseded",
]);

export type NodePhase = z.infer<typeof nodePhaseSchema>;
export type ClusterPhase = z.infer<typeof clusterPhaseSchema>;
export type StagePhase = z.infer<typeof stagePhaseSchema>;
export type RolloutPhase = z.infer<typeof rolloutPhaseSchema>;

/** It has ended, but `retry` can resume it. */
export function hasStopped(phase: RolloutPhase | undefined): boolean {
  return phase === "Failed" || phase === "Aborted";
}

export function hasEnded(phase: RolloutPhase): boolean {
  return phase === "Succeeded" || phase === "Failed" || phase === "Aborted" || phase === "Superseded";
}

interface Shown<Phase> {
  phase: Phase;
  reason?: string;
  waiting?: object;
  stopped?: boolean;
}

/** What people are shown for a rollout or a stage. Scripts rely on `phase`, which stays Running through a freeze. */
export function displayPhase<Phase>(state: Shown<Phase>): Phase | "Waiting" | "Paused" | "Stopped" {
  if (state.stopped) return state.reason === "Paused" ? "Paused" : "Stopped";
  return state.waiting ? "Waiting" : state.phase;
}
