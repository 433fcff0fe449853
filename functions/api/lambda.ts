import type { Context as Invocation } from "aws-lambda";
import type { LambdaEvent } from "hono/aws-lambda";
import { lambdaContext } from "../../runtime/lambda/context.ts";
import { loadEnvironment } from "../../runtime/lambda/environment.ts";
import type { MIGRATE_EVENT } from "../../runtime/lambda/names.ts";
import { migrationFunction } from "../../runtime/lambda/state.ts";
import { urlFunction } from "../../runtime/lambda/url-function.ts";
import { parseRole } from "../../shared/adapters/aws/settings.ts";

const role = parseRole(process.env);
const environment = loadEnvironment(`api-${role}`);

const answer = urlFunction(environment.telemetry, role, lambdaContext(environment));
const migrate = migrationFunction(environment);

export function handler(event: LambdaEvent | typeof MIGRATE_EVENT, invocation: Invocation): Promise<unknown> {
  return "migrate" in event ? migrate(invocation) : answer(event, invocation);
}
