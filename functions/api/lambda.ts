import type { Context as Invocation } from "aws-lambda";
import type { LambdaEvent } from "hono/aws-lambda";
import type { MIGRATE_EVENT } from "../../shared/aws/functions.ts";
import { parseRole } from "../../shared/aws/settings.ts";
import { contextOn } from "../lambda/context.ts";
import { lambdaHome } from "../lambda/home.ts";
import { migrationFunction } from "../lambda/migration.ts";
import { urlFunction } from "../lambda/url-function.ts";

const role = parseRole(process.env);
const home = lambdaHome(`api-${role}`);

const answer = urlFunction(home.telemetry, role, contextOn(home));
const migrate = migrationFunction(home);

export function handler(event: LambdaEvent | typeof MIGRATE_EVENT, invocation: Invocation): Promise<unknown> {
  return "migrate" in event ? migrate(invocation) : answer(event, invocation);
}
