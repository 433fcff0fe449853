import { isShortName } from "../../shared/model/names.ts";
import type { ClusterRecord } from "../../shared/model/records/cluster-record.ts";
import { AGENT_TOKEN_PREFIX, hasHash } from "../../shared/secrets/tokens.ts";
import { keys } from "../../shared/state/keys.ts";
import { CLUSTER } from "../../shared/state/record-types.ts";
import type { State } from "../../shared/state/transaction.ts";

export class NotAdmitted extends Error {
  constructor() {
    // The same for a cluster that does not exist, so that nobody learns which do.
    super("The token is not that of this cluster's agent, or was rotated or revoked.");
  }
}

/** The cluster as it is now. Throws unless that token is its agent's. */
export async function clusterOf({ table, clock }: State, name: string, token: string): Promise<ClusterRecord> {
  const cluster =
    token.startsWith(AGENT_TOKEN_PREFIX) && isShortName(name)
      ? await table.get(CLUSTER, keys.cluster(name))
      : undefined;
  const { hash, previous } = cluster?.agent ?? {};
  const hashes = [hash, previous && clock.now() < previous.until ? previous.hash : undefined];
  if (cluster && hashes.some((each) => each !== undefined && hasHash(token, each))) return cluster;
  throw new NotAdmitted();
}
