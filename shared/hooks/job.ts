// The Job's name comes from the call's id, so the API server refuses a second one.

import { unlessLost } from "../adapters/vault.ts";
import { type HookResult, hookTimeoutMs } from "../engine/hooks.ts";
import {
  buildHookJob,
  HOOK_ACCOUNT,
  hookJobName,
  NO_NODE,
  namespaceOfHook,
  secretsOfHook,
} from "../engine/jobs/hook-job.ts";
import { deleteJob, findLastStarted, isStuck, isUnfinishedPod } from "../engine/node/job-state.ts";
import { describeAction } from "../engine/refusals.ts";
import { retriesOf } from "../engine/strategy.ts";
import type { Action } from "../model/actions.ts";
import type { Hook, HookSettings } from "../model/hook.ts";
import { DEFAULT_NAMESPACE } from "../model/metadata.ts";
import type { JobPodView, JobView } from "../model/observations.ts";
import { privateSecrets } from "../model/upgrade.ts";
import { editHookUrls, sealedIdsIn, URL_LOST } from "../secrets/urls.ts";
import { remaskLog, valuesInUrls, valuesOfSecrets } from "../secrets/values.ts";
import { ranges } from "../state/keys.ts";
import { SECRET } from "../state/record-types.ts";
import { openSecret, openUrl } from "../state/sealed.ts";
import { count, excerpt } from "../text/wording.ts";
import { MINUTE, SECOND } from "../time/clock.ts";
import { formatDuration } from "../time/duration.ts";
import type { HookContext, HookKind } from "./hooks.ts";

type Settings = HookSettings["job"];

const SHOWN_LINES = 5;
/** The Job controller deletes the pod at the deadline, so its log is read from this long before. */
const NEAR_DEADLINE_MS = 25 * SECOND;
/** It gives no verdict while a pod is on a dead node, or while it is down itself. */
const VERDICT_MS = MINUTE;

/** With the URLs as they were applied. One that cannot be decrypted stays sealed. */
async function openSettings(context: HookContext, hook: Hook): Promise<Settings | undefined> {
  const opened = new Map<string, string | undefined>();
  editHookUrls(hook, 0, (url) => {
    opened.set(url, undefined);
    return url;
  });
  for (const url of opened.keys()) opened.set(url, await openUrl(context, url, "container"));
  return editHookUrls(hook, 0, (url) => opened.get(url) ?? url).job;
}

async function create(context: HookContext): Promise<HookResult> {
  const { reader, records, call, variables, clock } = context;
  const { hook, id, maintenance } = call;
  const settings = await openSettings(context, hook);
  if (!settings || sealedIdsIn(settings).length > 0)
    return { result: "problem", problem: `a URL in its Job ${URL_LOST}; apply the Upgrade again` };
  const namespace = namespaceOfHook(settings);
  const [hasNamespace, hasAccount] = await Promise.all([
    namespace !== DEFAULT_NAMESPACE ||
      reader.read({ kind: "exists", resource: "namespace", namespace, name: namespace }),
    reader.read({ kind: "exists", resource: "serviceAccount", namespace, name: HOOK_ACCOUNT }),
  ]);
  const retries = Math.max(0, retriesOf(records.upgrade.resource.spec) - (maintenance.current?.spent ?? 0));
  const job = buildHookJob(settings, { name: hook.name, id, variables, timeoutMs: hookTimeoutMs(hook), retries });
  const actions: Action[] = [
    ...(hasNamespace ? [] : [{ kind: "createNamespace", name: namespace } as const]),
    ...(hasAccount ? [] : [{ kind: "createServiceAccount", namespace, name: HOOK_ACCOUNT } as const]),
    { kind: "createJob", job },
  ];
  for (const action of actions) {
    const outcome = await context.act(action);
    if (outcome.result === "expired") return outcome;
    if (outcome.result === "refused")
      return { result: "problem", problem: `fleetroll cannot ${describeAction(action)}: ${excerpt(outcome.message)}` };
    if (outcome.result === "done" && action.kind === "createJob")
      return { result: "running", job: { at: clock.now(), failedPods: 0 } };
  }
  // Either the Job exists already, or its namespace does not.
  const exists = await reader.read({ kind: "exists", resource: "namespace", namespace, name: namespace });
  return exists || !hasNamespace
    ? { result: "running", job: { at: clock.now(), failedPods: 0 } }
    : { result: "problem", problem: `the namespace ${namespace} does not exist; create it` };
}

