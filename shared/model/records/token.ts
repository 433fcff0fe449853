import * as z from "zod";

/** Each role may do everything that the earlier ones may. */
export const ROLES = ["viewer", "operator", "admin"] as const;
export const roleSchema = z.enum(ROLES);
export type Role = z.infer<typeof roleSchema>;

export function allows(has: Role, needed: Role): boolean {
  return ROLES.indexOf(has) >= ROLES.indexOf(needed);
}

export const tokenSchema = z.object({
  name: z.string(),
  role: roleSchema,
  /** SHA-256. A token is 256 random bits, so a slow hash would add nothing. */
  hash: z.string(),
  createdAt: z.number(),
  createdBy: z.string(),
});
export type Token = z.infer<typeof tokenSchema>;

/** A browser's session that was signed out of. It is kept until the session would have expired. */
export const endedSessionSchema = z.object({ id: z.string(), expiresAt: z.number() });
export type EndedSession = z.infer<typeof endedSessionSchema>;
