import type { ITable } from "aws-cdk-lib/aws-dynamodb";
import type { ISecurityGroup, IVpc, SubnetSelection } from "aws-cdk-lib/aws-ec2";
import type { IKey } from "aws-cdk-lib/aws-kms";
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
  /** @default 2 */
  readonly "finish-apply"?: number;
  /** @default 2 */
  readonly sweep?: number;
  /** @default 2 */
  readonly "cluster-events"?: number;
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
   * @default false
   */
  readonly agents?: boolean;
  /**
   * The concurrency that is reserved for `agentUrl`. Keep it above the size of the largest stage, up to 3,000.
   * @default 250
   */
  readonly agentConcurrency?: number;
  /**
   * For how many days ended rollouts and events are kept.
   * @default 90
   */
  readonly retentionDays?: number;
  /** @default RetentionDays.ONE_MONTH */
  readonly logRetention?: RetentionDays;
}
