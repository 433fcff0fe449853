import { CLUSTER_LEASE } from "../../model/labels.ts";
import type { Permission } from "../../model/permissions.ts";
import type { Plan } from "../../model/plan.ts";
import type { Reason } from "../../model/reasons.ts";
import { checkAdmission, checkSecrets, type UnmetPrerequisite } from "../cluster/prerequisites.ts";
import { dryRunJobs, startTask } from "../cluster/start-nodes.ts";
import { unlessForbidden } from "../cluster-reader.ts";
import { describePermission, forbiddenToCheck, permissionMissing } from "../conditions/preflight.ts";
import type { PlannedAction } from "../context.ts";
import { permissionName } from "../missing-permissions.ts";
import { describeAction } from "../refusals.ts";
import { healthOf } from "../strategy.ts";
import { type Finding, type PreflightContext, type UpcomingTask, uniqueBy } from "./context.ts";

// Checks that the API server will accept fleetroll's writes: admission by dry runs, and RBAC by access reviews.

export interface DryRun {
  findings: Finding[];
  /** What is missing, and is no finding because fleetroll creates it before the Jobs. */
  toCreate: PlannedAction[];
}

/** Only each Plan's first node is tried, and only the first built-in Plan of each part: admission sees the same pod. */
export async function runDryRuns(context: PreflightContext): Promise<DryRun> {
  const firsts = uniqueBy(context.upcoming, ({ task }) => task.part ?? task.plan);
  const tried = await Promise.all(firsts.map((first) => dryRunTask(context, first)));
  return { findings: tried.flatMap(({ findings }) => findings), toCreate: tried.flatMap(({ toCreate }) => toCreate) };
}

async function dryRunTask(context: PreflightContext, { task, node, revision }: UpcomingTask): Promise<DryRun> {
  const { plan } = revision;
  // A refusal quotes the pod's name, which must not change from one preflight to the next.
  const run = startTask({ ...context, now: 0 }, plan, { task, node, onlyVerify: false });
  const jobs = dryRunJobs(context, plan, run, node);
  const checks: Promise<(UnmetPrerequisite | undefined)[]> = Promise.all([
    checkSecrets(context.reader, revision, task.version, task.hash),
    checkAdmission(context.reader, plan, node.name, jobs),
  ]);
  const results = await unlessForbidden(checks, (why): UnmetPrerequisite[] => [{ kind: "blocked", why }]);
  return {
    findings: results.flatMap((result): Finding[] =>
      result && "why" in result
        ? [{ ...result.why, effect: result.kind === "rejected" ? "fails" : "blocks", node: node.name, task }]
        : [],
    ),
    toCreate: results.flatMap((result) => (result?.kind === "create" ? result.actions : [])),
  };
}

interface Requirement {
  permission: Permission;
  purpose: string;
  reason?: Reason;
  /** The upgrade works without it. */
  optional?: boolean;
}

const LEASES = { group: "coordination.k8s.io", resource: "leases", namespace: CLUSTER_LEASE.namespace };

const ALWAYS: Requirement[] = [
  { permission: { verb: "patch", group: "", resource: "nodes" }, purpose: "cordon and label nodes" },
  { permission: { verb: "create", ...LEASES }, purpose: "have the cluster to itself" },
  { permission: { verb: "patch", ...LEASES, name: CLUSTER_LEASE.name }, purpose: "keep the cluster to itself" },
];

/** Service accounts made by the first release lack these, and the health checks then go by the pods alone. */
const FOR_HEALTH: Requirement[] = [
  {
    permission: { verb: "get", group: "apps", resource: "statefulsets" },
    purpose: "tell a scale-down from a lost pod",
  },
  { permission: { verb: "get", group: "", resource: "pods/log" }, purpose: "show a workload's log" },
];

function neededToRun({ metadata: { namespace }, spec: { drain } }: Plan): Requirement[] {
  const jobs = { group: "batch", resource: "jobs", namespace };
  const removal = drain?.disableEviction
    ? { verb: "delete", group: "", resource: "pods" }
    : { verb: "create", group: "", resource: "pods/eviction" };
  return [
    { permission: { verb: "create", ...jobs }, purpose: "run the upgrade" },
    { permission: { verb: "patch", ...jobs }, purpose: "have finished Jobs cleared away", optional: true },
    { permission: { verb: "delete", ...jobs }, purpose: "take back a Job that cannot start", optional: true },
    ...(drain ? [{ permission: removal, purpose: "drain nodes" }] : []),
  ];
}

function neededToCreate(action: PlannedAction): Requirement[] {
  const [create, purpose] = [{ verb: "create", group: "" }, describeAction(action)];
  switch (action.kind) {
    case "createNamespace":
      return [{ permission: { ...create, resource: "namespaces" }, purpose, reason: "NamespaceMissing" }];
    case "createServiceAccount": {
      const permission = { ...create, resource: "serviceaccounts", namespace: action.namespace };
      return [{ permission, purpose, reason: "ServiceAccountMissing" }];
    }
    case "copySecret": {
      const secrets = { group: "", resource: "secrets", namespace: action.namespace };
      const how = action.resourceVersion === undefined ? create : { verb: "update", name: action.name };
      return [{ permission: { ...secrets, ...how }, purpose }];
    }
    default:
      return [];
  }
}

/** Planning has exercised the reads by now, so this asks only about the writes, and the reads that come later. */
export async function checkPermissions(context: PreflightContext, { toCreate }: DryRun): Promise<Finding[]> {
  const plans = [...new Set(context.upcoming.map(({ revision }) => revision.plan))];
  const forHealth = healthOf(context.upgrade.resource.spec) ? FOR_HEALTH : [];
  const all = [...ALWAYS, ...toCreate.flatMap(neededToCreate), ...plans.flatMap(neededToRun), ...forHealth];
  const needed = uniqueBy(all, ({ permission }) => permissionName(permission));
  const review = context.reader.read({ kind: "permissions", wanted: needed.map(({ permission }) => permission) });
  const allowed = await unlessForbidden(review, ({ message }) => message);
  if (typeof allowed === "string") return [{ ...forbiddenToCheck("Permissions", allowed), effect: "warns" }];
  return needed
    .filter((_each, index) => !allowed[index])
    .map((missing): Finding => {
      const { purpose, reason, optional } = missing;
      const name = permissionName(missing.permission);
      return FOR_HEALTH.includes(missing)
        ? { effect: "warns", reason: "Forbidden", message: describePermission(name, purpose), unchecked: true }
        : { ...permissionMissing(name, purpose, reason), effect: optional ? "warns" : "blocks" };
    });
}
