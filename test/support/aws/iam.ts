// As much of IAM's evaluation as the stack's policies use. Whatever it does not know is an error, never a yes.

type OneOrMore<T> = T | T[];

export interface Statement {
  Sid?: string;
  Effect: "Allow" | "Deny";
  Action: OneOrMore<string>;
  Resource: OneOrMore<string>;
  Condition?: Record<string, Record<string, OneOrMore<string | boolean>>>;
}

/** One thing that IAM is asked. A call may need several. */
export interface Permission {
  action: string;
  resource: string;
  /** A list is a key of several values, such as `dynamodb:LeadingKeys`. */
  context?: Record<string, OneOrMore<string>>;
}

const ELEMENTS = ["Sid", "Effect", "Action", "Resource", "Condition"];

function like(value: string, pattern: string): boolean {
  const source = pattern
    .replaceAll(/[.+^${}()|[\]\\]/g, "\\$&")
    .replaceAll("*", ".*")
    .replaceAll("?", ".");
  return new RegExp(`^${source}$`, "s").test(value);
}

const equal = (value: string, wanted: string): boolean => value === wanted;

const OPERATORS: Record<string, { matches: typeof like; negated?: true }> = {
  StringEquals: { matches: equal },
  StringLike: { matches: like },
  StringNotEquals: { matches: equal, negated: true },
  StringNotLike: { matches: like, negated: true },
  Bool: { matches: equal },
};

function holds(operator: string, wanted: string[], actual: OneOrMore<string> | undefined): boolean {
  if (operator === "Null") return wanted.includes(String(actual === undefined));
  const [, set, name = "", ifExists] = /^(?:(ForAllValues|ForAnyValue):)?(.*?)(IfExists)?$/.exec(operator) ?? [];
  const known = OPERATORS[name];
  if (!known) throw new Error(`The evaluator does not know the operator ${operator}.`);
  const passes = (value: string): boolean => wanted.some((each) => known.matches(value, each)) !== !!known.negated;
  if (actual === undefined) return set === "ForAllValues" || !!ifExists || (!set && !!known.negated);
  if (set === "ForAllValues") return [actual].flat().every(passes);
  if (set === "ForAnyValue") return [actual].flat().some(passes);
  if (Array.isArray(actual)) throw new Error(`${operator} needs ForAllValues or ForAnyValue on a key of many values.`);
  return passes(actual);
}

function applies(statement: Statement, { action, resource, context = {} }: Permission): boolean {
  const unknown = Object.keys(statement).find((element) => !ELEMENTS.includes(element));
  if (unknown) throw new Error(`The evaluator does not know the element ${unknown}.`);
  // The names of actions and of condition keys are compared without case, and all else with it.
  const values = new Map(Object.entries(context).map(([key, value]) => [key.toLowerCase(), value]));
  const conditions = Object.entries(statement.Condition ?? {}).flatMap(([operator, tests]) =>
    Object.entries(tests).map(([key, wanted]) =>
      holds(operator, [wanted].flat().map(String), values.get(key.toLowerCase())),
    ),
  );
  return (
    [statement.Action].flat().some((pattern) => like(action.toLowerCase(), pattern.toLowerCase())) &&
    [statement.Resource].flat().some((pattern) => like(resource, pattern)) &&
    conditions.every(Boolean)
  );
}

export function isAllowed(policy: Statement[], permission: Permission): boolean {
  const effects = policy.filter((statement) => applies(statement, permission)).map(({ Effect }) => Effect);
  return effects.includes("Allow") && !effects.includes("Deny");
}
