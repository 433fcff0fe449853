import type * as z from "zod";
import { UserError } from "../errors.ts";

export function parseCursor<T>(schema: z.ZodType<T>, cursor: string): T {
  try {
    return schema.parse(JSON.parse(cursor));
  } catch {
    throw new UserError("That page marker did not come from this list. Start again from its first page.");
  }
}
