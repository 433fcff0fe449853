import type { NamespacedName } from "../model/observations.ts";

/** The segments of a URL's path, not yet encoded. */
export type ApiPath = readonly string[];

const GROUPS = {
  configmaps: "",
  events: "",
  namespaces: "",
  nodes: "",
  persistentvolumeclaims: "",
  persistentvolumes: "",
  pods: "",
  secrets: "",
  serviceaccounts: "",
  daemonsets: "apps",
  deployments: "apps",
  jobs: "batch",
  leases: "coordination.k8s.io",
  poddisruptionbudgets: "policy",
  volumeattachments: "storage.k8s.io",
  plans: "upgrade.cattle.io",
};
export type Resource = keyof typeof GROUPS;

export function groupPath(apiVersion: string): ApiPath {
  return [apiVersion.includes("/") ? "apis" : "api", ...apiVersion.split("/")];
}

/** A collection, or with a `name` one object. Without a `namespace`, it spans the cluster. */
export function pathOf(resource: Resource, { namespace, name }: Partial<NamespacedName> = {}): ApiPath {
  return [
    ...(GROUPS[resource] ? ["apis", GROUPS[resource], "v1"] : ["api", "v1"]),
    ...(namespace === undefined ? [] : ["namespaces", namespace]),
    resource,
    ...(name === undefined ? [] : [name]),
  ];
}

/** A segment that encoding cannot make safe: the server decodes before routing, and an empty name means all. */
export function impossibleName(path: ApiPath): string | undefined {
  return path.find((segment) => /^\.{0,2}$|[/%]/.test(segment));
}

export function fieldSelector(fields: Record<string, string>): string {
  return Object.entries(fields)
    .map(([field, value]) => `${field}=${value.replace(/[\\,=]/g, "\\$&")}`)
    .join(",");
}
