import * as z from "zod";

/** What makes one node differ from another for an upgrade. `minor` is that of Kubernetes before the upgrade. */
export const TRAITS = ["distribution", "os", "kernel", "architecture", "runtime", "minor"] as const;
export const traitSchema = z.enum(TRAITS);
export type Trait = z.infer<typeof traitSchema>;

/** A kind of node is one value of one trait, such as the kernel 6.8. This counts a cluster's nodes of each kind. */
export const nodeKindsSchema = z.array(z.tuple([traitSchema, z.string(), z.number()]));
export type NodeKinds = z.infer<typeof nodeKindsSchema>;
