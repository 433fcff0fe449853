import * as z from "zod";
import { calendarSchema } from "../calendar.ts";

export const calendarRecordSchema = z.object({
  resource: calendarSchema,
  /** The set that last applied it, and that alone may prune it. */
  applySet: z.string().optional(),
});
export type CalendarRecord = z.infer<typeof calendarRecordSchema>;
