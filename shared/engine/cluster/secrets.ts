import type { SecretView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import type { Revision } from "../../model/records/plan-record.ts";
import { URL_LOST } from "../../secrets/urls.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { secretsUsedBy } from "../jobs/plan-steps.ts";
import { planHash, urlsNeededToRun } from "../plan-hash.ts";

export interface SecretState {
  name: string;
  optional: boolean;
  /** The hash of fleetroll's own copy, if the files brought one. */
  brought?: string;
  inCluster: SecretView | null;
}

export async function secretsOf(reader: ClusterReader, { plan, secrets }: Revision): Promise<SecretState[]> {
  const { namespace } = plan.metadata;
  const used = secretsUsedBy(plan);
  const found = await Promise.all(used.map(({ name }) => reader.read({ kind: "secret", namespace, name })));
  return used.map(({ name, optional }, index) => ({
    name,
    optional,
    brought: Object.hasOwn(secrets, name) ? secrets[name] : undefined,
    inCluster: found[index] ?? null,
  }));
}

export function missingSecret({ plan }: Revision, secrets: SecretState[]): Condition | undefined {
  const missing = secrets.find(({ optional, brought, inCluster }) => !optional && !brought && !inCluster);
  if (!missing) return undefined;
  const { name, namespace } = plan.metadata;
  return {
    reason: "SecretMissing",
    message: `Plan ${name} needs the Secret ${namespace}/${missing.name}, which is neither in its files nor in the cluster. Add it to either.`,
  };
}

/** Handlers open a Plan's URLs, so one that is still sealed could not be opened. */
export function lostUrl({ plan }: Revision): Condition | undefined {
  const [lost] = urlsNeededToRun(plan);
  return (
    lost && {
      reason: "SecretMissing",
      message: `The URL in ${lost.path.join(".")} of Plan ${plan.metadata.name} ${URL_LOST}. Apply the Plan again.`,
    }
  );
}

export function conflictingSecret({ plan }: Revision, secrets: SecretState[]): Condition | undefined {
  const other = secrets.find(
    ({ brought, inCluster }) => brought && inCluster && inCluster.hash !== brought && !inCluster.madeByFleetroll,
  );
  if (!other) return undefined;
  return {
    reason: "SecretConflict",
    message: `The cluster has a Secret ${plan.metadata.namespace}/${other.name} that differs from the one in the files, and that fleetroll did not make. Delete it there, make the two the same, or give yours another name.`,
  };
}

export function hashWith({ plan }: Revision, version: string, secrets: SecretState[]): string {
  const hashes = secrets.map(({ name, brought, inCluster }) => [name, brought ?? inCluster?.hash ?? ""]);
  return planHash(plan, version, Object.fromEntries(hashes));
}
