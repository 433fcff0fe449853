import { Stack, Token } from "aws-cdk-lib";
import type { ITable } from "aws-cdk-lib/aws-dynamodb";
import type { IGrantable, PolicyStatement } from "aws-cdk-lib/aws-iam";
import type { IKey } from "aws-cdk-lib/aws-kms";
import type { IFunctionUrl } from "aws-cdk-lib/aws-lambda";
import { RetentionDays } from "aws-cdk-lib/aws-logs";
import type { ITopic } from "aws-cdk-lib/aws-sns";
import type { IQueue } from "aws-cdk-lib/aws-sqs";
import { Construct } from "constructs";
import { UserError } from "../shared/errors.ts";
import { EVENTS_QUEUE, QUEUE_NAMES } from "../shared/model/messages.ts";
import type { Role } from "../shared/model/records/token.ts";
import { createAgentUrl, createApiUrl, createHandler, type Shared, sweepEveryMinute } from "./functions.ts";
import { createAlarms, createAlarmTopic, createDashboard } from "./monitoring.ts";
import { backupStatements, restoreStatements } from "./policy.ts";
import type { FleetrollProps } from "./props.ts";
import { createKey, createNetwork, createTable, forEachQueue, HandlerQueue } from "./resources.ts";

const LOG_RETENTIONS = Object.values(RetentionDays).filter((days) => typeof days === "number");

/** A value that is known only at deployment is left to CloudFormation. */
function isOutside(value: number | undefined, min: number, max = Number.MAX_SAFE_INTEGER): boolean {
  if (value === undefined || Token.isUnresolved(value)) return false;
  return !Number.isInteger(value) || value < min || value > max;
}

