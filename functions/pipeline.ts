import type { HandlerContext } from "../shared/handler-context.ts";
import type { Message } from "../shared/model/messages.ts";
import { advanceRollout } from "./advance-rollout/handler.ts";
import { finishApply } from "./finish-apply/handler.ts";
import { notify } from "./notify/handler.ts";
import { observeCluster } from "./observe-cluster/handler.ts";
import { planCluster } from "./plan-cluster/handler.ts";
import { resolveChannel } from "./resolve-channel/handler.ts";
import { stepCluster } from "./step-cluster/handler.ts";
import { sweep } from "./sweep/handler.ts";

/** `wanted` tells the sweep which work its caller would take on. */
export function handle(
  context: HandlerContext,
  message: Message,
  wanted: (message: Message) => boolean,
): Promise<void> {
  switch (message.type) {
    case "resolve-channel":
      return resolveChannel(context, message);
    case "advance-rollout":
      return advanceRollout(context, message);
    case "plan-cluster":
      return planCluster(context, message);
    case "step-cluster":
      return stepCluster(context, message);
    case "observe-cluster":
      return observeCluster(context, message);
    case "notify":
      return notify(context, message);
    case "finish-apply":
      return finishApply(context);
    case "sweep":
      return sweep(context, wanted, message);
  }
}
