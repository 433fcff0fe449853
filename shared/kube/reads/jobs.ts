import type { V1Job, V1Pod } from "@kubernetes/client-node";
import * as z from "zod";
import { ClusterError } from "../../errors.ts";
import type { JobManifest } from "../../model/job-manifest.ts";
import type { Answer, Read, Refusal } from "../../model/observations.ts";
import { MAX_LOG_LINES, maskLog, valuesOfSecrets } from "../../secrets/values.ts";
import type { ApiClient } from "../api-client.ts";
import { type ApiPath, fieldSelector, pathOf } from "../api-paths.ts";
import { errorOf, isDenial, missingPermission, parseReply, refusalOf, succeeded } from "../api-reply.ts";
import { getObject, tryListing } from "../list.ts";
import { anyObjectSchema, instant, metadataSchema, secretSchema, section, text } from "../views/metadata.ts";
import { logSourceSchema } from "../views/pod.ts";

export async function dryRun(api: ApiClient, job: JobManifest): Promise<Refusal | null> {
  const { namespace, name } = job.metadata;
  const { metadata, spec } = job.spec.template;
  const pod: V1Pod = { apiVersion: "v1", kind: "Pod", metadata: { ...metadata, namespace, name }, spec };
  const [podRefusal, jobRefusal] = await Promise.all([
    tryCreating(api, "pods", namespace, pod),
    tryCreating(api, "jobs", namespace, job),
  ]);
  return podRefusal ?? jobRefusal;
}

async function tryCreating(
  api: ApiClient,
  resource: "pods" | "jobs",
  namespace: string,
  body: V1Pod | V1Job,
): Promise<Refusal | null> {
  const query = { dryRun: "All" };
  const reply = await api.request({ method: "POST", path: pathOf(resource, { namespace }), query, body });
  if (succeeded(reply)) {
    parseReply(reply, anyObjectSchema);
    return null;
  }
  if (isDenial(reply)) return refusalOf(reply);
  // A name conflict is reported only after admission has passed.
  if (reply.status === 409) return null;
  // A permission that fleetroll itself lacks says nothing about the pod.
  const isVerdict = reply.failure && reply.status < 500 && reply.status !== 429;
  if (!isVerdict || missingPermission(reply)) throw errorOf(reply);
  return refusalOf(reply);
}

const eventSchema = z
  .object({
    metadata: metadataSchema,
    reason: text,
    message: text,
    lastTimestamp: instant,
    eventTime: instant,
    series: section({ lastObservedTime: instant }),
  })
  .transform(({ metadata, reason, message, lastTimestamp, eventTime, series }) => ({
    reason,
    message,
    at: series.lastObservedTime ?? lastTimestamp ?? eventTime ?? metadata.creationTimestamp ?? 0,
    version: Number(metadata.resourceVersion),
  }));

export async function readWarning(api: ApiClient, { namespace, uid }: Read<"warning">): Promise<Answer<"warning">> {
  const query = { fieldSelector: fieldSelector({ "involvedObject.uid": uid, type: "Warning" }) };
  const listed = await tryListing(api, { path: pathOf("events", { namespace }), query }, eventSchema);
  if (!("items" in listed)) return null;
  // Most timestamps are whole seconds, so the resourceVersion breaks ties.
  const [newest] = listed.items.sort((a, b) => b.at - a.at || b.version - a.version);
  return newest ? { reason: newest.reason, message: newest.message } : null;
}

/** The kubelet keeps the last 2,048 bytes of a log as a termination message, and the last 4,096 of a message file. */
const TRUNCATED_MESSAGE_BYTES = 2040;

export async function readLogs(api: ApiClient, { namespace, pod, mask }: Read<"logs">): Promise<string[]> {
  const path = pathOf("pods", { namespace, name: pod });
  try {
    const [source, ...secrets] = await Promise.all([
      getObject(api, path, logSourceSchema),
      ...mask.map((name) => getObject(api, pathOf("secrets", { namespace, name }), secretSchema)),
    ]);
    if (!source) return [];
    const output = (await tailLog(api, path, source.container)).trimEnd() || dropPartialLine(source.terminationMessage);
    return maskLog(output, valuesOfSecrets(secrets.flatMap((secret) => secret ?? [])));
  } catch (error) {
    // Without a Secret's values, no line is known to be safe.
    if (error instanceof ClusterError && error.reason === "Forbidden") return [];
    throw error;
  }
}

/** The log comes from the node's kubelet, which may be down. So this waits briefly, and a failure is not an outage. */
async function tailLog(api: ApiClient, pod: ApiPath, container: string | undefined): Promise<string> {
  const query = { container, tailLines: String(MAX_LOG_LINES) };
  const signal = AbortSignal.timeout(Math.ceil(api.deadlineMs / 3));
  try {
    const reply = await api.request({ method: "GET", path: [...pod, "log"], query, once: true, signal });
    return succeeded(reply) ? reply.body : "";
  } catch (error) {
    if (error instanceof ClusterError) return "";
    throw error;
  }
}

/** A truncated message may begin with the end of a secret value, which masking would miss. */
function dropPartialLine(message: string): string {
  return (Buffer.byteLength(message) < TRUNCATED_MESSAGE_BYTES ? message : message.replace(/^[^\n]*\n?/, "")).trimEnd();
}
