import { BatchProcessor, EventType, processPartialResponse } from "@aws-lambda-powertools/batch";
import type { Context as Invocation, SQSBatchResponse, SQSEvent, SQSRecord } from "aws-lambda";
import { retryDelayMs } from "../../shared/adapters/queue.ts";
import { messageOf } from "../../shared/errors.ts";
import { MalformedMessage, type QueueName } from "../../shared/model/messages.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { finishesWithin } from "../../shared/time/deadline.ts";
import type { LambdaEnvironment } from "./environment.ts";

/** Time kept for reporting failures, so that one slow message does not make Lambda redeliver the whole batch. */
const REPORTING_MS = 5 * SECOND;

export type QueueFunction = (event: SQSEvent, invocation: Invocation) => Promise<SQSBatchResponse>;

/** Late work resumes when the process next thaws. Its writes are conditional and its actions expire, so it is safe. */
async function withinOrThrow(ms: number, work: Promise<void>): Promise<void> {
  if (!(await finishesWithin(ms, work))) throw new Error("It had not ended by the function's deadline");
}

/** Handles a batch's messages concurrently. Those that fail are redelivered, and finally become dead letters. */
export function batchFunction(
  { queue, telemetry }: Pick<LambdaEnvironment, "queue" | "telemetry">,
  name: QueueName,
  begin: (invocation: Invocation) => (body: string) => Promise<void>,
): QueueFunction {
  async function fail(record: SQSRecord, error: unknown): Promise<never> {
    const { messageId, body, receiptHandle: receipt } = record;
    const receives = Number(record.attributes.ApproximateReceiveCount);
    // A valid message holds only names. A malformed one may hold anything, so it stays out of the log.
    const details = error instanceof Error && !(error instanceof MalformedMessage) ? { body, stack: error.stack } : {};
    telemetry.logger.error(`A message has failed: ${messageOf(error)}`, { messageId, receives, ...details });
    const delayMs = error instanceof MalformedMessage ? SECOND : retryDelayMs(receives);
    // Left alone it would be redelivered too, but only after the queue's long visibility timeout.
    await withinOrThrow(REPORTING_MS / 2, queue.postpone({ queue: name, body, receipt, receives }, delayMs));
    throw error;
  }

  return (event, invocation) => {
    telemetry.begin(invocation);
    const handle = begin(invocation);
    const timeMs = invocation.getRemainingTimeInMillis() - REPORTING_MS;
    return processPartialResponse(
      event,
      (record: SQSRecord) => withinOrThrow(timeMs, handle(record.body)).catch((error: unknown) => fail(record, error)),
      new BatchProcessor(EventType.SQS),
      // An error from the function would make Lambda poll the whole queue less often.
      { context: invocation, throwOnFullBatchFailure: false },
    );
  };
}
