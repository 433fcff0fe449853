import { ClusterError } from "../shared/errors.ts";
import type { Action } from "../shared/model/actions.ts";
import type { ReadKind, Refusal } from "../shared/model/observations.ts";
import type { Permission } from "../shared/model/permissions.ts";
import type { World } from "./world.ts";

type CallKind = ReadKind | Action["kind"];

export function requireAccess({ access, name }: World): void {
  if (access === "unreachable") throw new ClusterError("Unreachable", `The API server of ${name} does not answer.`);
  if (access === "unauthorized") {
    throw new ClusterError("Unauthorized", `The API server of ${name} does not accept the credential.`);
  }
}

/** The calls that a test can forbid. */
const PERMISSIONS = {
  nodes: ["list", "nodes"],
  kubeadmConfig: ["get", "configmaps"],
  jobs: ["list", "jobs"],
  pods: ["list", "pods"],
  allPods: ["list", "pods"],
  workloads: ["list", "deployments"],
  budgets: ["list", "poddisruptionbudgets"],
  claims: ["get", "persistentvolumeclaims"],
  attachments: ["list", "volumeattachments"],
  readiness: ["get", "/readyz"],
  deprecatedApis: ["get", "/metrics"],
  secret: ["get", "secrets"],
  dryRun: ["create", "pods"],
  warning: ["list", "events"],
  logs: ["get", "pods/log"],
  rivalPlans: ["list", "plans"],
  rivalPods: ["list", "pods"],
  rancherManagesVersion: ["list", "deployments"],
  objects: ["list", "objects"],
  patchNode: ["patch", "nodes"],
  removePod: ["create", "pods/eviction"],
  restartDeployment: ["patch", "deployments"],
  createJob: ["create", "jobs"],
  deleteJob: ["delete", "jobs"],
  createNamespace: ["create", "namespaces"],
  createServiceAccount: ["create", "serviceaccounts"],
  putLease: ["patch", "leases"],
} satisfies Partial<Record<CallKind, [verb: string, resource: string]>>;

export type Forbiddable = keyof typeof PERMISSIONS;

/** What RBAC answers, if that kind of call has been forbidden. */
export function denialOf(world: World, kind: CallKind): Refusal | undefined {
  const rule = world.forbidden.find((each) => each.kind === kind);
  if (!rule) return undefined;
  const [verb, resource] = PERMISSIONS[rule.kind];
  return { status: 403, message: `${resource} is forbidden: User "fleetroll" cannot ${verb} resource "${resource}"` };
}

export function isAllowed(world: World, { verb, resource }: Permission): boolean {
  return !world.forbidden.some(({ kind }) => String(PERMISSIONS[kind]) === String([verb, resource]));
}

export function requirePermission(world: World, kind: CallKind): void {
  const denial = denialOf(world, kind);
  if (denial) throw new ClusterError("Forbidden", denial.message);
}
