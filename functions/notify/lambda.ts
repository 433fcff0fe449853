import type { QueueFunction } from "../../runtime/lambda/batch-function.ts";
import { webContext } from "../../runtime/lambda/context.ts";
import { loadEnvironment } from "../../runtime/lambda/environment.ts";
import { queueFunction } from "../../runtime/lambda/queue-function.ts";
import { notify } from "./handler.ts";

const environment = loadEnvironment("notify");
const context = webContext(environment);

export const handler: QueueFunction = queueFunction(environment, "notify", () => context, notify);
