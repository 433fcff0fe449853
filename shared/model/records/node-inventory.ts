import * as z from "zod";

/** A node as it was last seen. What its kubelet does not report is absent. */
export const inventoryNodeSchema = z.object({
  name: z.string(),
  server: z.boolean(),
  ready: z.boolean(),
  unschedulable: z.boolean(),
  /** The cordon is fleetroll's, and no step is running on the node. */
  leftCordoned: z.literal(true).optional(),
  /** Its kubelet's. */
  version: z.string(),
  /** As `Ubuntu 24.04.3 LTS`. */
  os: z.string().optional(),
  kernel: z.string().optional(),
  architecture: z.string().optional(),
  /** As `containerd://2.1.4`. */
  runtime: z.string().optional(),
  labels: z.record(z.string(), z.string()),
});
export type InventoryNode = z.infer<typeof inventoryNodeSchema>;

/** One part of a cluster's nodes. A hash of a node's name gives its part, so a change to one node writes one record. */
export const nodeInventorySchema = z.object({
  cluster: z.string(),
  fromRun: z.boolean().optional(),
  part: z.number(),
  parts: z.number(),
  /** Of the nodes, to tell without decompressing them that nothing has changed. */
  digest: z.string(),
  /** Compressed, since nodes repeat each other's labels and DynamoDB bills a write by its size. */
  nodes: z.string(),
});
export type NodeInventory = z.infer<typeof nodeInventorySchema>;
