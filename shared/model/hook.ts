import * as z from "zod";
import { quoted } from "../text/wording.ts";
import { HOUR, SECOND } from "../time/clock.ts";
import { formatDuration, parseDuration } from "../time/duration.ts";
import { kindReader, urlWithoutLoginSchema, withPlaceholders } from "./check.ts";
import { closedObject, described, durationOfAtLeast, optional, refuse, requireOneOf } from "./fields.ts";
import { imageSchema } from "./image.ts";
import { isSelective, parseMatcher, patternOf } from "./matchers.ts";
import { DEFAULT_NAMESPACE } from "./metadata.ts";
import { dnsLabelSchema, objectNameSchema, shortNameSchema } from "./names.ts";
import { envVarSchema } from "./pod-fields.ts";

/** Each is written as `$(NAME)`. */
const HOOK_VARIABLES = ["CLUSTER", "UPGRADE", "STAGE"] as const;
export type HookVariables = Record<(typeof HOOK_VARIABLES)[number], string>;

/** Their progress is kept in each cluster's record, and their events are written in one transaction with it. */
export const MAX_HOOKS = 10;
const MAX_SILENCE_MS = HOUR;
const MAX_MATCHERS = 20;
const MAX_MATCHER_LENGTH = 500;

const PLACEHOLDERS = HOOK_VARIABLES.map((name) => `$(${name})`);

/** `encode` keeps a value from being read as syntax. */
export function fillVariables(text: string, values: HookVariables, encode = (value: string): string => value): string {
  return HOOK_VARIABLES.reduce((filled, name) => filled.split(`$(${name})`).join(encode(values[name])), text);
}

/** As a shell or a template would have it. */
const OTHER_NOTATION = new RegExp(String.raw`(?:\$\{?|\{\{ *\.?)(${HOOK_VARIABLES.join("|")})\b`, "i");

function withVariables(text: z.ZodString): z.ZodString {
  return withPlaceholders(text, PLACEHOLDERS).superRefine((input, context) => {
    const name = OTHER_NOTATION.exec(input)?.[1]?.toUpperCase();
    if (name) refuse(context, [], `has the variable ${name} in a form that is not filled in; write $(${name})`);
  });
}

const url = withVariables(urlWithoutLoginSchema);

const matcherSchema = withVariables(z.string()).superRefine((text, context) => {
  const matcher = text.length > MAX_MATCHER_LENGTH ? undefined : parseMatcher(text);
  if (!matcher) {
    const form = `write one label in each, like 'cluster="$(CLUSTER)"', in at most ${MAX_MATCHER_LENGTH} characters`;
    refuse(context, [], `${quoted(text)} is not a matcher; ${form}`);
  } else if (matcher.isRegex && !patternOf(matcher)) {
    refuse(context, [], `${quoted(matcher.value)} is not a regular expression; correct it, or compare with = or !=`);
  }
});

const matchersSchema = z
  .array(matcherSchema)
  .max(MAX_MATCHERS, `has more than ${MAX_MATCHERS} matchers; an alert must meet them all, so keep fewer`)
  .refine(
    (texts) => texts.map(parseMatcher).some((matcher) => !matcher || isSelective(matcher)),
    `would silence nearly every alert; add a matcher that names a value, like 'cluster="$(CLUSTER)"'`,
  );

const variableSchema = closedObject({
  name: described(envVarSchema.shape.name, "The variable's name."),
  value: optional(z.string(), "Its value. Give this or `valueFrom`."),
  valueFrom: optional(
    closedObject({
      secretKeyRef: described(
        closedObject({
          name: described(objectNameSchema, "A Secret that the cluster has in the Job's namespace."),
          key: described(z.string(), "One of its keys."),
        }),
        "As in a pod. The Secret's values are masked in the log.",
      ),
    }),
    "Takes the value from the cluster.",
  ),
}).superRefine((variable, context) => requireOneOf(context, variable, ["value", "valueFrom"]));

const jobSchema = closedObject({
  image: described(imageSchema, "The container's image."),
  command: optional(z.array(z.string()), "As in a pod."),
  args: optional(z.array(z.string()), "As in a pod."),
  env: optional(z.array(variableSchema), "As in a pod."),
  namespace: optional(dnsLabelSchema, "Where the Job runs.", DEFAULT_NAMESPACE),
  imagePullSecrets: optional(
    z.array(closedObject({ name: described(objectNameSchema, "A Secret that the cluster has in that namespace.") })),
    "As in a pod.",
  ),
  runAsUser: optional(
    z.int32().min(1, "is root, or no user; a hook has no privilege, so give a UID from 1"),
    "Not root.",
    "65532",
  ),
  automountServiceAccountToken: optional(z.boolean(), "Gives it the token of the account `fleetroll-hook`.", "false"),
});

/** The settings of each kind of hook; shared/hooks/hooks.ts says how to add one. */
const kindsSchema = z.object({
  http: described(closedObject({ url: described(url, "Gets a POST of JSON.") }), "Passes on a 2xx."),
  job: described(jobSchema, "Passes if a Job in the cluster succeeds."),
  silence: described(
    closedObject({
      url: described(url, "Alertmanager's base URL."),
      matchers: described(matchersSchema, 'Such as `cluster="$(CLUSTER)"`. An alert must meet them all.'),
    }),
    "Silences alerts while the cluster has nodes in progress.",
  ),
});
export type HookSettings = z.output<typeof kindsSchema>;
const KINDS = kindsSchema.keyof().options;

export const hookSchema = closedObject({
  name: described(shortNameSchema, "Unique in the Upgrade."),
  when: optional(z.enum(["beforeCluster", "afterCluster"]), "Required, except for a silence."),
  ...kindsSchema.partial().shape,
  secret: optional(objectNameSchema, "An applied Secret: the signing key for `http`, the login for `silence`."),
  timeout: optional(
    durationOfAtLeast(SECOND),
    "How long `http` is tried (`2m`), a Job may take (`10m`), or a silence lasts unless it is renewed (`5m`).",
  ),
}).superRefine((hook, context) => {
  requireOneOf(context, hook, KINDS);
  if (hook.silence && hook.when) refuse(context, ["when"], "is not for a silence, which spans the upgrade; remove it");
  if (!hook.when && KINDS.some((kind) => kind !== "silence" && hook[kind]))
    refuse(context, [], "does not say when it runs; add when: beforeCluster, or when: afterCluster");
  if (hook.silence && (parseDuration(hook.timeout ?? "") ?? 0) > MAX_SILENCE_MS)
    refuse(
      context,
      ["timeout"],
      `is how long the silence would outlive fleetroll, which renews it; give at most ${formatDuration(MAX_SILENCE_MS)}`,
    );
  if (hook.job && hook.secret) {
    const remedy = "create a Secret in each cluster, and name it in job.env with valueFrom.secretKeyRef";
    refuse(context, ["secret"], `is not for a job, since a hook's Secret is never copied to a cluster; ${remedy}`);
  }
});
export type Hook = z.output<typeof hookSchema>;

export const hookKindOf = kindReader<HookSettings>(KINDS);
