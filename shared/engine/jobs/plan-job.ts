import type { V1PodAffinityTerm } from "@kubernetes/client-node";
import { digestOf } from "../../data/digest.ts";
import { JOB_NODE_ANNOTATION, type JobManifest, type JobStep, type PodSpec } from "../../model/job-manifest.ts";
import {
  CONTROLLER_LABEL,
  CONTROLLER_NAME,
  HOSTNAME_LABEL,
  type Labels,
  NODE_LABEL,
  nodeLabelValue,
  planLabel,
} from "../../model/labels.ts";
import type { Plan } from "../../model/plan.ts";
import { type Part, parseRecipePlanName } from "../../model/recipe.ts";
import { tagForm } from "../../model/version.ts";
import { SECOND } from "../../time/clock.ts";
import { durationMs } from "../../time/duration.ts";
import { EXIT, guardScript, inspectionScript, scriptOf } from "./node-scripts.ts";
import { checkedUpgradePod, hostPod, inspectingPullPod, isGuarded, type JobInput, pullPod } from "./plan-pod.ts";

// The Job that runs one step of a Plan on one node.

export interface JobIdentity {
  runId: string;
  node: string;
  plan: string;
  step: JobStep;
  attempt: number;
}

const DEFAULT_DEADLINE_SECONDS = 900;
const PLAN_NAME_LABEL = "upgrade.cattle.io/plan";
const EXCLUSIVE_LABEL = "upgrade.cattle.io/exclusive";
const MIN_TTL_SECONDS = 900;

export function jobName({ runId, node, plan, step, attempt }: JobIdentity): string {
  const ending = `-${attempt}-${digestOf([runId, node, plan, step, attempt], 12)}`;
  const recipe = parseRecipePlanName(plan);
  const short = recipe ? `1-${recipe.minor}${recipe.role === step ? "" : `-${recipe.role}`}` : plan.slice(0, 16);
  const words = `${step}-${short}-${node}`.toLowerCase().replace(/[^a-z0-9]+/g, "-");
  return words.slice(0, 63 - ending.length).replace(/-$/, "") + ending;
}

export function isPullJob(name: string): boolean {
  return name.startsWith("pull-");
}

/** Undefined when the Plan asks for no deadline. */
export function jobDeadlineMs(plan: Plan): number | undefined {
  const seconds = plan.spec.jobActiveDeadlineSecs ?? DEFAULT_DEADLINE_SECONDS;
  if (seconds === 0) return undefined;
  return (seconds < 0 ? DEFAULT_DEADLINE_SECONDS : seconds) * SECOND;
}

/** How long a Job is kept, once its result is recorded. */
export function jobTtlSeconds(plan: Plan): number {
  const afterDelay = Math.ceil(durationMs(plan.spec.postCompleteDelay) / SECOND) + 60;
  return Math.min(Math.max(MIN_TTL_SECONDS, afterDelay), 2 ** 31 - 1);
}

/** Unless it also inspects the node, such a Job is done as soon as its container has been created. */
export function onlyPullsImage(step: JobStep, { part, os }: { part?: Part; os?: unknown }): boolean {
  return step === "pull" && part !== "download" && !os;
}

function buildPod(input: JobInput, script: string | undefined): PodSpec {
  const { plan, step, inspection } = input;
  if (script !== undefined) return hostPod(input, script);
  if (step === "pull") return inspection ? inspectingPullPod(input, inspection) : pullPod(input);
  const checks = [
    ...(plan.recipe && isGuarded(input) ? [guardScript(plan.recipe)] : []),
    ...(inspection ? [inspectionScript(inspection)] : []),
  ];
  return checks.length > 0 ? checkedUpgradePod(input, checks) : hostPod(input, undefined);
}

/** A user's own command may exit with any code, so only fleetroll's scripts end a Job with theirs. */
function finalExitCodes(input: JobInput, script: string | undefined): number[] {
  const { plan, step, inspection, reports } = input;
  const prepares = step === "prepare" && !reports && script !== undefined;
  return [
    ...(script !== undefined || inspection ? [EXIT.refused] : []),
    ...(reports || isGuarded(input) ? [EXIT.reverted] : []),
    ...(prepares && plan.recipe && !plan.recipe.rollback ? [EXIT.notArmed] : []),
    ...(prepares && plan.os ? [EXIT.rebootDue] : []),
  ];
}

export function buildJob(input: JobInput): JobManifest {
  const { plan, node, step, name, backoffLimit } = input;
  const { serviceAccountName, imagePullSecrets, priorityClassName } = plan.spec;
  const deadlineMs = input.deadlineMs ?? jobDeadlineMs(plan);
  const script = input.reports && plan.recipe ? guardScript(plan.recipe) : scriptOf(plan, step);
  const values = finalExitCodes(input, script);
  const failAtOnce = { action: "FailJob", onExitCodes: { operator: "In", values } };
  const onNode = { matchFields: [{ key: "metadata.name", operator: "In", values: [node.name] }] };
  return {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { name, namespace: plan.metadata.namespace, ...buildMetadata(input) },
    spec: {
      completions: 1,
      parallelism: 1,
      backoffLimit,
      ...(deadlineMs !== undefined && { activeDeadlineSeconds: deadlineMs / SECOND }),
      ...(input.reports && { ttlSecondsAfterFinished: MIN_TTL_SECONDS }),
      // By default a new pod starts while the old one is still terminating, and both would change the host.
      podReplacementPolicy: "Failed",
      ...(values.length > 0 && { podFailurePolicy: { rules: [failAtOnce] } }),
      template: {
        metadata: buildMetadata(input),
        spec: {
          restartPolicy: "Never",
          affinity: {
            nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [onNode] } },
            podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [antiAffinity(plan)] },
          },
          tolerations: [{ operator: "Exists" }, ...(plan.spec.tolerations ?? [])],
          ...(serviceAccountName && { serviceAccountName }),
          ...(imagePullSecrets && { imagePullSecrets }),
          // A pull is not worth preempting another pod for.
          ...(priorityClassName && step !== "pull" && { priorityClassName }),
          ...buildPod(input, script),
        },
      },
    },
  };
}

/** fleetroll never runs two of its own Jobs on a node. This keeps them apart from system-upgrade-controller's too. */
function antiAffinity({ metadata, spec }: Plan): V1PodAffinityTerm {
  const [key, value] = spec.exclusive ? [EXCLUSIVE_LABEL, "true"] : [PLAN_NAME_LABEL, metadata.name];
  return {
    labelSelector: { matchExpressions: [{ key, operator: "In", values: [value] }] },
    topologyKey: HOSTNAME_LABEL,
  };
}

function buildMetadata({ plan, version, hash, node }: JobInput): { labels: Labels; annotations: Labels } {
  return {
    labels: {
      ...without(plan.metadata.labels, ["cattle.io/"]),
      [CONTROLLER_LABEL]: CONTROLLER_NAME,
      [NODE_LABEL]: nodeLabelValue(node.name),
      [PLAN_NAME_LABEL]: plan.metadata.name,
      "upgrade.cattle.io/version": tagForm(version),
      [EXCLUSIVE_LABEL]: String(plan.spec.exclusive ?? false),
      [planLabel(plan.metadata.name)]: hash,
    },
    annotations: {
      ...without(plan.metadata.annotations, ["cattle.io/", "kubectl.kubernetes.io/"]),
      [JOB_NODE_ANNOTATION]: node.name,
    },
  };
}

function without(labels: Labels | undefined, keyParts: string[]): Labels {
  return Object.fromEntries(
    Object.entries(labels ?? {}).filter(([key]) => !keyParts.some((part) => key.includes(part))),
  );
}
