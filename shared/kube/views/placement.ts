import * as z from "zod";
import { nodeTermSchema, type Placement, type Toleration } from "../../model/placement.ts";
import { listOf, section, text, textMap } from "./metadata.ts";

/** Admission gives these to every pod, and they concern only nodes that are down. */
const DEFAULT_TOLERATIONS = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/** The fields of a pod's spec that `placementOf` reads. */
export const placementFields = {
  nodeSelector: textMap,
  affinity: section({
    nodeAffinity: section({
      requiredDuringSchedulingIgnoredDuringExecution: section({ nodeSelectorTerms: listOf(nodeTermSchema) }),
    }),
  }),
  tolerations: listOf(z.object({ key: text, operator: text, value: text, effect: text })),
};

/** Undefined for the usual pod, which any untainted node can take. */
export function placementOf(spec: z.output<z.ZodObject<typeof placementFields>>): Placement | undefined {
  const nodeTerms = spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms;
  const tolerations = spec.tolerations
    .filter(({ key }) => !DEFAULT_TOLERATIONS.includes(key))
    .map(({ key, operator, value, effect }): Toleration => ({ key, effect, ...(operator !== "Exists" && { value }) }));
  const placement: Placement = {
    ...(Object.keys(spec.nodeSelector).length > 0 && { nodeSelector: spec.nodeSelector }),
    ...(nodeTerms.length > 0 && { nodeTerms }),
    ...(tolerations.length > 0 && { tolerations }),
  };
  return Object.keys(placement).length > 0 ? placement : undefined;
}
