import type { QueueFunction } from "../../runtime/lambda/batches.ts";
import { contextOn } from "../../runtime/lambda/context.ts";
import { lambdaHome } from "../../runtime/lambda/home.ts";
import { queueFunction } from "../../runtime/lambda/queue-function.ts";
import { stepCluster } from "./handler.ts";

const home = lambdaHome("step-cluster");

export const handler: QueueFunction = queueFunction(home, "step-cluster", contextOn(home), stepCluster);
