import { batchFunction, type QueueFunction } from "../../runtime/lambda/batches.ts";
import { lambdaHome } from "../../runtime/lambda/home.ts";
import { clusterEvents } from "./handler.ts";

const home = lambdaHome("cluster-events");

export const handler: QueueFunction = batchFunction(home, "cluster-events", () => clusterEvents(home));
