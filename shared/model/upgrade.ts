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
  described,
  durationOfAtLeast,
  durationSchema,
  nonEmptyString,
  optional,
  refuse,
  refuseRepeats,
  requireOneOf,
  scalarOrMap,
} from "./fields.ts";
import { hookSchema, MAX_HOOKS } from "./hook.ts";
import { kubernetesSchema } from "./kubernetes.ts";
import { OWN_API_VERSION, ownMetadataSchema, withoutServerFields } from "./metadata.ts";
import { shortNameSchema } from "./names.ts";
import { notificationSchema, notifierKindOf } from "./notification.ts";
import { osSchema } from "./os.ts";
import { drainSchema } from "./plan.ts";
import { IGNORABLE, type Reason } from "./reasons.ts";
import { requiredSelector, selectorSchema } from "./selector.ts";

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
  cron: optional(cronSchema, "Ticks at these times, such as `0 2 * * sat`. Give this or `at`."),
  at: optional(instantSchema, "Ticks once, such as at `2027-01-09T02:00:00Z`."),
  timeZone: optional(timeZoneSchema, "The zone of `cron`. No cluster's zone applies.", "UTC"),
  repeat: optional(z.boolean(), "Runs the Plans again at every tick. Not with `kubernetes`.", "false"),
}).superRefine((schedule, context) => requireOneOf(context, schedule, ["cron", "at"]));

const overrideSchema = closedObject({
  freezes: optional(z.array(nonEmptyString), "The names of the freezes to lift."),
  windows: optional(z.boolean(), "Lifts every window: the Upgrade's, Cluster's and Plan's.", "false"),
  until: described(instantSchema, "The instant at which the override ends."),
  reason: described(nonEmptyString, "Goes into the audit trail."),
});

const stageSchema = closedObject({
  name: described(shortNameSchema, "Unique in the Upgrade."),
  clusters: optional(selectorSchema, "Without it, the stage takes all clusters that are left."),
  approval: optional(z.boolean(), "Starts the stage only after `fleetroll approve`.", "false"),
  optional: optional(z.boolean(), "Lets the stage pass with no cluster at the target.", "false"),
  concurrency: optional(amountOfAtLeast(1), "Clusters in progress at once, or a percentage.", "1"),
  maxFailures: optional(amountOfAtLeast(0), "Failed clusters to tolerate, or a percentage.", "0"),
  maxUnreachable: optional(amountOfAtLeast(0), "Unreachable clusters to defer, or a percentage.", "0"),
  soak: optional(durationSchema, "How long the stage must stay healthy after its last cluster."),
});

const roleStrategySchema = closedObject({
  concurrency: optional(amountOfAtLeast(1), "Nodes at once, or a percentage. Quorum limits servers.", "1"),
  drain: optional(
    scalarOrMap(z.boolean(), drainSchema.strict(), "must be true, false, or a map like {timeout: 10m}"),
    "`false` only cordons, and is the default for a cluster's only node. A map gives the options.",
    "true",
  ),
});

const ignoredPodsSchema = closedObject({
  namespace: optional(shortNameSchema, "The pods' namespace."),
  selector: optional(selectorSchema, "The pods' labels. With `namespace`, both must match."),
}).refine(
  ({ namespace, selector }) => namespace !== undefined || selector !== undefined,
  "names no pods; give it a namespace, a selector or both",
);

const healthSchema = closedObject({
  timeout: optional(durationOfAtLeast(SECOND), "How long a workload has to come back.", "10m"),
  stableFor: optional(durationSchema, "How long an upgraded node that has flapped must stay Ready.", "2m"),
  ignore: optional(z.array(ignoredPodsSchema), "Pods that are not waited for, and are evicted all at once."),
});

