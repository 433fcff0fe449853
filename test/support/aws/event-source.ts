import { setTimeout as sleep } from "node:timers/promises";
import { DeleteMessageBatchCommand, type Message, ReceiveMessageCommand, type SQSClient } from "@aws-sdk/client-sqs";
import type { SQSBatchResponse } from "aws-lambda";
import type { LambdaFunction } from "./lambda-function.ts";
import { REGION } from "./template.ts";

const TICK_MS = 20;
/** The emulator is slow, so a queue is asked when a message is expected, and otherwise only this often. */
const IDLE_MS = 2000;

export interface Mapping {
  queueUrl: string;
  queueArn: string;
  batchSize: number;
  concurrency: number;
  reportsItemFailures: boolean;
}

/** A duplicate goes to a second process at the same moment. A dropped message is deleted unseen. */
export type Fate = "deliver" | "duplicate" | "drop";

function recordOf(message: Message, { queueArn }: Mapping): object {
  const attributes = Object.entries(message.MessageAttributes ?? {}).map(([name, value]) => [
    name,
    { stringValue: value.StringValue, stringListValues: [], binaryListValues: [], dataType: value.DataType },
  ]);
  return {
    messageId: message.MessageId,
    receiptHandle: message.ReceiptHandle,
    body: message.Body,
    attributes: message.Attributes,
    messageAttributes: Object.fromEntries(attributes),
    md5OfBody: message.MD5OfBody,
    eventSource: "aws:sqs",
    eventSourceARN: queueArn,
    awsRegion: REGION,
  };
}

/** Lambda's poller for one queue. */
export class EventSource {
  readonly mapping: Mapping;
  readonly #target: LambdaFunction;
  readonly #sqs: SQSClient;
  readonly #running = new Set<Promise<void>>();
  readonly #polling: Promise<void>;
  #expected: number[] = [];
  #stopped = false;
  #held = false;
  #receiving: Promise<void> | undefined;
  fateOf: (body: string) => Fate = () => "deliver";
  readonly duplicated: string[] = [];
  readonly dropped: string[] = [];
  /** The bodies in each invocation that has ended, and those of them that it failed. */
  readonly batches: { bodies: string[]; failed: string[] }[] = [];

  constructor(mapping: Mapping, target: LambdaFunction, sqs: SQSClient) {
    this.mapping = mapping;
    this.#target = target;
    this.#sqs = sqs;
    this.#polling = this.#poll();
  }

  get busy(): boolean {
    return this.#running.size > 0;
  }

  expectMessageIn(seconds: number): void {
    this.#expected.push(Date.now() + seconds * 1000);
  }

  /** Once this has resolved nothing is received until `release`, so that messages gather into one batch. */
  async hold(): Promise<void> {
    this.#held = true;
    await this.#receiving;
  }

  release(): void {
    this.#held = false;
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await this.#polling;
    await Promise.all(this.#running);
  }

  async #poll(): Promise<void> {
    for (let askedAt = Date.now(); !this.#stopped; await sleep(TICK_MS)) {
      const now = Date.now();
      if (this.#held || this.#running.size >= this.mapping.concurrency) continue;
      if (now < Math.min(askedAt + IDLE_MS, ...this.#expected)) continue;
      askedAt = now;
      this.#expected = this.#expected.filter((at) => at > now);
      this.#receiving = this.#receive();
      await this.#receiving;
    }
  }

  async #receive(): Promise<void> {
    const { queueUrl, batchSize, concurrency } = this.mapping;
    const { Messages = [] } = await this.#sqs.send(
      new ReceiveMessageCommand({
        QueueUrl: queueUrl,
        MaxNumberOfMessages: Math.min(batchSize, 10),
        WaitTimeSeconds: 0,
        MessageSystemAttributeNames: ["All"],
        MessageAttributeNames: ["All"],
      }),
    );
    if (Messages.length === batchSize) this.expectMessageIn(0);
    const fates = Messages.map(({ Body = "" }) => this.fateOf(Body));
    const having = (...wanted: Fate[]): Message[] => Messages.filter((_, index) => wanted.includes(fates[index]));
    await this.#delete(having("drop"));
    this.dropped.push(...having("drop").map(({ Body = "" }) => Body));
    if (having("duplicate").length > 0) {
      while (this.#running.size > Math.max(0, concurrency - 2)) await Promise.race(this.#running);
      this.duplicated.push(...having("duplicate").map(({ Body = "" }) => Body));
      this.#start(having("duplicate"), { deletes: false });
    }
    this.#start(having("deliver", "duplicate"), { deletes: true });
  }

  #start(messages: Message[], { deletes }: { deletes: boolean }): void {
    if (messages.length === 0) return;
    const running = this.#invoke(messages)
      .then((done) => this.#delete(deletes ? done : []))
      .finally(() => this.#running.delete(running));
    this.#running.add(running);
  }

  /** Gives those that succeeded. A failure that names no message of the batch fails them all. */
  async #invoke(messages: Message[]): Promise<Message[]> {
    const Records = messages.map((message) => recordOf(message, this.mapping));
    const outcome = await this.#target.invoke<SQSBatchResponse | undefined>({ Records });
    const reported = (this.mapping.reportsItemFailures && outcome?.result?.batchItemFailures) || [];
    const named = reported.map(({ itemIdentifier }) => messages.find(({ MessageId }) => MessageId === itemIdentifier));
    const failed = messages.filter((message) => !outcome || named.includes(undefined) || named.includes(message));
    const bodiesOf = (some: Message[]): string[] => some.map(({ Body = "" }) => Body);
    this.batches.push({ bodies: bodiesOf(messages), failed: bodiesOf(failed) });
    return messages.filter((message) => !failed.includes(message));
  }

  async #delete(messages: Message[]): Promise<void> {
    if (messages.length === 0) return;
    const Entries = messages.map(({ ReceiptHandle }, index) => ({ Id: String(index), ReceiptHandle }));
    await this.#sqs.send(new DeleteMessageBatchCommand({ QueueUrl: this.mapping.queueUrl, Entries }));
  }
}
