import type {
  V1DeleteOptions,
  V1Eviction,
  V1LeaseSpec,
  V1ObjectMeta,
  V1Secret,
  V1ServiceAccount,
} from "@kubernetes/client-node";
import * as z from "zod";
import { parseJson } from "../http/body.ts";
import type { Action, Outcome } from "../model/actions.ts";
import type { StillWanted } from "../model/cluster-client.ts";
import { CLUSTER_LEASE, NODE_LABEL, TTL_ANNOTATION } from "../model/labels.ts";
import { RESTART_ANNOTATION } from "../model/workload.ts";
import { isoTime } from "../time/clock.ts";
import { type ApiClient, type ApiRequest, RequestExpired } from "./api-client.ts";
import { pathOf } from "./api-paths.ts";
import { type ApiReply, errorOf, isDenial, isNotFound, parseReply, refusalOf, succeeded } from "./api-reply.ts";
import type { Inventory } from "./cache/inventory.ts";
import { LABELS, privilegedNamespace } from "./rbac.ts";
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
      // A Lease carries the server's time, which any reply gives. Normally the Lease has just been read.
      await api.request({ method: "GET", path: ["version"], expiresAt });
    }
    const reply = await api.request({ ...requestFor(action, api.time.estimate(api.clock)), expiresAt, stillWanted });
    const outcome = outcomeOf(reply);
    if (outcome.result === "done") writeThrough(inventory, action, reply);
    if (outcome.result === "stale") invalidateTarget(inventory, action);
    return outcome;
  } catch (error) {
    if (error instanceof RequestExpired) return { result: "expired" };
    invalidateTarget(inventory, action);
    throw error;
  }
}

function outcomeOf(reply: ApiReply): Outcome {
  if (succeeded(reply)) {
    // A login page also answers 200.
    parseReply(reply, acknowledgementSchema);
    return { result: "done" };
  }
  if (isDenial(reply)) return { result: "refused", ...refusalOf(reply) };
  // A patch has no UID precondition. Instead it sets the UID, which fails on another object because a UID is immutable.
  const otherUid = reply.status === 422 && reply.failure?.causes.some((cause) => cause.field === "metadata.uid");
  if (reply.status === 409 || isNotFound(reply) || otherUid) return { result: "stale" };
  if (reply.status < 400 || reply.status >= 500 || [404, 408, 429].includes(reply.status)) throw errorOf(reply);
  return { result: "refused", ...refusalOf(reply) };
}

type ActionOf<Kind extends Action["kind"]> = Extract<Action, { kind: Kind }>;

/** Each action is exactly one request. `serverNow` is the time on the API server. */
function requestFor(action: Action, serverNow: number): ApiRequest {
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
      const metadata: V1ObjectMeta = { uid: action.uid, annotations: { [TTL_ANNOTATION]: String(action.ttlSeconds) } };
      const body = { metadata, spec: { ttlSecondsAfterFinished: action.ttlSeconds } };
      return { method: "PATCH", path: pathOf("jobs", action), body };
    }
    case "createNamespace":
      return { method: "POST", path: pathOf("namespaces"), body: privilegedNamespace(action.name) };
    case "createServiceAccount": {
      const body: V1ServiceAccount = {
        apiVersion: "v1",
        kind: "ServiceAccount",
        metadata: { name: action.name, labels: LABELS },
      };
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

function deleteOptions(options: V1DeleteOptions): V1DeleteOptions {
  return { apiVersion: "v1", kind: "DeleteOptions", ...options };
}

function removePod({ namespace, name, uid, evict, gracePeriodSeconds = -1 }: ActionOf<"removePod">): ApiRequest {
  const path = pathOf("pods", { namespace, name });
  // To kubectl a negative period means the pod's own. The API server would make it one second.
  const options = deleteOptions({ preconditions: { uid }, ...(gracePeriodSeconds >= 0 && { gracePeriodSeconds }) });
  if (!evict) return { method: "DELETE", path, body: options };
  const body: V1Eviction = {
    apiVersion: "policy/v1",
    kind: "Eviction",
    metadata: { namespace, name },
    deleteOptions: options,
  };
  return { method: "POST", path: [...path, "eviction"], body };
}

function putSecret({ namespace, name, resourceVersion, content }: ActionOf<"putSecret">): ApiRequest {
  const metadata = { namespace, name, resourceVersion, labels: LABELS };
  const body: V1Secret = { apiVersion: "v1", kind: "Secret", metadata, ...content };
  return resourceVersion
    ? { method: "PUT", path: pathOf("secrets", { namespace, name }), body }
    : { method: "POST", path: pathOf("secrets", { namespace }), body };
}

function putLease(action: ActionOf<"putLease">, serverNow: number): ApiRequest {
  const { resourceVersion } = action;
  const spec: Omit<V1LeaseSpec, "renewTime"> & { renewTime: string } = {
    holderIdentity: action.holder,
    leaseTransitions: action.transitions,
    leaseDurationSeconds: action.durationSeconds,
    // The server requires exactly six decimals here.
    renewTime: isoTime(serverNow).replace("Z", "000Z"),
  };
  // Not a PUT, which would recreate a deleted Lease, whatever its resourceVersion.
  if (resourceVersion) {
    return { method: "PATCH", path: pathOf("leases", CLUSTER_LEASE), body: { metadata: { resourceVersion }, spec } };
  }
  const metadata: V1ObjectMeta = { ...CLUSTER_LEASE, labels: LABELS };
  const body = { apiVersion: "coordination.k8s.io/v1", kind: "Lease", metadata, spec };
  return { method: "POST", path: pathOf("leases", { namespace: CLUSTER_LEASE.namespace }), body };
}

/** Puts the result of a successful action into the caches, which the watches would do only a moment later. */
function writeThrough(inventory: Inventory, action: Action, reply: ApiReply): void {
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
    // The reply is the Job if a finalizer keeps it, and a Status if it is gone.
    const kept = jobSchema.safeParse(parseJson(reply.body)).data;
    if (kept?.view.deleting) jobs.cache?.put(kept);
    else jobs.cache?.remove({ key: keyOf(action), uid: action.uid });
  } else {
    invalidateTarget(inventory, action);
  }
}

/** The action's result is unknown, or its object had changed: the next read must go to the server. */
function invalidateTarget({ nodes, jobs, pods }: Inventory, action: Action): void {
  if (action.kind === "patchNode") {
    nodes.invalidate({ key: action.name, nodeLabel: undefined });
  } else if (action.kind === "createJob") {
    jobs.invalidate({ key: keyOf(action.job.metadata), nodeLabel: action.job.metadata.labels[NODE_LABEL] });
  } else if (action.kind === "deleteJob" || action.kind === "expireJob" || action.kind === "removePod") {
    const kind = action.kind === "removePod" ? pods : jobs;
    const known = kind.cache?.get(keyOf(action));
    if (known) kind.invalidate({ key: known.key, nodeLabel: known.nodeLabel });
  }
}
