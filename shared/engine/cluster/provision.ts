import type { JobManifest } from "../../model/job-manifest.ts";
import type { Refusal } from "../../model/observations.ts";
import type { Plan } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import type { Revision } from "../../model/records/plan-record.ts";
import { excerpt } from "../../text/wording.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import type { Intent } from "../context.ts";
import { lacksPermission } from "../refusals.ts";
import { conflictingSecret, hashWith, lostUrl, missingSecret, secretsOf } from "./secrets.ts";

/** What stands between a Plan and its Jobs in one cluster. */
export type Lack =
  | { kind: "make"; intents: Intent[] }
  | { kind: "blocked"; why: Condition }
  /** A policy that will not change by itself. */
  | { kind: "rejected"; why: Condition }
  /** A Secret of the cluster's has changed, and with it the hash. */
  | { kind: "changed" };

const PASSING =
  /exceeded quota|status unknown for quota|being terminated|(serviceaccounts?|namespaces?) "[^"]*" not found/i;

async function missingNamespace(reader: ClusterReader, { metadata: { namespace } }: Plan): Promise<Intent[]> {
  const exists = await reader.read({ kind: "exists", resource: "namespace", namespace, name: namespace });
  return exists ? [] : [{ kind: "createNamespace", name: namespace }];
}

export async function lackOfSecrets(
  reader: ClusterReader,
  revision: Revision,
  version: string,
  hash: string,
): Promise<Lack | undefined> {
  const secrets = await secretsOf(reader, revision);
  const why = lostUrl(revision) ?? missingSecret(revision, secrets) ?? conflictingSecret(revision, secrets);
  if (why) return { kind: "blocked", why };
  if (hashWith(revision, version, secrets) !== hash) return { kind: "changed" };
  const { namespace } = revision.plan.metadata;
  const copies = secrets.flatMap(({ name, brought, inCluster }): Intent[] =>
    brought === undefined || brought === inCluster?.hash
      ? []
      : [{ kind: "copySecret", namespace, name, hash: brought, resourceVersion: inCluster?.resourceVersion }],
  );
  if (copies.length === 0) return undefined;
  return { kind: "make", intents: [...(await missingNamespace(reader, revision.plan)), ...copies] };
}

async function lackBehind(reader: ClusterReader, plan: Plan, node: string, refusal: Refusal): Promise<Lack> {
  const words = excerpt(refusal.message);
  const { namespace } = plan.metadata;
  const name = plan.spec.serviceAccountName ?? "default";
  const account: Intent = { kind: "createServiceAccount", namespace, name };
  const noNamespace = await missingNamespace(reader, plan);
  if (noNamespace.length > 0) return { kind: "make", intents: [...noNamespace, account] };
  if (lacksPermission(refusal)) {
    const message = `The Job for node ${node} cannot be tried: ${words}. Grant that permission.`;
    return { kind: "blocked", why: { reason: "Forbidden", message } };
  }
  if (!(await reader.read({ kind: "exists", resource: "serviceAccount", namespace, name }))) {
    return { kind: "make", intents: [account] };
  }
  const refused = `The API server refuses the pod of Plan ${plan.metadata.name} for node ${node}: ${words}.`;
  if (PASSING.test(refusal.message) || refusal.status === 409 || refusal.status >= 500) {
    return { kind: "blocked", why: { reason: "PodRejected", message: `${refused} It is tried again.` } };
  }
  const remedy = /PodSecurity/.test(refusal.message)
    ? ` To allow it: kubectl label namespace ${namespace} pod-security.kubernetes.io/enforce=privileged --overwrite.`
    : "";
  return { kind: "rejected", why: { reason: "PodRejected", message: `${refused}${remedy}` } };
}

/** Tries a node's Jobs as dry runs, so that a pod that would be refused costs no cordon. */
export async function lackOfAdmission(
  reader: ClusterReader,
  plan: Plan,
  node: string,
  jobs: JobManifest[],
): Promise<Lack | undefined> {
  const refusal = (await Promise.all(jobs.map((job) => reader.read({ kind: "dryRun", job })))).find((answer) => answer);
  return refusal ? await lackBehind(reader, plan, node, refusal) : undefined;
}
