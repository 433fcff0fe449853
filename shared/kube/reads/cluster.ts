import type { V1SelfSubjectAccessReview } from "@kubernetes/client-node";
import * as z from "zod";
import { ClusterError } from "../../errors.ts";
import { CLUSTER_LEASE } from "../../model/labels.ts";
import type { Answer, DeprecatedApi, LeaseView } from "../../model/observations.ts";
import { isPath, type Permission } from "../../model/permissions.ts";
import { excerpt } from "../../text/wording.ts";
import { SECOND } from "../../time/clock.ts";
import type { ApiClient } from "../api-client.ts";
import { pathOf } from "../api-paths.ts";
import { errorOf, parseReply, succeeded } from "../api-reply.ts";
import { getObject } from "../list.ts";
import { anyObjectSchema, metadataSchema, orElse, section, text } from "../views/metadata.ts";

const MAX_LINES = 50;
const MAX_APIS = 200;
const METRIC = "apiserver_requested_deprecated_apis{";

const versionSchema = z.object({ gitVersion: z.string() });

export async function readIdentity(api: ApiClient): Promise<Answer<"identity">> {
  const [namespace, version] = await Promise.all([
    api.request({ method: "GET", path: pathOf("namespaces", { name: "kube-system" }) }),
    api.request({ method: "GET", path: ["version"] }),
  ]);
  return {
    uid: parseReply(namespace, anyObjectSchema).metadata.uid,
    version: parseReply(version, versionSchema).gitVersion,
  };
}

export async function readReadiness(api: ApiClient): Promise<Answer<"readiness">> {
  const reply = await api.request({ method: "GET", path: ["readyz"], query: { verbose: "true" }, once: true });
  if (succeeded(reply)) return { ready: true, failing: [] };
  if (reply.status === 429) throw errorOf(reply);
  if (reply.status < 500) return { unread: errorOf(reply).message };
  const failing = reply.body.split("\n").filter((line) => line.startsWith("[-]"));
  return { ready: false, failing: failing.slice(0, MAX_LINES).map((line) => excerpt(line, 200)) };
}

function parseDeprecatedApi(line: string): DeprecatedApi {
  const label = (name: string): string => new RegExp(`[{,]${name}="([\\w./-]{0,253})"`).exec(line)?.[1] ?? "";
  const [group, version] = [label("group"), label("version")];
  return {
    apiVersion: group ? `${group}/${version}` : version,
    resource: [label("resource"), label("subresource")].filter(Boolean).join("/"),
    removedIn: label("removed_release"),
  };
}

/** The metrics are several MB, so they are streamed, and only up to the end of the one that is needed. */
export async function readDeprecatedApis(api: ApiClient): Promise<Answer<"deprecatedApis">> {
  const reading = new AbortController();
  const timer = setTimeout(() => reading.abort(), api.deadlineMs);
  const apis: DeprecatedApi[] = [];
  let fromApiServer = false;
  try {
    for await (const lines of await api.stream({ method: "GET", path: ["metrics"], signal: reading.signal })) {
      fromApiServer ||= lines.some((line) => line.startsWith("apiserver_"));
      const wanted = lines.filter((line) => line.startsWith(METRIC));
      apis.push(...wanted.slice(0, MAX_APIS - apis.length).map(parseDeprecatedApi));
      if (apis.length === MAX_APIS || (apis.length > 0 && lines.at(-1)?.startsWith(METRIC) === false)) break;
    }
    return fromApiServer ? { apis } : { unread: `${api.server} answered GET /metrics with no API server's metrics.` };
  } catch (error) {
    if (error instanceof ClusterError && error.reason === "Unauthorized") throw error;
    const refused = error instanceof ClusterError && !reading.signal.aborted;
    return { unread: refused ? error.message : `${api.server} did not finish its answer to GET /metrics.` };
  } finally {
    clearTimeout(timer);
  }
}

const leaseSchema = z.object({
  metadata: metadataSchema,
  spec: section({
    holderIdentity: text,
    leaseTransitions: orElse(z.number(), 0),
    leaseDurationSeconds: orElse(z.number(), 0),
    renewTime: text,
  }),
});

export async function readNodeLease(api: ApiClient, node: string): Promise<Answer<"nodeLease">> {
  const lease = await getObject(api, pathOf("leases", { namespace: "kube-node-lease", name: node }), leaseSchema);
  return lease && { renewTime: lease.spec.renewTime };
}

export async function readClusterLease(api: ApiClient): Promise<LeaseView | null> {
  const lease = await getObject(api, pathOf("leases", CLUSTER_LEASE), leaseSchema);
  if (!lease) return null;
  const { metadata, spec } = lease;
  // A lower bound on the server's time, so that nobody takes over a Lease before it has expired.
  const age = (api.time.earliest() ?? api.clock.now()) - (Date.parse(spec.renewTime) || 0);
  return {
    uid: metadata.uid,
    resourceVersion: metadata.resourceVersion,
    holder: spec.holderIdentity,
    transitions: spec.leaseTransitions,
    remainingMs: spec.leaseDurationSeconds * SECOND - Math.max(0, age),
  };
}

const reviewSchema = z.object({ status: z.object({ allowed: z.boolean() }) });

async function isAllowed(api: ApiClient, { resource: target, ...rest }: Permission): Promise<boolean> {
  const [resource, subresource] = target.split("/");
  const spec = isPath(target)
    ? { nonResourceAttributes: { verb: rest.verb, path: target } }
    : { resourceAttributes: { ...rest, resource, subresource } };
  const body: V1SelfSubjectAccessReview = {
    apiVersion: "authorization.k8s.io/v1",
    kind: "SelfSubjectAccessReview",
    spec,
  };
  const reply = await api.request({
    method: "POST",
    path: ["apis", "authorization.k8s.io", "v1", "selfsubjectaccessreviews"],
    body,
  });
  return parseReply(reply, reviewSchema).status.allowed;
}

/** For an administrator, this takes one request. */
export async function readPermissions(api: ApiClient, wanted: Permission[]): Promise<boolean[]> {
  if (await isAllowed(api, { verb: "*", group: "*", resource: "*" })) return wanted.map(() => true);
  return Promise.all(wanted.map((permission) => isAllowed(api, permission)));
}
