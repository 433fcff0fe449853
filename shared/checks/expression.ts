import { messageOf } from "../errors.ts";
import type { Json } from "../model/observations.ts";
import { excerpt } from "../text/wording.ts";

/** Whether the expression holds for that object, or why that cannot be said. */
export type Predicate = (object: Json) => boolean | { problem: string };

const NOT_BOOLEAN = "must give true or false";

/** The CEL library is loaded here and only now, since most Upgrades have no use for it. */
export async function compileExpression(expression: string): Promise<Predicate | { problem: string }> {
  const { Environment } = await import("@marcbachmann/cel-js");
  const environment = new Environment({ enableOptionalTypes: true, homogeneousAggregateLiterals: false });
  environment.registerVariable("object", "dyn");
  try {
    const run = environment.parse(expression);
    const { error, type } = run.check();
    if (error) throw error;
    if (type !== "bool" && type !== "dyn") return { problem: `${NOT_BOOLEAN}, but its type is ${type}` };
    return (object) => {
      try {
        const value: unknown = run({ object: celValue(object) });
        return typeof value === "boolean" ? value : { problem: `it ${NOT_BOOLEAN}` };
      } catch (error) {
        return { problem: summaryOf(error) };
      }
    };
  } catch (error) {
    return { problem: `is not valid CEL (${summaryOf(error)}); write one like object.status.phase == "Ready"` };
  }
}

/** Words to follow the field's name, if the expression could never be evaluated. */
export async function problemWithExpression(expression: string): Promise<string | undefined> {
  const compiled = await compileExpression(expression);
  return "problem" in compiled ? compiled.problem : undefined;
}

/** Whole numbers become CEL's `int`, as in Kubernetes' own CEL. Maps keep a key like "constructor" from meaning more. */
function celValue(value: Json): unknown {
  if (typeof value === "number") return Number.isInteger(value) && Math.abs(value) < 2 ** 63 ? BigInt(value) : value;
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(celValue);
  return new Map(Object.entries(value).map(([key, item]) => [key, celValue(item)]));
}

/** The library's further lines draw the expression with a caret under it. */
function summaryOf(error: unknown): string {
  return excerpt(messageOf(error).split("\n")[0] ?? "", 200);
}
