// What a Plan's Jobs need in a cluster: a namespace, a service account, Secrets, and admission of their pods.

import type { JobManifest } from "../../model/job-manifest.ts";
import type { SecretView } from "../../model/observations.ts";
import type { Plan } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import type { Revision } from "../../model/records/plan-record.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { dryRunForbidden, podRejected, secretConflict, secretMissing, urlUnreadable } from "../conditions/cluster.ts";
import type { PlannedAction } from "../context.ts";
import { secretsUsedBy } from "../jobs/plan-steps.ts";
import { planHash, urlsNeededToRun } from "../plan-hash.ts";
import { lacksPermission } from "../refusals.ts";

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
  const secrets = await readSecrets(reader, revision);
  const why = findSecretProblem(revision, secrets);
  if (why) return { kind: "blocked", why };
  if (hashWithSecrets(revision, version, secrets) !== hash) return { kind: "changed" };
  const { namespace } = revision.plan.metadata;
  const copies = secrets.flatMap(({ name, ownHash, inCluster }): PlannedAction[] =>
    ownHash === undefined || ownHash === inCluster?.hash
      ? []
      : [{ kind: "copySecret", namespace, name, hash: ownHash, resourceVersion: inCluster?.resourceVersion }],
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
  return { kind: temporary ? "blocked" : "rejected", why: podRejected(plan, node, cause, temporary) };
}

async function createIfMissing(reader: ClusterReader, namespace: string): Promise<PlannedAction[]> {
  const exists = await reader.read({ kind: "exists", resource: "namespace", namespace, name: namespace });
  return exists ? [] : [{ kind: "createNamespace", name: namespace }];
}

interface SecretState {
  name: string;
  optional: boolean;
  /** The hash of fleetroll's own copy, if the Secret was in the applied files. */
  ownHash?: string;
  inCluster: SecretView | null;
}

export async function readSecrets(reader: ClusterReader, { plan, secrets }: Revision): Promise<SecretState[]> {
  const { namespace } = plan.metadata;
  return await Promise.all(
    secretsUsedBy(plan).map(async ({ name, optional }) => {
      const ownHash = Object.hasOwn(secrets, name) ? secrets[name] : undefined;
      return { name, optional, ownHash, inCluster: await reader.read({ kind: "secret", namespace, name }) };
    }),
  );
}

export function findMissingSecret({ plan }: Revision, secrets: SecretState[]): Condition | undefined {
  const missing = secrets.find(({ optional, ownHash, inCluster }) => !optional && !ownHash && !inCluster);
  return missing && secretMissing(plan, missing.name);
}

function findSecretProblem(revision: Revision, secrets: SecretState[]): Condition | undefined {
  const { plan } = revision;
  // Handlers decrypt a Plan's URLs first, so one that is still encrypted could not be decrypted.
  const [unreadable] = urlsNeededToRun(plan);
  if (unreadable) return urlUnreadable(plan, unreadable.path.join("."));
  const conflict = secrets.find(
    ({ ownHash, inCluster }) => ownHash && inCluster && inCluster.hash !== ownHash && !inCluster.madeByFleetroll,
  );
  return findMissingSecret(revision, secrets) ?? (conflict && secretConflict(plan, conflict.name));
}

export function hashWithSecrets({ plan }: Revision, version: string, secrets: SecretState[]): string {
  const hashes = secrets.map(({ name, ownHash, inCluster }) => [name, ownHash ?? inCluster?.hash ?? ""]);
  return planHash(plan, version, Object.fromEntries(hashes));
}
