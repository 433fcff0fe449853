import * as z from "zod";
import type { Action } from "../actions.ts";
import { JOB_STEPS } from "../job-manifest.ts";
import type { Read } from "../observations.ts";

// Every request that an agent executes. An unknown field may be a precondition, so it makes the whole request invalid.

const text = z.string();
const stringMap = z.record(text, text);
const mapPatch = z.record(text, text.nullable()).optional();
const place = { namespace: text, name: text };
const fresh = z.boolean().optional();

function request<Kind extends string, Shape extends z.ZodRawShape>(
  kind: Kind,
  shape: Shape,
): z.ZodObject<{ kind: z.ZodLiteral<Kind> } & Shape, z.core.$strict> {
  return z.strictObject({ kind: z.literal(kind), ...shape });
}

const container = z.looseObject({ name: z.enum(JOB_STEPS), image: text, env: z.array(z.looseObject({ name: text })) });

const job = z.strictObject({
  apiVersion: z.literal("batch/v1"),
  kind: z.literal("Job"),
  metadata: z.strictObject({ ...place, labels: stringMap, annotations: stringMap }),
  spec: z.looseObject({
    backoffLimit: z.number(),
    template: z.strictObject({
      metadata: z.strictObject({ labels: stringMap, annotations: stringMap }),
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
  identity: request("identity", {}),
  nodes: request("nodes", {
    which: z.enum(["all", "servers", "not-ready", "unsteady"]),
    since: z.number().optional(),
    fresh,
  }),
  node: request("node", { name: text, fresh }),
  components: request("components", {}),
  kubeadmConfig: request("kubeadmConfig", {}),
  kubeadmEdits: request("kubeadmEdits", {}),
  apiGroup: request("apiGroup", { name: text }),
  nodeLease: request("nodeLease", { node: text }),
  clusterLease: request("clusterLease", {}),
  jobs: request("jobs", { node: text, fresh }),
  pods: request("pods", { node: text }),
  allPods: request("allPods", {}),
  workloads: request("workloads", {
    wanted: z.array(z.strictObject({ ...place, apiVersion: text, kind: text, labels: stringMap.optional() })),
  }),
  budgets: request("budgets", {}),
  claims: request("claims", { claims: z.array(z.strictObject(place)) }),
  attachments: request("attachments", {
    node: text,
    volumes: z.array(z.strictObject({ volume: text, csi: z.strictObject({ driver: text, handle: text }).optional() })),
  }),
  readiness: request("readiness", {}),
  deprecatedApis: request("deprecatedApis", {}),
  exists: request("exists", { resource: z.enum(["namespace", "serviceAccount", "daemonSet"]), ...place }),
  secret: request("secret", place),
  dryRun: request("dryRun", { job }),
  warning: request("warning", { namespace: text, uid: text }),
  logs: request("logs", { namespace: text, pod: text, mask: z.array(text) }),
  rivalPlans: request("rivalPlans", { names: z.array(text), orUpgradeImage: z.boolean().optional() }),
  rivalPods: request("rivalPods", {}),
  rancherManagesVersion: request("rancherManagesVersion", {}),
  permissions: request("permissions", { wanted: z.array(permission) }),
  objects: request("objects", { apiVersion: text, objectKind: text }),
};

const ACTIONS: Schemas<Action> = {
  patchNode: request("patchNode", {
    name: text,
    resourceVersion: text.min(1),
    unschedulable: z.boolean().optional(),
    labels: mapPatch,
    annotations: mapPatch,
  }),
  removePod: request("removePod", {
    ...place,
    uid: text,
    evict: z.boolean(),
    gracePeriodSeconds: z.number().optional(),
  }),
  restartDeployment: request("restartDeployment", { ...place, uid: text, run: text }),
  createJob: request("createJob", { job }),
  deleteJob: request("deleteJob", { ...place, uid: text }),
  expireJob: request("expireJob", { ...place, uid: text, ttlSeconds: z.number() }),
  createNamespace: request("createNamespace", { name: text }),
  createServiceAccount: request("createServiceAccount", place),
  putSecret: request("putSecret", {
    ...place,
    resourceVersion: text.optional(),
    content: z.strictObject({ type: text, data: stringMap, immutable: z.boolean().optional() }),
  }),
  putLease: request("putLease", {
    resourceVersion: text.optional(),
    holder: text,
    transitions: z.number(),
    durationSeconds: z.number(),
  }),
  deleteLease: request("deleteLease", { resourceVersion: text }),
};

const kindSchema = z.object({ kind: text });
const READ_SCHEMAS = new Map<string, z.ZodType<Read>>(Object.entries(READS));
const ACTION_SCHEMAS = new Map<string, z.ZodType<Action>>(Object.entries(ACTIONS));

/** Has neither `read` nor `action` if this version does not know the request. */
export function parseRequest(data: unknown): { kind: string; read?: Read; action?: Action } {
  const kind = kindSchema.safeParse(data).data?.kind ?? "";
  return {
    kind,
    read: READ_SCHEMAS.get(kind)?.safeParse(data).data,
    action: ACTION_SCHEMAS.get(kind)?.safeParse(data).data,
  };
}
