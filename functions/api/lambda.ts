import type { Context as Invocation } from "aws-lambda";
import type { LambdaEvent } from "hono/aws-lambda";
import { contextOn } from "../../runtime/lambda/context.ts";
import { lambdaHome } from "../../runtime/lambda/home.ts";
import { migrationFunction } from "../../runtime/lambda/migration.ts";
import { urlFunction } from "../../runtime/lambda/url-function.ts";
import type { MIGRATE_EVENT } from "../../shared/adapters/aws/functions.ts";
import { parseRole } from "../../shared/adapters/aws/settings.ts";

const role = parseRole(process.env);
const home = lambdaHome(`api-${role}`);

const answer = urlFunction(home.telemetry, role, contextOn(home));
const migrate = migrationFunction(home);

export function handler(event: LambdaEvent | typeof MIGRATE_EVENT, invocation: Invocation): Promise<unknown> {
  return "migrate" in event ? migrate(invocation) : answer(event, invocation);
}
