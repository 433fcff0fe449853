import * as z from "zod";

/** In a cluster's record. With no hash, its token was revoked. */
export const agentLoginSchema = z.object({
  hash: z.string().optional(),
  /** The token before, during a rotation. */
  previous: z.object({ hash: z.string(), until: z.number() }).optional(),
});
export type AgentLogin = z.infer<typeof agentLoginSchema>;

/** What is known of a cluster's agent, or of its several agents together. */
export const presenceSchema = z.object({
  cluster: z.string(),
  version: z.string(),
  level: z.number().optional(),
  /** The cluster that the token was first used in. */
  uid: z.string().optional(),
  heardAt: z.number(),
  /** It was told to come again at this time, and takes no call until then. */
  wakesAt: z.number().optional(),
  /** From then on it is overdue. */
  silentAt: z.number(),
  /** About when it last had something to do. */
  busyAt: z.number(),
  /** When the newest look that it asked for is due. */
  lookAt: z.number().optional(),
  /** Why it calls, and yet is given nothing to do. */
  problem: z.string().optional(),
});
export type Presence = z.infer<typeof presenceSchema>;

/** Reads or actions on their way to an agent, and then its reply. Whoever made it removes it. */
export const callSchema = z.object({
  cluster: z.string(),
  id: z.string(),
  /**
   * `overtaken`: its actions had expired, or their basis had changed, so it was never handed over.
   * `wanted` and `missed` are notes, each with that as its id: a handler waits for the agent, or has given up on it.
   */
  state: z.enum(["open", "taken", "answered", "overtaken", "wanted", "missed"]),
  /** Nobody waits for it after this. */
  until: z.number(),
  /** A JSON array, until it is taken. Encrypted if it holds a Secret, or a URL's credential. */
  asks: z.string().optional(),
  sealed: z.boolean().optional(),
  expiresAt: z.number().optional(),
  /** The revisions of the records that a pause, an abort or an edit would change. */
  basis: z.object({ upgrade: z.string(), ofUpgrade: z.string(), ofCluster: z.string() }).optional(),
  /** The start of the reply, and how many parts follow. */
  packed: z.string().optional(),
  parts: z.number().optional(),
});
export type AgentCall = z.infer<typeof callSchema>;
export type Precondition = NonNullable<AgentCall["basis"]>;

export const replyPartSchema = z.object({
  cluster: z.string(),
  call: z.string(),
  index: z.number(),
  packed: z.string(),
});
export type ReplyPart = z.infer<typeof replyPartSchema>;
