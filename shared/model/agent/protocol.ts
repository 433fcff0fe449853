import * as z from "zod";
import { SECOND } from "../../time/clock.ts";
import { list } from "./bounded.ts";

// What an agent and a pipeline say to each other. Any two versions of fleetroll with the same protocol work together.

export const PROTOCOL = 1;
/** How much an agent knows, within its protocol. One that does not say is of the first release, and has level 1. */
export const LEVEL = 2;
export const EXCHANGE_PATH = "/v1/agents/:cluster/exchange";

/** Within the minute after which proxies commonly give a request up. */
export const MAX_LONG_POLL_MS = 50 * SECOND;
export const MAX_POLL_INTERVAL_MS = 90 * SECOND;
export const MAX_CALLS = 10;
/** One reply must fit into one request. */
export const MAX_COMPRESSED_BYTES = 3.5 * 1024 * 1024;

const id = z.string().regex(/^[\w.-]{1,100}$/);

/** Every protocol has these, so that a mismatch can be named. */
export const versionsSchema = z.object({
  protocol: z.int().min(1).max(9999),
  version: z.string().regex(/^[\w.+-]{1,64}$/),
});

const replySchema = z.object({
  id,
  packed: z
    .string()
    .max(MAX_COMPRESSED_BYTES)
    .regex(/^[\w-]+$/),
});
export type Reply = z.infer<typeof replySchema>;

export const pollSchema = versionsSchema.extend({
  level: z.int().min(1).max(9999).optional(),
  /** Of `kube-system`. An agent that has yet to read it says why, and is given no call. */
  uid: id.optional(),
  problem: z.string().max(1000).optional(),
  /** Its nodes have changed. */
  changed: z.boolean().optional(),
  /** It only delivers, since another of its requests is waiting for calls. */
  brief: z.boolean().optional(),
  replies: list(replySchema, MAX_CALLS).optional(),
});
export type Poll = z.infer<typeof pollSchema>;

const deliveredCallSchema = z.object({
  id,
  /** Reads, or actions. Each is parsed on its own, so that an agent can say which one it does not know. */
  asks: z.array(z.unknown()),
  /** No action may leave later than this after the agent sent its request. So neither side needs the other's clock. */
  withinMs: z.number(),
});
export type DeliveredCall = z.infer<typeof deliveredCallSchema>;

export const pollResponseSchema = z.object({
  calls: z.array(deliveredCallSchema).max(MAX_CALLS).optional(),
  /** Without it, the agent comes again at once. */
  againInMs: z.number().min(0).optional(),
});
export type PollResponse = z.infer<typeof pollResponseSchema>;

/** A reply has one for each ask. */
export const resultSchema = z.union([
  z.object({
    error: z.object({ reason: z.enum(["Unreachable", "Unauthorized", "Forbidden"]), message: z.string().max(2000) }),
  }),
  z.object({ answer: z.unknown() }),
]);
export type RequestResult = z.infer<typeof resultSchema>;
