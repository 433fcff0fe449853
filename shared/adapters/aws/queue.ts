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
import { HOUR, MINUTE, SECOND } from "../../time/clock.ts";
import { type DeadLetter, type Delivery, MAX_DELAY_MS, type Outgoing, type Queue } from "../queue.ts";
import { backoff } from "./backoff.ts";
import { awsFault, explained, isThrottling, type Resource } from "./faults.ts";

type Urls = Partial<Record<string, string>>;

export interface SqsQueues {
  /** Both by the name of the live queue. */
  queues: Urls;
  deadLetterQueues: Urls;
  /** How long a look for dead letters waits, from 0 to 3. With 0, SQS asks only some of its servers. */
  waitSeconds?: number;
}

export function sqsQueue(client: SQSClient, { queues, deadLetterQueues, waitSeconds = 1 }: SqsQueues): Queue {
  function target(urls: Urls, queue: string, what: string): Target {
    const url = Object.hasOwn(urls, queue) ? urls[queue] : undefined;
    if (url === undefined) throw new Error(`No URL was given for the ${what} ${JSON.stringify(queue)}.`);
    return { kind: "SQS queue", name: url, client };
  }

  const live = (queue: string): Target => target(queues, queue, "queue");
  const dead = (queue: string): DeadLetterQueue => ({
    ...target(deadLetterQueues, queue, "dead letters of"),
    waitSeconds,
  });

  function byQueue<T extends { queue: string }>(all: T[]): [Target, T[]][] {
    const names = [...new Set(all.map(({ queue }) => queue))];
    return names.map((name) => [live(name), all.filter(({ queue }) => queue === name)]);
  }

  return {
    send: async (messages) => allDone(byQueue(messages).map(([queue, own]) => sendMessages(queue, own))),

    async receive(queue, max, visibilityMs): Promise<Delivery[]> {
      if (max < 1) return [];
      const messages = await receiveMessages(live(queue), { max, visibilityMs, waitSeconds: 0 });
      return messages.map(({ Body, ReceiptHandle, Attributes }) => ({
        queue,
        body: Body,
        receipt: ReceiptHandle,
        receives: Attributes.ApproximateReceiveCount,
      }));
    },

    async acknowledge(deliveries): Promise<void> {
      const receiptOf = ({ receipt }: Delivery): string => receipt;
      await allDone(byQueue(deliveries).map(([queue, own]) => deleteMessages(queue, own.map(receiptOf))));
    },

    postpone: async ({ queue, receipt }, delayMs) => showMessages(live(queue), [receipt], delayMs),

    async deadLetters(queue, max): Promise<DeadLetter[]> {
      const letters = await listDeadLetters(dead(queue), max);
      return letters.map(({ Body, Attributes }) => ({ queue, body: Body, sentAt: Attributes.SentTimestamp }));
    },

    redrive: async (queue, max) => redriveDeadLetters(dead(queue), live(queue), max),
  };
}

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

/** If the process dies with dead letters in hand, they come back after this. */
const HOLD_MS = MINUTE;
/** SQS may answer with nothing while it still has messages, so one such reply is not the end. */
const EMPTY_REPLIES = 2;

export interface DeadLetterQueue extends Target {
  waitSeconds: number;
}

/**
 * SQS shows messages only by handing them out. This takes up to `max`, oldest first, and afterwards makes visible
 * again those that `use` leaves in the map. Until then, nobody else sees them.
 */
async function holding<T>(
  dead: DeadLetterQueue,
  max: number,
  use: (letters: Received[], held: Map<string, Received>) => Promise<T>,
): Promise<T> {
  const held = new Map<string, Received>();
  try {
    for (let empty = 0; held.size < max && empty < EMPTY_REPLIES; ) {
      const before = held.size;
      const wanted = { max: max - before, visibilityMs: HOLD_MS, waitSeconds: dead.waitSeconds };
      for (const letter of await receiveMessages(dead, wanted)) held.set(letter.MessageId, letter);
      empty = held.size > before ? 0 : empty + 1;
    }
    const letters = [...held.values()].sort((a, b) => a.Attributes.SentTimestamp - b.Attributes.SentTimestamp);
    return await use(letters, held);
  } finally {
    await showMessages(dead, receiptsOf([...held.values()]), 0);
  }
}

function receiptsOf(letters: Received[]): string[] {
  return letters.map(({ ReceiptHandle }) => ReceiptHandle);
}

export function listDeadLetters(dead: DeadLetterQueue, max: number): Promise<Received[]> {
  return holding(dead, max, async (letters) => letters);
}

/** All are taken before any is sent, so one that dies again is not met again. A fault may double one, but loses none. */
export function redriveDeadLetters(dead: DeadLetterQueue, live: Target, max: number): Promise<number> {
  return holding(dead, max, async (letters, held) => {
    for (const batch of chunksOf(letters, MAX_BATCH)) {
      const messages = batch.map(({ Body }) => ({ body: Body }));
      await sendMessages(live, messages);
      await deleteMessages(dead, receiptsOf(batch));
      for (const { MessageId } of batch) held.delete(MessageId);
    }
    return letters.length;
  });
}
