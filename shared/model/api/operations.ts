import * as z from "zod";
import { credentialSchema } from "../credential.ts";
import { durationSchema } from "../fields.ts";
import { dnsLabelSchema, labelsSchema, shortNameSchema } from "../names.ts";
import { IGNORABLE_BY_RUN, reasonSchema } from "../reasons.ts";
import { roleSchema } from "../records/token.ts";
import { resourceSchema } from "../resource.ts";
import {
  clusterItemSchema,
  deadLetterItemSchema,
  eventItemSchema,
  nodeItemSchema,
  planItemSchema,
  rolloutItemSchema,
  tokenItemSchema,
  upgradeItemSchema,
} from "./items.ts";
import { callerSchema, pageOf, receiptSchema as receipt, sessionSchema } from "./replies.ts";
import { clusterGroupsSchema, explanationSchema, previewSchema, statusSchema } from "./views.ts";

const MAX_PER_PAGE = 500;
export const MAX_NAMESPACES = 20;

/** A name to look up. One that could not exist is simply not found. */
const name = z.string().min(1, "must not be empty").max(253, "must have at most 253 characters");
const note = z.string().max(1000, "must have at most 1,000 characters");
const texts = z.array(z.string());

const listInput = z.strictObject({
  name: name.optional(),
  selector: z.string().max(4096).optional(),
  cluster: name.optional(),
  limit: z.int().min(1).max(MAX_PER_PAGE).optional(),
  /** The `next` of the page before. */
  after: z.string().max(2048).optional(),
});

const orderShape = {
  upgrade: name,
  /** Refuses the order if this is no longer the newest rollout. */
  rollout: name.optional(),
  /** From a status or an explanation. Refuses the order if what it would cover has changed since. */
  revision: name.optional(),
  reason: note.optional(),
};
const order = z.strictObject(orderShape);
const aimedOrder = z.strictObject({
  ...orderShape,
  cluster: name.optional(),
  node: name.optional(),
  /** Without a cluster: of the failed ones, only those that have this reason code. */
  failedWith: reasonSchema.optional(),
  /** Without a cluster: of the failed ones, only these. */
  clusters: z.array(name).optional(),
});
const orderForAll = z.strictObject({ reason: note.optional() });

export type { Receipt } from "./replies.ts";

const importInput = z.strictObject({
  name: shortNameSchema,
  credential: credentialSchema,
  labels: labelsSchema.optional(),
  /** Where its Plans will be, for the check of its permissions. */
  namespaces: z.array(dnsLabelSchema).max(MAX_NAMESPACES).optional(),
  /**
   * For `run` and `plan`: it is stored apart from the fleet. The name is only a suggestion, a cluster that is known
   * already keeps its own, and one that does not answer is accepted, so that its rollout can say why it waits.
   */
  forRun: z.boolean().optional(),
  /** Others are waiting, or time is short, so a cluster that is slow to answer counts as one that does not. */
  hurry: z.boolean().optional(),
});
export type ImportInput = z.infer<typeof importInput>;

/** Preflight blockers to override, and `Frozen` for the freezes that are in force. */
const ignore = z.array(z.enum(IGNORABLE_BY_RUN)).optional();

/**
 * Stores the resources as a run's own, apart from the standing ones, for these clusters or else for all that are
 * imported. The reply's items are its Upgrades, in order, under the names that they were given.
 */
const runSchema = z.strictObject({ clusters: z.array(shortNameSchema).optional(), ignore });

