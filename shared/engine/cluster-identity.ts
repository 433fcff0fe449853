import { UserError } from "../errors.ts";

/**
 * Refuses to import one cluster under two names, or two clusters under one. `knownAs` is the name that this UID
 * already has, and `sameName` the cluster that already has this name.
 */
export function checkClusterIdentity(
  { name, uid }: { name: string; uid: string },
  knownAs: string | undefined,
  sameName: { uid?: string; server?: string } | undefined,
): void {
  if (knownAs !== undefined && knownAs !== name) {
    const remedy = `To renew its credential, import it as ${knownAs}.`;
    throw new UserError(
      `This cluster is imported already, as ${knownAs} (its kube-system has the same UID). ${remedy}`,
      "conflict",
    );
  }
  if (sameName?.uid === undefined || sameName.uid === uid) return;
  const remedy = `Choose another name, or first: fleetroll delete cluster ${name}`;
  throw new UserError(`The name ${name} belongs to a different cluster, at ${sameName.server}. ${remedy}`, "conflict");
}
