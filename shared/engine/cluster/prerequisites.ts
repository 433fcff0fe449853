// What a Plan's Jobs need in a cluster: a namespace, a service account, Secrets, and admission of their pods.

import type { JobManifest } from "../../model/job-manifest.ts";
import type { Plan } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import type { Revision } from "../../model/records/plan-record.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { dryRunForbidden, podRejected } from "../conditions/cluster.ts";
import type { PlannedAction } from "../context.ts";
import { lacksPermission } from "../refusals.ts";
import { conflictingSecret, hashWith, lostUrl, missingSecret, secretsOf } from "./secrets.ts";

export type UnmetPrerequisite =
  /** fleetroll can create what is missing. */
  | { kind: "create"; actions: PlannedAction[] }
  | { kind: "blocked"; why: Condition }
  /** By a policy, which will not change by itself. */
  | { kind: "rejected"; why: Condition }
  /** A Secret in the cluster has changed, and with it the Plan's hash. */
  | { kind: "changed" };

/** The API server's words for refusals that clear without a change of policy. */
const TEMPORARY =
  /exceeded quota|status unknown for quota|being terminated|(serviceaccounts?|namespaces?) "[^"]*" not found/i;

export async function checkSecrets(
  reader: ClusterReader,
  revision: Revision,
  version: string,
  hash: string,
): Promise<Exclude<UnmetPrerequisite, { kind: "rejected" }> | undefined> {
  const secrets = await secretsOf(reader, revision);
  const why = lostUrl(revision) ?? missingSecret(revision, secrets) ?? conflictingSecret(revision, secrets);
  if (why) return { kind: "blocked", why };
  if (hashWith(revision, version, secrets) !== hash) return { kind: "changed" };
  const { namespace } = revision.plan.metadata;
  const copies = secrets.flatMap(({ name, brought, inCluster }): PlannedAction[] =>
    brought === undefined || brought === inCluster?.hash
      ? []
      : [{ kind: "copySecret", namespace, name, hash: brought, resourceVersion: inCluster?.resourceVersion }],
  );
  if (copies.length === 0) return undefined;
  return { kind: "create", actions: [...(await createIfMissing(reader, namespace)), ...copies] };
}

/** Dry-runs a node's Jobs, so that no node is cordoned for a pod that would be refused. */
export async function checkAdmission(
  reader: ClusterReader,
  plan: Plan,
  node: string,
  jobs: JobManifest[],
): Promise<UnmetPrerequisite | undefined> {
  const refusal = (await Promise.all(jobs.map((job) => reader.read({ kind: "dryRun", job })))).find((answer) => answer);
  if (!refusal) return undefined;

  const { namespace } = plan.metadata;
  const name = plan.spec.serviceAccountName ?? "default";
  const createAccount: PlannedAction = { kind: "createServiceAccount", namespace, name };
  const createNamespace = await createIfMissing(reader, namespace);
  if (createNamespace.length > 0) return { kind: "create", actions: [...createNamespace, createAccount] };
  if (lacksPermission(refusal)) return { kind: "blocked", why: dryRunForbidden(node, refusal.message) };
  const hasAccount = await reader.read({ kind: "exists", resource: "serviceAccount", namespace, name });
  if (!hasAccount) return { kind: "create", actions: [createAccount] };

  const { status, message: cause } = refusal;
  const temporary = TEMPORARY.test(cause) || status === 409 || status >= 500;
  const restrictedNamespace = cause.includes("PodSecurity") ? namespace : undefined;
  const why = podRejected({ plan: plan.metadata.name, node, cause, temporary, restrictedNamespace });
  return { kind: temporary ? "blocked" : "rejected", why };
}

async function createIfMissing(reader: ClusterReader, namespace: string): Promise<PlannedAction[]> {
  const exists = await reader.read({ kind: "exists", resource: "namespace", namespace, name: namespace });
  return exists ? [] : [{ kind: "createNamespace", name: namespace }];
}
