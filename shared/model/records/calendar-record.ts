import * as z from "zod";
import { calendarSchema } from "../calendar.ts";

export const calendarRecordSchema = z.object({ resource: calendarSchema });
export type CalendarRecord = z.infer<typeof calendarRecordSchema>;
