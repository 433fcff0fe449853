import * as z from "zod";

/**
 * An apply that is too large for one transaction. Once this is written the apply is committed, and any process that
 * finds it finishes it. There is at most one.
 */
export const journalSchema = z.object({
  id: z.string(),
  by: z.string(),
  /** Every Upgrade is suspended, then the resources are stored, and then the Upgrades resume. */
  step: z.enum(["hold", "store", "release"]),
  /** It changes a Calendar, which every Upgrade is told of at the end. */
  calendars: z.boolean().optional(),
  /** Its parts cannot be decrypted, so only some of its resources may be stored. */
  lost: z.boolean().optional(),
  due: z.number(),
});
export type Journal = z.infer<typeof journalSchema>;

/** A piece of the encrypted request. The parts are written first, and removed once `due` if no journal followed. */
export const journalPartSchema = z.object({ id: z.string(), index: z.number(), sealed: z.string(), due: z.number() });
export type JournalPart = z.infer<typeof journalPartSchema>;
