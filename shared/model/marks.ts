import * as z from "zod";
import { once } from "../data/collections.ts";
import { labelValueSchema, shortNameSchema } from "./names.ts";
import type { NodeView } from "./observations.ts";
import { osResultSchema } from "./os-result.ts";
import { conditionSchema } from "./reasons.ts";
import { isPreparatoryPart, partSchema } from "./recipe.ts";
import { baselineSchema } from "./records/baseline.ts";
import { revertSchema, stepSchema } from "./records/node-task.ts";

// A mark is an annotation in which fleetroll records its progress on a node, so that it survives the loss of the
// store. A kubelet can edit its own node, so a mark is untrusted input, and affects only the node that has it.

export const STEP_MARK = "fleetroll/step";
export const CORDON_MARK = "fleetroll/cordoned";
/** Who last changed the node's Kubernetes by a recipe. */
export const CHANGE_MARK = "fleetroll/changed-by";
/** Lists the autoscalers' annotations that fleetroll has set. */
export const AUTOSCALER_MARK = "fleetroll/scale-down-disabled";
/** What was healthy on the node before its latest run. It outlasts that run, for the rest of the rollout. */
export const BASELINE_MARK = "healthy.fleetroll/baseline";
const MAX_BASELINE_BYTES = 16 * 1024;
const DONE_PREFIX = "upgraded.fleetroll/";
const FAILURE_PREFIX = "failed.fleetroll/";

export function failureMarkKey(plan: string): string {
  return `${FAILURE_PREFIX}${plan}`;
}

export function doneMarkKey(plan: string): string {
  return `${DONE_PREFIX}${plan}`;
}

const versionSchema = z.string().refine((version) => labelValueSchema.safeParse(version.replaceAll("+", "-")).success);

const runFields = {
  run: z.string().max(64),
  plan: shortNameSchema,
  version: versionSchema,
  hash: z.string().regex(/^[0-9a-f]{56}$/),
  part: partSchema.optional(),
  /** Lets a restored pipeline tell its own changes from what was done since its backup. */
  restore: z.number().optional(),
  /** As in the run. They tell a rollback where to take the node. */
  rollback: z.literal(true).optional(),
  target: z.string().max(128).optional(),
  origin: z.string().max(128).optional(),
  saved: z.boolean().optional(),
};

/** The static pods that must come back. Without this list, one that has vanished would not be missed. */
const staticPods = z.array(z.string().max(64)).max(16).optional();

const stepMarkSchema = z.object({
  ...runFields,
  step: stepSchema,
  attempt: z.int().min(1),
  from: z.string().max(128),
  kubernetes: z.boolean(),
  settleMs: z.number().min(0),
  bootId: z.string().max(320).optional(),
  staticPods,
  tick: z.number().optional(),
  revert: revertSchema.optional(),
  os: osResultSchema.optional(),
});

const failureMarkSchema = z.object({
  ...runFields,
  ...conditionSchema.shape,
  revision: z.string(),
  from: z.string().max(128).optional(),
  /** Its software may be half changed, so it stays cordoned. */
  touched: z.boolean(),
  staticPods,
  at: z.string(),
});

const doneMarkSchema = z.object({
  ...runFields,
  from: z.string(),
  fleetroll: z.string(),
  at: z.string(),
  tick: z.number().optional(),
  snapshot: z.string().optional(),
  os: osResultSchema.optional(),
  /** The pull's pod has inspected the node, and found no problem. */
  inspected: z.boolean().optional(),
  /** Since when the node had been Ready, by its own condition. A later time means that it has flapped. */
  readySince: z.number().optional(),
});

const baselineMarkSchema = baselineSchema.extend({
  hash: runFields.hash,
  /** When all of it was seen to be healthy again. */
  verifiedAt: z.number().optional(),
});

/** What every mark says of its run. */
export type RunMark = Pick<StepMark, keyof typeof runFields | "from">;
export type StepMark = z.infer<typeof stepMarkSchema>;
export type FailureMark = z.infer<typeof failureMarkSchema>;
export type BaselineMark = z.infer<typeof baselineMarkSchema>;
export type DoneMark = z.infer<typeof doneMarkSchema>;

