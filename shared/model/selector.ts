import * as z from "zod";
import { closedObject, refuse } from "./fields.ts";
import { labelKeySchema, labelsSchema, labelValueSchema } from "./names.ts";

const requirementSchema = closedObject({
  key: labelKeySchema,
  operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]),
  values: z.array(labelValueSchema).optional(),
}).superRefine(({ operator, values = [] }, context) => {
  const compares = operator === "In" || operator === "NotIn";
  if (compares && values.length === 0) {
    refuse(
      context,
      ["values"],
      `${operator} needs at least one value; to test only the key, use Exists or DoesNotExist`,
    );
  }
  if (!compares && values.length > 0) {
    refuse(context, ["values"], `${operator} takes no values; remove them, or use In or NotIn`);
  }
});

/** Closed even in a Plan: with a misspelt field dropped, a selector would match everything. */
export const selectorSchema = closedObject({
  matchLabels: labelsSchema.optional(),
  matchExpressions: z.array(requirementSchema).optional(),
});

export type Selector = z.output<typeof selectorSchema>;

export function requiredSelector(ifMissing: string): z.ZodType<Selector, Selector> {
  return z.custom<Selector>((selector) => selector !== undefined, ifMissing).pipe(selectorSchema);
}
