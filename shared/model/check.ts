import type * as z from "zod";
import { quoted } from "../text/wording.ts";
import { SECOND } from "../time/clock.ts";
import { closedObject, durationOfAtLeast, filledText, httpUrlSchema, requireOneOf } from "./fields.ts";
import { objectNameSchema, shortNameSchema, textThat } from "./names.ts";
import { isSecretKind } from "./observations.ts";

export const CLUSTER_PLACEHOLDER = "$(CLUSTER)";

/** Left as it is in a query, a misspelt placeholder would match no series, and the check would always pass. */
function withPlaceholders(text: z.ZodString, ...known: string[]): z.ZodString {
  const unknownIn = (input: unknown): string | undefined =>
    String(input)
      .match(/\$\(\w+\)/g)
      ?.find((placeholder) => !known.includes(placeholder));
  return text.refine((input) => unknownIn(input) === undefined, {
    error: ({ input }) =>
      `has ${quoted(unknownIn(input))}, which is not filled here; only ${CLUSTER_PLACEHOLDER} is, in a check's url or query`,
  });
}

/** A check or a notification has `secret` for that. */
const urlSchema = httpUrlSchema.refine(
  (url) => !/^[^/]*\/\/[^/?#]*@/.test(url),
  "has a user or password in it; put credentials in a Secret, and name that in secret",
);

export const endpointSchema = withPlaceholders(urlSchema);
const url = withPlaceholders(urlSchema, CLUSTER_PLACEHOLDER);

const resourceSchema = closedObject({
  apiVersion: textThat(
    (text) => /^([a-z0-9][-a-z0-9.]*\/)?[a-z][-a-z0-9]*$/.test(text),
    "is not an apiVersion; write one like v1 or longhorn.io/v1beta2",
  ),
  kind: filledText,
  expression: withPlaceholders(filledText),
}).refine(({ apiVersion, kind }) => !isSecretKind(apiVersion, kind), {
  path: ["kind"],
  error: "a check may not read Secrets, since its results would tell their values; check another kind",
});

export const checkSchema = closedObject({
  name: shortNameSchema,
  prometheus: closedObject({ url, query: withPlaceholders(filledText, CLUSTER_PLACEHOLDER) }).optional(),
  http: closedObject({ url }).optional(),
  resource: resourceSchema.optional(),
  secret: objectNameSchema.optional(),
  timeout: durationOfAtLeast(SECOND).optional(),
}).superRefine((check, context) => requireOneOf(context, check, ["prometheus", "http", "resource"]));