const strategySchema = closedObject({
  servers: optional(roleStrategySchema, "For control-plane and etcd nodes. Not with `plans`."),
  workers: optional(roleStrategySchema, "For the other nodes. Not with `plans`."),
  retries: optional(z.int32().min(0), "How many failed pods or lost Jobs a step may have.", "4"),
  verifyTimeout: optional(
    durationOfAtLeast(SECOND),
    "How long a node has to come back after its Job. For RKE2 the default is `35m`.",
    "10m",
  ),
  prePull: optional(z.boolean(), "Pulls before the cordon. On by default with `kubernetes`, and off with `plans`."),
  health: optional(
    scalarOrMap(z.boolean(), healthSchema, "must be true, false, or a map like {timeout: 10m}"),
    "Waits for workloads to come back. Even with `false`, an upgraded node must be Ready.",
    "true",
  ),
  restartSingletons: optional(z.boolean(), "Moves a one-replica Deployment by a rolling restart.", "false"),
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
  clusters: described(
    requiredSelector("is missing; add a label selector, or clusters: {} for every cluster"),
    "The clusters to upgrade. `{}` selects all.",
  ),
  kubernetes: optional(kubernetesSchema, "A built-in upgrade. Give this, `os` or `plans`."),
  os: optional(osSchema, "Built-in patching of the nodes' operating system."),
  plans: optional(
    z.array(shortNameSchema).min(1, "is empty; name at least one Plan").superRefine(refuseRepeats),
    "The Plans to run, in this order, unless a `prepare` or the nodes' roles demand another.",
  ),
  ignore: optional(z.array(ignoredSchema), "Blockers of the preflight to turn into warnings."),
  poll: optional(durationOfAtLeast(SECOND), "How often channels are read; at least `1s`.", "15m"),
  minReleaseAge: optional(durationSchema, "How long a channel must give a version before it is used.", "0s"),
  excludeVersions: optional(z.array(nonEmptyString), "Versions never to install. `v1.34.2` covers all its builds."),
  schedule: optional(scheduleSchema, "When rollouts start. Without it, a new target starts at once."),
  windows: optional(z.array(windowSchema), "Nodes start only while one of these is open."),
  freezes: optional(z.array(freezeSchema), "No node starts during one of these."),
  override: optional(overrideSchema, "Lifts freezes and windows for a time. It lifts no pause."),
  strategy: optional(strategySchema, "How each node is upgraded."),
  stages: optional(
    z.array(stageSchema).superRefine(refuseRepeats).min(1, "is empty; leave it out for one stage of all clusters"),
    "Groups of clusters, in order. Without it, there is one stage, named `all`.",
  ),
  checks: optional(
    z.array(checkSchema).superRefine(refuseRepeats),
    "What else must hold. Each check has exactly one kind.",
  ),
  hooks: optional(
    z
      .array(hookSchema)
      .max(MAX_HOOKS, `has more than ${MAX_HOOKS} hooks; join some of them`)
      .superRefine(refuseRepeats),
    "What to do before and after each cluster. Each of up to 10 hooks has exactly one kind.",
  ),
  notify: optional(z.array(notificationSchema), "Where events are sent. Each entry has exactly one kind."),
});

const upgradeSpecSchema = upgradeFieldsSchema.superRefine((spec, context) => {
  const { plans, kubernetes, strategy, schedule } = spec;
  const [first, ...others] = (["plans", "kubernetes", "os"] as const).filter((field) => spec[field]);
  if (!first) {
    refuse(context, [], "does not say what to install; add kubernetes: {channel: stable}, os: {}, or plans: [NAME]");
  }
  for (const field of others) {
    refuse(context, [field], `cannot be combined with ${first}; keep one, and give the other an Upgrade of its own`);
  }
  if (kubernetes && schedule?.repeat) {
    refuse(
      context,
      ["schedule", "repeat"],
      "is for Plans and os, since a Kubernetes version is installed once; remove it",
    );
  }
  for (const role of ["servers", "workers"] as const) {
    if (!plans || !strategy?.[role]) continue;
    refuse(context, ["strategy", role], "is for kubernetes and os; with plans, set concurrency and drain in each Plan");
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

/** The user's own. None, for an Upgrade with `kubernetes` or `os`. */
export function plansOf({ plans = [] }: UpgradeSpec): string[] {
  return plans;
}

/** The Secrets that an Upgrade's checks, hooks and notifications use, with the field that names each. */
export function privateSecrets({ spec }: Upgrade): { name: string; path: (string | number)[] }[] {
  const named = [
    ...(spec.checks ?? []).map(({ secret }, index) => ({ name: secret, path: ["spec", "checks", index, "secret"] })),
    ...(spec.hooks ?? []).map(({ secret }, index) => ({ name: secret, path: ["spec", "hooks", index, "secret"] })),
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
