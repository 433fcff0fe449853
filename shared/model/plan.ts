import * as z from "zod";
import { quoted } from "../text/wording.ts";
import { formatDuration } from "../time/duration.ts";
import { daySchema, timeOfDaySchema, timeZoneSchema } from "./calendar.ts";
import {
  emptyAsAbsent,
  httpUrlSchema,
  isGoDuration,
  missingMessage,
  NOT_A_GO_DURATION,
  nonEmptyString,
  refuse,
  refuseRepeats,
} from "./fields.ts";
import { isImage, isUpgradeImage } from "./image.ts";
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
import { envFromSchema, envVarSchema, securityContextSchema, tolerationSchema } from "./pod-fields.ts";
import { recipeSchema } from "./recipe.ts";
import { exampleBuilds } from "./release.ts";
import { selectorSchema } from "./selector.ts";
import { parseVersion } from "./version.ts";

export const KUBERNETES_ANNOTATION = "fleetroll/kubernetes";
export const LONE_NODE_ANNOTATION = "fleetroll/drain-lone-node";
const HASH_LENGTH = 56;

const containerSchema = z.object({
  image: refinedString(
    isImage,
    'is not an image; write one like registry.example.com/name:tag, with "-" for "+" in a tag',
  ),
  command: z.array(z.string()).optional(),
  args: z.array(z.string()).optional(),
  envs: z.array(envVarSchema).optional(),
  envFrom: z.array(envFromSchema).optional(),
  volumes: z
    .array(z.object({ name: dnsLabelSchema, source: nonEmptyString, destination: nonEmptyString }))
    .superRefine((volumes, context) =>
      refuseRepeats(
        context,
        volumes.map(({ name }) => name),
      ),
    )
    .optional(),
  securityContext: securityContextSchema.optional(),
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
    timeout: drainTimeoutSchema.optional(),
    gracePeriod: z.int32().optional(),
    ignoreDaemonSets: z.boolean().optional(),
    deleteEmptydirData: z.boolean().optional(),
    deleteLocalData: z.boolean().optional(),
    force: z.boolean().optional(),
    disableEviction: z.boolean().optional(),
    skipWaitForDeleteTimeout: z.int().optional(),
    podSelector: selectorSchema.optional(),
  })
  .superRefine((drain, context) => {
    if (drain.deleteLocalData !== undefined && drain.deleteEmptydirData !== undefined) {
      refuse(context, ["deleteLocalData"], "is the older name of deleteEmptydirData; keep only one of them");
    }
  });

const planWindowSchema = z.object({
  days: z.array(daySchema).optional(),
  startTime: timeOfDaySchema,
  endTime: timeOfDaySchema,
  timeZone: emptyAsAbsent(timeZoneSchema),
});

const secretMountSchema = z.object({
  name: objectNameSchema,
  path: z.string().optional(),
  ignoreUpdates: z.boolean().optional(),
  defaultMode: z.int().min(0).max(0o777, "is too large for a file mode; write octal with its 0, like 0755").optional(),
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
    concurrency: z
      .int(missingMessage("is missing, so no node would ever start; add concurrency: 1 for one node at a time"))
      .min(0),
    nodeSelector: z
      .custom<z.input<typeof selectorSchema>>(
        (selector) => selector !== undefined,
        "is missing, so no node would be selected; add one, or nodeSelector: {} for every node",
      )
      .pipe(selectorSchema),
    version: emptyAsAbsent(versionSchema),
    channel: emptyAsAbsent(httpUrlSchema),
    serviceAccountName: emptyAsAbsent(objectNameSchema),
    secrets: z.array(secretMountSchema).optional(),
    tolerations: z.array(tolerationSchema).optional(),
    exclusive: z.boolean().optional(),
    window: planWindowSchema.optional(),
    jobActiveDeadlineSecs: z.int().optional(),
    imagePullSecrets: z.array(z.object({ name: nonEmptyString })).optional(),
    priorityClassName: emptyAsAbsent(objectNameSchema),
    postCompleteDelay: refinedString(isGoDuration, NOT_A_GO_DURATION).optional(),
    postCompleteLabels: z.record(labelKeySchema, completeLabelSchema).optional(),
    prepare: containerSchema.optional(),
    cordon: z.boolean().optional(),
    drain: drainSchema.optional(),
    upgrade: containerSchema,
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

/** Only fleetroll makes a Plan with a `recipe`: `planSchema` drops that field. */
export const storedPlanSchema = planShape.extend({ recipe: recipeSchema.optional() });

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
