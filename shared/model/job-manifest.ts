import type { V1Container, V1EnvVar, V1JobSpec, V1PodSpec } from "@kubernetes/client-node";
import type { Labels } from "./labels.ts";

/** A `batch/v1` Job. The fields that fleetroll always sets, and reads back, are required. */
export interface JobManifest {
  apiVersion: "batch/v1";
  kind: "Job";
  metadata: { name: string; namespace: string; labels: Labels; annotations: Labels };
  spec: JobSpec;
}

interface JobSpec extends V1JobSpec {
  backoffLimit: number;
  template: { metadata: { labels: Labels; annotations: Labels }; spec: PodSpec };
}

export interface PodSpec extends V1PodSpec {
  /** A Job runs one step, so it has one container. */
  containers: [ContainerSpec];
}

export interface ContainerSpec extends V1Container {
  name: JobStep;
  image: string;
  env: V1EnvVar[];
}

export const JOB_STEPS = ["prepare", "pull", "snapshot", "upgrade"] as const;
export type JobStep = (typeof JOB_STEPS)[number];

/** On a Job and its pod: the node's full name, which may be too long for a label. */
export const JOB_NODE_ANNOTATION = "fleetroll/node";
