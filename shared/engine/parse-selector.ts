import { UserError } from "../errors.ts";
import { isLabelKey, isLabelValue, LABEL_VALUE_RULE } from "../model/names.ts";
import type { Selector } from "../model/selector.ts";
import { quoted } from "../text/wording.ts";

export type Requirement = NonNullable<Selector["matchExpressions"]>[number];

const FORMS = "write terms like ring=canary, ring!=canary, ring in (a,b), ring notin (a,b), ring or !ring";

/** Reads kubectl's `-l` syntax, and whatever `formatSelector` prints. */
export function parseSelector(text: string): Selector {
  if (["", "{}"].includes(text.trim())) return {};
  const refuse = (fault: string): never => {
    throw new UserError(`The selector ${quoted(text)} is not valid: ${fault}`);
  };
  const matchExpressions = splitTerms(text).map((term) => {
    const requirement = parseTerm(term.trim()) ?? refuse(`cannot read ${quoted(term.trim())}; ${FORMS}`);
    if (!isLabelKey(requirement.key)) refuse(`${quoted(requirement.key)} is not a label's key; ${FORMS}`);
    const bad = requirement.values?.find((value) => !isLabelValue(value));
    if (bad !== undefined) refuse(`${quoted(bad)} is not a label's value; use ${LABEL_VALUE_RULE}`);
    return requirement;
  });
  // Not matchLabels, where `a=1,a=2` would lose a term and match too much.
  return { matchExpressions };
}

function splitTerms(text: string): string[] {
  const terms: string[] = [];
  let insideList = false;
  for (const piece of text.split(",")) {
    terms.push(insideList ? `${terms.pop()},${piece}` : piece);
    insideList = (insideList || piece.includes("(")) && !piece.includes(")");
  }
  return terms;
}

function parseTerm(term: string): Requirement | undefined {
  const [, not, key, rest = ""] = /^(!?)\s*([^\s!=()]+)\s*(.*)$/s.exec(term) ?? [];
  if (key === undefined) return undefined;
  if (rest === "") return { key, operator: not ? "DoesNotExist" : "Exists" };
  const [, operator, operand] = /^(!=|==?)(.*)$/.exec(rest) ?? /^(in|notin)\s*\((.*)\)$/.exec(rest) ?? [];
  if (not || operator === undefined || operand === undefined) return undefined;
  const values = operator.endsWith("=") ? [operand] : operand.split(",");
  return {
    key,
    operator: operator === "!=" || operator === "notin" ? "NotIn" : "In",
    values: values.map((value) => value.trim().replace(/^"(.*)"$/, "$1")),
  };
}
