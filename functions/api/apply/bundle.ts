import { secretHash } from "../../../shared/engine/plan-hash.ts";
import type { Cluster } from "../../../shared/model/cluster.ts";
import type { Plan } from "../../../shared/model/plan.ts";
import type { Resource } from "../../../shared/model/resource.ts";
import { type Secret, secretContent } from "../../../shared/model/secret.ts";
import type { Upgrade } from "../../../shared/model/upgrade.ts";
import { type PlanLookup, storedPlanLookup } from "../../../shared/state/revisions.ts";
import type { Table } from "../../../shared/state/table.ts";

/** The resources of one `apply`. */
export interface Bundle {
  clusters: Cluster[];
  secrets: Secret[];
  plans: Plan[];
  upgrades: Upgrade[];
  /** The standing Plans and Secrets, with these in their place. */
  library: PlanLookup;
}

export function hashOfSecret(secret: Secret): string {
  return secretHash(secret.metadata.name, secretContent(secret));
}

export function bundleOf(resources: Resource[], table: Table): Bundle {
  const secrets = resources.filter((resource) => resource.kind === "Secret");
  const plans = resources.filter((resource) => resource.kind === "Plan");
  const stored = storedPlanLookup(table, undefined);
  return {
    clusters: resources.filter((resource) => resource.kind === "Cluster"),
    upgrades: resources.filter((resource) => resource.kind === "Upgrade"),
    secrets,
    plans,
    library: {
      plan: async (name) => plans.find(({ metadata }) => metadata.name === name) ?? stored.plan(name),
      async secretHash(place) {
        const secret = secrets.find(
          ({ metadata }) => metadata.name === place.name && metadata.namespace === place.namespace,
        );
        return secret ? hashOfSecret(secret) : stored.secretHash(place);
      },
    },
  };
}