function* problemsIn(props: FleetrollProps, region: string): Generator<string> {
  const { key, table, vpc, vpcSubnets, securityGroups, maxConcurrency = {}, retentionDays, logRetention } = props;
  if (table && !key) yield "a table needs its key too, since a new key cannot open the credentials in it";
  if (key && /(^|:)alias\//.test(key.keyArn)) yield "the key is an alias, which no policy can name: use the key's ARN";
  for (const [name, arn] of Object.entries({ key: key?.keyArn, table: table?.tableArn })) {
    const own = arn?.split(":")[3] ?? region;
    if (own !== region && !Token.isUnresolved(own) && !Token.isUnresolved(region)) {
      yield `the ${name} is in ${own}, and the functions look for it in ${region}: use one of the stack's region`;
    }
  }
  if (!vpc && (vpcSubnets || securityGroups)) yield "vpcSubnets and securityGroups need a vpc";
  if (securityGroups?.length === 0) yield "securityGroups is empty: name a group, or leave it out";
  for (const [name, cap] of Object.entries(maxConcurrency)) {
    if (!QUEUE_NAMES.some((queue) => queue === name)) {
      yield `maxConcurrency names ${JSON.stringify(name)}, which is none of ${QUEUE_NAMES.join(", ")}`;
    } else if (isOutside(cap, 2, 1000)) {
      yield `maxConcurrency of ${name} is ${cap}, and must be a whole number from 2 to 1000`;
    }
  }
  if (props.agentConcurrency !== undefined && !props.agents) yield "agentConcurrency needs agents: true";
  if (isOutside(props.agentConcurrency, 2))
    yield `agentConcurrency is ${props.agentConcurrency}, and must be a whole number, at least 2`;
  if (isOutside(retentionDays, 1)) yield `retentionDays is ${retentionDays}, and must be a whole number, at least 1`;
  if (logRetention !== undefined && !Token.isUnresolved(logRetention) && !LOG_RETENTIONS.includes(logRetention)) {
    yield `logRetention is ${logRetention}, and must be one of ${LOG_RETENTIONS.join(", ")}`;
  }
}

/** Unique in a region, so that one pipeline's sweep metric cannot hide that another's sweeps have stopped. */
function pipelineName(construct: Construct): string {
  const stack = Stack.of(construct);
  const below = construct.node.scopes.slice(stack.node.scopes.length);
  return [stack.stackName, ...below.map(({ node }) => node.id)].join("/");
}

/** The whole pipeline: its functions, queues, table, key, API and alarms. */
export class Fleetroll extends Construct {
  readonly table: ITable;
  readonly key: IKey;
  /** Takes `{"type": "cluster-changed", "cluster": "NAME"}`, and nothing else. */
  readonly eventsQueue: IQueue;
  /** Every alarm is published here. */
  readonly alarmTopic: ITopic;
  /** For `fleetroll --server`. */
  readonly viewerUrl: string;
  readonly operatorUrl: string;
  readonly adminUrl: string;
  /** For `fleetroll agent --server`. Only with the prop `agents`. */
  readonly agentUrl?: string;
  readonly #shared: Shared;
  readonly #api: Record<Role, IFunctionUrl>;

  constructor(scope: Construct, id: string, props: FleetrollProps = {}) {
    super(scope, id);
    const problems = [...problemsIn(props, Stack.of(this).region)];
    if (problems.length > 0) throw new UserError(`${this.node.path}: ${problems.join("; ")}.`);
    this.table = props.table ?? createTable(this);
    this.key = props.key ?? createKey(this);
    const shared: Shared = {
      name: pipelineName(this),
      table: this.table,
      key: this.key,
      queues: forEachQueue((name) => new HandlerQueue(this, name)),
      network: createNetwork(this, props),
      logRetention: props.logRetention ?? RetentionDays.ONE_MONTH,
    };
    this.#shared = shared;
    this.eventsQueue = shared.queues[EVENTS_QUEUE].queue;

    const handlers = forEachQueue((name) => createHandler(this, name, shared, props));
    sweepEveryMinute(this, shared.queues);

    this.#api = {
      viewer: createApiUrl(this, "viewer", shared),
      operator: createApiUrl(this, "operator", shared),
      admin: createApiUrl(this, "admin", shared),
    };
    this.viewerUrl = this.#api.viewer.url;
    this.operatorUrl = this.#api.operator.url;
    this.adminUrl = this.#api.admin.url;
    if (props.agents) this.agentUrl = createAgentUrl(this, shared, props.agentConcurrency).url;

    this.alarmTopic = createAlarmTopic(this);
    createDashboard(this, shared, handlers, createAlarms(this, shared, this.alarmTopic));
  }

  /** To read, at `viewerUrl`. */
  grantViewer(grantee: IGrantable): void {
    this.#api.viewer.grantInvokeUrl(grantee);
  }

  /** To read, and to steer rollouts, at `operatorUrl`. */
  grantOperator(grantee: IGrantable): void {
    this.#api.operator.grantInvokeUrl(grantee);
  }

  /** To do everything, at `adminUrl`. That is root on every node of every cluster. */
  grantAdmin(grantee: IGrantable): void {
    this.#api.admin.grantInvokeUrl(grantee);
  }

  /** To say that a cluster has changed, on `eventsQueue`. */
  grantSendEvents(grantee: IGrantable): void {
    this.eventsQueue.grantSendMessages(grantee);
  }

  /** To run `fleetroll backup`, which reads every cluster's credential. */
  grantBackup(grantee: IGrantable): void {
    this.#grant("grantBackup", grantee, backupStatements(this.#shared));
  }

  /** To run `fleetroll restore`, which can write any Plan, and so is as much as `grantAdmin`. */
  grantRestore(grantee: IGrantable): void {
    this.#grant("grantRestore", grantee, restoreStatements(this.#shared));
  }

  #grant(method: string, { grantPrincipal }: IGrantable, statements: PolicyStatement[]): void {
    if (statements.every((statement) => grantPrincipal.addToPrincipalPolicy(statement).statementAdded)) return;
    throw new UserError(
      `${this.node.path}: ${method} needs a role, user or group of this account, and ${grantPrincipal} has no policy to add to. Use Role.fromRoleArn, or make a role that it may assume.`,
    );
  }
}
