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

export const MAX_BATCH = 10;
/** For all the bodies in one batch. SQS accepts at least this much. */
const MAX_BATCH_BYTES = 256 * 1024;
const MAX_VISIBILITY_MS = 12 * HOUR;
/** SQS answers InvalidParameterValue for a receipt that has expired, or whose message is gone. */
const STALE_RECEIPT = /ReceiptHandleIsInvalid|MessageNotInflight|InvalidParameterValue/;
/** If the process dies while it has dead letters hidden, they reappear after this long. */
const HIDE_DEAD_LETTERS_MS = MINUTE;
/** SQS may answer with nothing while it still has messages, so one such reply is not the end. */
const EMPTY_REPLIES = 2;

type Urls = Partial<Record<string, string>>;

interface SqsQueues {
  /** URLs. Both maps are keyed by the name of the live queue. */
  queues: Urls;
  deadLetterQueues: Urls;
  /** How long to long-poll for dead letters, from 0 to 3. With 0, SQS asks only some of its servers. */
  waitSeconds?: number;
}

export function sqsQueue(client: SQSClient, { queues, deadLetterQueues, waitSeconds = 1 }: SqsQueues): Queue {
  function queueRef(urls: Urls, queue: string, what: string): QueueRef {
    const url = Object.hasOwn(urls, queue) ? urls[queue] : undefined;
    if (url === undefined) throw new Error(`No URL was given for the ${what} ${JSON.stringify(queue)}.`);
    return { kind: "SQS queue", name: url, client };
  }

  const live = (queue: string): QueueRef => queueRef(queues, queue, "queue");
  const dead = (queue: string): DeadLetterQueue => ({
    ...queueRef(deadLetterQueues, queue, "dead letters of"),
    waitSeconds,
  });

  function byQueue<T extends { queue: string }>(all: T[]): [QueueRef, T[]][] {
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
      const letters = await withDeadLetters(dead(queue), max, async (letters) => letters);
      return letters.map(({ Body, Attributes }) => ({ queue, body: Body, sentAt: Attributes.SentTimestamp }));
    },

    redrive: async (queue, max) => redriveDeadLetters(dead(queue), live(queue), max),
  };
}

/** One queue, whose name is its URL. */
interface QueueRef extends Resource {
  client: SQSClient;
}

const receivedSchema = z.object({
  MessageId: z.string(),
  ReceiptHandle: z.string(),
  Body: z.string(),
  Attributes: z.object({ ApproximateReceiveCount: z.coerce.number(), SentTimestamp: z.coerce.number() }),
});

type Received = z.infer<typeof receivedSchema>;

/** Rounded up: a timer that came early would find nothing due, and no other would follow it. */
function seconds(ms: number, maxMs: number): number {
  return Math.ceil(Math.min(Math.max(ms, 0), maxMs) / SECOND);
}

type BatchCall<T> = (entries: (T & { Id: string })[]) => Promise<{ Failed?: BatchResultErrorEntry[] }>;

/** A batch can partly fail even though the reply is 200. Only the failed entries are sent again. */
async function completeBatch<T>(queueRef: QueueRef, batch: T[], call: BatchCall<T>, harmless?: RegExp): Promise<void> {
  const pause = backoff();
  let entries = batch.map((entry, index) => ({ ...entry, Id: String(index) }));
  for (;;) {
    const reply = await explained(queueRef, call(entries));
    const failed = (reply.Failed ?? []).filter(({ Code = "" }) => !harmless?.test(Code));
    if (failed.length === 0) return;
    const permanent = failed.find(({ SenderFault, Code = "" }) => SenderFault && !isThrottling(Code));
    if (permanent || !(await pause())) throw awsFault((permanent ?? failed[0])?.Code ?? "UnknownError", queueRef);
    entries = entries.filter(({ Id }) => failed.some((failure) => failure.Id === Id));
  }
}

