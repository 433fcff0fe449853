import type { QueueFunction } from "../../runtime/lambda/batches.ts";
import { lambdaHome } from "../../runtime/lambda/home.ts";
import { queueFunction } from "../../runtime/lambda/queue-function.ts";
import { stateOn } from "../../runtime/lambda/state.ts";
import { advanceRollout } from "./handler.ts";

const home = lambdaHome("advance-rollout");
const state = stateOn(home);

export const handler: QueueFunction = queueFunction(home, "advance-rollout", () => state, advanceRollout);
