import * as z from "zod";
import type { PodView } from "./observations.ts";

const requirementSchema = z.object({ key: z.string(), operator: z.string(), values: z.array(z.string()).optional() });
export type NodeRequirement = z.infer<typeof requirementSchema>;

/** A node matches a term if it meets all of the term's requirements. */
export const nodeTermSchema = z.object({
  matchExpressions: z.array(requirementSchema).optional(),
  matchFields: z.array(requirementSchema).optional(),
});
export type NodeTerm = z.infer<typeof nodeTermSchema>;

/** What a pod's spec says about the nodes that can take it. */
export type Placement = NonNullable<PodView["placement"]>;
export type Toleration = NonNullable<Placement["tolerations"]>[number];
