import type { QueueFunction } from "../../runtime/lambda/batch-function.ts";
import { handlerFunction } from "../../runtime/lambda/context.ts";
import { stepCluster } from "./handler.ts";

export const handler: QueueFunction = handlerFunction("step-cluster", stepCluster);
