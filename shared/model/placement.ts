import * as z from "zod";
import type { Labels } from "./labels.ts";

const requirementSchema = z.object({ key: z.string(), operator: z.string(), values: z.array(z.string()).optional() });
export type NodeRequirement = z.infer<typeof requirementSchema>;

/** A node matches a term if it meets all of the term's requirements. */
export const nodeTermSchema = z.object({
  matchExpressions: z.array(requirementSchema).optional(),
  matchFields: z.array(requirementSchema).optional(),
});
export type NodeTerm = z.infer<typeof nodeTermSchema>;

/** An empty key or effect stands for any, and so does an absent value. */
export interface Toleration {
  key: string;
  value?: string;
  effect: string;
}

/** What a pod's spec says about the nodes that can take it. */
export interface Placement {
  nodeSelector?: Labels;
  /** Of its required node affinity. A node must meet one of them. */
  nodeTerms?: NodeTerm[];
  tolerations?: Toleration[];
}
