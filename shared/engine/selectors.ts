import { UserError } from "../errors.ts";
import type { Labels } from "../model/labels.ts";
import { isLabelKey, isLabelValue, LABEL_VALUE_RULE } from "../model/names.ts";
import type { Selector } from "../model/selector.ts";
import { nearest } from "../text/suggest.ts";
import { count, quoted } from "../text/wording.ts";

type Requirement = NonNullable<Selector["matchExpressions"]>[number];

const MAX_KEYS = 4;
const MAX_VALUES = 3;

export function matches(selector: Selector, labels: Labels): boolean {
  return (
    Object.entries(selector.matchLabels ?? {}).every(([key, value]) => labelOf(labels, key) === value) &&
    (selector.matchExpressions ?? []).every((requirement) => meets(requirement, labelOf(labels, requirement.key)))
  );
}

/** `constructor` is a valid label key, and every object inherits one. */
function labelOf(labels: Labels, key: string): string | undefined {
  return Object.hasOwn(labels, key) ? labels[key] : undefined;
}

function meets({ operator, values = [] }: Requirement, value: string | undefined): boolean {
  switch (operator) {
    case "In":
      return value !== undefined && values.includes(value);
    case "NotIn":
      return value === undefined || !values.includes(value);
    case "Exists":
      return value !== undefined;
    case "DoesNotExist":
      return value === undefined;
  }
}

/** For messages: kubectl's syntax, except that an empty value is `""` and the empty selector is `{}`. */
export function formatSelector(selector: Selector): string {
  const terms = [
    ...Object.entries(selector.matchLabels ?? {}).map(([key, value]) => `${key}=${visible(value)}`),
    ...(selector.matchExpressions ?? []).map(formatRequirement),
  ];
  return terms.join(",") || "{}";
}

function visible(value: string): string {
  return value === "" ? '""' : value;
}

function formatRequirement({ key, operator, values = [] }: Requirement): string {
  switch (operator) {
    case "In":
      return `${key} in (${values.map(visible).join(",")})`;
    case "NotIn":
      return `${key} notin (${values.map(visible).join(",")})`;
    case "Exists":
      return key;
    case "DoesNotExist":
      return `!${key}`;
  }
}

/** Explains a selector that matches nothing: the values that exist for its keys, or similar keys if one is unknown. */
export function nearestLabels(selector: Selector, labelSets: Labels[], noun = "node"): string {
  if (labelSets.length === 0) return `there are no ${noun}s`;
  const { matchLabels = {}, matchExpressions = [] } = selector;
  const equalities = Object.entries(matchLabels).map(
    ([key, value]): Requirement => ({ key, operator: "In", values: [value] }),
  );
  const requirements = [...equalities, ...matchExpressions];
  const unmet = requirements.filter((each) => !labelSets.some((labels) => meets(each, labelOf(labels, each.key))));
  // Unmatched keys come first, so that the limit never hides them.
  const keys = [...new Set([...unmet, ...requirements].map(({ key }) => key))];
  if (keys.length === 0) return count(labelSets.length, noun);
  const phrases = keys.slice(0, MAX_KEYS).map((key) => {
    const values = valuesOf(key, labelSets, noun);
    if (values) return values;
    const near = unmet.some((each) => each.key === key) ? keysNear(key, labelSets) : [];
    const hint = near.map((other) => valuesOf(other, labelSets, noun)).join(", ");
    return `no ${noun} has the label ${key}${hint && `, and the nearest is ${hint}`}`;
  });
  return phrases.join("; ");
}

function valuesOf(key: string, labelSets: Labels[], noun: string): string {
  const counts = new Map<string, number>();
  for (const labels of labelSets) {
    const value = labelOf(labels, key);
    if (value !== undefined) counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  const shown = [...counts]
    .sort(([a, countA], [b, countB]) => countB - countA || (a < b ? -1 : 1))
    .slice(0, MAX_VALUES)
    .map(([value, amount]) => `${key}=${JSON.stringify(value)} (${count(amount, noun)})`);
  const rest = counts.size - shown.length;
  return `${shown.join(", ")}${rest > 0 ? ` and ${count(rest, "more value")}` : ""}`;
}

/** A likely misspelling, then keys that share the prefix (as roles do) or the name. */
function keysNear(key: string, labelSets: Labels[]): string[] {
  const known = [...new Set(labelSets.flatMap((labels) => Object.keys(labels)))].sort();
  const prefix = key.slice(0, key.indexOf("/") + 1);
  const name = key.slice(prefix.length);
  const misspelt = nearest(key, known);
  const related = known.filter((other) => (prefix && other.startsWith(prefix)) || `/${other}`.endsWith(`/${name}`));
  return [...new Set(misspelt === undefined ? related : [misspelt, ...related])].slice(0, MAX_VALUES);
}

const SYNTAX_HINT = "write terms like ring=canary, ring!=canary, ring in (a,b), ring notin (a,b), ring or !ring";

/** Reads kubectl's `-l` syntax, and whatever `formatSelector` prints. */
export function parseSelector(text: string): Selector {
  if (["", "{}"].includes(text.trim())) return {};
  const refuse = (fault: string): never => {
    throw new UserError(`The selector ${quoted(text)} is not valid: ${fault}`);
  };
  const matchExpressions = splitTerms(text).map((term) => {
    const requirement = parseTerm(term.trim()) ?? refuse(`cannot read ${quoted(term.trim())}; ${SYNTAX_HINT}`);
    if (!isLabelKey(requirement.key)) refuse(`${quoted(requirement.key)} is not a label's key; ${SYNTAX_HINT}`);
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
