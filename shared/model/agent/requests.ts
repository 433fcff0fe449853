import * as z from "zod";
import type { Action } from "../actions.ts";
import { JOB_STEPS } from "../job-manifest.ts";
import type { Read } from "../observations.ts";

// All that an agent will do. A field that it does not know may be a precondition, so it refuses the whole ask.

const text = z.string();
const texts = z.record(text, text);
const edits = z.record(text, text.nullable()).optional();
const place = { namespace: text, name: text };
const fresh = z.boolean().optional();

function ask<Kind extends string, Shape extends z.ZodRawShape>(
  kind: Kind,
  shape: Shape,
): z.ZodObject<{ kind: z.ZodLiteral<Kind> } & Shape, z.core.$strict> {
  return z.strictObject({ kind: z.literal(kind), ...shape });
}

const container = z.looseObject({ name: z.enum(JOB_STEPS), image: text, env: z.array(z.looseObject({ name: text })) });

const job = z.strictObject({
  apiVersion: z.literal("batch/v1"),
  kind: z.literal("Job"),
  metadata: z.strictObject({ ...place, labels: texts, annotations: texts }),
  spec: z.looseObject({
    backoffLimit: z.number(),
    template: z.strictObject({
      metadata: z.strictObject({ labels: texts, annotations: texts }),
      spec: z.looseObject({ containers: z.tuple([container]) }),
    }),
  }),
});

const permission = z.strictObject({
  verb: text,
  group: text,
  resource: text,
  namespace: text.optional(),
  name: text.optional(),
});

/** Fails to compile unless there is a schema for each kind. */
type Schemas<Union extends { kind: string }> = { [Kind in Union["kind"]]: z.ZodType<Extract<Union, { kind: Kind }>> };

const READS: Schemas<Read> = {
  identity: ask("identity", {}),
  nodes: ask("nodes", {
    which: z.enum(["all", "servers", "not-ready", "unsteady"]),
    since: z.number().optional(),
    fresh,
  }),
  node: ask("node", { name: text, fresh }),
  components: ask("components", {}),
  kubeadmConfig: ask("kubeadmConfig", {}),
  kubeadmEdits: ask("kubeadmEdits", {}),
  apiGroup: ask("apiGroup", { name: text }),
  nodeLease: ask("nodeLease", { node: text }),
  clusterLease: ask("clusterLease", {}),
  jobs: ask("jobs", { node: text, fresh }),
  pods: ask("pods", { node: text }),
  allPods: ask("allPods", {}),
  workloads: ask("workloads", {
    wanted: z.array(z.strictObject({ ...place, apiVersion: text, kind: text, labels: texts.optional() })),
  }),
  budgets: ask("budgets", {}),
  claims: ask("claims", { claims: z.array(z.strictObject(place)) }),
  attachments: ask("attachments", {
    node: text,
    volumes: z.array(z.strictObject({ volume: text, csi: z.strictObject({ driver: text, handle: text }).optional() })),
  }),
  readiness: ask("readiness", {}),
  deprecatedApis: ask("deprecatedApis", {}),
  exists: ask("exists", { resource: z.enum(["namespace", "serviceAccount", "daemonSet"]), ...place }),
  secret: ask("secret", place),
  dryRun: ask("dryRun", { job }),
  warning: ask("warning", { namespace: text, uid: text }),
  logs: ask("logs", { namespace: text, pod: text, mask: z.array(text) }),
  rivalPlans: ask("rivalPlans", { names: z.array(text), orUpgradeImage: z.boolean().optional() }),
  rivalPods: ask("rivalPods", {}),
  rancherManagesVersion: ask("rancherManagesVersion", {}),
  permissions: ask("permissions", { wanted: z.array(permission) }),
  objects: ask("objects", { apiVersion: text, objectKind: text }),
};

const ACTIONS: Schemas<Action> = {
  patchNode: ask("patchNode", {
    name: text,
    resourceVersion: text.min(1),
    unschedulable: z.boolean().optional(),
    labels: edits,
    annotations: edits,
  }),
  removePod: ask("removePod", { ...place, uid: text, evict: z.boolean(), gracePeriodSeconds: z.number().optional() }),
  restartDeployment: ask("restartDeployment", { ...place, uid: text, run: text }),
  createJob: ask("createJob", { job }),
  deleteJob: ask("deleteJob", { ...place, uid: text }),
  expireJob: ask("expireJob", { ...place, uid: text, ttlSeconds: z.number() }),
  createNamespace: ask("createNamespace", { name: text }),
  createServiceAccount: ask("createServiceAccount", place),
  putSecret: ask("putSecret", {
    ...place,
    resourceVersion: text.optional(),
    content: z.strictObject({ type: text, data: texts, immutable: z.boolean().optional() }),
  }),
  putLease: ask("putLease", {
    resourceVersion: text.optional(),
    holder: text,
    transitions: z.number(),
    durationSeconds: z.number(),
  }),
  deleteLease: ask("deleteLease", { resourceVersion: text }),
};

const kindSchema = z.object({ kind: text });
const READ_SCHEMAS = new Map<string, z.ZodType<Read>>(Object.entries(READS));
const ACTION_SCHEMAS = new Map<string, z.ZodType<Action>>(Object.entries(ACTIONS));

/** With neither a read nor an action, it is nothing that this version knows. */
export function parseRequest(data: unknown): { kind: string; read?: Read; action?: Action } {
  const kind = kindSchema.safeParse(data).data?.kind ?? "";
  return {
    kind,
    read: READ_SCHEMAS.get(kind)?.safeParse(data).data,
    action: ACTION_SCHEMAS.get(kind)?.safeParse(data).data,
  };
}
