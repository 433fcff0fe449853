import * as z from "zod";
import { freezeSchema, timeZoneSchema, windowSchema } from "./calendar.ts";
import { closedObject, optional } from "./fields.ts";
import { OWN_API_VERSION, ownMetadataSchema, withoutServerFields } from "./metadata.ts";

export const clusterSpecSchema = closedObject({
  timeZone: optional(timeZoneSchema, "For windows and freezes that name no zone, an Upgrade's too.", "UTC"),
  windows: optional(z.array(windowSchema), "In every Upgrade, nodes start only while one of these is open."),
  freezes: optional(z.array(freezeSchema), "In every Upgrade, no node starts during one of these."),
  paused: optional(z.boolean(), "Starts no node here. The cluster's stage waits for it.", "false"),
});

export const clusterSchema = z.preprocess(
  withoutServerFields,
  closedObject({
    apiVersion: z.literal(OWN_API_VERSION),
    kind: z.literal("Cluster"),
    metadata: ownMetadataSchema,
    spec: clusterSpecSchema.prefault({}),
  }),
);

export type Cluster = z.output<typeof clusterSchema>;
export type ClusterSpec = z.output<typeof clusterSpecSchema>;
