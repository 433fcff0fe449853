import { Token } from "aws-cdk-lib";
import { RetentionDays } from "aws-cdk-lib/aws-logs";
import { UserError } from "../shared/errors.ts";
import { QUEUE_NAMES } from "../shared/model/messages.ts";
import type { FleetrollProps } from "./props.ts";

const LOG_RETENTIONS = Object.values(RetentionDays).filter((days) => typeof days === "number");

/** A value that is known only at deployment is left to CloudFormation. */
function isOutside(value: number | undefined, least: number, most = Number.MAX_SAFE_INTEGER): boolean {
  if (value === undefined || Token.isUnresolved(value)) return false;
  return !Number.isInteger(value) || value < least || value > most;
}

function* faultsIn(props: FleetrollProps, region: string): Generator<string> {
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

export function checkProps(path: string, props: FleetrollProps, region: string): void {
  const faults = [...faultsIn(props, region)];
  if (faults.length > 0) throw new UserError(`${path}: ${faults.join("; ")}.`);
}