/** Everything that can be asked of a pipeline, in process or over HTTP. */
export const OPERATIONS = {
  apply: {
    input: z.strictObject({
      resources: z.array(resourceSchema),
      run: runSchema.optional(),
      /** Only checks them against what is stored. */
      dryRun: z.boolean().optional(),
    }),
    output: z.object({
      items: z.array(
        z.object({ kind: z.string(), name: z.string(), result: z.enum(["created", "changed", "unchanged"]) }),
      ),
      /** What will and will not happen because of it. */
      notes: texts,
      warnings: texts,
    }),
  },
  preview: {
    input: z.strictObject({
      resources: z.array(resourceSchema),
      /** The clusters that `run` would be given. Without them, the imported ones. */
      clusters: z.array(importInput).optional(),
      ignore,
      /** Show an `apply` instead of a `run`, as for files with a standing Upgrade. Not with `clusters` or `ignore`. */
      asApply: z.boolean().optional(),
      /** One page of clusters, for a preview too large for one reply. */
      after: z.string().max(2048).optional(),
    }),
    output: pageOf(previewSchema).extend({ notes: texts, warnings: texts }),
  },
  importCluster: {
    input: importInput,
    output: z.object({
      result: z.enum(["created", "renewed", "unchanged"]),
      cluster: clusterItemSchema,
      warnings: texts,
    }),
  },
  importAgent: {
    input: z.strictObject({
      name: shortNameSchema,
      labels: labelsSchema.optional(),
      /** For how long the token before goes on working. Default: not at all. */
      grace: durationSchema.optional(),
    }),
    output: z.object({ name: z.string(), token: z.string(), warnings: texts }),
  },
  revokeAgent: { input: z.strictObject({ name }), output: receipt },
  delete: {
    input: z.strictObject({
      kind: z.enum(["clusters", "plans", "upgrades", "secrets"]),
      name,
      reason: note.optional(),
    }),
    output: receipt,
  },
  clusterChanged: { input: z.strictObject({ cluster: name }), output: z.object({}) },

  status: {
    input: z.strictObject({
      upgrade: name,
      summary: z.boolean().optional(),
      /** For `run` itself, whose name may pass to another meanwhile: a digest of its clusters. */
      run: name.optional(),
    }),
    output: statusSchema,
  },
  listClusterGroups: { input: listInput.pick({ after: true }).extend({ upgrade: name }), output: clusterGroupsSchema },
  explain: { input: z.strictObject({ cluster: name, node: name.optional() }), output: explanationSchema },
  listClusters: { input: listInput, output: pageOf(clusterItemSchema) },
  listPlans: { input: listInput, output: pageOf(planItemSchema) },
  listUpgrades: { input: listInput, output: pageOf(upgradeItemSchema) },
  listRollouts: { input: listInput, output: pageOf(rolloutItemSchema) },
  listNodes: { input: listInput, output: pageOf(nodeItemSchema) },
  listEvents: { input: listInput, output: pageOf(eventItemSchema) },
  // SQS cannot page, so this list is cut short instead.
  listDeadLetters: {
    input: z.strictObject({ queue: name.optional() }),
    output: z.object({ items: z.array(deadLetterItemSchema), truncated: z.boolean() }),
  },

  pause: { input: order, output: receipt },
  resume: { input: order, output: receipt },
  pauseAll: { input: orderForAll, output: receipt },
  resumeAll: { input: orderForAll, output: receipt },
  abort: { input: order, output: receipt },
  approve: { input: z.strictObject({ ...orderShape, stage: name }), output: receipt },
  retry: { input: aimedOrder, output: receipt },
  skip: { input: aimedOrder.extend({ stage: name.optional() }), output: receipt },
  redrive: {
    input: z.strictObject({ queue: name.optional(), reason: note.optional() }),
    output: receipt.extend({ moved: z.number() }),
  },

  whoAmI: { input: z.strictObject({}), output: callerSchema },
  createSession: { input: z.strictObject({}), output: sessionSchema },
  deleteSession: { input: z.strictObject({}), output: z.object({}) },
  createToken: {
    input: z.strictObject({ name: shortNameSchema, role: roleSchema }),
    output: z.object({ name: z.string(), token: z.string() }),
  },
  listTokens: { input: listInput.pick({ limit: true, after: true }), output: pageOf(tokenItemSchema) },
  revokeToken: { input: z.strictObject({ name }), output: receipt },
};

export type Operation = keyof typeof OPERATIONS;
export type Input<O extends Operation> = z.output<(typeof OPERATIONS)[O]["input"]>;
export type Output<O extends Operation> = z.output<(typeof OPERATIONS)[O]["output"]>;

/** Each call rejects with a `UserError` for what its caller can mend. */
export type Api = { [O in Operation]: (input: Input<O>) => Promise<Output<O>> };

/** The same schemas, typed so that code can handle any one operation. @alias */
export const SCHEMAS: { [O in Operation]: { input: z.ZodType<Input<O>>; output: z.ZodType<Output<O>> } } = OPERATIONS;
