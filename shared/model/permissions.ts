import { CLUSTER_LEASE } from "./labels.ts";

/** One verb on one kind of object. */
export interface Permission {
  verb: string;
  group: string;
  /** With its subresource, as in `pods/log`. Or else a path, as `/metrics`. */
  resource: string;
  /** Absent for the whole cluster. */
  namespace?: string;
  name?: string;
}

export interface Grant extends Omit<Permission, "verb"> {
  verbs: string[];
  /** What does not work without it. Absent for a grant without which nothing can be upgraded. */
  onlyFor?: string;
}

export function isPath(resource: string): boolean {
  return resource.startsWith("/");
}

/** Secrets are never listed: an expression's results and errors would reveal their values. */
export function isSecretKind(apiVersion: string, kind: string): boolean {
  return kind === "Secret" && !apiVersion.includes("/");
}

const LEASES = { group: "coordination.k8s.io", resource: "leases" };
const LOGS = "showing a failed pod's last lines";
const PREFLIGHT = "a full preflight";
const HEALTH = "telling a workload that was scaled down from one that does not come back";
const WEBHOOKS = "noticing an admission webhook that a drain would take away";
const VOLUMES = "telling exactly when an evicted pod's volume has detached";
const ADMISSION = "admissionregistration.k8s.io";
const OTHER_CONTROLLER = "noticing system-upgrade-controller";

const CLUSTER_WIDE: Grant[] = [
  { group: "", resource: "nodes", verbs: ["get", "list", "watch", "patch"] },
  { group: "", resource: "pods", verbs: ["list", "watch"] },
  { group: "", resource: "pods/eviction", verbs: ["create"] },
  { group: "", resource: "pods", verbs: ["delete"], onlyFor: "drain.disableEviction" },
  { group: "", resource: "namespaces", verbs: ["get"] },
  { group: "apps", resource: "daemonsets", verbs: ["get"] },
  { group: "apps", resource: "deployments", verbs: ["list"], onlyFor: HEALTH },
  { group: "apps", resource: "statefulsets", verbs: ["get"], onlyFor: HEALTH },
  { group: "apps", resource: "replicasets", verbs: ["get"], onlyFor: HEALTH },
  { group: "apps", resource: "deployments", verbs: ["patch"], onlyFor: "strategy.restartSingletons" },
  { group: "", resource: "pods", verbs: ["get"], onlyFor: LOGS },
  { group: "", resource: "pods/log", verbs: ["get"], onlyFor: LOGS },
  { group: "batch", resource: "jobs", verbs: ["list", "watch"] },
  { group: "policy", resource: "poddisruptionbudgets", verbs: ["list"], onlyFor: PREFLIGHT },
  { group: ADMISSION, resource: "mutatingwebhookconfigurations", verbs: ["list"], onlyFor: WEBHOOKS },
  { group: ADMISSION, resource: "validatingwebhookconfigurations", verbs: ["list"], onlyFor: WEBHOOKS },
  { group: "", resource: "services", verbs: ["list"], onlyFor: WEBHOOKS },
  { group: "", resource: "namespaces", verbs: ["list"], onlyFor: WEBHOOKS },
  { group: "", resource: "persistentvolumeclaims", verbs: ["get"], onlyFor: VOLUMES },
  { group: "", resource: "persistentvolumes", verbs: ["get", "list"], onlyFor: VOLUMES },
  { group: "storage.k8s.io", resource: "volumeattachments", verbs: ["get", "list"], onlyFor: VOLUMES },
  { group: "", resource: "/readyz", verbs: ["get"], onlyFor: PREFLIGHT },
  { group: "", resource: "/metrics", verbs: ["get"], onlyFor: PREFLIGHT },
  { group: "upgrade.cattle.io", resource: "plans", verbs: ["list"], onlyFor: OTHER_CONTROLLER },
  {
    ...{ group: "", resource: "configmaps", namespace: "kube-system", name: "kubeadm-config", verbs: ["get"] },
    onlyFor: "the recipe for kubeadm",
  },
  // RBAC cannot tie a create to a name.
  { ...LEASES, namespace: CLUSTER_LEASE.namespace, verbs: ["create"] },
  { ...LEASES, ...CLUSTER_LEASE, verbs: ["get", "patch", "delete"] },
  { ...LEASES, namespace: "kube-node-lease", verbs: ["get"] },
];

const IN_PLAN_NAMESPACES: Grant[] = [
  { group: "batch", resource: "jobs", verbs: ["create", "patch", "delete"] },
  // Only ever as a dry run, which RBAC cannot tell from the real thing.
  { group: "", resource: "pods", verbs: ["create"] },
  { group: "", resource: "events", verbs: ["list"], onlyFor: "saying why a pod does not start" },
  {
    group: "",
    resource: "serviceaccounts",
    verbs: ["get", "create"],
    onlyFor: "making a Plan's missing service account",
  },
  { group: "", resource: "secrets", verbs: ["get", "create", "update"], onlyFor: "Plans that use Secrets" },
];

/** All that fleetroll needs in a cluster with Plans in these namespaces, except what resource checks list. */
export function grantsFor(namespaces: string[]): Grant[] {
  return [
    ...CLUSTER_WIDE,
    ...[...new Set(namespaces)].flatMap((namespace) => IN_PLAN_NAMESPACES.map((grant) => ({ ...grant, namespace }))),
  ];
}
