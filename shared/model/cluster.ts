import * as z from "zod";
import { freezeSchema, timeZoneSchema, windowSchema } from "./calendar.ts";
import { closedObject } from "./fields.ts";
import { OWN_API_VERSION, ownMetadataSchema, withoutServerFields } from "./metadata.ts";

export const clusterSpecSchema = closedObject({
  timeZone: timeZoneSchema.optional(),
  windows: z.array(windowSchema).optional(),
  freezes: z.array(freezeSchema).optional(),
  paused: z.boolean().optional(),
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
