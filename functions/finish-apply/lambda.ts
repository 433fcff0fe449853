import type { QueueFunction } from "../lambda/batches.ts";
import { contextOn } from "../lambda/context.ts";
import { lambdaHome } from "../lambda/home.ts";
import { queueFunction } from "../lambda/queue-function.ts";
import { finishApply } from "./handler.ts";

const home = lambdaHome("finish-apply");

export const handler: QueueFunction = queueFunction(home, "finish-apply", contextOn(home), finishApply);
