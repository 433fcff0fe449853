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
