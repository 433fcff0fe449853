import type { ClusterReader } from "../engine/cluster-reader.ts";
import type { ClusterContext } from "../engine/context.ts";
import { HOOK_CALL, type HookCall, type HookResult, hookVariables } from "../engine/hooks.ts";
import type { WebContext } from "../handler-context.ts";
import type { Action, Outcome } from "../model/actions.ts";
import { type HookSettings, type HookVariables, hookKindOf } from "../model/hook.ts";
import type { SecretSource } from "../state/stored-secrets.ts";
import { httpHook } from "./http.ts";
import { jobHook } from "./job.ts";
import { silenceHook } from "./silence.ts";

/** How a hook reaches the cluster. */
export interface HookCluster {
  records: ClusterContext;
  reader: ClusterReader;
  act(action: Action): Promise<Outcome>;
}

export interface HookContext extends WebContext, SecretSource, HookCluster {
  call: HookCall;
  variables: HookVariables;
}

export interface HookKind<Settings> {
  /**
   * Makes one call, and waits for nothing. A crash repeats it, so calls with the same id must take effect once.
   * Only a cluster that does not answer may throw its `ClusterError`.
   */
  call(context: HookContext, settings: Settings): Promise<HookResult>;
}

/**
 * The kinds of hook. To add one, add its settings to the schema in shared/model/hook.ts, write one file here that
 * exports a HookKind, and add its line below, which the type checker asks for.
 */
const HOOKS: { [Kind in keyof HookSettings]: HookKind<HookSettings[Kind]> } = {
  http: httpHook,
  job: jobHook,
  silence: silenceHook,
};

export async function callHook(context: WebContext & SecretSource & HookCluster, call: HookCall): Promise<HookResult> {
  if (context.clock.now() >= call.sentAt + HOOK_CALL.startMs) return { result: "expired" };
  const { kind, settings } = hookKindOf(call.hook);
  const entry: HookKind<HookSettings[keyof HookSettings]> = HOOKS[kind];
  const variables = hookVariables(context.records.clusterRollout, call.maintenance.stage);
  return await entry.call({ ...context, call, variables }, settings);
}
