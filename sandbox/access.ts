import { ClusterError } from "../shared/errors.ts";
import type { Refusal } from "../shared/model/observations.ts";
import type { Permission } from "../shared/model/permissions.ts";
import type { Outage } from "./setup.ts";
import type { Access, CallKind, World } from "./world.ts";

export function setAccess(world: World, access: Access): void {
  world.cancelOutage?.();
  if (world.access === access) return;
  world.access = access;
  world.notifyWatchers();
}

export function takeApiAway(world: World, { forMs }: Outage): void {
  setAccess(world, "unreachable");
  if (forMs !== undefined) world.cancelOutage = world.timeline.after(forMs, () => setAccess(world, "open"));
}

export function requireAccess({ access, name }: World): void {
  if (access === "unreachable") throw new ClusterError("Unreachable", `The API server of ${name} does not answer.`);
  if (access === "unauthorized") {
    throw new ClusterError("Unauthorized", `The API server of ${name} does not accept the credential.`);
  }
}

const PERMISSIONS: Record<CallKind, [verb: string, resource: string]> = {
  identity: ["get", "namespaces"],
  nodes: ["list", "nodes"],
  node: ["get", "nodes"],
  components: ["list", "pods"],
  kubeadmConfig: ["get", "configmaps"],
  kubeadmEdits: ["list", "pods"],
  apiGroup: ["get", "apis"],
  nodeLease: ["get", "leases"],
  clusterLease: ["get", "leases"],
  jobs: ["list", "jobs"],
  pods: ["list", "pods"],
  allPods: ["list", "pods"],
  workloads: ["list", "deployments"],
  budgets: ["list", "poddisruptionbudgets"],
  claims: ["get", "persistentvolumeclaims"],
  attachments: ["list", "volumeattachments"],
  readiness: ["get", "/readyz"],
  deprecatedApis: ["get", "/metrics"],
  exists: ["get", "serviceaccounts"],
  secret: ["get", "secrets"],
  dryRun: ["create", "pods"],
  warning: ["list", "events"],
  logs: ["get", "pods/log"],
  rivalPlans: ["list", "plans"],
  rivalPods: ["list", "pods"],
  rancherManagesVersion: ["list", "deployments"],
  permissions: ["create", "selfsubjectaccessreviews"],
  objects: ["list", "objects"],
  patchNode: ["patch", "nodes"],
  removePod: ["create", "pods/eviction"],
  restartDeployment: ["patch", "deployments"],
  createJob: ["create", "jobs"],
  deleteJob: ["delete", "jobs"],
  expireJob: ["patch", "jobs"],
  createNamespace: ["create", "namespaces"],
  createServiceAccount: ["create", "serviceaccounts"],
  putSecret: ["create", "secrets"],
  putLease: ["patch", "leases"],
  deleteLease: ["delete", "leases"],
};

/** What RBAC answers, if that kind of call has been forbidden. */
export function denialOf(world: World, kind: CallKind): Refusal | undefined {
  if (!world.forbidden.some((rule) => rule.kind === kind)) return undefined;
  const [verb, resource] = PERMISSIONS[kind];
  return { status: 403, message: `${resource} is forbidden: User "fleetroll" cannot ${verb} resource "${resource}"` };
}

export function isAllowed(world: World, { verb, resource }: Permission): boolean {
  return !world.forbidden.some(({ kind }) => String(PERMISSIONS[kind]) === String([verb, resource]));
}

export function requirePermission(world: World, kind: CallKind): void {
  const denial = denialOf(world, kind);
  if (denial) throw new ClusterError("Forbidden", denial.message);
}