function parseMark<T>(schema: z.ZodType<T>, text: string | undefined): T | undefined {
  if (text === undefined) return undefined;
  try {
    return schema.safeParse(JSON.parse(text)).data;
  } catch {
    return undefined;
  }
}

function plansUnder(prefix: string, node: NodeView): string[] {
  return Object.keys(node.annotations).flatMap((key) => (key.startsWith(prefix) ? key.slice(prefix.length) : []));
}

export function stepMarkOf(node: Pick<NodeView, "annotations">): StepMark | undefined {
  return parseMark(stepMarkSchema, node.annotations[STEP_MARK]);
}

export function baselineMarkOf(node: NodeView): BaselineMark | undefined {
  return parseMark(baselineMarkSchema, node.annotations[BASELINE_MARK]);
}

/** A node has 256 KiB for all its annotations, and each watcher of nodes gets them, so the last workloads may be left out. */
export function baselineMarkText(mark: BaselineMark): string {
  let bytes = JSON.stringify({ ...mark, workloads: [], partial: true }).length;
  const workloads = mark.workloads.filter((entry) => {
    bytes += JSON.stringify(entry).length + 1;
    return bytes <= MAX_BASELINE_BYTES;
  });
  return JSON.stringify(workloads.length < mark.workloads.length ? { ...mark, workloads, partial: true } : mark);
}

export function failureMarkOf(node: NodeView, plan: string): FailureMark | undefined {
  const mark = parseMark(failureMarkSchema, node.annotations[failureMarkKey(plan)]);
  return mark?.plan === plan ? mark : undefined;
}

/** For all Plans. Those that may have changed the node come first. */
export function failureMarksOf(node: NodeView): FailureMark[] {
  return plansUnder(FAILURE_PREFIX, node)
    .flatMap((plan) => failureMarkOf(node, plan) ?? [])
    .sort((a, b) => Number(b.touched) - Number(a.touched));
}

export function doneMarkOf(node: NodeView, plan: string): DoneMark | undefined {
  return parseMark(doneMarkSchema, node.annotations[doneMarkKey(plan)]);
}

export function doneMarksOf(node: NodeView): DoneMark[] {
  return plansUnder(DONE_PREFIX, node).flatMap((plan) => doneMarkOf(node, plan) ?? []);
}

/** Every reconcile asks about every node that has lately become Ready, and parsing their marks is slow. */
const flappedCache = new WeakMap<NodeView, boolean>();

/** Its Ready condition has changed since it was verified. Both times come from that condition, so from one clock. */
export function hasFlapped(node: NodeView): boolean {
  return once(flappedCache, node, () => {
    const marks = doneMarksOf(node);
    // A pull or a snapshot verifies nothing, so its mark must not hide a flap since an upgrade.
    const upgrades = marks.filter(({ part }) => !isPreparatoryPart(part));
    const times = (upgrades.length > 0 ? upgrades : marks).map(({ readySince, at }) => readySince ?? Date.parse(at));
    return times.length > 0 && (node.readySince ?? 0) > Math.max(...times);
  });
}

/** Filtering at the source keeps the answer small while a large cluster's nodes come back one after another. */
export function isUnsteady(node: NodeView, since: number): boolean {
  return !node.ready || ((node.readySince ?? 0) >= since && hasFlapped(node));
}

/** A run of that Plan is in progress on the node, or was interrupted, or has failed. */
export function isUnfinished(node: NodeView, plan: string): boolean {
  return stepMarkOf(node)?.plan === plan || failureMarkOf(node, plan) !== undefined;
}

/** A mark alone is not enough: somebody may have lifted that cordon since, and set their own. */
export function cordonIsOurs(node: NodeView): boolean {
  return node.unschedulable && node.annotations[CORDON_MARK] !== undefined && !node.cordonedByOther;
}
