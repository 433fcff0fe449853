import * as z from "zod";
import { UserError } from "../errors.ts";

const MESSAGE_FORMAT = 1;

const upgrade = z.string();
const cluster = z.string();

/** A message only asks a handler to reconcile, and carries no state. Its type names the handler and its queue. */
const messageSchema = z.discriminatedUnion("type", [
  /** `cluster` is one whose distribution, or whose oldest minor, the rollout has no version for. */
  z.object({ type: z.literal("resolve-channel"), upgrade, cluster: cluster.optional() }),
  z.object({ type: z.literal("advance-rollout"), upgrade }),
  z.object({ type: z.literal("plan-cluster"), upgrade, cluster }),
  /** `poll` is the `writtenAt` of the ClusterRollout that this message polls for. */
  z.object({ type: z.literal("step-cluster"), upgrade, cluster, poll: z.number().optional() }),
  z.object({
    type: z.literal("observe-cluster"),
    cluster,
    fromRun: z.boolean().optional(),
    /** Nobody has asked for a new plan, so a finished cluster is left alone if its nodes are as they were planned. */
    routine: z.boolean().optional(),
    /** From the sweep on AWS: more of the fleet's clusters that are overdue, so that they share one invocation. */
    others: z.array(cluster).optional(),
  }),
  /** Without a delivery, it is for the Upgrade's alerts. */
  z.object({ type: z.literal("notify"), upgrade, delivery: z.string().optional() }),
  z.object({ type: z.literal("analyse-rollout"), upgrade }),
  z.object({ type: z.literal("finish-apply") }),
  /** `after` is how far through the overdue records an earlier sweep had come, and `part` how many came before. */
  z.object({ type: z.literal("sweep"), after: z.string().optional(), part: z.int().min(0).optional() }),
]);

export type Message = z.infer<typeof messageSchema>;
export type MessageOf<T extends Message["type"]> = Extract<Message, { type: T }>;

export const QUEUES: Message["type"][] = messageSchema.options.map((option) => option.shape.type.value);

/** On AWS, the public queue of `cluster-changed` events. It never takes the pipeline's own messages. */
export const EVENTS_QUEUE = "cluster-events";
export type QueueName = Message["type"] | typeof EVENTS_QUEUE;
export const QUEUE_NAMES: QueueName[] = [...QUEUES, EVENTS_QUEUE];

export function encodeMessage(message: Message): string {
  return JSON.stringify({ format: MESSAGE_FORMAT, ...message });
}

const formatSchema = z.object({ format: z.number() });

export function decodeMessage(body: string): Message {
  const data: unknown = JSON.parse(body);
  const { format } = formatSchema.parse(data);
  if (format > MESSAGE_FORMAT) {
    throw new UserError(`A message has format ${format}, which only a newer fleetroll can read. Upgrade fleetroll.`);
  }
  return messageSchema.parse(data);
}

/** A message that no retry could parse. */
export class MalformedMessage extends Error {}
