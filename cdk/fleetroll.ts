import { Stack } from "aws-cdk-lib";
import type { ITable } from "aws-cdk-lib/aws-dynamodb";
import type { IGrantable, PolicyStatement } from "aws-cdk-lib/aws-iam";
import type { IKey } from "aws-cdk-lib/aws-kms";
import type { IFunctionUrl } from "aws-cdk-lib/aws-lambda";
import { RetentionDays } from "aws-cdk-lib/aws-logs";
import type { ITopic } from "aws-cdk-lib/aws-sns";
import type { IQueue } from "aws-cdk-lib/aws-sqs";
import { Construct } from "constructs";
import { UserError } from "../shared/errors.ts";
import { EVENTS_QUEUE } from "../shared/model/messages.ts";
import type { Role } from "../shared/model/records/token.ts";
import { createAlarms, createAlarmTopic } from "./alarms.ts";
import { createAgentEntry, createApi } from "./api.ts";
import { checkProps } from "./check-props.ts";
import { createDashboard } from "./dashboard.ts";
import { createHandler, sweepEveryMinute } from "./handlers.ts";
import { networkOf } from "./network.ts";
import type { Setting } from "./pipeline-function.ts";
import { backupStatements, restoreStatements } from "./policy.ts";
import type { FleetrollProps } from "./props.ts";
import { forEachQueue, HandlerQueue } from "./queues.ts";
import { createKey, createTable } from "./state.ts";

/** No two pipelines in a region have the same, so that one's sweeps do not hide that another's have stopped. */
function nameOf(construct: Construct): string {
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
  readonly #setting: Setting;
  readonly #api: Record<Role, IFunctionUrl>;

  constructor(scope: Construct, id: string, props: FleetrollProps = {}) {
    super(scope, id);
    checkProps(this.node.path, props, Stack.of(this).region);
    this.table = props.table ?? createTable(this);
    this.key = props.key ?? createKey(this);
    const setting: Setting = {
      name: nameOf(this),
      table: this.table,
      key: this.key,
      queues: forEachQueue((name) => new HandlerQueue(this, name)),
      network: networkOf(this, props),
      logRetention: props.logRetention ?? RetentionDays.ONE_MONTH,
    };
    this.#setting = setting;
    this.eventsQueue = setting.queues[EVENTS_QUEUE].queue;

    const handlers = forEachQueue((name) => createHandler(this, name, setting, props));
    sweepEveryMinute(this, setting.queues);

    this.#api = {
      viewer: createApi(this, "viewer", setting),
      operator: createApi(this, "operator", setting),
      admin: createApi(this, "admin", setting),
    };
    this.viewerUrl = this.#api.viewer.url;
    this.operatorUrl = this.#api.operator.url;
    this.adminUrl = this.#api.admin.url;
    if (props.agents) this.agentUrl = createAgentEntry(this, setting, props.agentConcurrency).url;

    this.alarmTopic = createAlarmTopic(this);
    createDashboard(this, setting, handlers, createAlarms(this, setting, this.alarmTopic));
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
    this.#grant("grantBackup", grantee, backupStatements(this.#setting));
  }

  /** To run `fleetroll restore`, which can write any Plan, and so is as much as `grantAdmin`. */
  grantRestore(grantee: IGrantable): void {
    this.#grant("grantRestore", grantee, restoreStatements(this.#setting));
  }

  #grant(method: string, { grantPrincipal }: IGrantable, statements: PolicyStatement[]): void {
    if (statements.every((statement) => grantPrincipal.addToPrincipalPolicy(statement).statementAdded)) return;
    throw new UserError(
      `${this.node.path}: ${method} needs a role, user or group of this account, and ${grantPrincipal} has no policy to add to. Use Role.fromRoleArn, or make a role that it may assume.`,
    );
  }
}
