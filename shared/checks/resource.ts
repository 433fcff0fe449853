import { ClusterError, messageOf } from "../errors.ts";
import type { BorrowedClient } from "../kube/client-pool.ts";
import type { CheckResult, CheckSettings } from "../model/check.ts";
import { type Json, MAX_OBJECTS_BYTES, type Unlisted } from "../model/observations.ts";
import { excerpt, listOf } from "../text/wording.ts";
import type { CheckContext, CheckKind } from "./checks.ts";

type ResourceCheck = CheckSettings["resource"];

/** The expression must hold for every object of the kind, and there must be one. */
async function evaluate({ client }: CheckContext, check: ResourceCheck): Promise<CheckResult> {
  const predicate = await compileExpression(check.expression);
  if ("problem" in predicate) return { result: "unknown", message: `the expression ${predicate.problem}` };
  try {
    return await judgeObjects(client, check, predicate);
  } catch (error) {
    if (!(error instanceof ClusterError) || error.reason !== "Forbidden") throw error;
    const remedy = `let the cluster's credential list every ${check.kind} of ${check.apiVersion}, in all namespaces`;
    return { result: "unknown", message: `the list is forbidden; ${remedy}` };
  }
}

async function judgeObjects(client: BorrowedClient, check: ResourceCheck, predicate: Predicate): Promise<CheckResult> {
  const { apiVersion, kind } = check;
  const listed = await client.read({ kind: "objects", apiVersion, objectKind: kind });
  if (!("objects" in listed)) return { result: "unknown", message: describeUnlisted(listed, check) };
  if (listed.objects.length === 0) {
    return { result: "fail", message: `the cluster has no ${kind} of ${apiVersion}, and there must be one` };
  }

  const falseFor: string[] = [];
  let unanswered: string | undefined;
  for (const { key, content } of listed.objects) {
    const verdict = predicate(content);
    if (verdict === false) falseFor.push(key);
    else if (verdict !== true) unanswered ??= `${kind} ${key} (${verdict.problem})`;
  }
  // One object for which it is false fails the check, whatever the others give.
  if (falseFor.length > 0)
    return { result: "fail", message: `the expression is false for ${kind} ${listOf(falseFor)}` };
  if (unanswered === undefined) return { result: "pass" };
  const remedy = "correct it, or test with has() for a field that may be absent";
  return { result: "unknown", message: `the expression gives no answer for ${unanswered}; ${remedy}` };
}

function describeUnlisted(listed: Unlisted, { apiVersion, kind }: ResourceCheck): string {
  switch (listed.unlisted) {
    case "unknown-kind":
      return `the cluster has no kind ${kind} in ${apiVersion} to list; compare both with \`kubectl api-resources\`, or install its CRD`;
    case "secret":
      return "a check may not read Secrets; check another kind";
    case "too-large":
      return `the objects of kind ${kind} take more than ${MAX_OBJECTS_BYTES / 2 ** 20} MiB; check a kind that sums them up`;
    case "refused":
      return `listing ${kind} of ${apiVersion} was answered with ${listed.status}: ${excerpt(listed.message, 300)}; check the health of what serves that kind`;
  }
}

/** Whether the expression holds for that object, or why it gives no answer. */
type Predicate = (object: Json) => boolean | { problem: string };

const NOT_BOOLEAN = "must give true or false";

/** Loads the CEL library on first use, since most Upgrades do not need it. */
async function compileExpression(expression: string): Promise<Predicate | { problem: string }> {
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

async function validate({ expression }: ResourceCheck): Promise<{ field: string; problem: string } | undefined> {
  const compiled = await compileExpression(expression);
  return "problem" in compiled ? { field: "expression", problem: compiled.problem } : undefined;
}

/** Whole numbers become CEL's `int`, as in Kubernetes' own CEL. In a Map, "constructor" is an ordinary key. */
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

export const resourceCheck: CheckKind<CheckSettings["resource"]> = { evaluate, validate };
