import type * as z from "zod";
import { nearest } from "../text/suggest.ts";
import { quoted } from "../text/wording.ts";

export type FieldPath = (string | number)[];

const EXPECTED: Record<string, string> = {
  string: "text",
  number: "a whole number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list, like [a, b]",
  object: "a map of fields",
  record: "a map, like {key: value}",
};

/** Plain messages for zod's built-in issues. Pass it as `error` when parsing a resource. It quotes no free text. */
export function describeIssue(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return "is missing; add it";
  switch (issue.code) {
    case "invalid_type":
      return `must be ${EXPECTED[issue.expected] ?? issue.expected}`;
    case "invalid_value": {
      const values = issue.values.map(String);
      if (typeof issue.input !== "string") return `must be one of ${values.join(", ")}`;
      const meant = values.length > 1 ? nearest(issue.input, values) : undefined;
      return `${quoted(issue.input)} is not one of ${values.join(", ")}${meant ? `; did you mean "${meant}"?` : ""}`;
    }
    case "invalid_key":
      return issue.issues[0]?.message;
    case "invalid_union":
      return issue.discriminator === undefined ? "must be a whole number or text" : undefined;
    case "too_small":
      return `must be at least ${issue.minimum}`;
    case "too_big":
      return `must be at most ${issue.maximum}`;
    default:
      return undefined;
  }
}

/** Like `spec.stages[0].name`, or `metadata.labels["example.com/ring"]`. */
export function formatPath(path: readonly PropertyKey[]): string {
  return path
    .map((step, index) => {
      if (typeof step === "number") return `[${step}]`;
      return /^[-\w]{1,80}$/.test(String(step)) ? `${index > 0 ? "." : ""}${String(step)}` : `[${quoted(step)}]`;
    })
    .join("");
}
