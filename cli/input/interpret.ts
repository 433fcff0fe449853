import * as z from "zod";
import { isMidnightUtc } from "../../shared/model/calendar.ts";
import { describeUnknownField } from "../../shared/model/fields.ts";
import type { FieldPath } from "../../shared/model/issues.ts";
import { isServerField } from "../../shared/model/metadata.ts";
import { nearest } from "../../shared/text/suggest.ts";
import type { FileContext } from "./parse-resource.ts";
import { describeUnfilled, fillPlaceholders } from "./placeholders.ts";
import { type Field, type Tree, UNRENDERED_TEMPLATE } from "./tree.ts";

type Schema = z.core.$ZodType;

/** The type that a schema expects of a field. It decides how a YAML scalar is read. */
type ExpectedType =
  | { type: "text" | "number" | "boolean" }
  | { type: "list" | "record"; of: Schema }
  | { type: "object"; fields: Map<string, Schema>; closed: boolean };

const ANY_TEXT: Schema = z.string();

const expectedTypes = new WeakMap<Schema, ExpectedType>();

function inspect(schema: Schema): ExpectedType {
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault) {
    return inspect(schema.unwrap());
  }
  if (schema instanceof z.ZodPipe) {
    return inspect(schema.in instanceof z.ZodTransform || schema.in instanceof z.ZodCustom ? schema.out : schema.in);
  }
  if (schema instanceof z.ZodObject) {
    const closed = schema.def.catchall instanceof z.ZodNever;
    return { type: "object", fields: new Map(Object.entries<Schema>(schema.shape)), closed };
  }
  if (schema instanceof z.ZodArray) return { type: "list", of: schema.element };
  if (schema instanceof z.ZodRecord) return { type: "record", of: schema.valueType };
  if (schema instanceof z.ZodBoolean) return { type: "boolean" };
  // Every other union in a resource is a number or text, and a scalar that is not a number stays text.
  return { type: schema instanceof z.ZodNumber || schema instanceof z.ZodUnion ? "number" : "text" };
}

/** For a field that takes a scalar or a map, picks the schema of the form that was written. */
function pickUnionOption(schema: Schema, isMap: boolean): Schema {
  const inner = schema instanceof z.ZodOptional ? schema.unwrap() : schema;
  const [scalar, map] = inner instanceof z.ZodUnion ? inner.options : [];
  return scalar && map instanceof z.ZodObject ? (isMap ? map : scalar) : schema;
}

function expectedTypeOf(schema: Schema): ExpectedType {
  const expected = expectedTypes.get(schema) ?? inspect(schema);
  expectedTypes.set(schema, expected);
  return expected;
}

function parseNumber(text: string): number | undefined {
  const digits = text.replaceAll(/(?<=\d)_/g, "");
  if (/^0[0-7]+$/.test(digits)) return Number.parseInt(digits, 8);
  const isNumber = /^(0x[\da-f]+|0o[0-7]+|0b[01]+|[-+]?\d+(\.\d*)?(e[-+]?\d+)?)$/i.test(digits);
  return isNumber ? Number(digits) : undefined;
}

/** By the rules of YAML 1.1, which kubectl follows. Text that does not fit is left for the schema to refuse. */
function convertScalar(expected: ExpectedType, text: string): string | number | boolean {
  if (expected.type === "number") return parseNumber(text) ?? text;
  if (expected.type !== "boolean") return text;
  if (/^(true|yes|y|on)$/i.test(text)) return true;
  return /^(false|no|n|off)$/i.test(text) ? false : text;
}

export interface FieldMessage {
  path: FieldPath;
  message: string;
  /** Set when the path alone does not lead to the line. */
  line?: number;
}

