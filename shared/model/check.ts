import * as z from "zod";
import { listOf, quoted } from "../text/wording.ts";
import { SECOND } from "../time/clock.ts";
import {
  closedObject,
  described,
  durationOfAtLeast,
  httpUrlSchema,
  nonEmptyString,
  optional,
  requireOneOf,
} from "./fields.ts";
import { objectNameSchema, refinedString, shortNameSchema } from "./names.ts";
import { isSecretKind } from "./permissions.ts";

export const CLUSTER_PLACEHOLDER = "$(CLUSTER)";

/** Left as it is in a query, a misspelt placeholder would match no series, and the check would always pass. */
export function withPlaceholders(text: z.ZodString, known: string[] = []): z.ZodString {
  const unknownIn = (input: unknown): string | undefined =>
    String(input)
      .match(/\$\(\w+\)/g)
      ?.find((placeholder) => !known.includes(placeholder));
  const remedy =
    known.length > 1 ? `only ${listOf(known)} are` : `only ${CLUSTER_PLACEHOLDER} is, in a check's url or query`;
  return text.refine((input) => unknownIn(input) === undefined, {
    error: ({ input }) => `has ${quoted(unknownIn(input))}, which is not filled here; ${remedy}`,
  });
}

/** A login belongs in the Secret that `secret` names, not in the URL. */
export const urlWithoutLoginSchema = httpUrlSchema.refine(
  (url) => !/^[^/]*\/\/[^/?#]*@/.test(url),
  "has a user or password in it; put credentials in a Secret, and name that in secret",
);

export const endpointSchema = withPlaceholders(urlWithoutLoginSchema);
const url = withPlaceholders(urlWithoutLoginSchema, [CLUSTER_PLACEHOLDER]);

const resourceSchema = closedObject({
  apiVersion: described(
    refinedString(
      (text) => /^([a-z0-9][-a-z0-9.]*\/)?[a-z][-a-z0-9]*$/.test(text),
      "is not an apiVersion; write one like v1 or longhorn.io/v1beta2",
    ),
    "Such as `apps/v1`.",
  ),
  kind: described(nonEmptyString, "Any kind but Secret."),
  expression: described(withPlaceholders(nonEmptyString), "CEL, which sees each object as `object`."),
}).refine(({ apiVersion, kind }) => !isSecretKind(apiVersion, kind), {
  path: ["kind"],
  error: "a check may not read Secrets, since its results would tell their values; check another kind",
});

/**
 * The settings of each kind of check; shared/checks/checks.ts says how to add one. If a kind has a field `url`, its
 * query string is stored encrypted, and hidden in output.
 */
const kindsSchema = z.object({
  prometheus: described(
    closedObject({
      url: described(url, "Prometheus's base URL. `$(CLUSTER)` becomes the cluster's name."),
      query: described(
        withPlaceholders(nonEmptyString, [CLUSTER_PLACEHOLDER]),
        "An instant query for what is wrong. It can use `$(CLUSTER)` too.",
      ),
    }),
    "Passes if a query finds nothing.",
  ),
  http: described(
    closedObject({ url: described(url, "`$(CLUSTER)` becomes the cluster's name.") }),
    "Passes if a GET is answered with 2xx.",
  ),
  resource: described(resourceSchema, "Passes if an expression is true of every object of a kind."),
});
export type CheckSettings = z.output<typeof kindsSchema>;
const KINDS = kindsSchema.keyof().options;

export const checkSchema = closedObject({
  name: described(shortNameSchema, "Unique in the Upgrade."),
  ...kindsSchema.partial().shape,
  secret: optional(objectNameSchema, "An applied Secret with the login."),
  timeout: optional(durationOfAtLeast(SECOND), "How long it may fail after a node or in a soak.", "10m"),
}).superRefine((check, context) => requireOneOf(context, check, KINDS));

/** Reads which of several alternative fields a parsed object has, and that field's value. */
export function kindReader<T>(kinds: (keyof T)[]): (value: Partial<T>) => { kind: keyof T; settings: T[keyof T] } {
  return (value) => {
    for (const kind of kinds) {
      const settings: T[keyof T] | undefined = value[kind];
      if (settings !== undefined) return { kind, settings };
    }
    throw new Error(`It has none of ${kinds.join(", ")}`);
  };
}

export const checkKindOf = kindReader<CheckSettings>(KINDS);

/** "unknown" is a check that could not be evaluated. It blocks, and never fails a cluster. */
export type CheckResult = { result: "pass" } | { result: "fail" | "unknown"; message: string };
