import type { QueueFunction } from "../../runtime/lambda/batch-function.ts";
import { loadEnvironment } from "../../runtime/lambda/environment.ts";
import { queueFunction } from "../../runtime/lambda/queue-function.ts";
import { vaultContext } from "../../runtime/lambda/state.ts";
import { finishApply } from "./handler.ts";

const environment = loadEnvironment("finish-apply");
const context = vaultContext(environment);

export const handler: QueueFunction = queueFunction(environment, "finish-apply", () => context, finishApply);
