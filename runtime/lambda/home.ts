import { ACCESS, queuesOf } from "../../shared/adapters/aws/access.ts";
import { sqsClient } from "../../shared/adapters/aws/clients.ts";
import type { FunctionName } from "../../shared/adapters/aws/functions.ts";
import { sqsQueue } from "../../shared/adapters/aws/queue.ts";
import { parseSettings, type Settings } from "../../shared/adapters/aws/settings.ts";
import type { Queue } from "../../shared/adapters/queue.ts";
import { Telemetry } from "./telemetry.ts";

/** What every function has, from its start until Lambda retires it. */
export interface LambdaHome {
  name: FunctionName;
  settings: Settings;
  telemetry: Telemetry;
  queue: Queue;
}

/** Throws for a setting that is missing, which fails the function's start and names the setting in its log. */
export function lambdaHome(name: FunctionName): LambdaHome {
  const { deadLetters } = ACCESS[name];
  const queues = queuesOf(name);
  const settings = parseSettings(process.env, { queues, deadLetters: deadLetters !== undefined });
  return { name, settings, telemetry: new Telemetry(settings.FLEETROLL_NAME), queue: sqsQueue(sqsClient(), settings) };
}
