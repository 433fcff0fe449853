import { CronPattern } from "croner";
import * as z from "zod";
import { messageOf } from "../errors.ts";
import { nearest } from "../text/suggest.ts";
import { quoted } from "../text/wording.ts";
import { SECOND } from "../time/clock.ts";
import { freezeSchema, instantSchema, timeZoneSchema, windowSchema } from "./calendar.ts";
import { checkSchema } from "./check.ts";
import {
  closedObject,
  durationOfAtLeast,
  durationSchema,
  nonEmptyString,
  refuse,
  refuseRepeats,
  requireOneOf,
  scalarOrMap,
} from "./fields.ts";
import { kubernetesSchema } from "./kubernetes.ts";
import { OWN_API_VERSION, ownMetadataSchema, withoutServerFields } from "./metadata.ts";
import { shortNameSchema } from "./names.ts";
import { notificationSchema, notifierKindOf } from "./notification.ts";
import { drainSchema } from "./plan.ts";
import { IGNORABLE, type Reason } from "./reasons.ts";
import { selectorSchema } from "./selector.ts";

function amountOfAtLeast(least: number): z.ZodUnion<readonly [z.ZodInt, z.ZodString]> {
  return z
    .union([z.int(), z.string()])
    .refine(
      (amount) =>
        typeof amount === "number"
          ? amount >= least
          : /^(100|\d\d?(\.\d+)?)%$/.test(amount) && (least === 0 || Number.parseFloat(amount) > 0),
      {
        error: ({ input }) =>
          `${quoted(input)} is not an amount; write a whole number from ${least}, or a percentage like 10%`,
      },
    );
}

function namedList<Item extends z.ZodType<{ name?: string }>>(item: Item): z.ZodArray<Item> {
  return z.array(item).superRefine((items, context) =>
    refuseRepeats(
      context,
      items.map(({ name }) => name),
    ),
  );
}

const cronSchema = z.string().superRefine((cron, context) => {
  try {
    new CronPattern(cron);
  } catch (error) {
    const cause = messageOf(error)
      .replace(/^CronPattern: /, "")
      .replace(/\.$/, "")
      .slice(0, 160);
    refuse(context, [], `${quoted(cron)} is not a cron expression (${cause}); write one like "0 2 * * sat"`);
  }
});

const scheduleSchema = closedObject({
  cron: cronSchema.optional(),
  at: instantSchema.optional(),
  timeZone: timeZoneSchema.optional(),
  repeat: z.boolean().optional(),
}).superRefine((schedule, context) => requireOneOf(context, schedule, ["cron", "at"]));

const overrideSchema = closedObject({
  freezes: z.array(nonEmptyString).optional(),
  windows: z.boolean().optional(),
  until: instantSchema,
  reason: nonEmptyString,
});

const stageSchema = closedObject({
  name: shortNameSchema,
  clusters: selectorSchema.optional(),
  approval: z.boolean().optional(),
  optional: z.boolean().optional(),
  concurrency: amountOfAtLeast(1).optional(),
  maxFailures: amountOfAtLeast(0).optional(),
  maxUnreachable: amountOfAtLeast(0).optional(),
  soak: durationSchema.optional(),
});

const roleStrategySchema = closedObject({
  concurrency: amountOfAtLeast(1).optional(),
  drain: scalarOrMap(z.boolean(), drainSchema.strict(), "must be true, false, or a map like {timeout: 10m}").optional(),
});

const ignoredPodsSchema = closedObject({
  namespace: shortNameSchema.optional(),
  selector: selectorSchema.optional(),
}).refine(
  ({ namespace, selector }) => namespace !== undefined || selector !== undefined,
  "names no pods; give it a namespace, a selector or both",
);

const healthSchema = closedObject({
  timeout: durationOfAtLeast(SECOND).optional(),
  stableFor: durationSchema.optional(),
  ignore: z.array(ignoredPodsSchema).optional(),
});

const strategySchema = closedObject({
  servers: roleStrategySchema.optional(),
  workers: roleStrategySchema.optional(),
  retries: z.int32().min(0).optional(),
  verifyTimeout: durationOfAtLeast(SECOND).optional(),
  prePull: z.boolean().optional(),
  health: scalarOrMap(z.boolean(), healthSchema, "must be true, false, or a map like {timeout: 10m}").optional(),
  restartSingletons: z.boolean().optional(),
});

