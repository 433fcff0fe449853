import * as z from "zod";
import { quoted } from "../text/wording.ts";
import { isDate } from "./calendar.ts";
import { closedObject, refuse } from "./fields.ts";

const MAX_ENTRIES = 500;

const daySchema = z.string().refine(isDate, {
  error: ({ input }) => `${quoted(input)} is not a day; write YYYY-MM-DD`,
});

/** A map whose keys all fit `pattern`. zod's own message for a bad key does not say what is wrong with it. */
function mapOf<T extends z.ZodType>(pattern: RegExp, complaint: string, value: T): z.ZodRecord<z.ZodString, T> {
  return z.record(z.string(), value).superRefine((map, context) => {
    const keys = Object.keys(map);
    if (keys.length > MAX_ENTRIES) refuse(context, [], `has over ${MAX_ENTRIES} entries; leave out the oldest`);
    else for (const key of keys) if (!pattern.test(key)) refuse(context, [key], complaint);
  });
}

const minorsSchema = mapOf(/^1\.(0|[1-9]\d{0,2})$/, 'is not a minor version; write one like "1.34"', daySchema);

/** The last day on which each version is supported. */
export const supportTableSchema = closedObject({
  updated: daySchema,
  kubernetes: minorsSchema,
  /** For a distribution whose vendor sets its own dates. */
  distributions: mapOf(
    /^[a-z0-9][a-z0-9-]{0,62}$/,
    "is not a distribution's name; write it as fleetroll get clusters does, such as eks",
    minorsSchema,
  ).optional(),
  /** By the start of a node's OS image, such as `Ubuntu 24.04`. */
  operatingSystems: mapOf(
    /^\S(.{0,98}\S)?$/,
    "is not the start of an OS image; write up to 100 characters, such as Ubuntu 24.04",
    daySchema,
  ).optional(),
});
export type SupportTable = z.infer<typeof supportTableSchema>;
