import { UserError } from "../errors.ts";

/**
 * A cluster has one name, and a name one cluster. `knownAs` is the name that this UID has already, and `namesake` the
 * cluster that has this name already.
 */
export function refuseMixUp(
  { name, uid }: { name: string; uid: string },
  knownAs: string | undefined,
  namesake: { uid?: string; server?: string } | undefined,
): void {
  if (knownAs !== undefined && knownAs !== name) {
    const remedy = `To renew its credential, import it as ${knownAs}.`;
    throw new UserError(
      `This cluster is imported already, as ${knownAs} (its kube-system has the same UID). ${remedy}`,
      "conflict",
    );
  }
  if (namesake?.uid === undefined || namesake.uid === uid) return;
  const remedy = `Choose another name, or first: fleetroll delete cluster ${name}`;
  throw new UserError(`The name ${name} belongs to a different cluster, at ${namesake.server}. ${remedy}`, "conflict");
}
