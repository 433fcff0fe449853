import * as z from "zod";
import { quoted } from "../text/wording.ts";
import { formatDuration } from "../time/duration.ts";
import { daySchema, timeOfDaySchema, timeZoneSchema } from "./calendar.ts";
import {
  described,
  emptyAsAbsent,
  httpUrlSchema,
  isGoDuration,
  missingMessage,
  NOT_A_GO_DURATION,
  nonEmptyString,
  optional,
  refuse,
  refuseRepeats,
} from "./fields.ts";
import { imageSchema, isUpgradeImage } from "./image.ts";
import { labelledShape, namespaceSchema, withoutServerFields } from "./metadata.ts";
import {
  dnsLabelSchema,
  isLabelValue,
  LABEL_VALUE_RULE,
  labelKeySchema,
  objectNameSchema,
  refinedString,
  shortNameSchema,
} from "./names.ts";
import { osSettingsSchema } from "./os.ts";
import { envFromSchema, envVarSchema, securityContextSchema, tolerationSchema } from "./pod-fields.ts";
import { recipeSchema } from "./recipe.ts";
import { exampleBuilds } from "./release.ts";
import { requiredSelector, selectorSchema } from "./selector.ts";
import { parseVersion } from "./version.ts";

export const KUBERNETES_ANNOTATION = "fleetroll/kubernetes";
export const LONE_NODE_ANNOTATION = "fleetroll/drain-lone-node";
const HASH_LENGTH = 56;

const containerSchema = z.object({
  image: described(imageSchema, "Without a tag or digest, it gets the version as its tag, with `-` for `+`."),
  command: optional(z.array(z.string()), "As in a pod."),
  args: optional(z.array(z.string()), "As in a pod."),
  envs: optional(z.array(envVarSchema), "What a pod calls `env`."),
  envFrom: optional(z.array(envFromSchema), "As in a pod."),
  volumes: optional(
    z
      .array(
        z.object({
          name: described(dnsLabelSchema, "Unique in the container."),
          source: described(nonEmptyString, "The path on the node."),
          destination: described(nonEmptyString, "The path in the container."),
        }),
      )
      .superRefine(refuseRepeats),
    "Writable host paths. `prepare` can mount only those that `upgrade` has.",
  ),
  securityContext: optional(
    securityContextSchema,
    "As in a pod. It replaces the default, so repeat `privileged: true` if you need it.",
  ),
});

const drainTimeoutSchema = z.union([z.int(), z.string()]).superRefine((timeout, context) => {
  if (typeof timeout === "string") {
    if (!isGoDuration(timeout)) refuse(context, [], `${quoted(timeout)} ${NOT_A_GO_DURATION}`);
  } else if (timeout < 0) {
    refuse(context, [], "cannot be negative; 0 means no limit");
  } else if (timeout > 0 && timeout < 1e9) {
    const remedy = timeout < 86_400 ? `${timeout}s or ${formatDuration(timeout * 1000)}` : `${timeout}s`;
    refuse(context, [], `a bare number is nanoseconds, so ${timeout} is under a second; for seconds, write ${remedy}`);
  }
});

export const drainSchema = z
  .object({
    timeout: optional(drainTimeoutSchema, "A duration. A bare number is nanoseconds. Without it, there is no limit."),
    gracePeriod: optional(z.int32(), "Seconds for a pod to stop. Without it, each pod's own."),
    ignoreDaemonSets: optional(z.boolean(), "With `false`, a DaemonSet's pod fails the drain.", "true"),
    deleteEmptydirData: optional(z.boolean(), "With `false`, a pod with an `emptyDir` fails the drain.", "true"),
    deleteLocalData: optional(z.boolean(), "The older name of `deleteEmptydirData`. Give only one."),
    force: optional(z.boolean(), "Removes pods that have no controller. Otherwise one fails the drain.", "false"),
    disableEviction: optional(z.boolean(), "Deletes pods, which ignores disruption budgets.", "false"),
    skipWaitForDeleteTimeout: optional(z.int(), "Seconds after which a deleted pod is no longer waited for."),
    podSelector: optional(
      selectorSchema,
      "Drains only these. Pods labelled `upgrade.cattle.io/controller` always stay.",
    ),
  })
  .superRefine((drain, context) => {
    if (drain.deleteLocalData !== undefined && drain.deleteEmptydirData !== undefined) {
      refuse(context, ["deleteLocalData"], "is the older name of deleteEmptydirData; keep only one of them");
    }
  });

