import * as z from "zod";
import { calendarSchema } from "./calendar.ts";
import { clusterSchema } from "./cluster.ts";
import { withoutServerFields } from "./metadata.ts";
import { planSchema } from "./plan.ts";
import { secretSchema } from "./secret.ts";
import { upgradeSchema } from "./upgrade.ts";

export const resourceSchema = z.preprocess(
  withoutServerFields,
  z.discriminatedUnion("kind", [
    planSchema.out,
    secretSchema.out,
    clusterSchema.out,
    calendarSchema.out,
    upgradeSchema.out,
  ]),
);

export type Resource = z.output<typeof resourceSchema>;
