import {
  type BatchResultErrorEntry,
  ChangeMessageVisibilityBatchCommand,
  DeleteMessageBatchCommand,
  ReceiveMessageCommand,
  SendMessageBatchCommand,
  type SQSClient,
} from "@aws-sdk/client-sqs";
import * as z from "zod";
import { chunksOf } from "../../data/collections.ts";
import { HOUR, SECOND } from "../../time/clock.ts";
import { MAX_DELAY_MS, type Outgoing } from "../queue.ts";
import { backoff } from "./backoff.ts";
import { awsFault, explained, isThrottling, type Resource } from "./faults.ts";

export const MAX_BATCH = 10;
/** Of all the bodies in a batch. SQS takes at least so much. */
const MAX_BATCH_BYTES = 256 * 1024;
const MAX_VISIBILITY_MS = 12 * HOUR;
/** The last is what SQS says of a receipt that has expired, or whose message is gone. */
const STALE_RECEIPT = /ReceiptHandleIsInvalid|MessageNotInflight|InvalidParameterValue/;

/** One queue, whose name is its URL. */
export interface Target extends Resource {
  client: SQSClient;
}

const receivedSchema = z.object({
  MessageId: z.string(),
  ReceiptHandle: z.string(),
  Body: z.string(),
  Attributes: z.object({ ApproximateReceiveCount: z.coerce.number(), SentTimestamp: z.coerce.number() }),
});

export type Received = z.infer<typeof receivedSchema>;

/** Rounded up: a timer that came early would find nothing due, and no other would follow it. */
function seconds(ms: number, mostMs: number): number {
  return Math.ceil(Math.min(Math.max(ms, 0), mostMs) / SECOND);
}

type BatchCall<T> = (entries: (T & { Id: string })[]) => Promise<{ Failed?: BatchResultErrorEntry[] }>;

/** A batch can partly fail in a reply that says 200. Only the entries that failed are sent again. */
async function completeBatch<T>(target: Target, batch: T[], call: BatchCall<T>, harmless?: RegExp): Promise<void> {
  const pause = backoff();
  let entries = batch.map((entry, index) => ({ ...entry, Id: String(index) }));
  for (;;) {
    const reply = await explained(target, call(entries));
    const failed = (reply.Failed ?? []).filter(({ Code = "" }) => !harmless?.test(Code));
    if (failed.length === 0) return;
    const lasting = failed.find(({ SenderFault, Code = "" }) => SenderFault && !isThrottling(Code));
    if (lasting || !(await pause())) throw awsFault((lasting ?? failed[0])?.Code ?? "UnknownError", target);
    entries = entries.filter(({ Id }) => failed.some((failure) => failure.Id === Id));
  }
}

/** Unlike `Promise.all`, it leaves no call in flight for Lambda to freeze. */
export async function allDone(calls: Promise<void>[]): Promise<void> {
  for (const result of await Promise.allSettled(calls)) if (result.status === "rejected") throw result.reason;
}

type Sendable = Omit<Outgoing, "queue">;

function batchesOf(messages: Sendable[]): Sendable[][] {
  const batches: Sendable[][] = [];
  let bytes = 0;
  for (const message of messages) {
    const size = Buffer.byteLength(message.body);
    const last = batches.at(-1);
    const fits = last !== undefined && last.length < MAX_BATCH && bytes + size <= MAX_BATCH_BYTES;
    if (fits) last.push(message);
    else batches.push([message]);
    bytes = fits ? bytes + size : size;
  }
  return batches;
}

export function sendMessages(target: Target, messages: Sendable[]): Promise<void> {
  return allDone(
    batchesOf(messages).map((batch) =>
      completeBatch(
        target,
        batch.map(({ body, delayMs = 0 }) => ({ MessageBody: body, DelaySeconds: seconds(delayMs, MAX_DELAY_MS) })),
        (Entries) => target.client.send(new SendMessageBatchCommand({ QueueUrl: target.name, Entries })),
      ),
    ),
  );
}

function forReceipts(target: Target, receipts: string[], call: BatchCall<{ ReceiptHandle: string }>): Promise<void> {
  const entries = receipts.map((ReceiptHandle) => ({ ReceiptHandle }));
  return allDone(chunksOf(entries, MAX_BATCH).map((batch) => completeBatch(target, batch, call, STALE_RECEIPT)));
}

export function deleteMessages(target: Target, receipts: string[]): Promise<void> {
  return forReceipts(target, receipts, (Entries) =>
    target.client.send(new DeleteMessageBatchCommand({ QueueUrl: target.name, Entries })),
  );
}

export function showMessages(target: Target, receipts: string[], afterMs: number): Promise<void> {
  return forReceipts(target, receipts, (entries) => {
    const Entries = entries.map((entry) => ({ ...entry, VisibilityTimeout: seconds(afterMs, MAX_VISIBILITY_MS) }));
    return target.client.send(new ChangeMessageVisibilityBatchCommand({ QueueUrl: target.name, Entries }));
  });
}

export interface Wanted {
  max: number;
  visibilityMs: number;
  waitSeconds: number;
}

export async function receiveMessages(target: Target, { max, visibilityMs, waitSeconds }: Wanted): Promise<Received[]> {
  const command = new ReceiveMessageCommand({
    QueueUrl: target.name,
    MaxNumberOfMessages: Math.min(max, MAX_BATCH),
    VisibilityTimeout: seconds(visibilityMs, MAX_VISIBILITY_MS),
    WaitTimeSeconds: waitSeconds,
    MessageSystemAttributeNames: ["ApproximateReceiveCount", "SentTimestamp"],
  });
  const { Messages = [] } = await explained(target, target.client.send(command));
  return Messages.map((message) => receivedSchema.parse(message));
}
