import type { QueueFunction } from "../../runtime/lambda/batches.ts";
import { contextOn } from "../../runtime/lambda/context.ts";
import { lambdaHome } from "../../runtime/lambda/home.ts";
import { queueFunction } from "../../runtime/lambda/queue-function.ts";
import { resolveChannel } from "./handler.ts";

const home = lambdaHome("resolve-channel");

export const handler: QueueFunction = queueFunction(home, "resolve-channel", contextOn(home), resolveChannel);
