import * as z from "zod";
import { labelsSchema } from "../names.ts";

export const MAX_BASELINE_WORKLOADS = 250;

const name = z.string().max(320);
const amount = z.int().min(0);

/** One workload as it was before a node started. A DaemonSet's counts are of its pod on that node. */
const entrySchema = z.object({
  apiVersion: name,
  kind: name,
  namespace: name,
  name,
  /** Used to find its pods if its selector cannot be read. */
  labels: labelsSchema.optional(),
  /** Its pods that were Ready and had no recent trouble. This many have to be Ready again. */
  ready: amount,
  /** Its Ready pods on this node that had recent trouble. Only the eviction of its last Ready pod waits for them. */
  troubled: amount.optional(),
  desired: amount,
  /** Its pods that were already unschedulable. */
  unscheduled: amount.optional(),
  /** A pod of any other revision means that it was redeployed. */
  revisions: z.array(name).max(10).optional(),
  static: z.literal(true).optional(),
  mayFinish: z.literal(true).optional(),
});
export type BaselineEntry = z.infer<typeof entrySchema>;

/** What was healthy on a node before it started. */
export const baselineSchema = z.object({
  at: z.number(),
  workloads: z.array(entrySchema).max(MAX_BASELINE_WORKLOADS),
  /** Somebody else had cordoned the node. */
  cordoned: z.literal(true).optional(),
  /** There were more workloads than fit in. */
  partial: z.literal(true).optional(),
});
export type Baseline = z.infer<typeof baselineSchema>;

/**
 * By workload: since when it has lacked Ready pods, and since when it has had no pod on its way. A wait is paused while
 * another node in progress may be the cause, and then starts over.
 */
export const workloadWaitsSchema = z.record(
  z.string(),
  z.object({
    since: z.number(),
    absentSince: z.number().optional(),
    unschedulable: z.literal(true).optional(),
    /** A pod has been made for it since the node started. */
    replaced: z.literal(true).optional(),
    paused: z.literal(true).optional(),
  }),
);
export type WorkloadWaits = z.infer<typeof workloadWaitsSchema>;
