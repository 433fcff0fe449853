import type { Duration } from "aws-cdk-lib";
import type { ICertificate } from "aws-cdk-lib/aws-certificatemanager";
import type { ITable } from "aws-cdk-lib/aws-dynamodb";
import type { ISecurityGroup, IVpc, SubnetSelection } from "aws-cdk-lib/aws-ec2";
import type { IEventBus } from "aws-cdk-lib/aws-events";
import type { IKey } from "aws-cdk-lib/aws-kms";
import type { Runtime } from "aws-cdk-lib/aws-lambda";
import type { RetentionDays } from "aws-cdk-lib/aws-logs";

/** How many invocations of a handler may run at once, from 2 to 1,000. Each takes up to ten messages. */
export interface MaxConcurrency {
  /** @default 5 */
  readonly "resolve-channel"?: number;
  /** @default 5 */
  readonly "advance-rollout"?: number;
  /** @default 10 */
  readonly "plan-cluster"?: number;
  /** @default 50 */
  readonly "step-cluster"?: number;
  /** @default 10 */
  readonly "observe-cluster"?: number;
  /** @default 5 */
  readonly notify?: number;
  /** @default No limit, since a large rollout is analysed at most once a minute. */
  readonly "analyse-rollout"?: number;
  /** @default No limit, since only one apply is unfinished at a time. */
  readonly "finish-apply"?: number;
  /** @default 2 */
  readonly sweep?: number;
  /** @default 2 */
  readonly "cluster-events"?: number;
}

/** Megabytes for each function, from 128 to 10,240. */
export type MemorySizes = {
  readonly [Name in
    | keyof MaxConcurrency
    | "api-viewer"
    | "api-operator"
    | "api-admin"
    | "agent"
    | "publish-events"
    | "prepare-table"]?: number;
};

export interface AgentDomain {
  /** Such as `agents.example.com`. Point it at `agentDomainTarget` with a CNAME or an alias record. */
  readonly domainName: string;
  /** For that name. CloudFront takes it only from us-east-1, wherever the stack is. */
  readonly certificate: ICertificate;
}

export interface FleetrollProps {
  /**
   * The symmetric key that encrypts credentials and Secrets. Its key policy must let the account's IAM policies decide.
   * @default A new key, rotated yearly, which outlives the stack.
   */
  readonly key?: IKey;
  /**
   * The table that an earlier stack left, or one restored from it. It needs that stack's `key` too.
   * @default A new table, which outlives the stack.
   */
  readonly table?: ITable;
  /**
   * Where the functions that call clusters and web servers run. From there they must reach DynamoDB, SQS and KMS too.
   * @default No VPC: they call from addresses that change.
   */
  readonly vpc?: IVpc;
  /** @default The VPC's private subnets. */
  readonly vpcSubnets?: SubnetSelection;
  /** @default A new group that lets everything out and nothing in. */
  readonly securityGroups?: ISecurityGroup[];
  readonly maxConcurrency?: MaxConcurrency;
  /**
   * Adds `agentUrl`, which is open to the internet and serves only the agents of clusters that cannot be dialled.
   * The URL and its function outlive the stack and this setting, since a deleted URL never comes back.
   * @default No URL. If agents have called the pipeline, the deployment fails until this is true or false.
   */
  readonly agents?: boolean;
  /**
   * The concurrency that is reserved for `agentUrl`. Keep it above the size of the largest stage, up to 3,000.
   * An account with a small quota can reserve nothing, and needs "none".
   * @default 250
   */
  readonly agentConcurrency?: number | "none";
  /**
   * A name of your own for `agentUrl`, served by CloudFront, which you can later point at another stack.
   * @default Agents call the function's URL.
   */
  readonly agentDomain?: AgentDomain;
  /**
   * How often each cluster is read when nothing says that it has changed: from a minute to a day.
   * @default Duration.hours(12)
   */
  readonly refreshInterval?: Duration;
  /**
   * Gets every event of the audit trail, with the source `fleetroll`. It must be in the stack's region.
   * @default The account's default bus.
   */
  readonly eventBus?: IEventBus;
  /**
   * The ids of other accounts that may put `cluster-changed` events on this account's default bus.
   * @default Only this account's events are taken.
   */
  readonly eventAccounts?: string[];
  /**
   * For how many days ended rollouts and events are kept.
   * @default 90
   */
  readonly retentionDays?: number;
  /** @default RetentionDays.ONE_MONTH */
  readonly logRetention?: RetentionDays;
  /**
   * Node.js 20 or later.
   * @default Runtime.NODEJS_24_X
   */
  readonly runtime?: Runtime;
  /**
   * Megabytes for every function, or for those that are named.
   * @default 1,024 for the API and the handlers that read every node, 512 for the other queues', and 256 for the rest.
   */
  readonly memorySize?: number | MemorySizes;
  /** More variables for every function, such as `HTTPS_PROXY`. They show in the template, so put no secret here. */
  readonly environment?: Record<string, string>;
  /** For every resource that takes tags. */
  readonly tags?: Record<string, string>;
  /**
   * Sends traces to X-Ray. They hold the names, times and statuses of calls to AWS, and nothing of a cluster.
   * @default false
   */
  readonly tracing?: boolean;
  /**
   * Refuses a region that is known to have no function URLs. Turn it off if AWS has added them there since.
   * @default true
   */
  readonly checkRegion?: boolean;
}
