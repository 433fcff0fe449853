import { SECOND } from "./clock.ts";
import { durationOfAtLeast } from "./duration.ts";
import { closedObject, filledText, httpUrlSchema, requireOneOf } from "./fields.ts";
import { objectNameSchema, shortNameSchema } from "./names.ts";

/** An Upgrade is printed and stored in the clear, so it holds no password. */
export const endpointSchema = httpUrlSchema.refine(
  (url) => !/^[^/]*\/\/[^/?#]*@/.test(url),
  "has a user or password in it; put credentials in a Secret, and name that in secret",
);

export const checkSchema = closedObject({
  name: shortNameSchema,
  prometheus: closedObject({ url: endpointSchema, query: filledText }).optional(),
  http: closedObject({ url: endpointSchema }).optional(),
  resource: closedObject({ apiVersion: filledText, kind: filledText, expression: filledText }).optional(),
  secret: objectNameSchema.optional(),
  timeout: durationOfAtLeast(SECOND).optional(),
}).superRefine((check, context) => requireOneOf(context, check, ["prometheus", "http", "resource"]));
