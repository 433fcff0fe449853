import { digestOf } from "../data/digest.ts";
import type { NamespacedName } from "./observations.ts";

export type Labels = Record<string, string>;

/** system-upgrade-controller deletes Jobs that carry its own name here, so fleetroll's carry another. */
export const CONTROLLER_LABEL = "upgrade.cattle.io/controller";
export const CONTROLLER_NAME = "fleetroll";
export const NODE_LABEL = "upgrade.cattle.io/node";
export const HOSTNAME_LABEL = "kubernetes.io/hostname";
export const CLUSTER_NAME_LABEL = "fleetroll/name";
export const HOOK_LABEL = "fleetroll/hook";
export const MANAGED_BY_LABEL = "app.kubernetes.io/managed-by";
export const TTL_ANNOTATION = "upgrade.cattle.io/ttl-seconds-after-finished";

export const ETCD_LABEL = "node-role.kubernetes.io/etcd";
export const CONTROL_PLANE_LABELS = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
/** A role is known by its label's key: k3s sets the value `true`, kubeadm leaves it empty. */
export const SERVER_LABELS = [ETCD_LABEL, ...CONTROL_PLANE_LABELS];

export const CLUSTER_LEASE = { namespace: "kube-system", name: "fleetroll" };

export function planLabel(plan: string): string {
  return `plan.upgrade.cattle.io/${plan}`;
}

export function isOwnAnnotation(key: string): boolean {
  return key.startsWith("fleetroll/") || key.includes(".fleetroll/");
}

/** A node's name as a label value. Names run to 253 characters and values to 63, so a long one ends in its digest. */
export function nodeLabelValue(node: string): string {
  return node.length <= 63 ? node : `${node.slice(0, 52).replace(/[^a-z0-9]+$/, "")}-${digestOf(node, 10)}`;
}

/** Marks the resources of a `run` in the output of `get`, so that applying that output skips them. */
export const FROM_RUN_ANNOTATION = "fleetroll/from-run";

/** Where Rancher runs its agent and Plans, in a cluster that is imported into it. */
export const RANCHER_NAMESPACE = "cattle-system";
export const RANCHER_AGENT = "cattle-cluster-agent";

/** By name, which is how Rancher finds them itself. */
export function isRanchersPlan({ namespace, name }: NamespacedName): boolean {
  return namespace === RANCHER_NAMESPACE && /^(k3s|rke2)-(master|worker)-plan$/.test(name);
}
