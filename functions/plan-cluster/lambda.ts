import type { QueueFunction } from "../../runtime/lambda/batches.ts";
import { contextOn } from "../../runtime/lambda/context.ts";
import { lambdaHome } from "../../runtime/lambda/home.ts";
import { queueFunction } from "../../runtime/lambda/queue-function.ts";
import { planCluster } from "./handler.ts";

const home = lambdaHome("plan-cluster");

export const handler: QueueFunction = queueFunction(home, "plan-cluster", contextOn(home), planCluster);
