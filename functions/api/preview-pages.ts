import * as z from "zod";
import { parseCursor } from "../../shared/adapters/store.ts";
import { digestOf } from "../../shared/data/digest.ts";
import { UserError } from "../../shared/errors.ts";
import { CLUSTERS_PER_PAGE, type Input } from "../../shared/model/api/operations.ts";
import type { ClusterRecord } from "../../shared/model/records/cluster-record.ts";
import { type Rollout, rolloutSchema } from "../../shared/model/records/rollout.ts";
import { targetInputsSchema } from "../../shared/resolve/resolve-target.ts";
import { ranges } from "../../shared/state/keys.ts";
import { CLUSTER } from "../../shared/state/record-types.ts";
import type { RecordPage, Table } from "../../shared/state/table.ts";

// Only the first page of a preview looks at the whole fleet. The API keeps no state, so what the later pages need of
// that goes to the caller, who sends it back as `resolved`.

const resolvedSchema = z.object({
  upgrade: z.string(),
  inputs: targetInputsSchema,
  /** A digest of the versions and stops. Absent without a rollout. */
  targets: z.string().optional(),
  /** Whether any cluster of the fleet is in a stage. */
  staged: z.boolean().optional(),
  /** A Cluster of any page can add one, by leaving its stage. */
  departures: rolloutSchema.shape.departures,
});
export type Resolved = z.infer<typeof resolvedSchema>;

export function parseResolved(text: string): Resolved[] {
  return parseCursor(z.array(resolvedSchema), text);
}

export function digestOfTargets(rollout: Rollout | undefined): string | undefined {
  return rollout && digestOf(rollout.plans.map(({ name, version, stops = [] }) => [name, version, stops]));
}

/** The same inputs lead to other targets only if the pipeline has moved on. The pages would not add up then. */
export function requireSameTargets(upgrade: string, earlier: Resolved | undefined, rollout: Rollout | undefined): void {
  if (earlier && earlier.targets === digestOfTargets(rollout)) return;
  throw new UserError(
    `The target of Upgrade ${upgrade} changed while its clusters were planned. Run plan again.`,
    "conflict",
  );
}

/** A table in which the whole fleet is one page, so that applying the files reads no other cluster. */
export function withinPage(table: Table, after: string | undefined): Table {
  return {
    ...table,
    all: async (type, query) =>
      query.partition === ranges.clusters.partition
        ? (await table.page(type, { ...query, after, limit: CLUSTERS_PER_PAGE })).records
        : table.all(type, query),
  };
}

/** It ends at `through` at the latest, since the Clusters after that were not sent. */
export async function readPage(table: Table, { after, through }: Input<"preview">): Promise<RecordPage<ClusterRecord>> {
  const page = await table.page(CLUSTER, { ...ranges.clusters, after, limit: CLUSTERS_PER_PAGE });
  if (through === undefined || (page.next !== undefined && page.next < through)) return page;
  return { records: page.records.filter(({ name }) => name <= through), next: through };
}