/** Unlike `Promise.all`, it leaves no call in flight for Lambda to freeze. */
async function allDone(calls: Promise<void>[]): Promise<void> {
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

function sendMessages(queueRef: QueueRef, messages: Sendable[]): Promise<void> {
  return allDone(
    batchesOf(messages).map((batch) =>
      completeBatch(
        queueRef,
        batch.map(({ body, delayMs = 0 }) => ({ MessageBody: body, DelaySeconds: seconds(delayMs, MAX_DELAY_MS) })),
        (Entries) => queueRef.client.send(new SendMessageBatchCommand({ QueueUrl: queueRef.name, Entries })),
      ),
    ),
  );
}

function forReceipts(
  queueRef: QueueRef,
  receipts: string[],
  call: BatchCall<{ ReceiptHandle: string }>,
): Promise<void> {
  const entries = receipts.map((ReceiptHandle) => ({ ReceiptHandle }));
  return allDone(chunksOf(entries, MAX_BATCH).map((batch) => completeBatch(queueRef, batch, call, STALE_RECEIPT)));
}

function deleteMessages(queueRef: QueueRef, receipts: string[]): Promise<void> {
  return forReceipts(queueRef, receipts, (Entries) =>
    queueRef.client.send(new DeleteMessageBatchCommand({ QueueUrl: queueRef.name, Entries })),
  );
}

function showMessages(queueRef: QueueRef, receipts: string[], afterMs: number): Promise<void> {
  return forReceipts(queueRef, receipts, (entries) => {
    const Entries = entries.map((entry) => ({ ...entry, VisibilityTimeout: seconds(afterMs, MAX_VISIBILITY_MS) }));
    return queueRef.client.send(new ChangeMessageVisibilityBatchCommand({ QueueUrl: queueRef.name, Entries }));
  });
}

interface ReceiveOptions {
  max: number;
  visibilityMs: number;
  waitSeconds: number;
}

async function receiveMessages(
  queueRef: QueueRef,
  { max, visibilityMs, waitSeconds }: ReceiveOptions,
): Promise<Received[]> {
  const command = new ReceiveMessageCommand({
    QueueUrl: queueRef.name,
    MaxNumberOfMessages: Math.min(max, MAX_BATCH),
    VisibilityTimeout: seconds(visibilityMs, MAX_VISIBILITY_MS),
    WaitTimeSeconds: waitSeconds,
    MessageSystemAttributeNames: ["ApproximateReceiveCount", "SentTimestamp"],
  });
  const { Messages = [] } = await explained(queueRef, queueRef.client.send(command));
  return Messages.map((message) => receivedSchema.parse(message));
}

interface DeadLetterQueue extends QueueRef {
  waitSeconds: number;
}

/**
 * SQS can list messages only by receiving them. This receives up to `max`, passes them to `use` oldest first, and then
 * makes visible again those that `use` leaves in the map.
 */
async function withDeadLetters<T>(
  dead: DeadLetterQueue,
  max: number,
  use: (letters: Received[], hidden: Map<string, Received>) => Promise<T>,
): Promise<T> {
  const hidden = new Map<string, Received>();
  try {
    for (let empty = 0; hidden.size < max && empty < EMPTY_REPLIES; ) {
      const before = hidden.size;
      const options = { max: max - before, visibilityMs: HIDE_DEAD_LETTERS_MS, waitSeconds: dead.waitSeconds };
      for (const letter of await receiveMessages(dead, options)) hidden.set(letter.MessageId, letter);
      empty = hidden.size > before ? 0 : empty + 1;
    }
    const letters = [...hidden.values()].sort((a, b) => a.Attributes.SentTimestamp - b.Attributes.SentTimestamp);
    return await use(letters, hidden);
  } finally {
    await showMessages(dead, receiptsOf([...hidden.values()]), 0);
  }
}

function receiptsOf(letters: Received[]): string[] {
  return letters.map(({ ReceiptHandle }) => ReceiptHandle);
}

/** Receives all before sending any, so none is redriven twice. An error may duplicate a message, but loses none. */
function redriveDeadLetters(dead: DeadLetterQueue, live: QueueRef, max: number): Promise<number> {
  return withDeadLetters(dead, max, async (letters, hidden) => {
    for (const batch of chunksOf(letters, MAX_BATCH)) {
      const messages = batch.map(({ Body }) => ({ body: Body }));
      await sendMessages(live, messages);
      await deleteMessages(dead, receiptsOf(batch));
      for (const { MessageId } of batch) hidden.delete(MessageId);
    }
    return letters.length;
  });
}
