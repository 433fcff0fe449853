import { pinCommands } from "../engine/conditions/commands.ts";
import type { HookResult } from "../engine/hooks.ts";
import type { WebProblem } from "../http/request.ts";
import type { HookSettings } from "../model/hook.ts";
import { rolloutName } from "../model/records/rollout.ts";
import { sendPost } from "../notifiers/post.ts";
import { signedHeaders } from "../notifiers/webhook.ts";
import { isoTime } from "../time/clock.ts";
import type { HookContext, HookKind } from "./hooks.ts";
import { openHookUrl } from "./url.ts";

/** In the form of a notification. */
function bodyOf({ call: { id, hook, maintenance }, records }: HookContext): string {
  const { upgrade, cluster } = records.clusterRollout;
  const { stage, targets, rollback, current, end } = maintenance;
  const rollout = rolloutName({ upgrade, number: maintenance.rollout });
  const after = hook.when === "afterCluster";
  const why = end?.why && { ...end.why, message: pinCommands(end.why.message, rollout) };
  const result = after ? { outcome: end?.outcome ?? "Succeeded", ...why } : {};
  const at = (after ? (end?.at ?? current?.since) : undefined) ?? maintenance.since;
  const data = {
    id,
    hook: hook.name,
    maintenance: maintenance.continues ?? maintenance.id,
    upgrade,
    rollout,
    stage,
    cluster,
    targets,
    rollback,
  };
  return JSON.stringify({ type: hook.when, timestamp: isoTime(at), data: { ...data, ...result } });
}

async function post(context: HookContext, sealedUrl: string): Promise<WebProblem | undefined> {
  const { id, hook } = context.call;
  const url = await openHookUrl(context, sealedUrl);
  if ("problem" in url) return url;
  const body = bodyOf(context);
  const signed = await signedHeaders({ ...context, secret: hook.secret }, id, body);
  const answer = "problem" in signed ? signed : await sendPost(context, { address: url.href, ...signed, body });
  return "problem" in answer ? answer : undefined;
}

async function call(context: HookContext, { url }: HookSettings["http"]): Promise<HookResult> {
  const failure = await post(context, url);
  return failure ? { result: "problem", problem: failure.problem } : { result: "passed" };
}

export const httpHook: HookKind<HookSettings["http"]> = { call };