const planWindowSchema = z.object({
  days: optional(z.array(daySchema), 'Such as `sat`, or `"0"` for Sunday. Without days, the window never opens.'),
  startTime: described(timeOfDaySchema, "Such as `21`, `21:30`, `21:30:15` or `9:30pm`."),
  endTime: described(timeOfDaySchema, "In the same form. Both times are included."),
  timeZone: described(emptyAsAbsent(timeZoneSchema), "An IANA name.", "UTC"),
});

const secretMountSchema = z.object({
  name: described(objectNameSchema, "A Secret in the Plan's namespace."),
  path: optional(
    z.string(),
    "Where it is mounted, read-only; by default its name. A relative path is under `/run/system-upgrade/secrets/`.",
  ),
  ignoreUpdates: optional(z.boolean(), "Lets the Secret be absent, and leaves it out of the hash.", "false"),
  defaultMode: optional(
    z.int().min(0).max(0o777, "is too large for a file mode; write octal with its 0, like 0755"),
    "The files' mode.",
    "0644",
  ),
});

const versionSchema = refinedString(
  (version) => isLabelValue(version.replaceAll("+", "-")),
  `cannot be a version, which becomes a label value with "-" for "+": use ${LABEL_VALUE_RULE}`,
);

const completeLabelSchema = refinedString(
  (value) =>
    isLabelValue(value.replaceAll("$(LATEST_VERSION)", "v").replaceAll("$(LATEST_HASH)", "0".repeat(HASH_LENGTH))),
  `is not a valid label value: with $(LATEST_VERSION) and $(LATEST_HASH) filled in, use ${LABEL_VALUE_RULE}`,
);

const planSpecSchema = z
  .object({
    concurrency: described(
      z
        .int(missingMessage("is missing, so no node would ever start; add concurrency: 1 for one node at a time"))
        .min(0),
      "Nodes in progress at once. With 0 the Plan waits.",
    ),
    nodeSelector: described(
      requiredSelector("is missing, so no node would be selected; add one, or nodeSelector: {} for every node"),
      "The nodes to run on. `{}` selects all.",
    ),
    version: described(emptyAsAbsent(versionSchema), "The target. With `-` for `+`, it must be a valid label value."),
    channel: described(
      emptyAsAbsent(httpUrlSchema),
      "A URL that names the target. Needed without `version`, and ignored with it.",
    ),
    serviceAccountName: described(
      emptyAsAbsent(objectNameSchema),
      "The pod's account. Without it, the namespace's default.",
    ),
    secrets: optional(z.array(secretMountSchema), "Secrets to mount."),
    tolerations: optional(z.array(tolerationSchema), "Passed on, but not needed: the pod tolerates every taint."),
    exclusive: optional(
      z.boolean(),
      "Keeps its pod off a node that has another exclusive Plan's, of any controller.",
      "false",
    ),
    window: optional(planWindowSchema, "When a node may start. Without it, at any time."),
    jobActiveDeadlineSecs: optional(
      z.int(),
      "For a Job with all its pods. 0 is no deadline, and a negative number is the default.",
      "900",
    ),
    imagePullSecrets: optional(
      z.array(z.object({ name: described(nonEmptyString, "A Secret in the Plan's namespace.") })),
      "As in a pod.",
    ),
    priorityClassName: described(emptyAsAbsent(objectNameSchema), "As in a pod."),
    postCompleteDelay: optional(
      refinedString(isGoDuration, NOT_A_GO_DURATION),
      "How long to wait after the Job before verifying the node, as for a late reboot.",
      "0s",
    ),
    postCompleteLabels: optional(
      z.record(labelKeySchema, completeLabelSchema),
      "For a finished node. Values can use `$(LATEST_VERSION)` and `$(LATEST_HASH)`, and are cut to 63 characters.",
    ),
    prepare: optional(containerSchema, "A container that runs in a Job of its own, before the cordon."),
    cordon: optional(z.boolean(), "Cordons the node until it has succeeded.", "false"),
    drain: optional(
      drainSchema,
      "Cordons and drains the node. `{}` is enough, and `cordon: false` does not turn it off.",
    ),
    upgrade: described(containerSchema, "The container that does the work."),
  })
  .superRefine((spec, context) => {
    if (spec.version === undefined && spec.channel === undefined) {
      refuse(context, [], "names no target; add a version or a channel");
    }
    const declared = new Set(spec.upgrade.volumes?.map(({ name }) => name));
    spec.prepare?.volumes?.forEach(({ name }, index) => {
      if (declared.has(name)) return;
      refuse(
        context,
        ["prepare", "volumes", index],
        `${quoted(name)} is not among upgrade's volumes; add it there too`,
      );
    });
  });

