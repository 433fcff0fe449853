import type { JobManifest, JobStep } from "../shared/model/job-manifest.ts";

export type Actor = "fleetroll" | "other";

interface AboutJob {
  job: string;
  step: JobStep;
  plan: string;
}

export type Happening = { node: string } & (
  | { type: "cordon" | "uncordon"; by: Actor }
  | { type: "nodeReady" | "nodeNotReady" }
  | { type: "versionChanged" | "controlPlaneChanged"; version: string }
  | ({ type: "jobCreated"; manifest: JobManifest } & AboutJob)
  | ({ type: "jobDeleted"; by: Actor | "ttl" } & AboutJob)
  | ({ type: "podStarted"; pod: string } & AboutJob)
  | ({ type: "podEnded"; pod: string; exitCode: number } & AboutJob)
  /** `podDeleted` is a removal that went past the Eviction API. A `restart` names a Deployment, not a pod. */
  | { type: "eviction" | "evictionRefused" | "podDeleted" | "restart"; namespace: string; pod: string }
);

export type HistoryEntry = Happening & { at: number };
