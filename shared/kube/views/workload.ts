import * as z from "zod";
import { digestOf } from "../../data/digest.ts";
import type { BudgetView, OwnerView } from "../../model/observations.ts";
import { selectorSchema } from "../../model/selector.ts";
import { RESTART_ANNOTATION } from "../../model/workload.ts";
import { listOf, metadataSchema, orElse, section, type Tracked, text, textMap, track } from "./metadata.ts";

// An operator's object may have fields of these names in any shape, so one that does not parse counts as absent.
const amount = z.number().optional().catch(undefined);

const templateSchema = z.object({
  metadata: section({ labels: textMap, annotations: textMap }),
  spec: z.looseObject({ containers: z.array(z.unknown()) }),
});

const strategySchema = section({
  type: text,
  rollingUpdate: section({ maxSurge: z.unknown().optional(), maxUnavailable: z.unknown().optional() }),
});

/** With one replica, Kubernetes rounds a percentage up for the surge, and down for the unavailable. */
function surges({ type, rollingUpdate: { maxSurge, maxUnavailable } }: z.output<typeof strategySchema>): boolean {
  const mayGoDown = typeof maxUnavailable === "number" ? maxUnavailable > 0 : maxUnavailable === "100%";
  return type === "RollingUpdate" && maxSurge !== 0 && maxSurge !== "0%" && !mayGoDown;
}

/** The object that owns a pod. The view is null if it is being deleted. */
export const ownerSchema = z
  .object({
    metadata: metadataSchema.extend({ generation: amount }),
    spec: section({
      replicas: amount,
      paused: z.unknown().optional(),
      selector: z.object({ matchLabels: textMap }).optional().catch(undefined),
      template: templateSchema.optional().catch(undefined),
      strategy: strategySchema.optional().catch(undefined),
    }),
    status: section({
      readyReplicas: amount,
      desiredNumberScheduled: amount,
      currentNumberScheduled: amount,
    }),
  })
  .transform(({ metadata, spec, status }): Tracked<OwnerView | null> => {
    if (metadata.deletionTimestamp !== undefined) return track(metadata, null);
    const { uid, generation } = metadata;
    const { template, replicas, strategy } = spec;
    const { desiredNumberScheduled: wanted, currentNumberScheduled: scheduled = 0 } = status;
    if (!template || (replicas ?? wanted) === undefined) {
      return track(metadata, { uid, revision: generation === undefined ? undefined : digestOf([uid, generation], 8) });
    }
    const { [RESTART_ANNOTATION]: restartedBy, ...annotations } = template.metadata.annotations;
    return track(metadata, {
      uid,
      revision: digestOf([uid, template.metadata.labels, annotations, template.spec], 8),
      selector: spec.selector?.matchLabels,
      desired: replicas,
      ready: replicas === undefined ? undefined : (status.readyReplicas ?? 0),
      uncreated: wanted === undefined ? undefined : Math.max(0, wanted - scheduled),
      surges: strategy && surges(strategy) && spec.paused !== true ? true : undefined,
      restartedBy,
    });
  });

const count = orElse(z.number(), 0);

export const budgetSchema = z
  .object({
    metadata: metadataSchema.extend({ managedFields: listOf(z.object({ manager: text, subresource: text })) }),
    // An old budget may hold a selector that is no longer valid. Like a missing one, it covers no pod.
    spec: section({ selector: selectorSchema.nullable().catch(null), unhealthyPodEvictionPolicy: text }),
    status: section({ expectedPods: count, desiredHealthy: count, currentHealthy: count }),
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