const planShape = z.object({
  apiVersion: z.literal("upgrade.cattle.io/v1"),
  kind: z.literal("Plan"),
  metadata: z.object({ name: shortNameSchema, namespace: namespaceSchema, ...labelledShape }),
  spec: planSpecSchema,
});

/** Only fleetroll makes a Plan with a `recipe` or an `os`: `planSchema` drops those fields. */
export const storedPlanSchema = planShape.extend({ recipe: recipeSchema.optional(), os: osSettingsSchema.optional() });

export type Plan = z.output<typeof storedPlanSchema>;
export type Drain = z.output<typeof drainSchema>;
export type PlanContainer = z.output<typeof containerSchema>;
export type PlanWindow = z.output<typeof planWindowSchema>;

/** Only such a Plan gets the version rules. */
export function isKubernetesUpgrade(plan: Plan): boolean {
  const marked = plan.metadata.annotations?.[KUBERNETES_ANNOTATION];
  return marked === undefined ? isUpgradeImage(plan.spec.upgrade.image) : marked === "true";
}

/** In a cluster with a single node, such a Plan cordons it and does not drain it. */
export function skipsSingleNodeDrain(plan: Plan): boolean {
  return plan.metadata.annotations?.[LONE_NODE_ANNOTATION] === "false";
}

/** The Plan's drain in a cluster of that many nodes. */
export function drainOf(plan: Plan, nodes: number): Drain | undefined {
  return nodes === 1 && skipsSingleNodeDrain(plan) ? undefined : plan.spec.drain;
}

function checkAnnotations(plan: Plan, context: z.RefinementCtx): void {
  for (const key of [KUBERNETES_ANNOTATION, LONE_NODE_ANNOTATION]) {
    if (!["true", "false", undefined].includes(plan.metadata.annotations?.[key])) {
      refuse(context, ["metadata", "annotations", key], 'must be "true" or "false"');
    }
  }
}

function checkKubernetesUpgrade(plan: Plan, context: z.RefinementCtx): void {
  checkAnnotations(plan, context);
  const { version } = plan.spec;
  if (!version || !isLabelValue(version.replaceAll("+", "-"))) return;
  if (!isKubernetesUpgrade(plan) || parseVersion(version)) return;
  const meant = `v${version.replace(/^v/i, "")}`;
  const remedy = parseVersion(meant)
    ? `write ${meant}`
    : `write a whole one, like ${exampleBuilds("v1.34.1")}, or follow a channel`;
  refuse(context, ["spec", "version"], `${quoted(version)} is not a Kubernetes version; ${remedy}`);
}

export const planSchema = z.preprocess(withoutServerFields, planShape.superRefine(checkKubernetesUpgrade));