const SAFEGUARDS: Reason[] = ["NodeNotReady", "VersionSkew"];

const ignoredSchema = z.enum(IGNORABLE, {
  error: ({ input }) => {
    if (SAFEGUARDS.some((reason) => reason === input)) {
      return `${input} cannot be overridden, since it guards quorum and version skew; fix the cause instead`;
    }
    const meant = typeof input === "string" ? nearest(input, IGNORABLE) : undefined;
    const remedy = meant ? `did you mean "${meant}"?` : `those that can are ${IGNORABLE.join(", ")}`;
    return `${quoted(input)} is not a finding that can be ignored; ${remedy}`;
  },
});

const upgradeFieldsSchema = closedObject({
  clusters: z
    .custom<z.input<typeof selectorSchema>>(
      (selector) => selector !== undefined,
      "is missing; add a label selector, or clusters: {} for every cluster",
    )
    .pipe(selectorSchema),
  kubernetes: kubernetesSchema.optional(),
  plans: z
    .array(shortNameSchema)
    .min(1, "is empty; name at least one Plan")
    .superRefine((plans, context) => refuseRepeats(context, plans))
    .optional(),
  ignore: z.array(ignoredSchema).optional(),
  poll: durationOfAtLeast(SECOND).optional(),
  minReleaseAge: durationSchema.optional(),
  excludeVersions: z.array(nonEmptyString).optional(),
  schedule: scheduleSchema.optional(),
  windows: z.array(windowSchema).optional(),
  freezes: z.array(freezeSchema).optional(),
  override: overrideSchema.optional(),
  strategy: strategySchema.optional(),
  stages: namedList(stageSchema).min(1, "is empty; leave it out for one stage of all clusters").optional(),
  checks: namedList(checkSchema).optional(),
  notify: z.array(notificationSchema).optional(),
});

const upgradeSpecSchema = upgradeFieldsSchema.superRefine(({ plans, kubernetes, strategy, schedule }, context) => {
  if (!plans && !kubernetes) {
    refuse(context, [], "does not say what to install; add kubernetes: {channel: stable}, or plans: [NAME]");
  }
  if (plans && kubernetes) {
    refuse(
      context,
      ["kubernetes"],
      "cannot be combined with plans; keep one, and give the other an Upgrade of its own",
    );
  }
  if (kubernetes && schedule?.repeat) {
    refuse(context, ["schedule", "repeat"], "is for Plans, since a Kubernetes version is installed once; remove it");
  }
  for (const role of ["servers", "workers"] as const) {
    if (kubernetes || !strategy?.[role]) continue;
    refuse(context, ["strategy", role], "is only for kubernetes; with plans, set concurrency and drain in each Plan");
  }
});

export const upgradeSchema = z.preprocess(
  withoutServerFields,
  closedObject({
    apiVersion: z.literal(OWN_API_VERSION),
    kind: z.literal("Upgrade"),
    metadata: ownMetadataSchema,
    spec: upgradeSpecSchema,
  }),
);

export type Upgrade = z.output<typeof upgradeSchema>;
export type UpgradeSpec = z.output<typeof upgradeSpecSchema>;
export type Stage = z.output<typeof stageSchema>;
export type Check = z.output<typeof checkSchema>;
export type Notification = z.output<typeof notificationSchema>;
export type Schedule = z.output<typeof scheduleSchema>;

/** None, for an Upgrade that uses the built-in recipes. */
export function plansOf({ plans = [] }: UpgradeSpec): string[] {
  return plans;
}

/** The Secrets that an Upgrade's checks and notifications use, with the field that names each. */
export function privateSecrets({ spec }: Upgrade): { name: string; path: (string | number)[] }[] {
  const named = [
    ...(spec.checks ?? []).map(({ secret }, index) => ({ name: secret, path: ["spec", "checks", index, "secret"] })),
    ...(spec.notify ?? []).flatMap((target, index) => {
      const { kind, settings } = notifierKindOf(target);
      const own = typeof settings === "object" && "secret" in settings ? settings.secret : undefined;
      return [
        { name: target.secret, path: ["spec", "notify", index, "secret"] },
        { name: own, path: ["spec", "notify", index, kind, "secret"] },
      ];
    }),
  ];
  return named.flatMap(({ name, path }) => (name === undefined ? [] : { name, path }));
}
