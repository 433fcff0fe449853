import * as z from "zod";
import { CLUSTER_LEASE } from "../../model/labels.ts";
import type { Answer, LeaseView } from "../../model/observations.ts";
import { SECOND } from "../../time/clock.ts";
import type { ApiClient } from "../api-client.ts";
import { pathOf } from "../api-paths.ts";
import { getObject } from "../fetch-objects.ts";
import { metadataSchema, orElse, section, text } from "../views/metadata.ts";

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
  // The earliest that it can be on the server, so that nobody takes a Lease over before it has lapsed.
  const age = (api.time.earliest() ?? api.clock.now()) - (Date.parse(spec.renewTime) || 0);
  return {
    uid: metadata.uid,
    resourceVersion: metadata.resourceVersion,
    holder: spec.holderIdentity,
    transitions: spec.leaseTransitions,
    remainingMs: spec.leaseDurationSeconds * SECOND - Math.max(0, age),
  };
}
