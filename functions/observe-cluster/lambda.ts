import type { QueueFunction } from "../../runtime/lambda/batches.ts";
import { contextOn } from "../../runtime/lambda/context.ts";
import { lambdaHome } from "../../runtime/lambda/home.ts";
import { queueFunction } from "../../runtime/lambda/queue-function.ts";
import { observeCluster } from "./handler.ts";

const home = lambdaHome("observe-cluster");

export const handler: QueueFunction = queueFunction(home, "observe-cluster", contextOn(home), observeCluster);
