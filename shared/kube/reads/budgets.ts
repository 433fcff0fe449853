import * as z from "zod";
import type { BudgetView } from "../../model/observations.ts";
import { selectorSchema } from "../../model/selector.ts";
import type { ApiClient } from "../api-client.ts";
import { pathOf } from "../api-paths.ts";
import { listObjects } from "../fetch-objects.ts";
import { listOf, metadataSchema, orElse, section, sortedViews, type Tracked, text, track } from "../views/metadata.ts";

const amount = orElse(z.number(), 0);

export const budgetSchema = z
  .object({
    metadata: metadataSchema.extend({ managedFields: listOf(z.object({ manager: text, subresource: text })) }),
    // An old budget may hold a selector that is no longer valid. Like a missing one, it covers no pod.
    spec: section({ selector: selectorSchema.nullable().catch(null), unhealthyPodEvictionPolicy: text }),
    status: section({ expectedPods: amount, desiredHealthy: amount, currentHealthy: amount }),
  })
  .transform(({ metadata, spec, status }): Tracked<BudgetView> => {
    const [owner] = metadata.ownerReferences;
    const managers = metadata.managedFields.flatMap(({ manager, subresource }) => (subresource ? [] : manager));
    return track(metadata, {
      namespace: metadata.namespace,
      name: metadata.name,
      selector: spec.selector,
      expected: status.expectedPods,
      needed: status.desiredHealthy,
      healthy: status.currentHealthy,
      letsUnreadyGo: spec.unhealthyPodEvictionPolicy === "AlwaysAllow",
      ...(owner && { owner: { apiVersion: owner.apiVersion, kind: owner.kind, name: owner.name } }),
      ...(managers.length > 0 && { managers }),
    });
  });

export async function readBudgets(api: ApiClient): Promise<BudgetView[]> {
  return sortedViews((await listObjects(api, { path: pathOf("poddisruptionbudgets") }, budgetSchema)).items);
}
