import type { QueueFunction } from "../../runtime/lambda/batch-function.ts";
import { handlerFunction } from "../../runtime/lambda/context.ts";
import { notify } from "./handler.ts";

export const handler: QueueFunction = handlerFunction("notify", notify);
