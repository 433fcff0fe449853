import type { QueueFunction } from "../../runtime/lambda/batches.ts";
import { contextOn } from "../../runtime/lambda/context.ts";
import { lambdaHome } from "../../runtime/lambda/home.ts";
import { queueFunction } from "../../runtime/lambda/queue-function.ts";
import { finishApply } from "./handler.ts";

const home = lambdaHome("finish-apply");

export const handler: QueueFunction = queueFunction(home, "finish-apply", contextOn(home), finishApply);
