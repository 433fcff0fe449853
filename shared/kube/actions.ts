import * as z from "zod";
import { parseJson } from "../http/body.ts";
import type { Action, Outcome } from "../model/actions.ts";
import type { StillWanted } from "../model/cluster-client.ts";
import { CLUSTER_LEASE, CONTROLLER_NAME, MANAGED_BY_LABEL, NODE_LABEL, TTL_ANNOTATION } from "../model/labels.ts";
import { RESTART_ANNOTATION } from "../model/workload.ts";
import { isoTime } from "../time/clock.ts";
import { type ApiClient, type ApiRequest, RequestExpired } from "./api-client.ts";
import { pathOf } from "./api-paths.ts";
import { type ApiReply, errorOf, isDenial, isNotFound, parseReply, refusalOf, succeeded } from "./api-reply.ts";
import type { Inventory } from "./cache/inventory.ts";
import { keyOf } from "./views/metadata.ts";
import { nodeSchema } from "./views/node.ts";
import { jobSchema } from "./views/pod.ts";

const acknowledgementSchema = z.object({ metadata: z.object({}) });

export async function act(
  api: ApiClient,
  inventory: Inventory,
  action: Action,
  expiresAt: number,
  stillWanted?: StillWanted,
): Promise<Outcome> {
  try {
    if (action.kind === "putLease" && api.time.earliest() === undefined) {
      // Any reply tells the server's time. Normally the read of the Lease has done so.
      await api.request({ method: "GET", path: ["version"], expiresAt });
    }
    const reply = await api.request({ ...requestFor(action, api.time.estimate(api.clock)), expiresAt, stillWanted });
    const outcome = outcomeOf(reply);
    if (outcome.result === "done") writeThrough(inventory, action, reply);
    if (outcome.result === "stale") doubtTarget(inventory, action);
    return outcome;
  } catch (error) {
    if (error instanceof RequestExpired) return { result: "expired" };
    doubtTarget(inventory, action);
    throw error;
  }
}

function outcomeOf(reply: ApiReply): Outcome {
  if (succeeded(reply)) {
    // A login page says 200 too.
    parseReply(reply, acknowledgementSchema);
    return { result: "done" };
  }
  if (isDenial(reply)) return { result: "refused", ...refusalOf(reply) };
  // A patch has no UID precondition. It names the UID, and another object refuses to have its own changed.
  const otherUid = reply.status === 422 && reply.failure?.causes.some((cause) => cause.field === "metadata.uid");
  if (reply.status === 409 || isNotFound(reply) || otherUid) return { result: "stale" };
  if (reply.status < 400 || reply.status >= 500 || [404, 408, 429].includes(reply.status)) throw errorOf(reply);
  return { result: "refused", ...refusalOf(reply) };
}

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

/** Puts the result of a successful action into the caches, which the watches would do only a moment later. */
export function writeThrough(inventory: Inventory, action: Action, reply: ApiReply): void {
  const { nodes, jobs } = inventory;
  if (action.kind === "patchNode") {
    if (!nodes.cache) return;
    const node = parseReply(reply, nodeSchema);
    // A patch that changes nothing causes no event.
    if (node.resourceVersion === action.resourceVersion) nodes.cache.put(node);
    else nodes.wrote(node);
  } else if (action.kind === "createJob" || action.kind === "expireJob") {
    jobs.cache?.put(parseReply(reply, jobSchema));
  } else if (action.kind === "deleteJob") {
    // A Job that a finalizer holds comes back as itself, and one that is gone as a Status.
    const held = jobSchema.safeParse(parseJson(reply.body)).data;
    if (held?.view.deleting) jobs.cache?.put(held);
    else jobs.cache?.remove({ key: keyOf(action), uid: action.uid });
  } else {
    doubtTarget(inventory, action);
  }
}

/** The action's result is unknown, or it found that the world had moved on: the next read must ask the server. */
export function doubtTarget({ nodes, jobs, pods }: Inventory, action: Action): void {
  if (action.kind === "patchNode") {
    nodes.doubt({ key: action.name, nodeLabel: undefined });
  } else if (action.kind === "createJob") {
    jobs.doubt({ key: keyOf(action.job.metadata), nodeLabel: action.job.metadata.labels[NODE_LABEL] });
  } else if (action.kind === "deleteJob" || action.kind === "expireJob" || action.kind === "removePod") {
    const kind = action.kind === "removePod" ? pods : jobs;
    const known = kind.cache?.get(keyOf(action));
    if (known) kind.doubt({ key: known.key, nodeLabel: known.nodeLabel });
  }
}
