import * as z from "zod";
import type { Outcome } from "../actions.ts";
import { MAX_CLUSTER_NODES } from "../limits.ts";
import { type Answer, type ClusterObject, COMPONENTS, FLAGGED_COMPONENTS, type ReadKind } from "../observations.ts";
import { isObject, list, stringMap } from "./bounded.ts";

// The answers that the pipeline accepts from an agent. Much of this ends up in records, so every string is bounded.

const name = z.string().max(320);
const longText = z.string().transform((text) => text.slice(0, 4000));
const names = list(name, 1000);
const labels = stringMap(320, 320);
/** Within the range of a Date. */
const time = z.number().min(-8e15).max(8e15);
const place = { namespace: name, name };
const phase = z.enum(["Pending", "Running", "Succeeded", "Failed", "Unknown"]);
const reasonAndMessage = z.object({ reason: longText, message: longText });
const refusal = z.object({ status: z.number(), message: longText });
const unread = z.object({ unread: longText });

const node = z.object({
  name,
  uid: name,
  resourceVersion: name,
  labels,
  annotations: stringMap(320, 32_000),
  unschedulable: z.boolean(),
  cordonedByOther: z.boolean(),
  ready: z.boolean(),
  readySince: time.optional(),
  bootId: name.optional(),
  taints: list(z.object({ key: name, value: name, effect: name }), 1000).optional(),
  scaleDown: stringMap(320, 32_000).optional(),
  volumesAttached: list(longText, 1000).optional(),
  kuredMark: name.optional(),
  kubeletVersion: name,
  osImage: longText.optional(),
  ownerMarks: names.optional(),
  externalDatastore: z.literal(true).optional(),
  pressures: names.optional(),
  runtime: longText.optional(),
  kernel: longText.optional(),
  kubeletFlags: names.optional(),
  etcdFlags: names.optional(),
  componentFlags: z.partialRecord(z.enum(FLAGGED_COMPONENTS), names).optional(),
  ingressControllers: names.optional(),
});

const job = z.object({
  ...place,
  uid: name,
  deleting: z.boolean(),
  hasTtl: z.boolean(),
  failedPods: z.number(),
  verdict: reasonAndMessage.extend({ succeeded: z.boolean() }).optional(),
});

const jobPod = z.object({
  ...place,
  uid: name,
  job: name,
  createdAt: time,
  phase,
  started: z.boolean(),
  waiting: reasonAndMessage.optional(),
  exitCode: z.number().optional(),
  succeededAt: time.optional(),
  rejected: longText.optional(),
});

const requirements = list(z.object({ key: name, operator: name, values: list(longText).optional() })).optional();
const placement = z.object({
  nodeSelector: labels.optional(),
  nodeTerms: list(z.object({ matchExpressions: requirements, matchFields: requirements })).optional(),
  tolerations: list(z.object({ key: name, value: name.optional(), effect: name })).optional(),
});

export const pod = z.object({
  ...place,
  uid: name,
  labels,
  phase,
  node: name,
  controller: z.object({ apiVersion: name, kind: name, name }).optional(),
  mirror: z.boolean(),
  hasEmptyDir: z.boolean(),
  createdAt: time,
  deletionAt: time.optional(),
  ready: z.boolean(),
  readySince: time.optional(),
  scheduledAt: time.optional(),
  startedAt: time.optional(),
  restartedAt: time.optional(),
  crashedRunAt: time.optional(),
  waiting: reasonAndMessage.optional(),
  mayFinish: z.literal(true).optional(),
  claims: names.optional(),
  placement: placement.optional(),
  secrets: names.optional(),
});

const owner = z.object({
  uid: name,
  revision: name.optional(),
  selector: labels.optional(),
  desired: z.number().optional(),
  ready: z.number().optional(),
  uncreated: z.number().optional(),
  surges: z.literal(true).optional(),
  restartedBy: longText.optional(),
});

// Looser than the selector in a user's file: Kubernetes keeps old budgets whose selectors it would refuse today.
const selector = z.object({
  matchLabels: labels.optional(),
  matchExpressions: list(
    z.object({
      key: name,
      operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]),
      values: list(longText).optional(),
    }),
  ).optional(),
});

export const ANSWERS: { [K in ReadKind]: z.ZodType<Answer<K>> } = {
  identity: z.object({ uid: name, version: name }),
  nodes: list(node, 2 * MAX_CLUSTER_NODES),
  node: node.nullable(),
  components: list(z.object({ pod: name, node: name, name: z.enum(COMPONENTS), tag: name, down: z.boolean() })),
  kubeadmConfig: z.object({ version: name, externalEtcd: z.boolean(), pinnedEtcd: name.optional() }).nullable(),
  kubeadmEdits: z.union([
    unread,
    z.object({
      manifests: list(
        z.object({
          node: name,
          component: z.enum(COMPONENTS),
          flags: names,
          volumes: names,
          variables: names,
          knownMinor: z.boolean(),
        }),
      ),
      coreDns: names.optional(),
    }),
  ]),
  apiGroup: z.boolean(),
  nodeLease: z.object({ renewTime: name }).nullable(),
  clusterLease: z
    .object({ uid: name, resourceVersion: name, holder: longText, transitions: z.number(), remainingMs: z.number() })
    .nullable(),
  jobs: z.object({ jobs: list(job), pods: list(jobPod) }),
  pods: list(pod),
  allPods: list(pod),
  workloads: list(
    z.object({
      owner: z.union([z.enum(["deleted", "unreadable"]), owner]),
      pods: list(pod, 1000),
      complete: z.boolean(),
      ready: z.number(),
      existing: z.number(),
    }),
  ),
  budgets: list(
    z.object({
      ...place,
      selector: selector.nullable(),
      expected: z.number(),
      needed: z.number(),
      healthy: z.number(),
      letsUnreadyGo: z.boolean(),
      owner: z.object({ apiVersion: name, kind: name, name }).optional(),
      managers: names.optional(),
    }),
  ),
  claims: list(
    z.object({ ...place, volume: name.optional(), csi: z.object({ driver: name, handle: longText }).optional() }),
  ),
  attachments: names,
  readiness: z.union([unread, z.object({ ready: z.boolean(), failing: list(longText, 200) })]),
  deprecatedApis: z.union([
    unread,
    z.object({ apis: list(z.object({ apiVersion: name, resource: name, removedIn: name }), 1000) }),
  ]),
  exists: z.boolean(),
  secret: z.object({ resourceVersion: name, hash: name, madeByFleetroll: z.boolean() }).nullable(),
  dryRun: refusal.nullable(),
  warning: reasonAndMessage.nullable(),
  logs: list(longText, 50),
  rivalPlans: list(z.object({ ...place, controllerRuns: z.boolean() })),
  rivalPods: list(z.object({ ...place, node: name })),
  rancherManagesVersion: z.boolean(),
  permissions: list(z.boolean()),
  objects: z.union([
    z.object({ objects: list(z.object({ key: longText, content: z.custom<ClusterObject["content"]>(isObject) })) }),
    z.object({ unlisted: z.enum(["unknown-kind", "secret", "too-large"]) }),
    refusal.extend({ unlisted: z.literal("refused") }),
  ]),
};

export const outcomeSchema: z.ZodType<Outcome> = z.union([
  z.object({ result: z.enum(["done", "stale", "expired"]) }),
  refusal.extend({ result: z.literal("refused") }),
]);
