import { advanceRollout } from "../functions/advance-rollout/handler.ts";
import { analyseRollout } from "../functions/analyse-rollout/handler.ts";
import { finishApply } from "../functions/finish-apply/handler.ts";
import { notify } from "../functions/notify/handler.ts";
import { observeCluster } from "../functions/observe-cluster/handler.ts";
import type { HandlerName } from "../functions/pipeline.ts";
import { planCluster } from "../functions/plan-cluster/handler.ts";
import { resolveChannel } from "../functions/resolve-channel/handler.ts";
import { stepCluster } from "../functions/step-cluster/handler.ts";
import { sweep } from "../functions/sweep/handler.ts";
import type { HandlerContext } from "../shared/handler-context.ts";
import type { Message, MessageOf } from "../shared/model/messages.ts";

type MessageFilter = (message: Message) => boolean;
type Handler<M> = (context: HandlerContext, message: M, wanted: MessageFilter) => Promise<void>;
type Handlers = { [T in HandlerName & Message["type"]]: Handler<MessageOf<T>> };

/** The function of each row of `PIPELINE` that takes the pipeline's own messages. */
const HANDLERS: Handlers = {
  "resolve-channel": resolveChannel,
  "advance-rollout": advanceRollout,
  "plan-cluster": planCluster,
  "step-cluster": stepCluster,
  "observe-cluster": observeCluster,
  notify: (context, message) => notify(context, message),
  "analyse-rollout": analyseRollout,
  "finish-apply": finishApply,
  sweep: (context, message, wanted) => sweep(context, wanted, message),
};

/** Runs a message's handler, for a process that has them all. The sweep sends only the messages that are `wanted`. */
export function handle<T extends Message["type"]>(
  context: HandlerContext,
  message: MessageOf<T> & { type: T },
  wanted: MessageFilter,
): Promise<void> {
  const handler: Handlers[T] = HANDLERS[message.type];
  return handler(context, message, wanted);
}
