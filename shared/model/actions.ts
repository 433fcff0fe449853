import type { JobManifest } from "./job-manifest.ts";
import type { NamespacedName, Refusal } from "./observations.ts";

/** What can be done to a cluster. Each action is safe to repeat, and carries its own preconditions. */
export type Action =
  /** One patch, so that a cordon and its mark land together. Null removes a key. */
  | {
      kind: "patchNode";
      name: string;
      resourceVersion: string;
      unschedulable?: boolean;
      labels?: Record<string, string | null>;
      annotations?: Record<string, string | null>;
    }
  /** Through the Eviction API, or by a plain delete, which ignores disruption budgets. */
  | ({ kind: "removePod"; uid: string; evict: boolean; gracePeriodSeconds?: number } & NamespacedName)
  /** A rolling restart. Asking again for the same `run` changes nothing. */
  | ({ kind: "restartDeployment"; uid: string; run: string } & NamespacedName)
  | { kind: "createJob"; job: JobManifest }
  /** With its pods. */
  | ({ kind: "deleteJob"; uid: string } & NamespacedName)
  /** Sets the TTL, and repeats it in the annotation that system-upgrade-controller uses. */
  | ({ kind: "expireJob"; uid: string; ttlSeconds: number } & NamespacedName)
  /** With fleetroll's label, and the Pod Security level `privileged`. */
  | { kind: "createNamespace"; name: string }
  | ({ kind: "createServiceAccount" } & NamespacedName)
  /** Labelled as fleetroll's. With a `resourceVersion` it replaces that Secret; without, it creates one. */
  | ({ kind: "putSecret"; resourceVersion?: string; content: SecretContent } & NamespacedName)
  /** Renewed as of now. With a `resourceVersion` it replaces the Lease; without, it creates it. */
  | { kind: "putLease"; resourceVersion?: string; holder: string; transitions: number; durationSeconds: number }
  | { kind: "deleteLease"; resourceVersion: string };

export interface SecretContent {
  type: string;
  /** Base64. */
  data: Record<string, string>;
  immutable?: boolean;
}

export type Outcome =
  | { result: "done" }
  /** A precondition failed, the object was gone, or it already existed. Read the cluster again. */
  | { result: "stale" }
  /** Its deadline passed before it was sent. */
  | { result: "expired" }
  | ({ result: "refused" } & Refusal);
