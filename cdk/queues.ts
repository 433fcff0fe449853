import { Duration } from "aws-cdk-lib";
import { Queue, QueueEncryption } from "aws-cdk-lib/aws-sqs";
import { Construct } from "constructs";
import { MAX_RECEIVES } from "../shared/adapters/queue.ts";
import type { QueueName } from "../shared/model/messages.ts";

export const HANDLER_TIMEOUT = Duration.minutes(2);
/** Six times, so that a batch that Lambda throttles is not handed out twice. */
const VISIBILITY_TIMEOUT = Duration.seconds(6 * HANDLER_TIMEOUT.toSeconds());

/** One handler's queue, and where its messages go when they keep failing. */
export class HandlerQueue extends Construct {
  readonly queue: Queue;
  readonly deadLetters: Queue;

  constructor(scope: Construct, name: QueueName) {
    super(scope, `${name}-queue`);
    const secured = { encryption: QueueEncryption.SQS_MANAGED, enforceSSL: true };
    this.deadLetters = new Queue(this, "Dead", { ...secured, retentionPeriod: Duration.days(14) });
    this.queue = new Queue(this, "Live", {
      ...secured,
      visibilityTimeout: VISIBILITY_TIMEOUT,
      deadLetterQueue: { queue: this.deadLetters, maxReceiveCount: MAX_RECEIVES },
    });
  }
}

export type Queues = Record<QueueName, HandlerQueue>;

export function forEachQueue<T>(make: (name: QueueName) => T): Record<QueueName, T> {
  return {
    "resolve-channel": make("resolve-channel"),
    "advance-rollout": make("advance-rollout"),
    "plan-cluster": make("plan-cluster"),
    "step-cluster": make("step-cluster"),
    "observe-cluster": make("observe-cluster"),
    notify: make("notify"),
    "finish-apply": make("finish-apply"),
    sweep: make("sweep"),
    "cluster-events": make("cluster-events"),
  };
}