const MUST_BE_FILLED = new Set(["version", "excludeVersions", "channel", "kubernetes", "nodeSelector", "clusters"]);
const HELM_EXPRESSION = /\{\{[^{}]*\.(Values|Release|Chart)\b/;

function mustBeFilled([root, field, second, third]: FieldPath): boolean {
  if (root !== "spec") return false;
  if (field === "upgrade" || field === "prepare") return second === "image";
  return MUST_BE_FILLED.has(String(field)) || second === "podSelector" || third === "clusters";
}

/** Turns a tree into what a schema expects: fills placeholders, types scalars, and drops nulls and unknown fields. */
export class Interpreter {
  readonly problems: FieldMessage[] = [];
  readonly warnings: FieldMessage[] = [];
  /** Each replaces the schema's message, if the schema refuses that field. */
  readonly hints: FieldMessage[] = [];
  private readonly options: FileContext & { isSecret: boolean };

  constructor(context: FileContext, isSecret: boolean) {
    this.options = { ...context, isSecret };
  }

  value(tree: Tree, schema: Schema, path: FieldPath): unknown {
    const expected = expectedTypeOf(pickUnionOption(schema, tree.type === "map"));
    switch (tree.type) {
      case "null":
        return null;
      case "scalar":
        if (tree.hasUnknownTag) {
          const message = 'has a YAML tag that means nothing here; quote a value that starts with "!"';
          this.problems.push({ path, message });
        }
        return convertScalar(expected, this.text(tree.text, path));
      case "list":
        if (expected.type !== "list") return [];
        return tree.items.map((item, index) => this.value(item, expected.of, [...path, index]));
      case "map":
        return expected.type === "object" || expected.type === "record" ? this.map(tree.fields, expected, path) : {};
    }
  }

  private text(written: string, path: FieldPath): string {
    const { variables, isSecret, hasInvalidBytes } = this.options;
    const isSecretValue = isSecret && path[0] !== "metadata";
    const isScript =
      (path[0] === "spec" && (path[2] === "command" || path[2] === "args")) ||
      ((isSecretValue || path[2] === "envs") && written.trimEnd().includes("\n"));
    const text = fillPlaceholders(written, variables, !isScript && !isSecretValue);
    const unfilled = isSecretValue ? undefined : describeUnfilled(text, variables);
    if (hasInvalidBytes && written.includes("\ufffd")) {
      this.problems.push({ path, message: "has bytes that are not UTF-8; save the file as UTF-8" });
    } else if (!isScript && path[1] !== "annotations" && HELM_EXPRESSION.test(written)) {
      this.problems.push({ path, message: UNRENDERED_TEMPLATE });
    } else if (unfilled) {
      (mustBeFilled(path) ? this.problems : this.hints).push({ path, message: unfilled });
    } else if (written.includes("{{")) {
      this.hints.push({ path, message: UNRENDERED_TEMPLATE });
    } else if (!isSecretValue && path[1] !== "freezes" && isMidnightUtc(text)) {
      const message = `is what kustomize makes of a date without quotes; write "${text.slice(0, 10)}", with them`;
      this.hints.push({ path, message });
    } else if (isSecretValue && text.includes("${")) {
      this.hints.push({ path, message: "has a placeholder that is not filled; give it base64 with --set" });
    }
    if (isSecretValue && written.includes("$${")) {
      this.warnings.push({ path, message: "has $${, which Flux turns into ${ but fleetroll leaves as written" });
    }
    return text;
  }

  private map(fields: Map<string, Field>, expected: ExpectedType, parent: FieldPath): Record<string, unknown> {
    const entries: [string, unknown][] = [];
    for (const [written, { value, line, replaces }] of fields) {
      if (isServerField([...parent, written])) continue;
      const key = expected.type === "record" ? this.text(written, [...parent, written]) : written;
      const path = [...parent, key];
      const schema = this.schemaOf(key, expected, parent, line);
      if (!schema) continue;
      if (replaces !== undefined) {
        this.warnings.push({ path, message: `is also given on line ${replaces}; the value on this line is used` });
      }
      if (value.type !== "null") entries.push([key, this.value(value, schema, path)]);
      else if (parent.at(-1) === "matchLabels") {
        // Left out like any other null, it would make the selector match more.
        this.problems.push({ path, message: 'has no value; write "" for an empty one, or use the operator Exists' });
      }
    }
    return Object.fromEntries(expected.type === "record" ? entries.sort(([a], [b]) => (a < b ? -1 : 1)) : entries);
  }

  private schemaOf(key: string, expected: ExpectedType, path: FieldPath, line: number): Schema | undefined {
    if (expected.type !== "object") return expected.type === "record" ? expected.of : ANY_TEXT;
    const schema = expected.fields.get(key);
    if (schema) return schema;
    const known = [...expected.fields.keys()];
    // In a Secret that is indented wrongly, a value can look like a field.
    const message =
      this.options.isSecret && nearest(key, known) === undefined
        ? `unknown field; the fields here are ${known.join(", ")}`
        : describeUnknownField(key, known);
    if (expected.closed) this.problems.push({ path, line, message });
    else this.warnings.push({ path, line, message: `ignored the ${message}` });
    return undefined;
  }
}
