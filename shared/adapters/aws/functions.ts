import type { QueueName } from "../../model/messages.ts";
import type { Role } from "../../model/records/token.ts";

/** A Lambda function of the stack. Each but the API's and the agents' has the queue of the same name. */
export type FunctionName = QueueName | `api-${Role}` | "agent";

/** A folder of `dist/lambda`, with an `index.mjs` that exports `handler`. The API's functions share one. */
export type BundleName = QueueName | "api" | "agent";

/** What a timer invokes `api-admin` with. A request to its URL cannot take this shape. */
export const MIGRATE_EVENT = { migrate: true } as const;

export const METRIC_NAMESPACE = "fleetroll";
/** Every metric has this one dimension, whose value is the pipeline's name. */
export const METRIC_DIMENSION = "service";

/** CloudWatch bills for each name, so there are few. */
export const METRICS = {
  /** One for each sweep that ran to its end or handed on. */
  sweeps: "Sweeps",
  rolloutsFailed: "RolloutsFailed",
  clustersFailed: "ClustersFailed",
  nodesUpgraded: "NodesUpgraded",
  /** Chains of messages that were ended because they neither waited nor got anywhere. */
  runaways: "Runaways",
} as const;
