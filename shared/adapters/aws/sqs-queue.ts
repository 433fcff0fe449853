import type { SQSClient } from "@aws-sdk/client-sqs";
import type { DeadLetter, Delivery, Queue } from "../queue.ts";
import { allDone, deleteMessages, receiveMessages, sendMessages, showMessages, type Target } from "./sqs-calls.ts";
import { type DeadLetterQueue, listDeadLetters, redriveDeadLetters } from "./sqs-dead-letters.ts";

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
