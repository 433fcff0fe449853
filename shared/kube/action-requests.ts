import type { Action } from "../model/actions.ts";
import { CLUSTER_LEASE, CONTROLLER_NAME, MANAGED_BY_LABEL, TTL_ANNOTATION } from "../model/labels.ts";
import { RESTART_ANNOTATION } from "../model/workload.ts";
import { isoTime } from "../time/clock.ts";
import type { ApiRequest } from "./api-client.ts";
import { pathOf } from "./api-paths.ts";

type Of<Kind extends Action["kind"]> = Extract<Action, { kind: Kind }>;

const OWN_LABELS = { [MANAGED_BY_LABEL]: CONTROLLER_NAME };

/** The one request that carries an action out. `serverNow` is the time on the API server. */
export function requestFor(action: Action, serverNow: number): ApiRequest {
  switch (action.kind) {
    case "patchNode": {
      const { name, resourceVersion, labels, annotations, unschedulable } = action;
      const spec = unschedulable === undefined ? undefined : { unschedulable: unschedulable || null };
      const body = { metadata: { resourceVersion, labels, annotations }, spec };
      return { method: "PATCH", path: pathOf("nodes", { name }), body };
    }
    case "removePod":
      return removePod(action);
    case "restartDeployment": {
      const template = { metadata: { annotations: { [RESTART_ANNOTATION]: action.run } } };
      return {
        method: "PATCH",
        path: pathOf("deployments", action),
        body: { metadata: { uid: action.uid }, spec: { template } },
      };
    }
    case "createJob":
      return { method: "POST", path: pathOf("jobs", { namespace: action.job.metadata.namespace }), body: action.job };
    case "deleteJob": {
      const body = deleteOptions({ preconditions: { uid: action.uid }, propagationPolicy: "Background" });
      return { method: "DELETE", path: pathOf("jobs", action), body };
    }
    case "expireJob": {
      const metadata = { uid: action.uid, annotations: { [TTL_ANNOTATION]: String(action.ttlSeconds) } };
      const body = { metadata, spec: { ttlSecondsAfterFinished: action.ttlSeconds } };
      return { method: "PATCH", path: pathOf("jobs", action), body };
    }
    case "createNamespace": {
      const labels = { ...OWN_LABELS, "pod-security.kubernetes.io/enforce": "privileged" };
      const body = { apiVersion: "v1", kind: "Namespace", metadata: { name: action.name, labels } };
      return { method: "POST", path: pathOf("namespaces"), body };
    }
    case "createServiceAccount": {
      const body = { apiVersion: "v1", kind: "ServiceAccount", metadata: { name: action.name, labels: OWN_LABELS } };
      return { method: "POST", path: pathOf("serviceaccounts", { namespace: action.namespace }), body };
    }
    case "putSecret":
      return putSecret(action);
    case "putLease":
      return putLease(action, serverNow);
    case "deleteLease": {
      const body = deleteOptions({ preconditions: { resourceVersion: action.resourceVersion } });
      return { method: "DELETE", path: pathOf("leases", CLUSTER_LEASE), body };
    }
  }
}

function deleteOptions(options: object): object {
  return { apiVersion: "v1", kind: "DeleteOptions", ...options };
}

function removePod({ namespace, name, uid, evict, gracePeriodSeconds = -1 }: Of<"removePod">): ApiRequest {
  const path = pathOf("pods", { namespace, name });
  // To kubectl a negative period means the pod's own. The API server would make it one second.
  const options = deleteOptions({ preconditions: { uid }, ...(gracePeriodSeconds >= 0 && { gracePeriodSeconds }) });
  if (!evict) return { method: "DELETE", path, body: options };
  const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { namespace, name }, deleteOptions: options };
  return { method: "POST", path: [...path, "eviction"], body };
}

function putSecret({ namespace, name, resourceVersion, content }: Of<"putSecret">): ApiRequest {
  const metadata = { namespace, name, resourceVersion, labels: OWN_LABELS };
  const body = { apiVersion: "v1", kind: "Secret", metadata, ...content };
  return resourceVersion
    ? { method: "PUT", path: pathOf("secrets", { namespace, name }), body }
    : { method: "POST", path: pathOf("secrets", { namespace }), body };
}

function putLease(action: Of<"putLease">, serverNow: number): ApiRequest {
  const { resourceVersion } = action;
  const spec = {
    holderIdentity: action.holder,
    leaseTransitions: action.transitions,
    leaseDurationSeconds: action.durationSeconds,
    // The server takes nothing but microseconds here.
    renewTime: isoTime(serverNow).replace("Z", "000Z"),
  };
  // Not a PUT, which would create a Lease that somebody has deleted, whatever its resourceVersion.
  if (resourceVersion) {
    return { method: "PATCH", path: pathOf("leases", CLUSTER_LEASE), body: { metadata: { resourceVersion }, spec } };
  }
  const metadata = { ...CLUSTER_LEASE, labels: OWN_LABELS };
  const body = { apiVersion: "coordination.k8s.io/v1", kind: "Lease", metadata, spec };
  return { method: "POST", path: pathOf("leases", { namespace: CLUSTER_LEASE.namespace }), body };
}
