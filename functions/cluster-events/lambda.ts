import { batchFunction, type QueueFunction } from "../../runtime/lambda/batch-function.ts";
import { loadEnvironment } from "../../runtime/lambda/environment.ts";
import { clusterEvents } from "./handler.ts";

const environment = loadEnvironment("cluster-events");

export const handler: QueueFunction = batchFunction(environment, "cluster-events", () => clusterEvents(environment));
