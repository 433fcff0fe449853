import { CLUSTER_LEASE } from "../../model/labels.ts";
import type { Permission } from "../../model/permissions.ts";
import type { Plan } from "../../model/plan.ts";
import type { Reason } from "../../model/reasons.ts";
import { type ClusterReader, unlessForbidden } from "../cluster-reader.ts";
import type { PlannedAction } from "../context.ts";
import { permissionName } from "../missing-permissions.ts";
import { subjectOf } from "../refusals.ts";
import { healthOf } from "../strategy.ts";
import { type Finding, firstOfEach, type Prospect } from "./finding.ts";

// The reads have been put to the test by now, so only the writes are asked about, and the reads that come later.

interface Use {
  permission: Permission;
  purpose: string;
  reason?: Reason;
  /** The upgrade gets by without it. */
  optional?: boolean;
}

const LEASES = { group: "coordination.k8s.io", resource: "leases", namespace: CLUSTER_LEASE.namespace };

const ALWAYS: Use[] = [
  { permission: { verb: "patch", group: "", resource: "nodes" }, purpose: "cordon and label nodes" },
  { permission: { verb: "create", ...LEASES }, purpose: "have the cluster to itself" },
  { permission: { verb: "patch", ...LEASES, name: CLUSTER_LEASE.name }, purpose: "keep the cluster to itself" },
];

/** Accounts of the first release lack these, and the health checks then go by the pods alone. */
const FOR_HEALTH: Use[] = [
  {
    permission: { verb: "get", group: "apps", resource: "statefulsets" },
    purpose: "tell a scale-down from a lost pod",
  },
  { permission: { verb: "get", group: "", resource: "pods/log" }, purpose: "show a workload's log" },
];

function usesOf({ metadata: { namespace }, spec: { drain } }: Plan): Use[] {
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

function usesFor(intent: PlannedAction): Use[] {
  const [create, purpose] = [{ verb: "create", group: "" }, subjectOf(intent)];
  switch (intent.kind) {
    case "createNamespace":
      return [{ permission: { ...create, resource: "namespaces" }, purpose, reason: "NamespaceMissing" }];
    case "createServiceAccount": {
      const permission = { ...create, resource: "serviceaccounts", namespace: intent.namespace };
      return [{ permission, purpose, reason: "ServiceAccountMissing" }];
    }
    case "copySecret": {
      const secrets = { group: "", resource: "secrets", namespace: intent.namespace };
      const how = intent.resourceVersion === undefined ? create : { verb: "update", name: intent.name };
      return [{ permission: { ...secrets, ...how }, purpose }];
    }
    default:
      return [];
  }
}

export async function missingPermissions(
  reader: ClusterReader,
  { ahead, upgrade }: Prospect,
  toMake: PlannedAction[],
): Promise<Finding[]> {
  const plans = [...new Set(ahead.map(({ revision }) => revision.plan))];
  const all = [
    ...ALWAYS,
    ...toMake.flatMap(usesFor),
    ...plans.flatMap(usesOf),
    ...(healthOf(upgrade.resource.spec) ? FOR_HEALTH : []),
  ];
  const uses = firstOfEach(all, ({ permission }) => permissionName(permission));
  const asked = reader.read({ kind: "permissions", wanted: uses.map(({ permission }) => permission) });
  const allowed = await unlessForbidden<boolean[] | string>(asked, ({ message }) => message);
  if (typeof allowed === "string") {
    return [{ effect: "warns", reason: "Forbidden", message: `Permissions were not checked. ${allowed}` }];
  }
  return uses
    .filter((_use, index) => !allowed[index])
    .map((use): Finding => {
      const { permission, purpose, reason = "Forbidden", optional } = use;
      const lack = `The credential may not ${permissionName(permission)}, which fleetroll needs to ${purpose}.`;
      if (FOR_HEALTH.includes(use)) return { effect: "warns", reason, message: lack, unchecked: true };
      const message = `${lack} ${reason === "Forbidden" ? "Grant" : "Create it, or grant"} that permission.`;
      return { effect: optional ? "warns" : "blocks", reason, message };
    });
}
