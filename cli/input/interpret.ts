import type * as z from "zod";
import { isMidnightUtc } from "../../shared/model/calendar.ts";
import { describeUnknownField } from "../../shared/model/fields.ts";
import type { FieldPath } from "../../shared/model/issues.ts";
import { isServerField } from "../../shared/model/metadata.ts";
import { nearest } from "../../shared/text/suggest.ts";
import { ANY_TEXT, type Expectation, expectationOf, formOf, scalarAs } from "./expectation.ts";
import { describeUnfilled, fill, type Settings } from "./placeholders.ts";
import { TEMPLATE } from "./syntax.ts";
import type { Field, Tree } from "./tree.ts";

export interface Remark {
  path: FieldPath;
  message: string;
  /** Where the path alone does not lead to it. */
  line?: number;
}

export interface Interpretation {
  value: unknown;
  problems: Remark[];
  warnings: Remark[];
  /** Better words for the schema's complaint, should it have one about that field. */
  hints: Remark[];
}

export interface Circumstances {
  settings: Settings;
  isSecret: boolean;
  /** The file had bytes that were not UTF-8. */
  damaged: boolean;
}

const MUST_BE_FILLED = new Set(["version", "excludeVersions", "channel", "kubernetes", "nodeSelector", "clusters"]);
const HELM_EXPRESSION = /\{\{[^{}]*\.(Values|Release|Chart)\b/;

function mustBeFilled([root, field, second, third]: FieldPath): boolean {
  if (root !== "spec") return false;
  if (field === "upgrade" || field === "prepare") return second === "image";
  return MUST_BE_FILLED.has(String(field)) || second === "podSelector" || third === "clusters";
}

class Interpreter {
  readonly problems: Remark[] = [];
  readonly warnings: Remark[] = [];
  readonly hints: Remark[] = [];
  private readonly circumstances: Circumstances;

  constructor(circumstances: Circumstances) {
    this.circumstances = circumstances;
  }

  value(tree: Tree, schema: z.core.$ZodType, path: FieldPath): unknown {
    const expected = expectationOf(formOf(schema, tree.type === "map"));
    switch (tree.type) {
      case "null":
        return null;
      case "scalar":
        if (tree.hasForeignTag) {
          this.problems.push({
            path,
            message: 'has a YAML tag that means nothing here; quote a value that starts with "!"',
          });
        }
        return scalarAs(expected, this.text(tree.text, path));
      case "list":
        if (expected.type !== "list") return [];
        return tree.items.map((item, index) => this.value(item, expected.of, [...path, index]));
      case "map":
        return expected.type === "object" || expected.type === "record" ? this.map(tree.fields, expected, path) : {};
    }
  }

  private text(written: string, path: FieldPath): string {
    const { settings, isSecret, damaged } = this.circumstances;
    const isSecretValue = isSecret && path[0] !== "metadata";
    const isScript =
      (path[0] === "spec" && (path[2] === "command" || path[2] === "args")) ||
      ((isSecretValue || path[2] === "envs") && written.trimEnd().includes("\n"));
    const text = fill(written, settings, !isScript && !isSecretValue);
    const unfilled = isSecretValue ? undefined : describeUnfilled(text, settings);
    if (damaged && written.includes("\ufffd")) {
      this.problems.push({ path, message: "has bytes that are not UTF-8; save the file as UTF-8" });
    } else if (!isScript && path[1] !== "annotations" && HELM_EXPRESSION.test(written)) {
      this.problems.push({ path, message: TEMPLATE });
    } else if (unfilled) {
      (mustBeFilled(path) ? this.problems : this.hints).push({ path, message: unfilled });
    } else if (written.includes("{{")) {
      this.hints.push({ path, message: TEMPLATE });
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

  private map(fields: Map<string, Field>, expected: Expectation, parent: FieldPath): Record<string, unknown> {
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

  private schemaOf(key: string, expected: Expectation, path: FieldPath, line: number): z.core.$ZodType | undefined {
    if (expected.type !== "object") return expected.type === "record" ? expected.of : ANY_TEXT;
    const schema = expected.fields.get(key);
    if (schema) return schema;
    const known = [...expected.fields.keys()];
    // In a Secret that is indented wrongly, a value can look like a field.
    const message =
      this.circumstances.isSecret && nearest(key, known) === undefined
        ? `unknown field; the fields here are ${known.join(", ")}`
        : describeUnknownField(key, known);
    if (expected.closed) this.problems.push({ path, line, message });
    else this.warnings.push({ path, line, message: `ignored the ${message}` });
    return undefined;
  }
}

/** Turns a tree into what `schema` expects: fills placeholders, types scalars, and leaves out nulls and unknown fields. */
export function interpret(tree: Tree, schema: z.core.$ZodType, circumstances: Circumstances): Interpretation {
  const interpreter = new Interpreter(circumstances);
  const value = interpreter.value(tree, schema, []);
  const { problems, warnings, hints } = interpreter;
  return { value, problems, warnings, hints };
}
