import type { Hook, HookSettings } from "../../model/hook.ts";
import { DEFAULT_NAMESPACE } from "../../model/metadata.ts";
import type { Permission } from "../../model/permissions.ts";
import type { Condition } from "../../model/reasons.ts";
import { unlessForbidden } from "../cluster-reader.ts";
import * as conditions from "../conditions/hooks.ts";
import { hooksOf, hookTimeoutMs, hookVariables } from "../hooks.ts";
import { buildHookJob, HOOK_ACCOUNT, namespaceOfHook, secretsOfHook } from "../jobs/hook-job.ts";
import { permissionName } from "../missing-permissions.ts";
import type { Finding, PreflightContext } from "./context.ts";

/** Finds a hook's Job that could not be created. After the last node, that would fail an upgraded cluster. */
export async function checkHookJobs(context: PreflightContext): Promise<Finding[]> {
  const found = hooksOf(context).map(async (hook): Promise<Finding[]> => {
    const { job } = hook;
    if (!job) return [];
    const why = await unlessForbidden(findObstacle(context, hook, job), ({ message }) =>
      conditions.hookJobForbidden(hook, namespaceOfHook(job), message),
    );
    return why ? [{ ...why, effect: "blocks" }] : [];
  });
  return (await Promise.all(found)).flat();
}

async function findObstacle(
  { reader, clusterRollout }: PreflightContext,
  hook: Hook,
  settings: HookSettings["job"],
): Promise<Condition | undefined> {
  const namespace = namespaceOfHook(settings);
  const hasNamespace = await reader.read({ kind: "exists", resource: "namespace", namespace, name: namespace });
  if (!hasNamespace && namespace !== DEFAULT_NAMESPACE) return conditions.hookNamespaceMissing(hook, namespace);

  const [hasAccount, ...secrets] = await Promise.all([
    reader.read({ kind: "exists", resource: "serviceAccount", namespace, name: HOOK_ACCOUNT }),
    ...secretsOfHook(settings).map(async (name) =>
      (await reader.read({ kind: "secret", namespace, name })) ? undefined : name,
    ),
  ]);
  const wanted: Permission[] = [
    { verb: "create", group: "batch", resource: "jobs", namespace },
    ...(hasAccount ? [] : [{ verb: "create", group: "", resource: "serviceaccounts", namespace }]),
    ...(hasNamespace ? [] : [{ verb: "create", group: "", resource: "namespaces" }]),
  ];
  const allowed = await reader.read({ kind: "permissions", wanted });
  const denied = wanted.find((_permission, index) => !allowed[index]);
  if (denied) return conditions.hookJobForbidden(hook, namespace, `the credential may not ${permissionName(denied)}`);
  const missing = secrets.find((name) => name !== undefined);
  if (missing !== undefined) return conditions.hookSecretMissing(hook, namespace, missing);

  // A pod whose account is missing is refused before any policy sees it, so until then `default` stands in.
  const account = hasAccount ? HOOK_ACCOUNT : "default";
  if (!hasAccount && !(await reader.read({ kind: "exists", resource: "serviceAccount", namespace, name: account })))
    return undefined;
  const variables = hookVariables(clusterRollout, clusterRollout.stage);
  const job = buildHookJob(settings, {
    name: hook.name,
    id: "dry-run",
    variables,
    timeoutMs: hookTimeoutMs(hook),
    retries: 0,
    account,
  });
  const refusal = await reader.read({ kind: "dryRun", job });
  return refusal ? conditions.hookJobRefused(hook, refusal.message) : undefined;
}
