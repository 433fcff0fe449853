import type { QueueFunction } from "../../runtime/lambda/batch-function.ts";
import { webContext } from "../../runtime/lambda/context.ts";
import { loadEnvironment } from "../../runtime/lambda/environment.ts";
import { queueFunction } from "../../runtime/lambda/queue-function.ts";
import { resolveChannel } from "./handler.ts";

const environment = loadEnvironment("resolve-channel");
const context = webContext(environment);

export const handler: QueueFunction = queueFunction(environment, "resolve-channel", () => context, resolveChannel);
