import type { QueueFunction } from "../../runtime/lambda/batch-function.ts";
import { loadEnvironment } from "../../runtime/lambda/environment.ts";
import { queueFunction } from "../../runtime/lambda/queue-function.ts";
import { lambdaState } from "../../runtime/lambda/state.ts";
import { analyseRollout } from "./handler.ts";

const environment = loadEnvironment("analyse-rollout");
const state = lambdaState(environment);

export const handler: QueueFunction = queueFunction(environment, "analyse-rollout", () => state, analyseRollout);
