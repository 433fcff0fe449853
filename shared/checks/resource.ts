import { ClusterError } from "../errors.ts";
import type { BorrowedClient } from "../kube/client-pool.ts";
import type { CheckResult } from "../model/check-result.ts";
import { MAX_OBJECTS_BYTES, type Unlisted } from "../model/observations.ts";
import type { Check } from "../model/upgrade.ts";
import { excerpt, listOf } from "../text/wording.ts";
import { compileExpression, type Predicate } from "./expression.ts";

type ResourceCheck = NonNullable<Check["resource"]>;

/** The expression must hold for every object of the kind, and there must be one. */
export async function askResource(client: BorrowedClient, check: ResourceCheck): Promise<CheckResult> {
  const holds = await compileExpression(check.expression);
  if ("problem" in holds) return { result: "unknown", message: `the expression ${holds.problem}` };
  try {
    return await verdictOf(client, check, holds);
  } catch (error) {
    if (!(error instanceof ClusterError) || error.reason !== "Forbidden") throw error;
    const remedy = `let the cluster's credential list every ${check.kind} of ${check.apiVersion}, in all namespaces`;
    return { result: "unknown", message: `the list is forbidden; ${remedy}` };
  }
}

async function verdictOf(client: BorrowedClient, check: ResourceCheck, holds: Predicate): Promise<CheckResult> {
  const { apiVersion, kind } = check;
  const listed = await client.read({ kind: "objects", apiVersion, objectKind: kind });
  if (!("objects" in listed)) return { result: "unknown", message: explain(listed, check) };
  if (listed.objects.length === 0) {
    return { result: "fail", message: `the cluster has no ${kind} of ${apiVersion}, and there must be one` };
  }

  const falseFor: string[] = [];
  let doubt: string | undefined;
  for (const { key, content } of listed.objects) {
    const verdict = holds(content);
    if (verdict === false) falseFor.push(key);
    else if (verdict !== true) doubt ??= `${kind} ${key} (${verdict.problem})`;
  }
  // One object for which it is false settles the matter, whatever the others would say.
  if (falseFor.length > 0)
    return { result: "fail", message: `the expression is false for ${kind} ${listOf(falseFor)}` };
  if (doubt === undefined) return { result: "pass" };
  const remedy = "correct it, or test with has() for a field that may be absent";
  return { result: "unknown", message: `the expression gives no answer for ${doubt}; ${remedy}` };
}

function explain(listed: Unlisted, { apiVersion, kind }: ResourceCheck): string {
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
