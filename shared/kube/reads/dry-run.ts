import type { JobManifest } from "../../model/job-manifest.ts";
import type { Refusal } from "../../model/observations.ts";
import type { ApiClient } from "../api-client.ts";
import { pathOf } from "../api-paths.ts";
import { errorOf, isDenial, missingPermission, parseReply, refusalOf, succeeded } from "../api-reply.ts";
import { anyObjectSchema } from "../views/metadata.ts";

export async function dryRun(api: ApiClient, job: JobManifest): Promise<Refusal | null> {
  const { namespace, name } = job.metadata;
  const { metadata, spec } = job.spec.template;
  const pod = { apiVersion: "v1", kind: "Pod", metadata: { ...metadata, namespace, name }, spec };
  const [ofPod, ofJob] = await Promise.all([
    tryCreating(api, "pods", namespace, pod),
    tryCreating(api, "jobs", namespace, job),
  ]);
  return ofPod ?? ofJob;
}

async function tryCreating(
  api: ApiClient,
  resource: "pods" | "jobs",
  namespace: string,
  body: object,
): Promise<Refusal | null> {
  const query = { dryRun: "All" };
  const reply = await api.request({ method: "POST", path: pathOf(resource, { namespace }), query, body });
  if (succeeded(reply)) {
    parseReply(reply, anyObjectSchema);
    return null;
  }
  if (isDenial(reply)) return refusalOf(reply);
  // A name is found to be taken only after admission has said yes.
  if (reply.status === 409) return null;
  // A permission that fleetroll itself lacks is no verdict on the pod.
  const isVerdict = reply.failure && reply.status < 500 && reply.status !== 429;
  if (!isVerdict || missingPermission(reply)) throw errorOf(reply);
  return refusalOf(reply);
}