/** Masks the cluster's Secrets that the Job uses, the secret parts of its URLs, and the Upgrade's private Secrets. */
async function describeLog(context: HookContext, settings: Settings, pods: JobPodView[]): Promise<string | undefined> {
  const { reader, records, table, vault, owner } = context;
  const pod = findLastStarted(pods);
  const lines = pod
    ? await reader.read({ kind: "logs", namespace: pod.namespace, pod: pod.name, mask: secretsOfHook(settings) })
    : [];
  if (lines.length === 0) return undefined;
  const names = new Set(privateSecrets(records.upgrade.resource).map(({ name }) => name));
  const stored = (await Promise.all([...names].map((name) => table.all(SECRET, ranges.secrets(name, owner))))).flat();
  const secrets = await Promise.all(stored.map((record) => unlessLost(openSecret(vault, record))));
  const { command = [], args = [], env = [] } = (await openSettings(context, context.call.hook)) ?? settings;
  const inUrls = valuesInUrls([...command, ...args, ...env.map(({ value }) => value ?? "")].join(" "));
  const masked = remaskLog(lines, new Set([...valuesOfSecrets(secrets.flatMap((each) => each ?? [])), ...inUrls]));
  const last = masked.filter((line) => line.trim() !== "").slice(-SHOWN_LINES);
  return `Its last lines: ${last.map((line) => excerpt(line, 200)).join(" | ")}`;
}

/** Why it has no pod that runs. */
async function describeWait({ reader }: HookContext, job: JobView, pods: JobPodView[]): Promise<string | undefined> {
  const pod = pods.find(isUnfinishedPod);
  if (pod)
    return isStuck(pod)
      ? `Its pod cannot start: ${excerpt(pod.waiting?.message || (pod.waiting?.reason ?? ""))}`
      : undefined;
  const event = await reader.read({ kind: "warning", namespace: job.namespace, uid: job.uid });
  return event?.reason === "FailedCreate" ? `Its pod is refused: ${excerpt(event.message)}` : undefined;
}

async function call(context: HookContext, settings: Settings): Promise<HookResult> {
  const { hook, id, maintenance } = context.call;
  const known = maintenance.current?.job;
  const [name, namespace] = [hookJobName({ name: hook.name, id }), namespaceOfHook(settings)];
  const seen = await context.reader.read({ kind: "jobs", node: NO_NODE, fresh: true });
  const job = seen.jobs.find((each) => each.name === name && each.namespace === namespace);
  const pods = seen.pods.filter((pod) => pod.job === name && pod.namespace === namespace);
  if (job?.verdict?.succeeded || pods.some(({ phase }) => phase === "Succeeded")) return { result: "passed" };
  if (!job) {
    // The next Job must not run beside a pod of this one.
    if (known && pods.some(isUnfinishedPod) && context.clock.now() < known.at + hookTimeoutMs(hook))
      return { result: "running", job: known };
    if (known || pods.length > 0) return { result: "lost" };
    if (context.call.follows) return { result: "expired" };
    // Such as one that was begun before the cluster stopped answering.
    const other = seen.jobs.find(({ verdict, deleting }) => !verdict && !deleting);
    if (other)
      return { result: "problem", problem: `Job ${other.namespace}/${other.name} of an earlier hook has not ended` };
    return await create(context);
  }

  const now = context.clock.now();
  const { at = now, detail: earlier } = known ?? {};
  const leftMs = at + hookTimeoutMs(hook) - now;
  const wait = job.verdict ? undefined : await describeWait(context, job, pods);
  const readsLog = job.verdict !== undefined || leftMs < NEAR_DEADLINE_MS;
  const detail = wait ?? (readsLog ? ((await describeLog(context, settings, pods)) ?? earlier) : undefined);
  if (!job.verdict && leftMs > -VERDICT_MS)
    return { result: "running", job: { at, failedPods: job.failedPods, detail } };

  if (!job.verdict) await context.act(deleteJob(job));
  const exitCode = findLastStarted(pods)?.exitCode;
  const end =
    !job.verdict || job.verdict.reason === "DeadlineExceeded"
      ? `did not end within its timeout of ${formatDuration(hookTimeoutMs(hook))}`
      : `had ${count(job.failedPods, "failed pod")}${exitCode === undefined ? "" : `, the last with exit code ${exitCode}`}`;
  return { result: "failed", problem: `Job ${namespace}/${name} ${end}${detail === undefined ? "" : `. ${detail}`}` };
}

export const jobHook: HookKind<Settings> = { call };
