import * as z from "zod";
import { nearest } from "../text/suggest.ts";
import { quoted } from "../text/wording.ts";
import { formatDuration, parseDuration } from "../time/duration.ts";
import { refinedString } from "./names.ts";

/** What the manual's reference and the editors' schemas say of each field. */
export const FIELD_DOCS = z.registry<{ description: string; byDefault?: string }>();

/** `byDefault` only documents. A resource is stored as it was written, and the engine applies the defaults. */
export function described<Schema extends z.ZodType>(schema: Schema, description: string, byDefault?: string): Schema {
  // A required field's schema may be shared with other fields. `optional()` has made a new one already.
  const own = schema instanceof z.ZodOptional ? schema : schema.clone();
  FIELD_DOCS.add(own, { description, byDefault });
  return own;
}

/** As `described`, for a field that may be left out. */
export function optional<T extends z.ZodType>(schema: T, description: string, byDefault?: string): z.ZodOptional<T> {
  return described(schema.optional(), description, byDefault);
}

export function describeUnknownField(field: string, known: readonly string[]): string {
  const meant = nearest(field, known);
  const remedy = meant === undefined ? `the fields here are ${known.join(", ")}` : `did you mean "${meant}"?`;
  return `unknown field ${quoted(field)}; ${remedy}`;
}

/** An object of one of fleetroll's own kinds, where an unknown field is an error. */
export function closedObject<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const known = Object.keys(shape);
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === "unrecognized_keys"
        ? issue.keys.map((key) => describeUnknownField(key, known)).join(" ")
        : undefined,
  });
}

/** Optional text, where "" means absent, as it does to Kubernetes. */
export function emptyAsAbsent(schema: z.ZodType<string, string>): z.ZodOptional<z.ZodType<string | undefined, string>> {
  return z
    .string()
    .transform((text) => text || undefined)
    .pipe(schema.optional())
    .optional();
}

/** The message for a field that is absent. Other errors keep their usual messages. */
export function missingMessage(message: string): { error: (issue: { input?: unknown }) => string | undefined } {
  return { error: (issue) => (issue.input === undefined ? message : undefined) };
}

export function refuse(context: z.RefinementCtx, path: (string | number)[], message: string): void {
  context.addIssue({ code: "custom", path, message });
}

/** A refinement for a list of names, or of items with names. */
export function refuseRepeats(items: (string | { name?: string })[], context: z.RefinementCtx): void {
  const seen = new Set<string>();
  items.forEach((item, index) => {
    const name = typeof item === "string" ? item : item.name;
    if (name === undefined) return;
    if (seen.has(name)) refuse(context, [index], `${quoted(name)} is in this list twice; each name may appear once`);
    seen.add(name);
  });
}

export function requireOneOf<T extends object>(context: z.RefinementCtx, value: T, fields: (keyof T & string)[]): void {
  const given = fields.filter((field) => value[field] !== undefined);
  if (given.length === 0) refuse(context, [], `needs one of ${fields.join(", ")}`);
  if (given.length > 1) refuse(context, [], `has ${given.join(" and ")}; keep only one of them`);
}

/** `forms` is the message for a value that is neither. An error inside a map keeps its own message. */
export function scalarOrMap<Scalar extends z.ZodType, Fields extends z.ZodObject>(
  scalar: Scalar,
  map: Fields,
  forms: string,
): z.ZodUnion<readonly [Scalar, Fields]> {
  return z.union([scalar, map], {
    error: ({ errors }) => {
      const inner = errors?.[1]?.find(({ path, code }) => path.length > 0 || code === "unrecognized_keys");
      return inner ? [...inner.path.map(String), inner.message].join(": ") : forms;
    },
  });
}

export const nonEmptyString = z.string().min(1, "is empty; give it a value");

/** The message never repeats the URL, which may hold a token. */
export const httpUrlSchema = z
  .string()
  .refine(
    (text) => /^https?:\/\/\S+$/i.test(text) && URL.canParse(text.replaceAll(/\$\(\w+\)/g, "x")),
    "is not a URL; write one that starts with https:// or http:// and has no spaces",
  );

/** A Plan must stay readable by system-upgrade-controller, and Go knows no days. */
export function isGoDuration(text: string): boolean {
  return !text.includes("d") && parseDuration(text) !== undefined;
}

export const NOT_A_GO_DURATION = "is not a duration; write one like 90s, 10m or 1h30m (a Plan has no unit above h)";

export const durationSchema = refinedString(
  (text) => parseDuration(text) !== undefined,
  "is not a duration; write one like 90s, 10m, 1h30m or 2d",
);

export function durationOfAtLeast(leastMs: number): z.ZodString {
  return durationSchema.refine(
    (text) => (parseDuration(text) ?? leastMs) >= leastMs,
    `must be at least ${formatDuration(leastMs)}`,
  );
}
